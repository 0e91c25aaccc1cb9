// (output - label)^2 / 2

template <class V>
WOLFEPACK_FORMULA LossTerms<V> terms(LossTag<Loss::squared> /*tag*/, V output, V target,
                                     LossSettings /*settings*/) {
  const V residual = output - target;
  return {constant<V>(0.5) * residual * residual, residual, constant<V>(1)};
}
