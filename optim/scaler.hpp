#pragma once

#include "core/scaling.hpp"
#include "kernels/backend.hpp"

namespace wolfepack {

/// Applies a Scaling P on a backend's device. An empty one is the identity, and copies nothing.
class Scaler {
 public:
  explicit Scaler(Backend& backend, Scaling scaling = {});

  /// The diagonal scaling with these factors, one for each parameter. None gives the identity.
  static Scaler by_factors(Backend& backend, const ConstBuffer& factors);

  bool is_identity() const { return scaling_.empty(); }
  bool is_diagonal() const { return scaling_.is_diagonal(); }

  /// P d: a step in scaled coordinates as a step of the parameters.
  ConstBuffer step_from(const ConstBuffer& scaled) const { return map(scaling_, scaled, false); }
  /// P^T g: a gradient in scaled coordinates.
  ConstBuffer scaled_gradient(const ConstBuffer& gradient) const {
    return map(scaling_, gradient, true);
  }
  /// The inverse of step_from(). The scaling must be diagonal.
  ConstBuffer scaled_step(const ConstBuffer& step) const { return map(inverse_, step, false); }

 private:
  ConstBuffer map(const Scaling& by, const ConstBuffer& vector, bool transposed) const;

  Backend* backend_;
  Scaling scaling_;
  Scaling inverse_;
};

}  // namespace wolfepack
