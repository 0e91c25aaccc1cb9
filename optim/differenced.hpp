#pragma once

#include <functional>

#include "core/optimizer.hpp"
#include "kernels/backend.hpp"

namespace wolfepack {

using OptimizerMaker = std::function<std::unique_ptr<Optimizer>(const ConstBuffer& start)>;

/// Gives an optimiser gradients by central differences, for an objective that has only values.
std::unique_ptr<Optimizer> make_differenced(OptimizerMaker make, const StageOptions& options,
                                            const ConstBuffer& start, const OwnStructure& structure,
                                            const Kinks& kinks);

}  // namespace wolfepack
