#include "linear/inference/left_out.hpp"

#include <algorithm>
#include <ranges>

#include "linear/inference/coefficients.hpp"
#include "linear/linear_model.hpp"
#include "model/level_tallies.hpp"

namespace wolfepack {
namespace {

// On every link, this far out a mean is within 1e-21 of its limit.
constexpr double kLimitOutput = 50;
// Keeps that margin through rounding, however large the other terms are.
constexpr double kSlack = 1.001;

/// Leaves levels out in rounds, since those of one category can leave another's separated.
class LevelSieve {
 public:
  LevelSieve(const Schema& schema, const RowSet& train) : family_{schema.loss}, train_(train) {
    question_.levels = {schema.measured_features(), schema.measured_features()};
    for (const Column& column : schema.columns)
      question_.levels.end += column.kind == ColumnKind::category ? column.features() : 0;
    count();
  }

  std::uint64_t rows() const { return static_cast<std::uint64_t>(counts_.back()); }
  double rows_of(std::uint64_t feature) const { return counts_of(feature)[0]; }
  /// The sign of the weight that a separated level wants, or else 0.
  double pull_of(std::uint64_t feature) const {
    const std::span own = counts_of(feature);
    if (own[0] == 0) return 0;
    if (own[1] == own[0] && family_.is_at_limit(0)) return -1;
    return own[2] == own[0] && family_.is_at_limit(1) ? 1 : 0;
  }

  std::vector<std::uint64_t> empty_levels() const {
    std::vector<std::uint64_t> found;
    for (auto feature = question_.levels.begin; feature < question_.levels.end; ++feature) {
      if (rows_of(feature) == 0) found.push_back(feature);
    }
    return found;
  }

  /// Leaves out the separated levels, and the single ones among `effects`. Returns those.
  std::vector<std::pair<std::uint64_t, double>> sift(Range effects) {
    std::vector<std::pair<std::uint64_t, double>> found;
    for (auto feature = question_.levels.begin; feature < question_.levels.end; ++feature) {
      if (pull_of(feature) == 0 &&
          (rows_of(feature) != 1 || !effects.contains({feature, feature + 1})))
        continue;
      found.emplace_back(feature, pull_of(feature));
      question_.left_out.push_back(feature);
    }
    if (!found.empty()) count();
    return found;
  }

 private:
  void count() { counts_ = train_.tally(TallyKind::level_rows, {}, question_.packed()); }
  std::span<const double> counts_of(std::uint64_t feature) const {
    return std::span(counts_).subspan(3 * (feature - question_.levels.begin), 3);
  }

  Family family_;
  const RowSet& train_;
  LevelQuestion question_;
  std::vector<double> counts_;
};

}  // namespace

LeftOut find_left_out(const Schema& schema, const Design* design, const RowSet& train) {
  const Range effects = design != nullptr ? design->effects() : Range{};
  const bool has_levels =
      std::ranges::count(schema.columns, ColumnKind::category, &Column::kind) > 0;
  if (!has_levels || (design == nullptr && !Family{schema.loss}.is_at_limit(0))) return {};
  LevelSieve sieve(schema, train);
  LeftOut found;
  if (design != nullptr) found.unseen = sieve.empty_levels();
  const std::uint64_t all = sieve.rows();
  for (auto levels = sieve.sift({}); !levels.empty(); levels = sieve.sift({})) {
    for (const auto& [feature, pull] : levels) found.separated.push_back(feature);
    found.rounds.push_back(levels);
  }
  // With no row left there would be nothing to fit, and the run warns of that itself.
  if (sieve.rows() == 0) return {};
  found.separated_rows = all - sieve.rows();
  if (effects.empty()) return found;
  for (auto levels = sieve.sift(effects); !levels.empty(); levels = sieve.sift(effects)) {
    for (const auto& [feature, pull] : levels) found.singletons.push_back(feature);
  }
  found.singleton_rows = all - found.separated_rows - sieve.rows();
  for (const std::size_t term : design->terms_of(TermRole::effect)) {
    std::uint64_t& levels = found.effect_levels.emplace_back();
    const Range own = design->blocks()[term].features();
    for (auto feature = own.begin; feature < own.end; ++feature)
      levels += sieve.rows_of(feature) > 0 ? 1 : 0;
  }
  return found;
}

void set_limits(TrainedModel& model, const LeftOut& left_out, const RowSet& train) {
  set_weights(model, left_out.separated, std::vector<double>(left_out.separated.size()));
  // A row may also have levels of later rounds, which its own must outweigh.
  for (const auto& round : std::views::reverse(left_out.rounds)) {
    const std::vector<double> ends =
        train.tally(TallyKind::output_range, {}, uncentred_parameters(model));
    std::vector<std::uint64_t> levels;
    std::vector<double> weights;
    for (const auto& [feature, pull] : round) {
      const double opposed = std::max(ends.at(pull > 0 ? 0 : 1), 0.0);
      levels.push_back(feature);
      weights.push_back(pull * (kLimitOutput + kSlack * opposed));
    }
    set_weights(model, levels, weights);
  }
}

}  // namespace wolfepack
