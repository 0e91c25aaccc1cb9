#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <optional>

#include "core/embedding_table.hpp"
#include "core/request.hpp"
#include "core/scaling.hpp"
#include "core/sum.hpp"

// The first of the two contracts: what is minimised.

namespace wolfepack {

class Backend;

/// Set when nobody wants the answer any more.
using CancelFlag = std::atomic<bool>;

/// One evaluator's workspace. It is used by one thread at a time.
class Replica {
 public:
  virtual ~Replica() = default;

  /// Sums the request's rows. The bits depend only on the point, the request's rows and step, and
  /// the kernel path. Returns nothing if it saw `cancel`, which it checks between tiles.
  virtual std::optional<Sum> sum(const Request& request, const Point& point,
                                 const CancelFlag& cancel) = 0;
};

/// The answer to an optimiser's query. Which members are set follows from the query's kind.
struct Evaluation {
  double objective = 0;
  ConstBuffer gradient;
  /// Set if the point had Point::embedding_rows. `objective` and `gradient` then leave the
  /// embedding table out, and its gradient is `embedding_scale` times these rows, with no penalty.
  SparseRows embedding_rows = {};
  double embedding_scale = 1;
  /// How many rows of data the request covered.
  std::uint64_t batch_rows = 0;
  /// For RequestKind::step_statistics.
  ConstBuffer statistics = {};
};

/// What an objective derives from its data before training. Its buffers are on the host.
struct Setup {
  Point start;
  /// Empty if nothing is known of the parameters' scales.
  Scaling scaling = {};
  /// About the loss of a constant prediction, or 0. A run that stays below it has not diverged.
  double baseline_loss = 0;
  /// The inputs that never vary in the training rows, and so teach nothing: u32, ascending.
  ConstBuffer idle_inputs = {};
};

/// Takes the statistics of the data that a Setup needs, a pass at a time.
class Preparation {
 public:
  virtual ~Preparation() = default;

  /// Empty once it has all that it needs.
  virtual std::optional<Pass> next_pass() = 0;
  /// Takes the total of that pass, on the host.
  virtual void observe(Sum total) = 0;
  virtual Setup finish() = 0;
};

/// The preparation of an objective that needs no statistics.
std::unique_ptr<Preparation> start_at(ConstBuffer parameters);

/// How to cut up an objective's passes. It follows from the problem and the kind of device alone,
/// since the number of portions decides a result's last bits.
struct WorkPlan {
  /// Of a full pass.
  std::uint64_t portions = 1;
  std::function<std::uint64_t(std::uint64_t rows)> batch_portions = [](std::uint64_t) { return 1; };
  /// If false, a replica sums only runs of rows as they are stored, and ignores a request's order.
  bool takes_any_order = true;
  /// About how much one replica allocates, its sums aside.
  std::uint64_t replica_bytes = 0;
};

/// Bounds, and the weights of an L1 term, which the optimiser adds to the objective. Each is empty,
/// or has a value for each parameter.
struct Kinks {
  ConstBuffer lower;
  ConstBuffer upper;
  ConstBuffer l1;

  bool empty() const { return lower.empty() && upper.empty() && l1.empty(); }
};

/// Turns the total of a RequestKind::step_statistics pass into the next parameters, as in EM.
using GlobalStep = std::function<void(ConstSpan statistics, Span parameters)>;

/// What only some objectives have. Each part is empty in an objective that lacks it.
struct ObjectiveParts {
  /// Is given the setup's constants, and answers on the host.
  std::function<Kinks(const ConstBuffer& constants)> kinks = {};
  EmbeddingTable embedding = {};
  GlobalStep global_step = {};

  Kinks kinks_at(const ConstBuffer& constants) const { return kinks ? kinks(constants) : Kinks{}; }
};

struct Dimensions {
  DType type = DType::f64;
  std::uint64_t parameters = 0;
  std::uint64_t train_rows = 0;
  std::uint64_t validation_rows = 0;
};

/// A sum over rows. An objective never changes, so all threads share one.
class Objective {
 public:
  virtual ~Objective() = default;

  DType type() const { return dimensions().type; }
  std::uint64_t parameter_count() const { return dimensions().parameters; }
  std::uint64_t row_count(Split split) const {
    return split == Split::validation ? dimensions().validation_rows : dimensions().train_rows;
  }

  virtual Dimensions dimensions() const = 0;
  virtual WorkPlan work_plan(Device /*device*/) const { return {}; }
  virtual ObjectiveParts parts() const { return {}; }

  /// These two may refer to the objective, which must outlive them.
  virtual std::unique_ptr<Preparation> prepare() const = 0;
  virtual std::unique_ptr<Replica> make_replica(Backend& backend) const = 0;

  /// Turns the total of a request into its answer: takes the mean, and adds the penalty. The point
  /// and the total are on the backend's device.
  virtual Evaluation finish(Backend& backend, RequestKind kind, const Point& point,
                            const Sum& total) const = 0;

  /// The mean loss, with no penalty, from the total of a loss or gradient request.
  virtual double loss(const Sum& total) const = 0;
};

}  // namespace wolfepack
