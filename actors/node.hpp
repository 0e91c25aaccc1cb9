#pragma once

#include "actors/engine.hpp"
#include "actors/net/channel.hpp"
#include "serialization/archive.hpp"

namespace wolfepack {

/// What a node can ask of its trainer while it prepares.
struct TrainerLine {
  /// Passes all of one blob's bytes to the sink, in order.
  std::function<void(std::size_t blob, const ByteSink&)> fetch;
  /// Tells the trainer's user.
  Note remark;
};

struct PreparedNode {
  std::shared_ptr<const Summand> objective;
  PoolOptions pool;
  std::vector<std::string> kernel_paths;
  /// See Ready.
  std::vector<ShardAccess> shards = {};
  std::vector<std::string> found_shards = {};
  Fingerprint fingerprint = {};
};

/// All its functions are called on the thread that calls attend().
struct NodeParts {
  std::string name;
  bool share_memory = true;
  std::function<PreparedNode(const Welcome&, const Terms&, const TrainerLine&)> prepare;
  /// Polled many times a second. Once it returns true, the node leaves.
  std::function<bool()> interrupted;
  /// Set if the node takes peers: null for plain TCP.
  std::optional<TlsContext> peer_tls = std::nullopt;
};

/// Lends evaluators to the trainer for as long as the connection lasts, and returns why it ended.
/// A failure of this node's own is thrown, once the trainer has been told.
Farewell attend(const std::shared_ptr<Channel>& trainer, const NodeParts& parts);

}  // namespace wolfepack
