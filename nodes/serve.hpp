#pragma once

#include "nodes/recipe.hpp"
#include "wolfepack/node.hpp"

namespace wolfepack {

/// With `own` the node serves only a run of that objective, and otherwise only one of a network.
void serve_with(const NodeOptions& options, const OwnObjective& own);

}  // namespace wolfepack
