// The losses and their derivatives. A lane is a row of data, so few outputs waste no lanes.

#include "kernels/cpu/kernels.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/loss.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/math-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace wolfepack::cpu::HWY_NAMESPACE {
namespace {

/// One vector's worth of a tile's rows of data.
template <class T>
struct Lanes {
  using V = hn::Vec<Tag<T>>;

  const LossTile& tile;
  std::size_t at;
  std::size_t count;

  T* place(std::size_t k) const { return tile.outputs.as<T>() + k * tile.outputs.row_stride + at; }
  V output(std::size_t k) const { return load(Tag<T>(), place(k), count); }
  void set_output(std::size_t k, V value) const { store(value, Tag<T>(), place(k), count); }

  bool wants_curvature() const { return tile.curvatures.rows > 0; }
  void set_curvature(std::size_t k, V value) const {
    const Matrix& to = tile.curvatures;
    if (wants_curvature()) store(value, Tag<T>(), to.as<T>() + k * to.row_stride + at, count);
  }

  V target(std::size_t k) const {
    const ConstMatrix& targets = tile.targets;
    const T* first = targets.as<T>() + k * targets.row_stride + at * targets.col_stride;
    if (targets.col_stride == 1) return load(Tag<T>(), first, count);
    std::array<T, kLanes<T>> gathered{};
    for (std::size_t i = 0; i < std::min(count, kLanes<T>); ++i) {
      gathered[i] = first[i * targets.col_stride];
    }
    return hn::LoadU(Tag<T>(), gathered.data());
  }

