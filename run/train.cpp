#include "run/train.hpp"

#include "core/errors.hpp"
#include "core/hash.hpp"
#include "job/settings.hpp"
#include "model/scores.hpp"
#include "model/starting_point.hpp"
#include "model/tensors.hpp"
#include "run/model.hpp"
#include "run/recipe.hpp"
#include "serialization/export/exports.hpp"
#include "serialization/model_file.hpp"

namespace wolfepack {
namespace {

Scores validate(const TrainedModel& model, const Examples& validation, const Note& note) {
  try {
    if (validation.rows() > 0) return score(Predictor(model), validation);
  } catch (const InputError& error) {
    note(fmt::format("Warning: the validation data has no scores, since {}", error.what()));
  }
  return {};
}

Diagnostics diagnostics_of(const TrainedModel& model, const Problem& problem, bool validated) {
  // This runs on one thread, so it is not worth the wait on all of a large training set.
  constexpr std::uint64_t kMostTrainingRows = 10'000;
  const Examples& rows = validated ? problem.validation : problem.train;
  return validated || rows.rows() <= kMostTrainingRows ? diagnose(model, rows) : Diagnostics{};
}

SavedWeights weights_in(const std::filesystem::path& file) {
  if (file.extension() == ".safetensors") return decode_safetensors(as_text(read_file(file)), file);
  const TrainedModel model = load_model(model_file_at(file));
  return {tensors_of(model), metadata_of(model)};
}

Trained train_on(const Job& job, const TrainingData* data, const TrainOptions& options) {
  Session session(job, options);
  const Problem problem = load_problem(job, options, session.resumed(), data);
  return_freed_memory();
  if (const Continuation& earlier = options.continue_from) {
    // Other data may number its sparse features otherwise, or vary in a column that was constant.
    if (!problem.order || !earlier->model) earlier->check_fits(*problem.objective);
    return earlier->model && (problem.order || !earlier->setup.idle_inputs.empty())
               ? train_in(session, problem, tensors_of(*earlier->model), nullptr)
               : train_in(session, problem, {}, earlier);
  }
  if (session.resumed() != nullptr) return train_in(session, problem, {}, nullptr);
  return train_in(session, problem, starting_weights(job, options, problem.schema), nullptr);
}

}  // namespace

std::vector<Tensor> starting_weights(const Job& job, const TrainOptions& options,
                                     const Schema& schema) {
  if (job.model.start.empty() || !options.start.empty()) return options.start;
  SavedWeights saved = weights_in(job.model.start);
  if (!suits(saved.metadata, schema)) {
    reject(
        "{} has other columns, categories, words or classes than this data, so the run cannot "
        "start from it",
        job.model.start.string());
  }
  return std::move(saved.tensors);
}

Trained train_in(Session& session, const Problem& problem, const std::vector<Tensor>& start,
                 Continuation earlier) {
  Task task{*problem.objective,
            problem.job,
            problem.identity,
            std::bind_front(network_recipe, std::cref(*problem.objective)),
            std::move(earlier),

            [&] { problem.check_data_unchanged(); }};
  if (!start.empty()) {
    parameters_for({problem.architecture(), problem.schema},
                   start);  // A misfit is told at once.
    task.adjust_start = [&](Setup& setup) {
      start_from(problem.objective->network(), setup,
                 problem.parameters_from(start, setup.start.constants));
    };
  }
  std::shared_ptr<const TrainedModel> trained;
  task.deliver = [&](const Point& point, Summary& summary) {
    trained = std::make_shared<const TrainedModel>(problem.model_at(point));
    const ConstBuffer& saved = trained->parameters;
    summary.parameters = saved.size;
    summary.parameters_hash = hash_text(hash_bytes(saved.data, saved.bytes()));
    if (trained->architecture.precision != problem.job.precision)
      session.note()(
          "The model is kept in float64, since rounding its weights to float32 would lose the fit");
    if (session.folder() != nullptr) save_model(session.folder()->model(), *trained);
    summary.validation = validate(*trained, problem.validation, session.note());
    return session.folder() != nullptr
               ? diagnostics_of(*trained, problem, !summary.validation.empty())
               : Diagnostics{};
  };
  Ending ending = session.run(std::move(task));
  if (!trained) return {std::move(ending.summary), std::nullopt, nullptr};
  RunEnd end = *ending.continuation;
  end.model = trained;
  return {std::move(ending.summary), public_model(trained),
          std::make_shared<const RunEnd>(std::move(end))};
}

Trained train(const Job& job, const TrainOptions& options) {
  check_names_data(job);
  return train_on(job, nullptr, options);
}

Trained train(const Job& job, const TrainingData& data, const TrainOptions& options) {
  if (!job.data.train.empty())
    reject("the job names data.train, but data was also given in memory");
  return train_on(job, &data, options);
}

}  // namespace wolfepack
