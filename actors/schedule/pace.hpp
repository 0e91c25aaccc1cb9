#pragma once

#include <map>

#include "actors/schedule/relay/messages.hpp"

namespace wolfepack {

/// What a worker can do with a shard, from worst to best.
enum class ShardAccess : std::uint8_t {
  none,
  readable,
  /// It has the shard's rows at hand.
  warm,
};

constexpr auto names_of(ShardAccess /*tag*/) { return words("none", "readable", "warm"); }

struct WorkerTraits {
  /// How many portions it sums at once: a node's evaluators.
  std::uint64_t lanes = 1;
  bool remote = false;
  /// Set for a node whose vectors must cross a socket. It is empty if the node takes no peers.
  std::optional<Contact> contact = std::nullopt;
  /// One for each shard, if the rows are in shards.
  std::vector<ShardAccess> shards = {};
  /// Whether this thread may hang while the others of its process go on.
  bool may_hang = false;
};

/// What each portion of a pass asks for.
struct Workload {
  /// See RequestKind::name.
  std::string kind;
  double rows = 1;
};

/// A worker's measured speed.
class Pace {
 public:
  explicit Pace(WorkerTraits traits) : traits_(std::move(traits)) {}

  const WorkerTraits& traits() const { return traits_; }
  /// How long a portion takes on one lane, or 0 if it has not been timed.
  double portion_seconds(const Workload& work) const;
  /// What a share takes beyond its computing: messages, and the vectors in them.
  double overhead() const { return overhead_; }

  void record(const Workload& work, std::uint64_t portions, double computing, double elapsed);
  /// For a share that was abandoned, and so took at least this long.
  void record_unfinished(const Workload& work, std::uint64_t portions, double elapsed,
                         double expected);
  /// A worker that got nothing cannot show that it has sped up, so it is thought a little faster.
  void end_round(const Workload& work);

 private:
  void record_computing(const Workload& work, std::uint64_t portions, double seconds);

  WorkerTraits traits_;
  std::map<std::string, double> row_seconds_;
  double overhead_ = 0;
  bool worked_ = false;
};

}  // namespace wolfepack
