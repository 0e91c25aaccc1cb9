// Refuses a job whose values are out of range, or do not go together.

#include <algorithm>
#include <cmath>

#include "core/errors.hpp"
#include "core/names.hpp"
#include "core/text.hpp"
#include "job/settings.hpp"
#include "losses/loss.hpp"
#include "model/resnets.hpp"
#include "optim/descent.hpp"

namespace wolfepack {
namespace {

void check_range(const Setting& setting) {
  const auto& [name, text, number, rule] = setting;
  if (!number || (*number >= rule.least && *number <= rule.most)) return;
  const Text key = job_key(name);
  if (!std::isfinite(*number)) reject("{} must be a finite number, not {}", key, text);
  if (*number > rule.most) reject("{} must be at most {}, not {}", key, rule.most, text);
  if (rule.least == kAboveZero.least) reject("{} must be above 0, not {}", key, text);
  reject("{} must be at least {}, not {}", key, rule.least, text);
}

/// Visits a job's keys. It spells none of them, which would take much of a small run's time.
struct RangeSurvey {
  bool are_all_within = true;

  template <class T>
  void key(const char* /*name*/, const T& value, KeyRule rule) {
    if constexpr (std::is_arithmetic_v<T>) {
      const auto number = static_cast<double>(value);
      are_all_within = are_all_within && number >= rule.least && number <= rule.most;
    }
  }
  template <class T>
  void key(const char* name, const std::optional<T>& value, KeyRule rule) {
    if (value) key(name, *value, rule);
  }
  static void forbid(const char* /*name*/, std::string_view /*kind*/) {}

