#pragma once

#include "data/formula/design.hpp"
#include "model/tallies.hpp"
#include "model/trained_model.hpp"

namespace wolfepack {

/// The levels whose rows say nothing of any other coefficient, when there is no penalty. Features
/// are as the schema numbers them.
struct LeftOut {
  /// Their labels are all 0, or all 1 where that is the limit, so their best weight is infinite.
  /// Training leaves their rows out.
  std::vector<std::uint64_t> separated = {};
  /// The same, by the round that found them, each with the sign of its weight.
  std::vector<std::vector<std::pair<std::uint64_t, double>>> rounds = {};
  std::uint64_t separated_rows = 0;
  /// With fixed effects: the levels that have one row, and those that this leaves so or separated.
  /// Their rows are fitted, but as in fixest they count in no statistic.
  std::vector<std::uint64_t> singletons = {};
  std::uint64_t singleton_rows = 0;
  /// How many levels of each fixed effect are left.
  std::vector<std::uint64_t> effect_levels = {};
  /// See LearntFormula::unseen.
  std::vector<std::uint64_t> unseen = {};
};

/// For a model of one output. `design` may be null.
LeftOut find_left_out(const Schema& schema, const Design* design, const RowSet& train);

/// Gives the separated levels weights that outweigh all the other terms of any training row, so
/// that their rows are predicted at their limit.
void set_limits(TrainedModel& model, const LeftOut& left_out, const RowSet& train);

}  // namespace wolfepack
