#pragma once

#include <optional>

#include "core/request.hpp"
#include "core/sum.hpp"
#include "serialization/checkpoint.hpp"

namespace wolfepack {

/// What the reducer drives: a state machine that asks for passes. It runs on the reducer's
/// thread, so it may compute but must not wait for a peer or a disk. If it throws, the run fails.
class Program {
 public:
  virtual ~Program() = default;

  /// Empty when the program has ended, or has become asynchronous.
  virtual std::optional<Pass> next_pass() = 0;
  /// While it is, each idle worker is given a batch of its own, and next_pass() is not called. It
  /// may stop being so in observe(), and the batches that are still out are then dropped.
  virtual bool is_asynchronous() const { return false; }
  virtual Pass next_batch() { return {}; }
  virtual void observe(const Request& request, Sum total) = 0;
  /// While a pass is under way and a core is free. It may prepare the next, but changes no result.
  virtual void look_ahead() {}
  /// Ends the program at once. The pass under way will not be observed.
  virtual void interrupt() {}
  /// While it is set there is no worker, so time does not count and a checkpoint is due.
  virtual void set_waiting(bool /*waiting*/) {}
  /// A node that computes this way has joined.
  virtual void add_kernel_path(const std::string& /*path*/) {}
  /// A checkpoint, if one is due. It is asked for after next_pass(), interrupt() and
  /// set_waiting(), and after each batch.
  virtual std::optional<Checkpoint> take_checkpoint() { return std::nullopt; }
};

}  // namespace wolfepack