  /// Zero in the lanes beyond the tile.
  V weight() const {
    const Tag<T> d;
    if (!tile.weights.empty()) return load(d, tile.weights.as<T>() + at, count);
    return hn::IfThenElseZero(hn::FirstN(d, std::min(count, kLanes<T>)), hn::Set(d, 1));
  }
};

// Each loss returns the unweighted loss of its rows, and leaves the weighted derivatives.

template <class T, class V>
V softmax_loss(const Lanes<T>& rows, V weight) {
  const Tag<T> d;
  const std::size_t classes = rows.tile.outputs.rows;
  const V label = rows.target(0);
  V largest = rows.output(0);
  for (std::size_t k = 1; k < classes; ++k) largest = hn::Max(largest, rows.output(k));
  // The true class is kept apart, so that a well-fitted row's small loss keeps all its digits.
  V gap = hn::Zero(d);
  V own = hn::Zero(d);
  V others = hn::Zero(d);
  for (std::size_t k = 0; k < classes; ++k) {
    const auto is_label = label == hn::Set(d, static_cast<T>(k));
    const V shifted = rows.output(k) - largest;
    const V power = exp(d, shifted);
    gap = hn::IfThenElse(is_label, shifted, gap);
    own = hn::IfThenElse(is_label, power, own);
    others = others + hn::IfThenZeroElse(is_label, power);
    rows.set_output(k, power);
  }
  const V scale = weight / (own + others);
  for (std::size_t k = 0; k < classes; ++k) {
    const auto is_label = label == hn::Set(d, static_cast<T>(k));
    rows.set_curvature(k, scale * rows.output(k));
    rows.set_output(k, scale * hn::IfThenElse(is_label, hn::Neg(others), rows.output(k)));
  }
  return log1p(d, others + (own - hn::Set(d, 1))) - gap;
}

template <class T, class V>
V logistic_loss(const Lanes<T>& rows, V weight) {
  const Tag<T> d;
  const V sign = hn::NegMulAdd(hn::Set(d, 2), rows.target(0), hn::Set(d, 1));
  const V error = sign * rows.output(0);
  const V one = hn::Set(d, 1);
  const V small = exp(d, hn::Neg(hn::Abs(error)));
  rows.set_output(
      0, weight * sign * (hn::IfThenElse(error < hn::Zero(d), small, one) / (one + small)));
  if (rows.wants_curvature())
    rows.set_curvature(0, weight * small / ((one + small) * (one + small)));
  return hn::ZeroIfNegative(error) + log1p(d, small);
}

template <class T, class V>
V loss_of_rows(LossTag<Loss::cross_entropy> /*tag*/, const Lanes<T>& rows, V weight) {
  return rows.tile.outputs.rows == 1 ? logistic_loss(rows, weight) : softmax_loss(rows, weight);
}

/// One output's loss and its two derivatives.
template <class T>
struct Terms {
  hn::Vec<Tag<T>> value;
  hn::Vec<Tag<T>> slope;
  hn::Vec<Tag<T>> curvature;
};

template <class T, class V>
Terms<T> terms(LossTag<Loss::squared> /*tag*/, V output, V target, const LossTile& /*tile*/) {
  const Tag<T> d;
  const V residual = output - target;
  return {hn::Set(d, T{0.5}) * residual * residual, residual, hn::Set(d, 1)};
}

template <class T, class V>
Terms<T> terms(LossTag<Loss::huber> /*tag*/, V output, V target, const LossTile& tile) {
  const Tag<T> d;
  const V limit = hn::Set(d, static_cast<T>(tile.huber_delta));
  const V residual = output - target;
  const V slope = hn::Clamp(residual, hn::Neg(limit), limit);
  return {slope * hn::NegMulAdd(hn::Set(d, T{0.5}), slope, residual), slope,
          hn::IfThenElse(slope == residual, hn::Set(d, 1),
                         hn::Set(d, static_cast<T>(tile.smoothing)) * slope / residual)};
}

template <class T, class V>
Terms<T> terms(LossTag<Loss::poisson> /*tag*/, V output, V target, const LossTile& /*tile*/) {
  const V mean = exp(Tag<T>(), output);
  return {hn::NegMulAdd(target, output, mean), mean - target, mean};
}

/// For a loss that is a sum over the outputs.
template <Loss kLoss, class T, class V>
V loss_of_rows(LossTag<kLoss> tag, const Lanes<T>& rows, V weight) {
  V loss = hn::Zero(Tag<T>());
  for (std::size_t k = 0; k < rows.tile.outputs.rows; ++k) {
    const Terms<T> own = terms<T>(tag, rows.output(k), rows.target(k), rows.tile);
    loss = loss + own.value;
    rows.set_output(k, weight * own.slope);
    rows.set_curvature(k, weight * own.curvature);
  }
  return loss;
}

template <class T, Loss kLoss>
void loss_of(const LossTile& tile, double* totals) {
  const Tag<T> d;
  const Tag<double> wide;
  auto total_loss = hn::Zero(wide);
  auto total_weight = hn::Zero(wide);
  for (std::size_t at = 0; at < tile.outputs.cols; at += kLanes<T>) {
    const Lanes<T> rows{tile, at, tile.outputs.cols - at};
    const auto weight = rows.weight();
    const auto loss = loss_of_rows(LossTag<kLoss>(), rows, weight);
    std::array<T, kLanes<T>> losses;
    std::array<T, kLanes<T>> weights;
    hn::StoreU(loss, d, losses.data());
    hn::StoreU(weight, d, weights.data());
    for (std::size_t i = 0; i < kLanes<T>; i += kLanes<double>) {
      const auto wide_weight = load_double(&weights[i], kLanes<double>);
      total_loss = hn::MulAdd(wide_weight, load_double(&losses[i], kLanes<double>), total_loss);
      total_weight = total_weight + wide_weight;
    }
  }
  totals[0] += sum_of_lanes(wide, total_loss);
  totals[1] += sum_of_lanes(wide, total_weight);
}

}  // namespace

void loss_kernel(const LossTile& tile, double* totals) {
  with_enumerator(tile.loss, [&]<Loss kLoss>(LossTag<kLoss>) {
    return tile.outputs.type == DType::f32 ? loss_of<float, kLoss> : loss_of<double, kLoss>;
  })(tile, totals);
}

}  // namespace wolfepack::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace wolfepack::cpu {

HWY_EXPORT(loss_kernel);

void loss(const LossTile& tile, double* totals) { HWY_DYNAMIC_DISPATCH(loss_kernel)(tile, totals); }

}  // namespace wolfepack::cpu
#endif
