#pragma once

#include <string>
#include <variant>
#include <vector>

#include "actors/net/fingerprint.hpp"
#include "actors/schedule/messages.hpp"
#include "actors/schedule/pace.hpp"
#include "core/hash.hpp"
#include "core/shared_memory.hpp"
#include "serialization/archive.hpp"

// The messages between a trainer and a node, called letters, in the order of a connection's life.
// Between two nodes, only a relay's messages pass.

namespace wolfepack {

/// Describes one buffer of the objective's data, which a node may then ask for.
struct Blob {
  DType type = DType::u8;
  std::uint64_t size = 0;
  std::uint64_t hash = 0;

  static Blob of(ConstSpan values) {
    return {values.type, values.size, hash_bytes(values.data, values.bytes())};
  }
  std::uint64_t bytes() const { return size * size_of(type); }
  bool operator==(const Blob&) const = default;

  auto members() { return std::tie(type, size, hash); }
};

/// Trainer to node: what is being minimised.
struct Welcome {
  /// The bytes from which a node builds the objective. The actors pass them on unread.
  std::string recipe;
  std::vector<Blob> blobs;
  double timeout_seconds = 0;
  /// If the node can open this, the two share a host and a user.
  std::optional<SharedPlace> probe;
  /// A node that may choose its device follows the trainer, so as to give the same bytes.
  bool trainer_on_gpu = false;

  auto members() { return std::tie(recipe, blobs, timeout_seconds, probe, trainer_on_gpu); }
};

/// Node to trainer: the answer to a Welcome.
struct Hello {
  std::string name;
  /// Memory for the trainer to open in turn. It is set only if the node opened the trainer's probe.
  std::optional<SharedPlace> probe;

  auto members() { return std::tie(name, probe); }
};

/// Trainer to node: whether buffers will be lent rather than sent, and if so the blobs.
struct Terms {
  bool share_memory = false;
  std::vector<ConstBuffer> blobs;

  auto members() { return std::tie(share_memory, blobs); }
};

/// Node to trainer: asks for some values of a blob, which come as a Piece.
struct Want {
  std::uint64_t blob = 0;
  Range values;

  auto members() { return std::tie(blob, values); }
};

struct Piece {
  ConstBuffer values;

  auto members() { return std::tie(values); }
};

/// Node to trainer: something that the trainer's user should hear.
struct Remark {
  Message message;

  auto members() { return std::tie(message); }
};

/// Node to trainer: the node has the data, and can take work.
struct Ready {
  std::uint64_t evaluators = 0;
  std::vector<std::string> kernel_paths;
  /// Where other nodes can reach it, if anywhere.
  Contact contact = {};
  std::vector<ShardAccess> shards = {};
  /// If the trainer has asked: the files on its host that match the job's patterns.
  std::vector<std::string> found_shards = {};
  Fingerprint fingerprint = {};

  auto members() {
    return std::tie(evaluators, kernel_paths, contact, shards, found_shards, fingerprint);
  }
};

/// Node to trainer: the bytes that it has exchanged with other nodes since it last said.
struct PeerTraffic {
  std::uint64_t bytes = 0;

  auto members() { return std::tie(bytes); }
};

/// An assignment, less those of its buffers that the node has already.
struct Work {
  Assignment assignment;
  std::array<bool, kPassBuffers> is_same = {};

  auto members() { return std::tie(assignment, is_same); }
};

using Letter = std::variant<Welcome, Hello, Terms, Want, Piece, Remark, Ready, Work, Abandon,
                            Report, RelayMessage, PeerTraffic>;

enum class Parting : std::uint8_t {
  /// The run is over.
  finished,
  /// The sender was asked to stop, and may come back.
  paused,
  failed,
  /// Nobody said farewell: the connection broke or fell silent.
  lost,
  /// The run is over, and another is about to begin at the same address.
  continues,
  /// The node does not compute what the run does.
  refused,
};

constexpr auto names_of(Parting /*tag*/) {
  return words("finished", "paused", "failed", "lost", "continues", "refused");
}

struct Farewell {
  Parting parting = Parting::lost;
  Text reason;

  auto members() { return std::tie(parting, reason); }
};

template <class Archive>
void fields(Archive& archive, Sum& sum) {
  // So few values are cheaper within the message than as a buffer after it.
  std::vector<double> scalars = to_doubles(sum.scalars);
  archive(scalars, sum.dense, sum.sparse, sum.answers);
  if constexpr (std::same_as<Archive, ArchiveReader>) sum.scalars = owning(std::move(scalars));
}

}  // namespace wolfepack
