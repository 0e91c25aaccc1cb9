// exp(output) - label * output. The constant log(label!) is left out.

template <class V>
WOLFEPACK_FORMULA LossTerms<V> terms(LossTag<Loss::poisson> /*tag*/, V output, V target,
                                     LossSettings /*settings*/) {
  const V mean = exp(output);
  return {NegMulAdd(target, output, mean), mean - target, mean};
}
