#include "selection/run_series.hpp"

#include <algorithm>

#include "core/errors.hpp"
#include "nodes/port.hpp"

namespace wolfepack {
namespace {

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
    reject("{} already holds a run; pass {} if it is this sweep, or {} to replace it",
           options.out.string(), option::resume, option::overwrite);
  }
  if (const auto checkpoint = files_of(0).checkpoints().load_newest([](const Message&) {}))
    resumed_ = checkpoint->identity;
}

RunFiles RunSeries::files_of(std::size_t run) const {
  return {folder_ ? folder_->sweep_part(run).folder : ""};
}

void RunSeries::begin() {
  if (folder_) folder_->claim(options_.overwrite);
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
    own.on_note = [&](const Message& message) {
      if (message.severity != Severity::info || (runs_ == 0 && message.code == "waiting"))
        options_.on_note(message);
    };
  }
  Session session(problem.job, own,
                  Series{admission_, !is_last,
                         [&] {
                           if (runs_ == 0) begin();
                         },
                         runs_ == 0 ? folder() : nullptr});
  Trained trained = train_in(session, problem, start(session.resumed() != nullptr), use);
  story_ = session.story();
  ++runs_;
  // The next run waits for the nodes of this one, but not for good, since one may have died.
  if (admission_) admission_->expect_back(trained.workers);
  return trained;
}

}  // namespace wolfepack
