#pragma once

#include <array>
#include <string>
#include <tuple>
#include <variant>
#include <vector>

#include "core/request.hpp"

// How large vectors and sums travel between processes. Whoever needs one pulls it from whoever has
// it, and it comes in slices, so that each can be passed on before the next has arrived.

namespace wolfepack {

/// Names a process to the others. For a node that takes peers, it says where to connect.
using Contact = std::string;
inline constexpr const char* kTrainerContact = "trainer";
inline constexpr const char* kOwnContact = "self";

inline constexpr std::uint64_t kMostSlices = 64;

/// One of a point's vectors, or the sum of a subtree. Its name decides its bytes, so it does not
/// matter who supplies a slice, or how often.
struct Item {
  /// A sum's round, or a vector's own number.
  std::uint64_t number = 0;
  /// Empty for a vector.
  Range portions;
  std::uint64_t slices = 1;

  bool is_sum() const { return !portions.empty(); }
  bool operator<(const Item& other) const {
    return std::tie(number, portions.begin, portions.end) <
           std::tie(other.number, other.portions.begin, other.portions.end);
  }
  bool is_sound() const { return slices >= 1 && slices <= kMostSlices; }
  auto members() { return std::tie(number, portions, slices); }
};

/// Asks for all of an item's slices: those that are there now, and the rest as they come.
struct Pull {
  Item item;

  auto members() { return std::tie(item); }
};

struct Slice {
  Item item;
  std::uint64_t index = 0;
  /// Only the dense block is cut up. The rest of the sum is in the last slice.
  Sum part;

  bool is_sound() const { return index < item.slices; }
  auto members() { return std::tie(item, index, part); }
};

/// Trainer to node: pull the two halves of a subtree, add them, and offer the sum.
struct Merge {
  Item item;
  Contact left;
  Contact right;

  bool is_sound() const { return item.portions.size() > 1; }
  auto members() { return std::tie(item, left, right); }
};

/// Node to trainer: a peer did not supply what was pulled from it.
struct Unreachable {
  Contact peer;
  /// Why no connection could be made. Empty if one was, and broke.
  std::string reason;

  auto members() { return std::tie(peer, reason); }
};

using RelayMessage = std::variant<Pull, Slice, Merge, Unreachable>;

/// A message, and whom it is for or from.
struct Post {
  Contact contact;
  RelayMessage message;
};

/// The part of an assignment that says how its large vectors and sums travel.
struct Route {
  Contact source;
  /// One for each of buffers_of() its pass. Its number is 0 if the vector is in the assignment.
  std::vector<Item> vectors;
  /// Sums of this many bytes or more stay on the node until they are pulled.
  std::uint64_t least_held_bytes = 0;

  bool is_sound() const { return vectors.size() == kPassBuffers; }
  auto members() { return std::tie(source, vectors, least_held_bytes); }
};

/// Describes a sum that stays on its node.
struct HeldSum {
  Range portions;
  std::uint64_t bytes = 0;

  auto members() { return std::tie(portions, bytes); }
};

}  // namespace wolfepack
