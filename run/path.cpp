#include "run/path.hpp"

#include <algorithm>

#include "core/errors.hpp"
#include "job/settings.hpp"
#include "model/tensors.hpp"
#include "run/cluster.hpp"

namespace wolfepack {
namespace {

// The preconditioner has l2 in it. Once l2 has moved this far, a new one is worth more than the
// curvature that was learned under the old.
constexpr double kFurthestL2 = 30;
// A limit of 0 would be none.
constexpr double kLeastSeconds = 1e-9;

}  // namespace

RunSeries::RunSeries(const TrainOptions& options) : options_(options) {
  check_options(options);
  if (options.continue_from)
    reject("a sweep or a path cannot continue from another run; give it starting weights");
  if (!options.out.empty()) folder_.emplace(options.out);
  admission_ = open_admission(options);
  if (!folder_ || !folder_->holds_a_run() || options.overwrite) return;
  if (!options.resume || !folder_->holds_a_sweep()) {
    reject(
        "{} already holds a run; pass --resume if it is this sweep, or --overwrite to replace it",
        options.out.string());
  }
  if (const auto checkpoint = files_of(0).checkpoints().load_newest([](const std::string&) {}))
    resumed_ = checkpoint->identity;
}

RunFiles RunSeries::files_of(std::size_t run) const {
  return {folder_ ? folder_->sweep_folder() / std::to_string(run) : ""};
}

void RunSeries::begin() {
  if (folder_ && options_.overwrite) folder_->clear();
  if (admission_) announce(*admission_, options_, folder_ ? &*folder_ : nullptr);
}

Trained RunSeries::run(const Problem& problem, const std::function<Start(bool)>& start, Use use,
                       bool is_last) {
  if (folder_) folder_->check_still_ours();
  RunOptions own = options_;
  own.out = files_of(runs_).folder;
  if (options_.time_limit > 0)
    own.time_limit = std::max(options_.time_limit - clock_.seconds(), kLeastSeconds);
  if (use == Use::trial) own.on_iteration = {};
  if (use == Use::trial && options_.on_note) {
    own.on_note = [&](const std::string& text) {
      if (text.starts_with("Warning: ") || (runs_ == 0 && text.starts_with("Waiting")))
        options_.on_note(text);
    };
  }
  Session session(problem.job, own, Series{admission_, !is_last, [&] {
                                             if (runs_ == 0) begin();
                                           }});
  Trained trained = train_in(session, problem, start(session.resumed() != nullptr), use);
  story_ = session.story();
  ++runs_;
  // The next run waits for the nodes of this one, but not for good, since one may have died.
  if (admission_) admission_->expect_back(trained.workers);
  return trained;
}

Start WarmPath::start_for(Penalties penalties, bool resumes) {
  // A strong penalty kills hidden units, and a weaker one cannot revive them.
  const bool weakens = penalties.l2 < last_penalties_.l2 || penalties.l1 < last_penalties_.l1;
  if (!last_ || (weakens && !problem_.job.model.layers.empty())) {
    if (!first_weights_ && !resumes)
      first_weights_ = starting_weights(problem_.job, options_, problem_.named_schema());
    preconditioned_l2_ = penalties.l2;
    return {.weights = first_weights_.value_or(std::vector<Tensor>())};
  }
  const bool has_scales = problem_.objective->options().needs_scales || !problem_.schema.sparse;
  if (!has_scales || (penalties.l2 <= kFurthestL2 * preconditioned_l2_ &&
                      preconditioned_l2_ <= kFurthestL2 * penalties.l2))
    return {.earlier = last_};
  preconditioned_l2_ = penalties.l2;
  return {.weights = tensors_of(*last_->model)};
}

Trained WarmPath::fit(Penalties penalties, Use use, bool is_last) {
  problem_.set_penalties(penalties);
  Trained trained = series_.run(
      problem_, [&](bool resumes) { return start_for(penalties, resumes); }, use, is_last);
  last_ = trained.continuation;
  last_penalties_ = penalties;
  return trained;
}

std::vector<Trained> train_path(const Job& job, const TrainingData& data,
                                const std::vector<Penalties>& path, const TrainOptions& options) {
  if (!options.out.empty() || !options.sweep.empty())
    reject("a path takes neither a folder nor a sweep");
  Job first = job;
  // Each is checked, and the first is left in place.
  for (std::size_t i = path.size(); i-- > 0;) {
    first.model.l2 = path[i].l2;
    first.model.l1 = path[i].l1;
    check_job(first);
  }
  RunSeries series(options);
  Problem problem = load_problem(first, options, nullptr, data);
  WarmPath warm(problem, series, options);
  std::vector<Trained> runs;
  for (const Penalties& penalties : path) {
    // Only the last keeps its curvature, which may be many times the model's size.
    if (!runs.empty()) runs.back().continuation = nullptr;
    if (!runs.emplace_back(warm.fit(penalties, Use::trial, &penalties == &path.back())).model)
      break;
  }
  return runs;
}

}  // namespace wolfepack
