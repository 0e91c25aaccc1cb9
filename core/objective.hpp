#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <optional>
#include <span>

#include "core/preconditioner.hpp"
#include "core/request.hpp"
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

struct Evaluation {
  double objective = 0;
  ConstBuffer gradient;
  /// At a narrow point: the table's part of the gradient, without the penalty. `gradient` and
  /// `objective` then leave the table out.
  SparseRows rows = {};
  /// Of a batch.
  std::uint64_t batch_rows = 0;
  /// The factor of `rows`, which is not multiplied in since that would cost a copy.
  double rows_scale = 1;
};

/// The first parameters, if a row of data touches only a few of their rows.
struct Table {
  MatrixSlice slice;
  double l2 = 0;
};

/// Bounds, and the weights of an L1 term, which the optimiser adds. Each is empty, or has a value
/// for each parameter.
struct Kinks {
  ConstBuffer lower;
  ConstBuffer upper;
  ConstBuffer l1;

  bool empty() const { return lower.empty() && upper.empty() && l1.empty(); }
};

/// Turns the total of an objective's statistics into the next parameters.
using GlobalStep = std::function<void(ConstSpan statistics, Span parameters)>;

/// What an objective derives from its statistics before training. Its buffers are on the host.
struct Setup {
  Point start;
  /// Makes the curvature about equal in all directions. Empty if `diagonal` is as good.
  Preconditioner preconditioner;
  /// The best that scaling each parameter can do, or empty.
  Preconditioner diagonal;
  /// About that of a constant prediction, or 0. A run that stays below it has not diverged.
  double baseline_loss = 0;
};

/// A sum over rows. An objective never changes, so all threads share one.
class Objective {
 public:
  virtual ~Objective() = default;

  virtual DType type() const = 0;
  virtual std::uint64_t parameter_count() const = 0;
  virtual std::uint64_t row_count(Split split) const = 0;
  /// How many portions suit a full pass, from the problem and the kind of device alone.
  virtual std::uint64_t suggested_portions(Device device) const = 0;
  virtual std::uint64_t batch_portions(Device /*device*/, std::uint64_t /*rows*/) const {
    return 1;
  }

  /// Otherwise it sums only runs of rows as they are stored, and ignores a request's order.
  virtual bool takes_any_order() const { return true; }

  virtual Table table() const { return {}; }
  /// The table's rows that a request needs: u32, ascending.
  virtual ConstBuffer rows_touched(const Request& /*request*/) const { return {}; }

  virtual std::unique_ptr<Replica> make_replica(Backend& backend) const = 0;
  /// About how much one replica allocates, its sums aside.
  virtual std::uint64_t replica_bytes(Device /*device*/) const { return 0; }

  /// The next statistics that setup() needs, given the totals so far, which are on the host.
  virtual std::optional<Pass> next_statistics(std::span<const Sum> /*totals*/) const {
    return std::nullopt;
  }
  virtual Setup setup(std::span<const Sum> totals) const = 0;
  /// On the host.
  virtual Kinks kinks(const ConstBuffer& /*constants*/) const { return {}; }
  /// If it has one, what it calls a gradient is its statistics.
  virtual GlobalStep global_step() const { return {}; }

  /// Turns the total of a gradient request into the objective: takes the mean, adds the penalty.
  /// The total of a loss request gives no gradient. The point and the total are on the backend's
  /// device.
  virtual Evaluation finish(Backend& backend, const Point& point, const Sum& total) const = 0;
  /// The mean loss, with no penalty, from the total of a loss or gradient request.
  virtual double loss(const Sum& total) const = 0;
};

}  // namespace wolfepack
