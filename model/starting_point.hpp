#pragma once

#include "core/objective.hpp"
#include "model/input_scales.hpp"

namespace wolfepack {

/// Draws each block by its StartRule, as docs/methods.md describes. `output_scale` is the size of
/// the outputs that the loss asks for. The output layer takes `biases`, or if there are none, the
/// best for the targets' means.
Buffer starting_point(const Network& network, const FitOptions& options,
                      const std::vector<double>& biases, const Moments& moments,
                      const InputScales& inputs, double output_scale);

/// Makes `parameters` the start. The weights of idle inputs are set to 0, since no row would
/// correct them.
void start_from(const Network& network, Setup& setup, const Buffer& parameters);

}  // namespace wolfepack
