#pragma once

#include "actors/engine.hpp"
#include "placement/devices.hpp"
#include "run_folder/run_log.hpp"
#include "shards/shards.hpp"

namespace wolfepack {

/// Holds a trainer's port, and runs passes outside training. Before the run it *calls* the nodes to
/// ask about their shards, with an engine of its own. Later it uses the run's.
class Workers final : public ShardHosts {
 public:
  /// The references must outlive it. `announce` is called once, when nodes may first join.
  Workers(const RunOptions& options, const Placement& placement, RunLog& log,
          std::optional<Admission> admission, std::function<void(const Admission&)> announce);

  const std::optional<Admission>& admission() const { return admission_; }
  /// The names of the shards, if it is the nodes that hold them.
  const std::vector<std::string>& shards() const { return shards_; }
  void announce();

  void call(std::string recipe, const Job& job, std::vector<std::string> shards) override;
  std::set<std::string> found_shards() override;
  Sum ask(Pass pass) override;
  /// Sends any nodes that were called on to the next call, or to the run.
  void end_call();
  /// Tells any nodes that were called that no run will follow.
  void dismiss(const Farewell& farewell);
  /// From now on, ask() goes to the run's own engine.
  void use(Engine* engine) { engine_ = engine; }

 private:
  /// Returns whether to give up.
  bool poll(bool waiting);

  const RunOptions& options_;
  const Placement& placement_;
  RunLog& log_;
  Stopwatch clock_;
  std::optional<Admission> admission_;
  std::function<void(const Admission&)> announce_;
  std::vector<std::string> shards_;
  /// These three are of a call.
  std::shared_ptr<const Summand> questions_;
  std::shared_ptr<Roster> called_;
  std::unique_ptr<Engine> call_;
  /// That of the call or of the run.
  Engine* engine_ = nullptr;
};

}  // namespace wolfepack
