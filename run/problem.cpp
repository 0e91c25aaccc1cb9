#include "run/problem.hpp"

#include <algorithm>

#include "core/errors.hpp"
#include "core/hash.hpp"
#include "core/optimizer.hpp"
#include "data/weights.hpp"
#include "job/settings.hpp"
#include "model/constants.hpp"
#include "model/tensors.hpp"
#include "run/data_access.hpp"
#include "run/problem_notes.hpp"
#include "serialization/archive.hpp"

namespace wolfepack {
namespace {

void check_keys_suit(const Source& source, const DataOptions& data) {
  const DataOptions usual;
  const bool for_tables = !data.label.empty() || !data.weight.empty() || !data.ignore.empty() ||
                          !data.text.empty() || !data.categorical.empty() ||
                          data.missing != usual.missing || !data.missing_values.empty() ||
                          !data.separator.empty() || !data.decimal.empty() || data.header ||
                          data.quotes != usual.quotes;
  if (for_tables && !is_table(source.format)) {
    reject(
        "{} was read as {}, which has no named columns; leave out --label and the other keys for "
        "tables, or if it is one, set data.format = \"csv\"",
        source.name, name_of(source.format));
  }
  if (!data.encoding.empty() && !is_table(source.format) && source.format != Format::libsvm) {
    reject("data.encoding is for tables and LIBSVM files, but {} was read as {}", source.name,
           name_of(source.format));
  }
  if ((data.word_ngrams != usual.word_ngrams || data.buckets != usual.buckets) && data.text.empty())
    reject("data.word_ngrams and data.buckets need a column of data.text");
  if ((!data.image_size.empty() || data.image_channels) && source.format != Format::images) {
    reject("data.image_size and data.image_channels are for PNG and JPEG, but {} is {}",
           source.name, name_of(source.format));
  }
}

ModelNeeds needs_of(const Job& job, bool standardize, ReadingRules rules) {
  ModelNeeds needs{.loss = job.model.loss,
                   .type = dtype_of(job.precision),
                   .standardize = standardize,
                   .rules = rules};
  if (job.model.layers.empty() || job.model.layers[0].type != LayerType::embedding) return needs;
  needs.embedded_ids = job.model.layers[0].ids.value_or(0);
  needs.averaged = job.model.layers[0].pool == Pooling::mean;
  return needs;
}

void fill_stage_defaults(Problem& problem, const Note& note) {
  const NetworkObjective& objective = *problem.objective;
  for (StageOptions& stage : problem.job.stages) {
    fill_defaults(stage, objective.parameter_count(), kJobLimits);
    if (stage.patience > 0 && objective.row_count(Split::validation) == 0)
      reject(
          "patience needs validation rows; set data.validation, or a data.validation_fraction "
          "large enough to hold out some");
    if (note && !is_stochastic(stage.optimizer) && objective.network().has_random_layer()) {
      note(fmt::format("Dropout is off in stage {}, since {} needs a fixed objective",
                       &stage - problem.job.stages.data(), name_of(stage.optimizer)));
    }
  }
}

/// What a checkpoint's hash covers of the columns. It is spelled out, so that a new member of
/// Column does not make saved runs say that their data has changed.
std::string canonical_form(const std::vector<Column>& columns) {
  std::string bytes;
  ArchiveWriter writer(appender_to(bytes));
  writer(std::uint64_t{columns.size()});
  for (const Column& column : columns)
    writer(column.name, column.kind, column.shift, column.scale, column.mean, column.words);
  return bytes;
}

Settings contents_of(const Dataset& data, const DataAccess& access) {
  const auto& [inputs, scale, targets, weights, sparse, unpacks] = data.examples;
  const auto hash = [&](std::initializer_list<ConstBuffer> buffers) {
    return hash_text(access.content_hash(buffers));
  };
  return {
      {"row_count", std::to_string(data.examples.rows())},
      {"training_inputs_hash", hash({inputs.values, sparse.starts, sparse.indices, sparse.values,
                                     text_buffer(canonical_form(data.schema.columns)),
                                     text_buffer(encode(data.schema.shape))})},
      {"training_labels_hash", hash({targets.values, text_buffer(encode(data.schema.classes))})},
      {"training_weights_hash", hash({weights.values})}};
}

/// A linear model under full-batch optimisers gains nothing from having zeros filled in.
void choose_input_form(Problem& problem) {
  Schema& schema = problem.schema;
  if (!schema.packed || !problem.job.model.layers.empty() || !problem.identity.began_full_batch)
    return;
  schema.sparse = true;
  schema.packed = false;
}

FitOptions fit_options_of(const Problem& problem) {
  const Job& job = problem.job;
  const Schema& schema = problem.schema;
  // Newton's method finds the scales of sparse features for itself.
  const bool only_newton =
      job.model.layers.empty() && std::ranges::all_of(job.stages, [](const StageOptions& stage) {
        return stage.optimizer == Method::lbfgs && stage.precondition;
      });
  return {.l2 = *job.model.l2,
          .standardized = *job.data.standardize ? schema.measured_features() : 0,
          .precondition = is_preconditioned(job),
          .seed = job.seed,
          .l1 = job.model.l1,
          .intercept = job.model.intercept,
          .numbers = is_table(schema.format) ? schema.measured_features() : 0,
          .needs_scales = !only_newton};
}

void make_objective(Problem& problem, const Cache& cache) {
  Architecture architecture = problem.architecture();
  FitOptions options = fit_options_of(problem);
  Examples train = problem.train;
  Examples validation = problem.validation;
  if (architecture.sparse && architecture.hidden.empty() &&
      problem.identity.rules != ReadingRules::first) {
    const FeatureOrder& order = problem.order.emplace(order_features(
        train, validation,
        {options.numbers, options.intercept && problem.identity.began_full_batch}, cache));
    architecture.input_shape = {order.features.size()};
    options.standardized = std::min<std::uint64_t>(options.standardized, order.features.size());
    options.exclusive = order.exclusive;
  }
  problem.objective = std::make_unique<NetworkObjective>(architecture, train, validation, options);
}

}  // namespace

Problem load_problem(const Job& job, const HostOptions& host, const RunIdentity* resumed,
                     const TrainingData* in_memory) {
  const DataOptions& options = job.data;
  const DataAccess access(options, host);
  const Source source =
      in_memory != nullptr
          ? source_in_memory(in_memory->rows, in_memory->labels, in_memory->weights)
          : access.open({options.train, options.train_labels, options.train_weights});
  check_keys_suit(source, options);
  if (!job.model.intercept && (is_table(source.format) || !job.model.layers.empty()))
    reject("model.intercept = false is for linear models of arrays or LIBSVM files");
  const bool standardize = options.standardize.value_or(is_table(source.format));
  RunIdentity identity =
      resumed != nullptr ? *resumed
                         : RunIdentity{.began_full_batch = std::ranges::none_of(
                                           job.stages, is_stochastic, &StageOptions::optimizer)};
  Dataset data = access.fit(source, needs_of(job, standardize, identity.rules));
  identity.contents = contents_of(data, access);

  Problem problem{job, data.schema, nullptr, identity};
  for (const Array& array : source.arrays) problem.watches.push_back(array.watch);
  Examples validation;
  if (options.validation_fraction > 0) validation = access.split(source, data, job.seed);
  if (!options.validation.empty())
    validation = access.encode(access.open({options.validation, options.validation_labels}),
                               data.schema, true);

  if (in_memory != nullptr && !in_memory->validation_rows.empty()) {
    validation =
        access.encode(source_in_memory(in_memory->validation_rows, in_memory->validation_labels),
                      data.schema, false);
  }

  problem.identity.contents["validation_rows_hash"] = hash_text(access.content_hash(
      {validation.inputs.values, validation.sparse.starts, validation.sparse.indices,
       validation.sparse.values, validation.targets.values}));

  const Schema& schema = problem.schema;
  if (job.model.huber_delta != ModelOptions{}.huber_delta && schema.loss != Loss::huber)
    reject("model.huber_delta does not apply to the {} loss", name_of(schema.loss));
  Examples& train = data.examples;
  if (total_weight(train) == 0) reject("every row of {} has the weight 0", source.name);
  if (options.class_weight == ClassWeight::balanced) {
    if (schema.classes.empty()) reject("data.class_weight needs classes, but this is regression");
    train.weights =
        balance_classes(train.weights, train.targets, schema.classes.size(), access.cache());
  }

  ModelOptions& model = problem.job.model;
  model.loss = schema.loss;
  model.l2 = model.l2.value_or(1 / total_weight(train));
  problem.job.data.standardize = standardize;
  problem.train = train;
  problem.validation = validation;
  choose_input_form(problem);
  make_objective(problem, access.cache());
  fill_stage_defaults(problem, host.on_note);
  if (standardize && problem.objective->network().is_spatial())
    reject("data.standardize does not apply to convolution or pooling");
  if (host.on_note) note_problem(problem, host.on_note);
  return problem;
}

void Problem::check_data_unchanged() const {
  for (const FileWatch& watch : watches) watch.check();
}

Architecture Problem::architecture() const {
  return {job.precision, schema.shape,          job.model.layers, schema.outputs(),
          schema.loss,   job.model.huber_delta, schema.sparse};
}

TrainedModel Problem::model_at(const Point& point) const {
  const Constants constants(objective->network(), point.constants);
  TrainedModel model{architecture(), schema, constants.centres, point.parameters,
                     constants.target_centres};
  if (point.parameters.type == DType::f64) model.architecture.precision = Precision::float64;
  return order ? in_data_order(std::move(model), *order) : model;
}

Buffer Problem::parameters_from(const std::vector<Tensor>& weights,
                                const ConstBuffer& constants) const {
  const Constants parts(objective->network(), constants);
  const Buffer all =
      parameters_for({architecture(), schema, parts.centres, {}, parts.target_centres}, weights);
  return order ? in_training_order(all, schema.outputs(), *order) : all;
}

}  // namespace wolfepack
