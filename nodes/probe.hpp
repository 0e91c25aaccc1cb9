#pragma once

#include "actors/net/fingerprint.hpp"
#include "model/own/user_objective.hpp"

// Without an objective_id, nothing else tells that a node has another function or other data.

namespace wolfepack {

/// What the trainer and each node compute before they work together.
struct Probe {
  ConstBuffer point;
  Range rows;

  auto members() { return std::tie(point, rows); }
};

/// The first portion, a little off the start: many different functions agree at 0.
Probe probe_for(const UserObjective& objective, ConstSpan start, const Bounds& bounds);

/// Empty if the function fails there, or does not give the same twice.
Fingerprint fingerprint_of(const UserFunction& function, const UserTerms& terms,
                           const Probe& probe);

}  // namespace wolfepack
