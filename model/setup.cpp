#include "model/setup.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

#include "core/errors.hpp"
#include "kernels/host_backend.hpp"
#include "kernels/triangular.hpp"

namespace wolfepack {
namespace {

// Added to the diagonal, relative to it, so that collinear columns can be factored.
constexpr double kRidge = 1e-6;
// Where wild rows own the variance, only what double needs to factor it.
constexpr double kLeastRidge = 1e-13;

double mean_of(const std::vector<double>& values) {
  return std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
}

bool compares_residuals(Loss loss) { return loss == Loss::squared || loss == Loss::huber; }

/// The size of the outputs that the loss asks for, about the best constant.
double output_scale(Loss loss, const ColumnMoments& targets) {
  const double deviation = std::sqrt(mean_of(targets.variances));
  return compares_residuals(loss) && deviation > 0 ? deviation : 1;
}

double baseline_loss(const Architecture& architecture, const ColumnMoments& targets) {
  const auto outputs = static_cast<double>(architecture.outputs);
  const double variance = mean_of(targets.variances);
  switch (architecture.loss) {
    case Loss::cross_entropy: return std::log(std::max(outputs, 2.0));
    case Loss::squared: return outputs * variance / 2;
    case Loss::huber:
      return outputs * std::min(variance, architecture.huber_delta * std::sqrt(variance)) / 2;
    case Loss::poisson: break;
  }
  return 0;
}

/// The loss's typical second derivative by the first layer's outputs.
double loss_curvature(const Architecture& architecture, const ColumnMoments& targets) {
  const double scale = output_scale(architecture.loss, targets);
  const double gain = architecture.hidden.empty() ? 1 : scale * scale;
  switch (architecture.loss) {
    // Most rows end up confidently classified, so this is far below the starting 1/4.
    case Loss::cross_entropy: return 0.003;
    case Loss::squared: return gain;
    case Loss::huber: return gain * std::min(1.0, architecture.huber_delta / scale);
    case Loss::poisson: break;
  }
  return std::max(mean_of(targets.means), 1e-12);
}

/// 1 / sqrt(M_jj), where M = covariance + penalty / curvature. A constant column gets 0, which
/// keeps its weights at 0.
std::vector<double> column_scales(const Statistics& statistics, const FitOptions& options,
                                  double curvature) {
  std::vector<double> scales;
  for (std::size_t j = 0; j < statistics.variances.size(); ++j) {
    const double overall = statistics.variances[j];
    const double tame = statistics.tame.inputs.variances[j];
    const double penalty = options.l2 * (j < options.standardized ? overall : 1) / curvature;
    const double variance = tame > 0 && !statistics.with_outlier_rows ? tame : overall;
    const double diagonal = variance + std::max(kRidge * tame, kLeastRidge * variance) + penalty;
    scales.push_back(overall > 0 ? 1 / std::sqrt(diagonal) : 0);
  }
  return scales;
}

/// The same for sparse inputs, which are not centred. `deviations` gets those that are
/// standardised.
std::vector<double> feature_scales(const Moments& moments, std::uint64_t features,
                                   const FitOptions& options, double curvature,
                                   std::span<double> deviations) {
  std::vector<double> scales(features);
  for (std::size_t i = 0; i < moments.sparse.indices.size; ++i) {
    const std::uint32_t j = moments.sparse.ids()[i];
    const double mean = value_at(moments.sparse.values, 2 * i) / moments.weight;
    const double square = value_at(moments.sparse.values, 2 * i + 1) / moments.weight;
    const double variance = j < options.standardized ? square - mean * mean : 1;
    // The bias can do all that a constant feature can.
    if (!(square > 0) || (j < options.standardized && variance <= kLeastRidge * square)) continue;
    if (j < options.standardized) deviations[j] = std::sqrt(variance);
    scales.at(j) = 1 / std::sqrt(square + options.l2 * variance / curvature);
  }
  return scales;
}

/// inverse(L) D, where D M D = L L^T and D holds `scales`. The sample supplies the correlations;
/// the variances are those of all rows.
std::vector<double> inverse_factor(ConstSpan covariance, const std::vector<double>& variances,
                                   const std::vector<double>& scales) {
  const std::size_t width = scales.size();
  const double* sample = covariance.as<double>();
  std::vector<double> gains(width);
  for (std::size_t j = 0; j < width; ++j) {
    const double square = sample[j * width + j];
    gains[j] = square > 0 ? scales[j] * std::sqrt(variances[j] / square) : 0;
  }
  std::vector<double> factor(width * width);
  for (std::size_t i = 0; i < width; ++i) {
    for (std::size_t j = 0; j < i; ++j) {
      factor[i * width + j] = gains[i] * sample[i * width + j] * gains[j];
    }
    factor[i * width + i] = 1;
  }
  if (!invert_cholesky_factor(*make_host_backend(), span_of(factor).matrix(width, width))) {
    return scales;
  }
  for (std::size_t i = 0; i < width; ++i) {
    for (std::size_t j = 0; j <= i; ++j) factor[i * width + j] *= scales[j];
  }
  return factor;
}

bool is_linear(const Network& network) {
  return network.first_trained() + 1 == network.layers().size();
}

double root_mean_square(const ColumnMoments& columns) {
  const double mean = mean_of(columns.means);
  const double square = mean_of(columns.variances) + mean * mean;
  return square > 0 ? std::sqrt(square) : 1;
}

void start_at_mean_counts(const Network& network, const ColumnMoments& targets, Span parameters) {
  std::vector<double> biases;
  for (const double mean : targets.means) biases.push_back(std::log(std::max(mean, 1e-12)));
  const Buffer rounded = host_buffer(parameters.type, biases);
  const MatrixSlice place = network.placed(network.layers().back()->biases());
  std::memcpy(parameters.subspan(place.offset, biases.size()).data, rounded.data, rounded.bytes());
}

Buffer starting_point(const Network& network, const Moments& moments,
                      const std::vector<double>& scales, const FitOptions& options) {
  const Loss loss = network.architecture().loss;
  const auto& layers = network.layers();
  const Buffer values = host_buffer(network.type(), network.parameter_count());
  const std::uint64_t drawn = is_linear(network) ? 0 : network.table().size();
  std::memset(values.subspan(drawn, 0).data, 0, values.subspan(0, values.size - drawn).bytes());
  const std::uint64_t key = random_bits(options.seed, 1);
  const auto draw = [&](MatrixSlice slice, const auto& bound_at) {
    with_real(values.type, [&]<class T>(T) {
      for (std::uint64_t i = 0, index = slice.offset; i < slice.rows; ++i) {
        for (std::uint64_t j = 0; j < slice.cols; ++j, ++index)
          values.as<T>()[index] = static_cast<T>(bound_at(i, j) * random_signed(key, index));
      }
    });
  };
  const auto everywhere = [](double bound) {
    return [bound](std::uint64_t, std::uint64_t) { return bound; };
  };
  // A linear model is convex, and starts at 0.
  for (std::size_t i = network.first_trained(); i < layers.size() && !is_linear(network); ++i) {
    const MatrixSlice weights = network.placed(layers[i]->weights());
    const bool first = i == network.first_trained();
    const double unit =
        1 / std::sqrt(static_cast<double>(i == 0 ? network.inputs() : weights.cols));
    if (i + 1 == layers.size()) {
      draw(weights, everywhere(unit * output_scale(loss, moments.targets)));
      continue;
    }
    if (first && network.has_layer(LayerType::embedding)) {
      draw(network.table(), everywhere(1 / static_cast<double>(network.table().cols)));
    } else if (first && !network.is_spatial()) {
      draw(network.table(),
           [&](std::uint64_t input, std::uint64_t) { return 0.5 * unit * scales[input]; });
      draw(weights, [&](std::uint64_t, std::uint64_t input) { return 0.5 * unit * scales[input]; });
    } else {
      const double glorot = std::sqrt(6 / static_cast<double>(weights.rows + weights.cols));
      draw(weights, everywhere(first ? unit / root_mean_square(moments.inputs) : glorot));
    }
    draw(network.placed(layers[i]->biases()), everywhere(0.5 * unit));
  }
  if (loss == Loss::poisson && options.intercept)
    start_at_mean_counts(network, moments.targets, values);
  return values;
}

/// `first_factor` acts on the first layer. A regression network's last layer is measured in the
/// targets' units, so that changing those units does not change the path.
Preconditioner with_blocks(const Network& network, const std::vector<double>& first_factor,
                           double scale) {
  Preconditioner result;
  const auto add = [&](MatrixSlice slice, const std::vector<double>& factor) {
    result.blocks.push_back({slice, host_buffer(network.type(), factor)});
  };
  const bool sparse = network.architecture().sparse;
  if (!first_factor.empty()) {
    add(sparse ? network.table() : network.layers()[network.first_trained()]->weights(),
        first_factor);
    result.blocks[0].by_row = sparse;
  }
  if (!is_linear(network) && scale != 1) {
    const Layer& last = *network.layers().back();
    for (const MatrixSlice slice : {last.weights(), last.biases()}) {
      add(network.placed(slice), std::vector(slice.cols, scale));
    }
  }
  return result;
}

/// Data narrower than double is centred in float32, so its centres must be exact in float32.
void add_centres(std::vector<double>& constants, const ColumnMoments& moments, DType stored) {
  for (const double mean : moments.means) {
    constants.push_back(stored == DType::f64 ? mean : static_cast<float>(mean));
  }
}

}  // namespace

Constants::Constants(const Network& network, const ConstBuffer& all) {
  const std::uint64_t inputs = network.inputs();
  const Architecture& architecture = network.architecture();
  const std::uint64_t targets = compares_residuals(architecture.loss) ? architecture.outputs : 0;
  const std::uint64_t centred = network.is_centred() ? inputs : 0;
  const std::uint64_t scaled = all.size - centred - targets;
  if ((all.type != DType::f64 && !all.empty()) || (scaled != 0 && scaled != inputs))
    reject("the saved centres do not fit the network");
  centres = all.slice(0, centred);
  deviations = all.slice(centred, scaled);
  target_centres = all.slice(centred + scaled, targets);
}

bool holds_weights_at_zero(const Setup& setup) {
  return std::ranges::any_of(setup.diagonal.blocks, [](const Preconditioner::Block& block) {
    return std::ranges::count(to_doubles(block.factor), 0.0) > 0;
  });
}

void start_from(Setup& setup, const Buffer& parameters) {
  for (const auto& [slice, factor, by_row] : setup.diagonal.blocks) {
    for (std::uint64_t i = 0; i < slice.size(); ++i) {
      const Span weight = parameters.subspan(slice.offset + i, 1);
      if (value_at(factor, by_row ? i / slice.cols : i % slice.cols) == 0)
        std::memset(weight.data, 0, weight.bytes());
    }
  }
  setup.start.parameters = parameters;
}

Setup make_setup(const Network& network, const Examples& examples, const FitOptions& options,
                 const Statistics& statistics) {
  const Architecture& architecture = network.architecture();
  const Moments& moments = statistics.tame;
  const double curvature = loss_curvature(architecture, moments.targets);
  std::vector<double> deviations(options.standardized > 0 ? network.inputs() : 0, 1);
  std::vector<double> scales;
  if (network.is_centred()) scales = column_scales(statistics, options, curvature);
  if (!moments.sparse.empty() || (architecture.sparse && !network.has_layer(LayerType::embedding)))
    scales = feature_scales(moments, network.inputs(), options, curvature, deviations);
  for (std::size_t j = 0; j < std::min(options.standardized, statistics.variances.size()); ++j)
    deviations[j] = std::sqrt(statistics.variances[j]);

  std::vector<double> constants;
  if (network.is_centred()) add_centres(constants, moments.inputs, examples.inputs.values.type);
  constants.insert(constants.end(), deviations.begin(), deviations.end());
  if (compares_residuals(architecture.loss)) {
    add_centres(constants, moments.targets, examples.targets.values.type);
  }

  const double scale = output_scale(architecture.loss, moments.targets);
  Setup setup;
  setup.start = {starting_point(network, moments, scales, options),
                 host_buffer(DType::f64, constants)};
  setup.diagonal = with_blocks(network, scales, scale);
  setup.baseline_loss = baseline_loss(architecture, moments.targets);

  if (!statistics.covariance.empty()) {
    const auto& variances =
        statistics.with_outlier_rows ? statistics.variances : moments.inputs.variances;
    const auto factor = inverse_factor(statistics.covariance, variances, scales);
    setup.preconditioner = with_blocks(network, factor, scale);
  }
  return setup;
}

}  // namespace wolfepack
