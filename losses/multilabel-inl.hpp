// The sum of a logistic loss for each label.

template <class V>
WOLFEPACK_FORMULA LossTerms<V> terms(LossTag<Loss::multilabel> /*tag*/, V output, V target,
                                     LossSettings /*settings*/) {
  const V one = constant<V>(1);
  const V sign = NegMulAdd(constant<V>(2), target, one);
  const V error = sign * output;
  const V small = exp(Neg(Abs(error)));
  const V share = one / (one + small);
  return {ZeroIfNegative(error) + log1p(small),
          sign * IfThenElse(error < constant<V>(0), small, one) * share, small * share * share};
}
