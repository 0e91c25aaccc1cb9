// A value that differs from the saved one is put down to rounding or to chance only if the function
// itself shows differences of that size: from call to call, or when its point moves by a few bits.

#include "run/same_function.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/errors.hpp"
#include "optim/box.hpp"
#include "training/known_values.hpp"

namespace wolfepack {
namespace {

// Among this many normal draws, the farthest is about 2.5 deviations from the first. The saved one
// may be four times as far, since an optimiser keeps the luckiest of many.
constexpr int kMostDraws = 16;
constexpr double kChanceMargin = 4;
// Another host may round each of many operations differently.
constexpr double kRoundingMargin = 64;
// A share of a double that only the order of a long sum can change.
constexpr double kLeastShare = 1e-9;
// A function of doubles may compute in float32. A move of this share shows that, and the rounding
// that is then allowed for has this limit.
constexpr double kCoarseMove = 0x1p-18;
constexpr double kMostCoarseShare = 1e-5;

/// The objective, and then any projections of its gradient.
using Measurement = std::vector<double>;
/// One size for the objective, and one for the gradient.
using Sizes = std::array<double, 2>;

Measurement reading_of(double objective, const std::vector<double>& slopes) {
  Measurement reading = {objective};
  reading.insert(reading.end(), slopes.begin(), slopes.end());
  return reading;
}

/// The sizes of a + factor b.
Sizes sizes_of(const Measurement& a, double factor, const Measurement& b) {
  Sizes sizes = {std::abs(a[0] + factor * b[0]), 0};
  for (std::size_t i = 1; i < std::min(a.size(), b.size()); ++i)
    sizes[1] = std::hypot(sizes[1], a[i] + factor * b[i]);
  return sizes;
}

class Comparison {
 public:
  Comparison(const KnownValue& saved, std::span<const KnownValue> all, const Bounds& bounds,
             const std::function<Answer(const Pass&)>& ask)
      : saved_(saved),
        all_(all),
        box_(bounds),
        ask_(ask),
        then_(reading_of(saved.objective, saved.slopes)),
        now_(read(saved.point)) {
    const double share = std::max(kLeastShare, kRoundingMargin * epsilon_of(saved.point.type));
    allow(sizes_of(then_, 0, then_), share);
  }

  double objective_now() const { return now_[0]; }

  bool holds() {
    for (int draw = 1; !is_explained(); ++draw) {
      if (draw == kMostDraws) return false;
      const Measurement again = read(saved_.point);
      if (!std::isfinite(now_[0])) now_ = again;
      allow(sizes_of(again, -1, now_), kChanceMargin);
      if (draw == 1 && again == now_ && std::isfinite(now_[0])) allow_for_rounding();
    }
    return true;
  }

 private:
  Measurement read(const ConstBuffer& point) const {
    Request request{.order = {saved_.order}, .positions = {saved_.first_row, saved_.end_row}};
    if (saved_.slopes.empty()) request.kind = LossRequest{};
    if (saved_.batch_rows > 0)
      request.kind = BatchRequest{.whole_rows = saved_.batch_rows, .runs = saved_.batch_runs};
    const Answer result = ask_({request, {point, {}}, saved_.portions});
    return reading_of(result.objective, projections_of(gradient_in(request.kind, result)));
  }

  /// Moves each parameter that has room by about this share of its size in the run.
  Measurement read_nearby(double share, std::uint64_t key) const {
    std::vector<double> x = to_doubles(saved_.point);
    for (std::size_t i = 0; i < x.size(); ++i) {
      double size = 0;
      for (const KnownValue& known : all_)
        size = std::max(size, std::abs(value_at(known.point, i)));
      const double move = share * size * random_signed(key, i);
      if (!box_.touches(i, x[i] - 2 * move) && !box_.touches(i, x[i] + 2 * move)) x[i] += move;
    }
    return read(host_buffer(saved_.point.type, x));
  }

  void allow(Sizes sizes, double margin) {
    for (std::size_t i = 0; i < sizes.size(); ++i) {
      if (std::isfinite(sizes.at(i)))
        allowed_.at(i) = std::max(allowed_.at(i), margin * sizes.at(i));
    }
  }

  void allow_for_rounding() {
    Sizes most = {};
    for (const KnownValue& known : all_) {
      const Measurement reading = reading_of(known.objective, known.slopes);
      const Sizes sizes = sizes_of(reading, 0, reading);
      most = {std::max(most[0], kMostCoarseShare * sizes[0]),
              std::max(most[1], kMostCoarseShare * sizes[1])};
    }
    const double fine_move = std::max(0x1p-40, 2 * epsilon_of(saved_.point.type));
    for (const std::uint64_t key : {1, 2}) {
      allow(sizes_of(read_nearby(fine_move, key), -1, now_), kRoundingMargin);
      // A second difference leaves what is not smooth. If nothing moves, all is rounded away.
      Measurement sides = read_nearby(kCoarseMove, key);
      const Sizes change = sizes_of(sides, -1, now_);
      std::ranges::transform(sides, read_nearby(-kCoarseMove, key), sides.begin(), std::plus());
      Sizes rough = sizes_of(sides, -2, now_);
      for (std::size_t i = 0; i < rough.size(); ++i) {
        rough.at(i) =
            change.at(i) == 0 ? most.at(i) : std::min(kRoundingMargin * rough.at(i), most.at(i));
      }
      allow(rough, 1);
    }
  }

  bool is_explained() const {
    const Sizes gap = sizes_of(then_, -1, now_);
    // A slope may be infinite where a bound holds it back.
    const bool had_slopes = std::isfinite(sizes_of(then_, 0, then_)[1]);
    return gap[0] <= allowed_[0] && (!had_slopes || gap[1] <= allowed_[1]);
  }

  const KnownValue& saved_;
  std::span<const KnownValue> all_;
  Box box_;
  const std::function<Answer(const Pass&)>& ask_;
  Measurement then_;
  Measurement now_;
  Sizes allowed_ = {};
};

}  // namespace

void check_same_function(std::span<const KnownValue> known, const Bounds& bounds,
                         const std::function<Answer(const Pass&)>& ask) {
  for (const KnownValue& saved : known) {
    Comparison comparison(saved, known, bounds, ask);
    if (comparison.holds()) continue;
    const std::string was = fmt::format("{:.10g}", saved.objective);
    const std::string now = fmt::format("{:.10g}", comparison.objective_now());
    throw InputError(
        say("cannot resume, since the function or its data has changed: at a saved point {}; undo "
            "that, or pass {} to start again",
            was == now ? "its gradient is not what it was"
                       : fmt::format("the objective was {} and is now {}", was, now),
            option::overwrite),
        "function_changed");
  }
}

}  // namespace wolfepack