  void section(const char* /*name*/, const auto& options) { visit_keys(options, *this); }
  void list(const char* /*name*/, const auto& items) {
    for (const auto& item : items) visit_keys(item, *this);
  }
};

void check_ranges(const Job& job) {
  RangeSurvey survey;
  visit_keys(job, survey);
  if (survey.are_all_within) return;
  for (const Setting& setting : settings_of(job)) check_range(setting);
}

void check_shards(const Job& job) {
  const DataOptions& data = job.data;
  if (data.shards.empty()) return;
  if (!data.train.empty()) reject("set data.train or data.shards, not both");
  if (!data.train_labels.empty() || !data.train_weights.empty() || !data.validation_labels.empty())
    reject("data.shards takes tables and LIBSVM files, which hold their own labels and weights");
  if (data.validation_fraction > 0 && (!data.group.empty() || !data.time.empty())) {
    reject(
        "each shard holds out rows by itself, so data.{} could not be kept apart; put the "
        "held-out rows in files of their own, and name those in data.validation",
        data.group.empty() ? "time" : "group");
  }
  for (const StageOptions& stage : job.stages) {
    if (stage.mode == Mode::async || stage.local_steps > 1) {
      reject("with data.shards every batch takes rows from every shard, so {} is not available",
             stage.mode == Mode::async ? "mode = \"async\"" : "local_steps");
    }
  }
}

void check_images(const DataOptions& data) {
  const auto& crop = data.augment.crop;
  if (crop.size() > 2 || std::ranges::count(crop, 0) > 0)
    reject("data.augment.crop must be [HEIGHT, WIDTH], each 1 or more");
  if (!std::ranges::all_of(data.normalize.mean, [](double mean) { return std::isfinite(mean); }))
    reject("data.normalize.mean must hold finite numbers");
  if (!std::ranges::all_of(data.normalize.std,
                           [](double std) { return std > 0 && std::isnormal(std); }))
    reject("data.normalize.std must hold finite numbers above 0");
}

void check_data(const DataOptions& data) {
  check_images(data);
  if (data.validation.empty() && !data.validation_labels.empty())
    reject("the job has data.validation_labels, but no data.validation");
  if (!data.validation.empty() && data.validation_fraction > 0)
    reject("set data.validation or data.validation_fraction, not both");
  if (data.separator.size() > 1 || data.separator.find_first_of("\"\r\n") == 0) {
    reject("data.separator must be one character, such as \";\" or \"\\t\", and no quote");
  }
  if (!data.decimal.empty() && data.decimal != "." && data.decimal != ",")
    reject(R"(data.decimal must be "." or ",")");
  if (!data.group.empty() && !data.time.empty()) reject("set data.group or data.time, not both");
  const auto& size = data.image_size;
  if (size.size() > 2 ||
      std::ranges::any_of(size, [](std::uint64_t side) { return side == 0 || side > 10'000; })) {
    reject("data.image_size must be [HEIGHT, WIDTH], each from 1 to 10,000");
  }
  if (data.image_channels == 2) reject("data.image_channels must be 1 or 3");
}

void check_local_steps(const StageOptions& stage) {
  const bool compresses = stage.compress != Compression::none;
  if (!is_stochastic(stage.optimizer) && (stage.local_steps > 1 || replicas_of(stage) > 1))
    reject("local_steps and replicas need sgd, adagrad or adam, not {}", name_of(stage.optimizer));
  if (stage.local_steps == 1 && (compresses || stage.outer_learning_rate || stage.outer_momentum)) {
    reject("{} applies to a round's change, and so needs local_steps above 1",
           compresses                  ? "compress"
           : stage.outer_learning_rate ? "outer_learning_rate"
                                       : "outer_momentum");
  }
  if (stage.local_steps == 1 || stage.mode == Mode::sync) return;
  if (compresses)
    reject("compress needs mode = \"sync\", since asynchronous workers share no weights");
  if (stage.optimizer != Method::sgd || replicas_of(stage) > 1) {
    reject(
        "local_steps goes with mode = \"async\" only for one replica under our own sgd, since "
        "stale rounds train poorly otherwise; leave mode out, and set more replicas than there are "
        "workers, so that the faster take more");
  }
}

void check_stage(const StageOptions& stage, const ModelOptions& model) {
  if (is_stochastic(stage.optimizer) && stage.schedule != Schedule::constant &&
      stage.max_epochs == 0)
    reject("a {} schedule needs max_epochs", name_of(stage.schedule));
  if (stage.final_learning_rate > 0 && stage.schedule == Schedule::constant)
    reject("final_learning_rate needs a linear or cosine schedule");
  // An embedding's default rate waits for the data.
  if (stage.learning_rate || model.layers.empty() || model.layers[0].type != LayerType::embedding)
    check_final_rate(stage);
  if (is_stochastic(stage.optimizer) && model.l1 > 0)
    reject("l1 needs lbfgs, bfgs or ssbroyden in every stage, since {} would leave no exact zeros",
           name_of(stage.optimizer));
  if (stage.weight_decay * learning_rate_of(stage) >= 1)
    reject(
        "weight_decay times learning_rate must be below 1, or one step would wipe the weights "
        "out");
  if (stage.nesterov && stage.momentum == 0) reject("nesterov needs a momentum above 0");
  if (stage.nesterov && stage.mode == Mode::async)
    reject("nesterov needs mode = \"sync\"; stale gradients are already taken at a point ahead");
  check_local_steps(stage);
}

void check_precision(const Job& job) {
  if (job.precision != Precision::bfloat16) return;
  for (const StageOptions& stage : job.stages) {
    if (stage.optimizer == Method::torch)
      reject("a module's precision cannot be bfloat16; use torch.autocast in its loss");
    if (is_stochastic(stage.optimizer)) continue;
    reject(
        "{} needs sgd, adagrad or adam in every stage, since {} and Newton's method mistake "
        "rounding for curvature; set {}",
        job_key("precision", "bfloat16"), name_of(stage.optimizer),
        fmt::format("stage.{}.optimizer = \"adam\"", &stage - job.stages.data()));
  }
}

void check_network(const Job& job) {
  const ModelOptions& model = job.model;
  if (model.architecture && !model.layers.empty())
    reject("give {} or {}, not both", job_key("model.architecture"), job_key("model.layers"));
  if (const std::size_t layers = hidden_layers_of(model).size(); model.freeze > layers) {
    reject("model.freeze is {}, but model.{} has {}; the output layer is always trained",
           model.freeze, model.architecture ? "architecture" : "layers", counted(layers, "layer"));
  }
  if (model.label_smoothing > 0 && model.is_linear() &&
      !std::ranges::all_of(job.stages, is_stochastic, &StageOptions::optimizer))
    reject("{} needs hidden layers, or sgd, adagrad or adam in every stage",
           job_key("model.label_smoothing"));
}

void check_inference(const Job& job) {
  const std::vector<std::string>& clusters = job.data.cluster;
  const ModelOptions& model = job.model;
  if (clusters.size() > 2 || (clusters.size() == 2 && clusters[0] == clusters[1]))
    reject("errors can be clustered by one column, or by two different ones");
  if (model.vcov == Vcov::crv1 && clusters.empty())
    reject("CRV1 errors need a column to cluster by, in {}", job_key("data.cluster"));
  if (model.vcov && model.vcov != Vcov::crv1 && !clusters.empty())
    reject("errors can be {} or clustered, but not both", name_of(*model.vcov));
  if (!clusters.empty() && model.formula.empty())
    reject("{} needs {}, which may be as short as y ~ .", job_key("data.cluster"),
           job_key("model.formula"));
  const bool is_convex_fit = model.is_linear() && std::ranges::none_of(job.stages, is_stochastic,
                                                                       &StageOptions::optimizer);
  if (!is_convex_fit && (!clusters.empty() || model.vcov.value_or(Vcov::iid) != Vcov::iid))
    reject("robust and clustered errors need a linear model, and no stochastic stage");
  if (model.dispersion && model.loss != Loss::negative_binomial)
    reject("{} is for the negative_binomial loss", job_key("model.dispersion"));
  if (model.loss == Loss::negative_binomial && !model.dispersion &&
      (!is_convex_fit || job.data.label.size() > 1))
    reject(
        "alpha is estimated only for a linear model of one label, with no stochastic stage; set {}",
        job_key("model.dispersion"));
}

void check_by_column(const Job& job) {
  const ModelOptions& model = job.model;
  const auto check = [&](const char* name, const ByColumn& given, double least, double most) {
    if (!given.names.empty() && given.names.size() != given.values.size())
      reject("{} needs a value for each name", job_key(name));
    if (!given.empty() && !model.is_linear()) reject("{} is for a linear model", job_key(name));
    for (const double value : given.values) {
      if (!(value >= least && value <= most)) reject("{} cannot be {}", job_key(name), value);
    }
  };
  check("model.penalty_factors", model.penalty_factors, 0, kAny.most);
  check("model.lower", model.lower, -INFINITY, kAny.most);
  check("model.upper", model.upper, kAny.least, INFINITY);
  if ((model.has_bounds() || !model.penalty_factors.empty()) &&
      std::ranges::any_of(job.stages, is_stochastic, &StageOptions::optimizer))
    reject("bounds and penalty factors need lbfgs, bfgs or ssbroyden in every stage");
  if (model.has_bounds() && model.loss == Loss::negative_binomial && !model.dispersion)
    reject("alpha is not estimated under bounds; set {}", job_key("model.dispersion"));
}

}  // namespace

void check_final_rate(const StageOptions& stage) {
  if (stage.final_learning_rate > learning_rate_of(stage))
    reject("final_learning_rate must be at most learning_rate, {}", learning_rate_of(stage));
}

void check_job(const Job& job) {
  check_ranges(job);
  check_data(job.data);
  if (const auto loss = job.model.loss;
      loss && !job.data.exposure.empty() && !descriptor_of(*loss).has_log_link) {
    reject(
        "data.exposure multiplies a mean, which needs a log link, as the poisson, "
        "negative_binomial, gamma and tweedie losses have, not {}; "
        "data.offset adds a column as it is",
        name_of(*loss));
  }
  for (const StageOptions& stage : job.stages) check_stage(stage, job.model);
  check_precision(job);
  check_shards(job);
  check_inference(job);
  check_by_column(job);
  check_network(job);
  if (job.stages.empty()) reject("the job has no stage; leave `stage` out to get the default one");
}

void check_names_data(const Job& job) {
  if (job.data.train.empty() && job.data.shards.empty())
    reject("the job has no data.train: name the file to train on");
}

}  // namespace wolfepack
