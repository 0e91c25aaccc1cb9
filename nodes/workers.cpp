#include "nodes/workers.hpp"

#include <thread>

#include "nodes/recipe.hpp"
#include "placement/memory.hpp"
#include "shards/shard_summand.hpp"

namespace wolfepack {

Workers::Workers(const RunOptions& options, const Placement& placement, RunLog& log,
                 std::optional<Admission> admission, std::function<void(const Admission&)> announce)
    : options_(options),
      placement_(placement),
      log_(log),
      admission_(std::move(admission)),
      announce_(std::move(announce)) {}

void Workers::announce() {
  if (admission_ && announce_) std::exchange(announce_, {})(*admission_);
}

void Workers::call(std::string recipe, const Job& job, std::vector<std::string> shards) {
  end_call();
  shards_ = std::move(shards);
  questions_ = make_shard_summand(nullptr, nullptr);
  // The run's roster starts from the checkpoint's, and counts only the passes of training.
  called_ = log_.make_roster();
  EngineOptions options{
      plan_pool(*questions_, {}, placement_, 1), {}, called_, admission_, shards_};
  options.admission->recipe = shard_recipe(std::move(recipe), job).text;
  call_ = std::make_unique<Engine>(*questions_, options);
  engine_ = call_.get();
  announce();
}

std::set<std::string> Workers::found_shards() {
  engine_->admit_nodes();
  log_.note()(as_info("waiting", "Waiting for {} to join", counted(options_.wait_for, "node")));
  while (std::cmp_less(std::ranges::count_if(called_->workers(), &WorkerSummary::present),
                       options_.wait_for)) {
    if (poll(true)) throw Interrupted();
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  return called_->found_shards();
}

Sum Workers::ask(Pass pass) {
  return engine_->sum(std::move(pass), std::bind_front(&Workers::poll, this));
}

bool Workers::poll(bool waiting) {
  log_.deliver();
  if (options_.interrupted && options_.interrupted()) return true;
  const bool is_late = waiting && options_.time_limit > 0 && clock_.seconds() > options_.time_limit;
  if (is_late && call_)
    fail("the time limit came before nodes had joined that can read the shards");
  return is_late;
}

void Workers::end_call() {
  if (!call_) return;
  admission_->expect_back(called_->workers());
  dismiss({Parting::continues, {}});
}

void Workers::dismiss(const Farewell& farewell) {
  if (call_) call_->dismiss_nodes(farewell);
  engine_ = nullptr;
  call_.reset();
}

}  // namespace wolfepack
