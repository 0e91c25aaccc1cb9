#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "core/optimizer.hpp"

namespace wolfepack {

/// What an optimiser has been told of its iterate, which the verifier need not ask again.
struct Proposal {
  /// Without the L1 term.
  ConstBuffer gradient;
  /// For a sum of squares: Linearization::triangle, an estimate of the objective's rounding, and
  /// the steps of any differences.
  std::vector<double> triangle = {};
  double rounding = 0;
  std::vector<double> steps = {};
  /// Whether it would go on. Only the parameters' scales are then measured.
  bool is_crawling = false;
};

/// A point to go on from, and what the verifier measured on its way there.
struct Restart {
  ConstBuffer point;
  /// For each parameter, about one over the root of its curvature.
  std::vector<double> units;
  /// Steps that suit differences, and those below which noise spoils them. Either may be 0.
  std::vector<double> steps;
  std::vector<double> least_steps;
  /// Conjugate steps, each followed by the change that it makes in the gradient.
  std::vector<ConstBuffer> pairs = {};
};

/// An optimiser whose stop() is only a proposal, if the objective is the user's own.
class Proposer : public Optimizer {
 public:
  virtual Proposal proposal() const = 0;
  /// Takes back any proposal. The restart's point is asked about next, and becomes an iterate.
  virtual void go_on(const Restart& restart) = 0;
};

using ProposerMaker = std::function<std::unique_ptr<Proposer>(const ConstBuffer& start,
                                                              const Bounds&, const StageOptions&)>;

}  // namespace wolfepack
