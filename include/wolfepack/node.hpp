#pragma once

#include <map>

#include "wolfepack/error.hpp"
#include "wolfepack/host_options.hpp"

namespace wolfepack {

/// A frame that a node reads in place of one of a run's data.shards.
struct ShardFrame {
  /// It may be opened more than once, and on any thread.
  Frame frame;
  /// Whether this node has its rows at hand, and so should be the one to work on it.
  bool is_near = false;
};

/// The flags of `wolfepack node`.
struct NodeOptions : HostOptions {
  /// HOST:PORT, or the path of a run folder's `address` file, which is read again on each try.
  std::string join;
  /// How long to keep trying, at first and each time that the trainer is gone.
  double retry_seconds = 60;
  /// Whether to listen for other nodes, and exchange parameters and sums with them. If not, all of
  /// this node's traffic goes through the trainer.
  bool peers = true;
  /// Frames in place of files, by the absolute path that the job gives each shard.
  std::map<std::string, ShardFrame> shards = {};
  /// For a supervisor that counts mapped files as memory, as Dask does. Whenever the process has
  /// more than this resident, the node hands its shards' pages back to the system's file cache.
  std::optional<std::uint64_t> resident_bytes = std::nullopt;
  /// How long ago this node was asked for. If `join` is a folder whose run has finished since then,
  /// it has nothing to wait for.
  double seconds_waited = 0;
};

/// Lends this host's evaluators to a run until it finishes, or until `options.interrupted` says
/// so. Throws InputError if either side refuses the other, and Error if the run fails or the
/// trainer cannot be reached.
void serve(const NodeOptions& options);

}  // namespace wolfepack
