// The squared loss up to a residual of huber_delta, and a straight line beyond.

template <class V>
WOLFEPACK_FORMULA LossTerms<V> terms(LossTag<Loss::huber> /*tag*/, V output, V target,
                                     LossSettings settings) {
  const V limit = constant<V>(settings.parameter);
  const V residual = output - target;
  const V slope = Min(Max(Neg(limit), residual), limit);
  return {slope * NegMulAdd(constant<V>(0.5), slope, residual), slope,
          IfThenElse(slope == residual, constant<V>(1),
                     constant<V>(settings.smoothing) * slope / residual)};
}
