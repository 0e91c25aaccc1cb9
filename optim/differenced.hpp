#pragma once

#include "optim/proposer.hpp"

namespace wolfepack {

/// Gives a method gradients by central differences, for an objective that has only values.
std::unique_ptr<Proposer> make_differenced(std::unique_ptr<Proposer> method,
                                           const OwnStructure& structure, const Bounds& bounds);

}  // namespace wolfepack
