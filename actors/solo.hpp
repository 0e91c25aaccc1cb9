#pragma once

#include "actors/engine.hpp"
#include "core/host.hpp"

namespace wolfepack {

/// Plays the reducer, one evaluator and the checkpointer in turn, on the caller's thread. Starting
/// actors and passing messages would cost a small run more than its work does.
class Solo {
 public:
  Solo(const Summand& objective, const EngineOptions& options);

  Backend& backend() { return *backend_; }
  /// As Engine::run(), but it returns the failure.
  std::optional<Failure> drive(Program& program, const std::function<bool()>& poll);

 private:
  /// Returns false once the program has ended, or must be interrupted.
  bool advance(Program& program, const std::function<bool()>& poll);
  void save_if_due(Program& program) const;

  SaveCheckpoint save_;
  std::shared_ptr<Roster> roster_;
  std::size_t roster_entry_;
  std::unique_ptr<Backend> backend_;
  PortionWorker worker_;
  bool may_join_portions_;
  /// In seconds.
  std::optional<double> longest_pass_;
  std::shared_ptr<const CancelFlag> never_cancelled_ = std::make_shared<CancelFlag>(false);
  std::uint64_t round_ = 0;
  std::optional<Stopwatch> since_polled_;
  bool is_interrupted_ = false;
  std::optional<Failure> failure_;
};

}  // namespace wolfepack
