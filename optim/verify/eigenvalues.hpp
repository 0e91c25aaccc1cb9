#pragma once

#include <Eigen/Core>

namespace wolfepack::verify {

struct Spectrum {
  /// Ascending.
  Eigen::VectorXd values;
  Eigen::MatrixXd vectors;
};

Spectrum spectrum_of(const Eigen::MatrixXd& symmetric);

}  // namespace wolfepack::verify
