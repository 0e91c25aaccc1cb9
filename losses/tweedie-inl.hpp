// Half the deviance of labels whose variance grows as their mean to a power p, on a log link. With
// d = output - log(label) and g(c) = (exp(c d) - 1) / c, it is label^(2 - p) (g(2 - p) - g(1 - p)).
// Unlike the textbook's form, that keeps its digits near a perfect fit and near p = 1 and 2.
//
// The gamma loss is the case p = 2.

/// A label of 0, as in the lanes beyond the tile, counts as 1.
template <class V>
WOLFEPACK_FORMULA V log_of_label(V target) {
  return log(IfThenElse(target > constant<V>(0), target, constant<V>(1)));
}

/// g(rate)
template <class V>
WOLFEPACK_FORMULA V growth(V rate, V distance) {
  return IfThenElse(rate == constant<V>(0), distance, expm1(rate * distance) / rate);
}

template <class V>
WOLFEPACK_FORMULA LossTerms<V> terms(LossTag<Loss::tweedie> /*tag*/, V output, V target,
                                     LossSettings settings) {
  const V upper = constant<V>(2 - settings.parameter);
  const V lower = constant<V>(1 - settings.parameter);
  const V log_label = log_of_label(target);
  const V distance = output - log_label;
  const auto is_zero = target == constant<V>(0);
  const V of_mean = exp(upper * output);
  const V of_label = IfThenZeroElse(is_zero, target * exp(lower * output));
  const V value = exp(upper * log_label) * (growth(upper, distance) - growth(lower, distance));
  return {IfThenElse(is_zero, of_mean / upper, value), of_mean - of_label,
          upper * of_mean - lower * of_label, of_mean};
}

template <class V>
WOLFEPACK_FORMULA LossTerms<V> terms(LossTag<Loss::gamma> /*tag*/, V output, V target,
                                     LossSettings /*settings*/) {
  const V shortfall = log_of_label(target) - output;
  const V excess = expm1(shortfall);
  return {excess - shortfall, Neg(excess), exp(shortfall), constant<V>(1)};
}
