#include "optim/verify/eigenvalues.hpp"

#include <Eigen/Eigenvalues>

namespace wolfepack::verify {

Spectrum spectrum_of(const Eigen::MatrixXd& symmetric) {
  const Eigen::SelfAdjointEigenSolver<Eigen::MatrixXd> solver(symmetric);
  return {solver.eigenvalues(), solver.eigenvectors()};
}

}  // namespace wolfepack::verify
