#include "model/baseline.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "data/weights.hpp"
#include "kernels/host_backend.hpp"
#include "model/example_reader.hpp"

namespace wolfepack {
namespace {

double weight_at(const Examples& examples, std::uint64_t row) {
  return examples.weights.empty() ? 1 : examples.weights.at(row);
}

/// The offset that a typical row has, on the scale of the outputs.
double typical_offset(const LossDescriptor& loss, const Examples& examples) {
  double largest = -INFINITY;
  for (std::uint64_t row = 0; row < examples.offsets.count; ++row)
    largest = std::max(largest, examples.offsets.at(row));
  double total = 0;
  for (std::uint64_t row = 0; row < examples.offsets.count; ++row) {
    const double below = examples.offsets.at(row) - largest;
    total += weight_at(examples, row) * (loss.has_log_link ? std::exp(below) : below);
  }
  total /= total_weight(examples);
  return largest + (loss.has_log_link ? std::log(total) : total);
}

/// Newton's method on each output by itself, in steps that are short enough for an exponential.
void refine(const Architecture& architecture, const Examples& examples,
            std::vector<double>& outputs) {
  constexpr int kMostSteps = 50;
  double longest = 1;
  for (int round = 0; round < kMostSteps && longest > 1e-6; ++round) {
    const ConstantFit fit = fit_of_constant(architecture, examples, outputs);
    longest = 0;
    for (std::size_t k = 0; k < outputs.size(); ++k) {
      const double step = fit.slopes[k] / std::max(fit.curvatures[k], std::abs(fit.slopes[k]));
      if (!std::isfinite(step)) continue;
      outputs[k] -= step;
      longest = std::max(longest, std::abs(step));
    }
  }
}

}  // namespace

std::vector<double> label_averages(const Architecture& architecture, const Examples& examples) {
  const bool classes = is_for_classes(architecture.loss);
  std::vector<double> totals(std::max<std::size_t>(architecture.outputs, classes ? 2 : 1));
  for (std::uint64_t row = 0; row < examples.targets.count; ++row) {
    const double weight = weight_at(examples, row);
    if (classes) totals[static_cast<std::size_t>(examples.targets.at(row))] += weight;
    for (std::size_t k = 0; !classes && k < totals.size(); ++k)
      totals[k] += weight * examples.targets.at(row, k);
  }
  const double weight = total_weight(examples);
  for (double& total : totals) total /= weight;
  return totals;
}

std::vector<double> constant_outputs(const Architecture& architecture, const Examples& examples) {
  const LossDescriptor& loss = descriptor_of(architecture.loss);
  std::vector<double> outputs = label_averages(architecture, examples);
  for (double& value : outputs) value = loss.link(value);
  if (outputs.size() > architecture.outputs) outputs = {outputs[1] - outputs[0]};
  if (examples.offsets.empty()) return outputs;
  const double offset = typical_offset(loss, examples);
  for (double& value : outputs) value -= offset;
  if (loss.targets != TargetKind::residuals) refine(architecture, examples, outputs);
  return outputs;
}

ConstantFit fit_of_constant(const Architecture& architecture, const Examples& examples,
                            const std::vector<double>& outputs) {
  const std::size_t width = outputs.size();
  const std::size_t tile = std::min(divide_up(4096, width), examples.targets.count);
  const auto host = make_host_backend();
  const Examples labels{
      .targets = examples.targets, .weights = examples.weights, .offsets = examples.offsets};
  ExampleReader reader(*host, labels, DType::f64, tile, tile);
  ConstantFit fit{0, std::vector<double>(width), std::vector<double>(width)};
  std::vector<double> memory(2 * width * tile);
  std::array<double, 2> totals{};
  for (std::uint64_t first = 0; first < labels.targets.count; first += tile) {
    const std::size_t rows = std::min(tile, labels.targets.count - first);
    const Matrix slopes = span_of(memory).matrix(width, rows);
    const Matrix curvatures = span_of(memory).matrix(2 * width, rows).row_block(width, width);
    std::ranges::fill(memory, 0);
    reader.seek({}, {first, first + rows});
    host->loss({architecture.loss, architecture.loss_parameter(), slopes,
                reader.read_targets(0, rows).transposed(), reader.read_weights(0, rows), curvatures,
                0, span_of(outputs), reader.read_offsets(0, rows)},
               span_of(totals));
    host->activate_backward(Activation::none, slopes, slopes, span_of(fit.slopes));
    host->activate_backward(Activation::none, curvatures, curvatures, span_of(fit.curvatures));
  }
  fit.loss = totals[0] / totals[1];
  for (auto* sums : {&fit.slopes, &fit.curvatures}) {
    for (double& sum : *sums) sum /= totals[1];
  }
  return fit;
}

double gain_over_constant(const Architecture& architecture, const Examples& examples, double loss) {
  const LossDescriptor& descriptor = descriptor_of(architecture.loss);
  if (is_for_classes(architecture.loss) && examples.offsets.empty()) {
    double entropy = 0;
    for (const double share : label_averages(architecture, examples))
      entropy -= share * descriptor.link(share);
    return 1 - loss / entropy;
  }
  const double constant =
      fit_of_constant(architecture, examples, constant_outputs(architecture, examples)).loss;
  double perfect = 0;
  for (std::uint64_t i = 0; descriptor.least_loss != nullptr && i < examples.targets.values.size;
       ++i) {
    perfect += weight_at(examples, i / examples.targets.width) *
               descriptor.least_loss(value_at(examples.targets.values, i));
  }
  return (constant - loss) / (constant - perfect / total_weight(examples));
}

}  // namespace wolfepack
