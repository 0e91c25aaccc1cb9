// The Tweedie and gamma losses. tweedie-inl.hpp explains the form of their deviance.

#include <algorithm>
#include <cmath>

#include "losses/loss.hpp"

namespace wolfepack {
namespace {

// Stands in for the mean of labels that are all 0, which has no logarithm.
constexpr double kLeastMean = 1e-300;

double log_link(double mean) { return std::log(std::max(mean, kLeastMean)); }
double inverse_log_link(double output) { return std::exp(output); }

double tweedie_deviance(double label, double output, double power) {
  if (label == 0) return power < 2 ? 2 * std::exp((2 - power) * output) / (2 - power) : INFINITY;
  const double distance = output - std::log(label);
  const auto growth = [&](double rate) {
    return rate == 0 ? distance : std::expm1(rate * distance) / rate;
  };
  return 2 * std::pow(label, 2 - power) * (growth(2 - power) - growth(1 - power));
}

double tweedie_baseline(const LabelSummary& labels, double power) {
  return labels.mean > 0 ? labels.outputs * labels.variance / std::pow(labels.mean, power) / 2 : 0;
}

}  // namespace

constexpr LossDescriptor kTweedie{
    .targets = TargetKind::linked,
    .takes_label = [](double label) { return label >= 0; },
    .label_rule = "no negative labels",
    .link = log_link,
    .inverse_link = inverse_log_link,
    .deviance = tweedie_deviance,
    .baseline =
        [](const LabelSummary& labels) { return tweedie_baseline(labels, labels.parameter); },
    .typical_curvature =
        [](const LabelSummary& labels) {
          return labels.mean > 0 ? std::pow(labels.mean, 2 - labels.parameter) : 1;
        },
    .is_convex = [](double power) { return power >= 1 && power <= 2; },
    .dispersion = Dispersion::estimated,
    .has_log_link = true};

constexpr LossDescriptor kGamma{
    .targets = TargetKind::linked,
    .takes_label = [](double label) { return label > 0; },
    .label_rule = "only labels above 0; the tweedie loss takes 0 too",
    .link = log_link,
    .inverse_link = inverse_log_link,
    .deviance = [](double label, double output,
                   double) { return tweedie_deviance(label, output, 2); },
    .baseline = [](const LabelSummary& labels) { return tweedie_baseline(labels, 2); },
    .dispersion = Dispersion::estimated,
    .has_log_link = true};

}  // namespace wolfepack
