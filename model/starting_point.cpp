#include "model/starting_point.hpp"

#include <algorithm>
#include <cmath>

namespace wolfepack {
namespace {

/// Sets each value of a block from its index within the block.
template <class ValueAt>
void fill_block(Span parameters, const ParameterBlock& block, const ValueAt& value_at) {
  with_real(parameters.type, [&]<class T>(T) {
    T* const values = parameters.as<T>() + block.slice.offset;
    for (std::uint64_t i = 0; i < block.slice.size(); ++i) values[i] = static_cast<T>(value_at(i));
  });
}

void zero_idle_weights(const Network& network, std::span<const std::uint32_t> idle,
                       Span parameters) {
  if (idle.empty()) return;
  const ParameterBlock& block = *network.input_weights();
  const Matrix weights = block.slice.of(parameters);
  const Matrix by_input = block.is_embedding_table ? weights : weights.transposed();
  with_real(parameters.type, [&]<class T>(T) {
    for (const std::uint32_t input : idle) {
      for (std::size_t k = 0; k < by_input.cols; ++k)
        by_input.as<T>()[input * by_input.row_stride + k * by_input.col_stride] = 0;
    }
  });
}

double root_mean_square(const ColumnMoments& columns) {
  const double mean = mean_of(columns.means);
  const double square = mean_of(columns.variances) + mean * mean;
  return square > 0 ? std::sqrt(square) : 1;
}

/// The best constant output, where the targets' means tell it and centring has not taken it out.
double starting_bias(const Network& network, const ColumnMoments& targets, std::uint64_t output) {
  const LossDescriptor& loss = network.loss();
  if (loss.targets == TargetKind::linked || loss.targets == TargetKind::flags)
    return loss.link(targets.means[output]);
  if (loss.targets != TargetKind::classes || !network.is_linear() ||
      network.architecture().outputs > 1)
    return 0;
  const double share = std::clamp(targets.means[0], 1e-6, 1 - 1e-6);
  return loss.link(share) - loss.link(1 - share);
}

}  // namespace

Buffer starting_point(const Network& network, const FitOptions& options,
                      const std::vector<double>& biases, const Moments& moments,
                      const InputScales& inputs, double output_scale) {
  const Buffer values = host_buffer(network.type(), network.parameter_count());
  const std::uint64_t key = random_bits(options.seed, 1);
  for (const ParameterBlock& block : network.blocks()) {
    const auto draw = [&](double bound) {
      fill_block(values, block, [&](std::uint64_t i) {
        return bound * random_signed(key, block.slice.offset + i);
      });
    };
    const double unit = 1 / std::sqrt(static_cast<double>(block.fan_in));
    if (&block == &network.output_biases()) {
      fill_block(values, block, [&](std::uint64_t k) {
        if (!options.intercept) return 0.0;
        return biases.empty() ? starting_bias(network, moments.targets, k) : biases[k];
      });
    } else if (network.is_linear() || block.start == StartRule::constant) {
      // A linear model is convex, so it needs no random start.
      fill_block(values, block, [&](std::uint64_t) { return block.constant; });
    } else if (&block == &network.output_weights()) {
      draw(unit * output_scale);
    } else if (block.start == StartRule::embedding) {
      draw(1 / static_cast<double>(block.slice.cols));
    } else if (block.feeds_norm && (network.is_spatial() || &block != network.input_weights())) {
      draw(unit);
    } else if (block.start == StartRule::biases) {
      draw(0.5 * unit);
    } else if (&block != network.input_weights()) {
      draw(std::sqrt(6 / static_cast<double>(block.slice.rows + block.slice.cols)));
    } else if (network.is_spatial()) {
      const bool is_normalized = !network.architecture().normalize.std.empty();
      draw(is_normalized ? unit : unit / root_mean_square(moments.inputs));
    } else {
      fill_block(values, block, [&](std::uint64_t i) {
        return 0.5 * unit * inputs.scales[block.input_of(i)] *
               random_signed(key, block.slice.offset + i);
      });
      zero_idle_weights(network, inputs.idle, values);
    }
  }
  return values;
}

void start_from(const Network& network, Setup& setup, const Buffer& parameters) {
  zero_idle_weights(network, {setup.idle_inputs.as<std::uint32_t>(), setup.idle_inputs.size},
                    parameters);
  setup.start.parameters = parameters;
}

}  // namespace wolfepack
