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
    if (validation.rows() > 0) return score(model, validation);
  } catch (const InputError& error) {
    note(fmt::format("Warning: the validation data has no scores, since {}", error.what()));
  }
  return {};
}

Diagnostics diagnostics_of(const TrainedModel& model, const NetworkObjective& objective,
                           bool validated) {
  // This runs on one thread, so it is not worth the wait on all of a large training set.
  constexpr std::uint64_t kMostTrainingRows = 10'000;
  const Examples& rows = objective.examples(validated ? Split::validation : Split::train);
  return validated || rows.rows() <= kMostTrainingRows ? diagnose(model, rows) : Diagnostics{};
}

SavedWeights weights_in(const std::filesystem::path& file) {
  if (file.extension() == ".safetensors") return decode_safetensors(as_text(read_file(file)), file);
  const TrainedModel model = load_model(model_file_at(file));
  return {tensors_of(model), metadata_of(model)};
}

Trained train_on(const Job& job, const TrainingData* data, const TrainOptions& options) {
  Session session(job, options);
  const Problem problem = load_problem(job, options, session.reading_rules(), data);
  return_freed_memory();
  if (const Continuation& earlier = options.continue_from) {
    earlier->check_fits(*problem.objective);
    const TrainedModel model = problem.model_at(earlier->setup.start);
    // A column that was constant may vary now, so the statistics are taken again.
    return !earlier->setup.idle_inputs.empty()
               ? train_in(session, problem, tensors_of(model), nullptr)
               : train_in(session, problem, {}, earlier);
  }
  if (session.has_checkpoint()) return train_in(session, problem, {}, nullptr);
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
            problem.contents,
            std::bind_front(network_recipe, std::cref(*problem.objective)),
            std::move(earlier),
            problem.schema.rules,
            [&] { problem.check_data_unchanged(); }};
  if (!start.empty()) {
    parameters_for({problem.objective->network().architecture(), problem.schema},
                   start);  // A misfit is told at once.
    task.adjust_start = [&](Setup& setup) {
      start_from(problem.objective->network(), setup,
                 parameters_for(problem.model_at(setup.start), start));
    };
  }
  std::optional<Model> model;
  task.deliver = [&](const Point& point, Summary& summary) {
    const auto trained = std::make_shared<const TrainedModel>(problem.model_at(point));
    if (session.folder() != nullptr) save_model(session.folder()->model(), *trained);
    summary.validation =
        validate(*trained, problem.objective->examples(Split::validation), session.note());
    model = public_model(trained);
    return session.folder() != nullptr
               ? diagnostics_of(*trained, *problem.objective, !summary.validation.empty())
               : Diagnostics{};
  };
  Ending ending = session.run(std::move(task));
  return {std::move(ending.summary), std::move(model), std::move(ending.continuation)};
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
