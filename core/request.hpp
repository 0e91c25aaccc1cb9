#pragma once

#include <cstdint>
#include <optional>

#include "core/buffer.hpp"
#include "core/names.hpp"
#include "core/random.hpp"
#include "core/sum.hpp"

namespace wolfepack {

enum class RequestKind : std::uint8_t {
  /// The loss and its gradient.
  gradient,
  loss,
  /// Moments of the data, which a Preparation asks for. They need no parameters.
  data_statistics,
  /// The loss, and what a GlobalStep makes the next parameters from.
  step_statistics,
  /// The loss, its gradient and the whole Hessian.
  curvature_matrix,
  /// The loss, its gradient and the Hessian's diagonal.
  curvature_diagonal,
  /// The Hessian times Point::direction.
  curvature_product,
  /// The expected Hessian and the squares of Pearson's residuals, which give standard errors.
  information,
  /// The loss at the point, and with each parameter in turn moved to two places that
  /// Point::direction lists. A place that is the parameter's own is skipped.
  neighbours,
  /// A sum of squares, with the triangular factor of its Jacobian and residuals. If the Jacobian
  /// comes from differences, their places are given as for `neighbours`.
  linearization,
  /// The loss at each of the whole points that Point::direction lists, one after another.
  losses,
};

enum class Split : std::uint8_t {
  train,
  validation,
  /// The training rows, with no weight on any whose values would distort their statistics.
  train_without_outliers,
};

constexpr auto names_of(RequestKind /*tag*/) {
  return words("gradient", "loss", "data_statistics", "step_statistics", "curvature_matrix",
               "curvature_diagonal", "curvature_product", "information", "neighbours",
               "linearization", "losses");
}

constexpr auto names_of(Split /*tag*/) {
  return words("train", "validation", "train_without_outliers");
}

/// These may be asked at a point in f64, whatever the objective's type.
constexpr bool is_curvature(RequestKind kind) {
  return kind >= RequestKind::curvature_matrix && kind <= RequestKind::information;
}
constexpr bool forms_hessian(RequestKind kind) {
  return kind == RequestKind::curvature_matrix || kind == RequestKind::information;
}

/// Asks for a sum over rows. Full passes, mini-batches, validation and the inputs' statistics are
/// all requests.
struct Request {
  RequestKind kind = RequestKind::gradient;
  /// For RequestKind::data_statistics, which of the objective's statistics.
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
  /// How many steps of SGD the worker takes by itself, and their rate; see optim/local_steps.hpp.
  std::uint64_t local_steps = 1;
  double local_rate = 0;
  /// See LossTile::smoothing.
  double smoothing = 0;
  /// Requests for curvature that have the same number are about the same Hessian, so a replica may
  /// keep its rows' curvatures from one to the next.
  std::uint64_t matrix_number = 0;
  /// In a portion's request: the shard within which its positions count.
  std::uint64_t shard = 0;
  /// In a batch's portion: batch norm takes its statistics over groups of this many rows, from the
  /// first position on. With 0 it uses its running statistics.
  std::uint64_t group_rows = 0;
  /// For a batch of an objective that sums only runs of rows: the rows of a whole batch, and how
  /// many runs it is drawn in. With 0 the positions are the rows themselves.
  std::uint64_t batch_rows = 0;
  std::uint64_t batch_runs = 0;
  /// Whether the verifier is looking far from any point that an optimiser has asked for. A user's
  /// function that throws there is taken to be undefined.
  bool is_probe = false;
};

/// Where a request is evaluated.
struct Point {
  /// All of them, unless `embedding_rows` is set.
  ConstBuffer parameters;
  /// What the objective needs but does not train, such as the inputs' centres. In f64.
  ConstBuffer constants;
  /// If set, the rows of the embedding table that the request touches. `parameters` then holds
  /// only what follows that table.
  std::optional<SparseRows> embedding_rows = std::nullopt;
  /// The vector of a RequestKind::curvature_product. The product has its type and size. For
  /// RequestKind::neighbours it has two places for each parameter, and for RequestKind::losses it
  /// has whole points.
  ConstBuffer direction = {};
  /// If not empty, the direction and the product have weights for only these sparse features, and
  /// then the biases. They are u32, ascending and on the host.
  ConstBuffer working_set = {};
};

inline constexpr std::uint64_t kMostPortions = 65536;
/// The most that a pass has unless the job asks for more.
inline constexpr std::uint64_t kMostUsualPortions = 4096;

/// A request over all its rows, cut into `portions` near-equal parts that are added along a
/// fixed tree. The reducer fills in the round.
struct Pass {
  Request request;
  Point point;
  std::uint64_t portions = 1;
};

}  // namespace wolfepack
