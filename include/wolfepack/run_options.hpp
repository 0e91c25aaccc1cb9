#pragma once

#include <memory>

#include "wolfepack/array_view.hpp"
#include "wolfepack/error.hpp"
#include "wolfepack/host_options.hpp"
#include "wolfepack/summary.hpp"

namespace wolfepack {

struct RunEnd;

/// Where a run ended, with the curvature that it had learned. It is null if the run had no result.
using Continuation = std::shared_ptr<const RunEnd>;

/// Where and how a run goes. These are the flags of `wolfepack train`.
struct RunOptions : HostOptions {
  /// The run folder. With none, nothing is written.
  std::filesystem::path out;
  bool resume = false;
  bool overwrite = false;
  double time_limit = 0;  ///< Seconds for this call; 0 is off.

  /// HOST:PORT on which to take nodes.
  std::string listen;
  std::size_t wait_for = 0;
  /// The seconds of silence after which a node and its trainer give each other up.
  double node_timeout = 30;

  /// Starts where an earlier run ended, though the objective may have changed. The first stage
  /// keeps that run's curvature if it has the same optimiser.
  Continuation continue_from;

  /// Is told the address at which nodes can join, on the calling thread.
  std::function<void(const std::string&)> on_listening;
  /// Is told each iteration soon after it, on the calling thread.
  std::function<void(const Iteration&)> on_iteration;
  /// Is given each iteration and its parameters on any thread, while the run waits. Returning
  /// true stops the run there, as `callback`.
  std::function<bool(const Iteration&, const ArrayView&)> callback;
};

}  // namespace wolfepack
