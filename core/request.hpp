#pragma once

#include <cstdint>

#include "core/buffer.hpp"
#include "core/names.hpp"
#include "core/random.hpp"
#include "core/sum.hpp"

namespace wolfepack {

enum class RequestKind : std::uint8_t { gradient, loss, statistics };
/// `tame` is the training rows, with no weight on any whose values would distort statistics.
enum class Split : std::uint8_t { train, validation, train_without_outliers };

constexpr auto names_of(RequestKind /*tag*/) { return words("gradient", "loss", "statistics"); }
constexpr auto names_of(Split /*tag*/) {
  return words("train", "validation", "train_without_outliers");
}

/// Asks for a sum over rows. Full passes, mini-batches, validation and the inputs' statistics are
/// all requests.
struct Request {
  RequestKind kind = RequestKind::gradient;
  /// For RequestKind::statistics, which of the objective's statistics.
  std::uint32_t topic = 0;
  Split split = Split::train;
  /// Counts this process's passes, so that a late answer can be recognised.
  std::uint64_t round = 0;
  /// How many batches of the epoch had been applied when this one was asked for.
  std::uint64_t step = 0;
  /// Names the Point. A replica that has seen this version may keep what it derived from it.
  std::uint64_t version = 0;
  RowOrder order;
  Range positions;
  /// Keys the random numbers, with each row's position. 0 turns dropout off.
  std::uint64_t noise = 0;
  /// See optim/local_steps.hpp.
  std::uint64_t local_steps = 1;
  double local_rate = 0;
};

/// Where a request is evaluated.
struct Point {
  /// All of them, or in a *narrow* point those that follow the objective's table.
  ConstBuffer parameters;
  /// What the objective needs but does not train, such as the inputs' centres. In f64.
  ConstBuffer constants;
  /// In a narrow point, the table's rows that the request touches.
  SparseRows rows = {};
};

inline constexpr std::uint64_t kMostPortions = 65536;

/// A request over all its rows, cut into `portions` near-equal parts that are added along a
/// fixed tree. The reducer fills in the round.
struct Pass {
  Request request;
  Point point;
  std::uint64_t portions = 1;
};

}  // namespace wolfepack
