// -log of the label's probability. Two classes have one logit, and more have a softmax.

template <class Row, class V>
WOLFEPACK_FORMULA V loss_of_row(LossTag<Loss::cross_entropy> /*tag*/, const Row& row, V weight) {
  if (row.width == 1) return loss_of_row(LossTag<Loss::multilabel>(), row, weight);
  const V label = row.target(0);
  V largest = constant<V>(-HUGE_VAL);
  for (std::size_t k = row.first; k < row.width; k += row.step)
    largest = Max(largest, row.given(k));
  largest = row.max_of_threads(largest);
  // The true class is kept apart, so that a well-fitted row's small loss keeps all its digits.
  V gap = constant<V>(0);
  V own = constant<V>(0);
  V others = constant<V>(0);
  for (std::size_t k = row.first; k < row.width; k += row.step) {
    const auto is_label = label == constant<V>(k);
    const V shifted = row.given(k) - largest;
    const V power = exp(shifted);
    gap = IfThenElse(is_label, shifted, gap);
    own = IfThenElse(is_label, power, own);
    others = others + IfThenZeroElse(is_label, power);
    row.outputs.set(k, power);
  }
  own = row.sum_of_threads(own);
  others = row.sum_of_threads(others);
  const V scale = weight / (own + others);
  for (std::size_t k = row.first; k < row.width; k += row.step) {
    const V power = row.outputs[k];
    row.set_curvature(k, scale * power);
    row.outputs.set(k, scale * IfThenElse(label == constant<V>(k), Neg(others), power));
  }
  return (row.first == 0 ? log1p(others + (own - constant<V>(1))) : constant<V>(0)) - gap;
}
