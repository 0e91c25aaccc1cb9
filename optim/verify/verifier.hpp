#pragma once

#include "kernels/backend.hpp"
#include "optim/proposer.hpp"
#include "optim/verdict.hpp"
#include "optim/verify/dialogue.hpp"

namespace wolfepack::verify {

/// With up to this many parameters the whole Hessian is measured. It then costs about 100
/// gradients at most, as a fit of that size does.
inline constexpr std::int64_t kFewParameters = 50;
/// A gain or a noise of this share of the objective is too slight to matter. A function that
/// computes in float32 stays within it.
inline constexpr double kSlightShare = 1e-5;

struct Problem {
  Backend& host;
  StageOptions options;
  OwnStructure own;
  Bounds bounds;
  ProposerMaker make;
  /// Where the run began, if it has few parameters. That can only deny a minimum.
  ConstBuffer start = {};
  double first_objective = 0;
  /// It is false in the runs that the verifier itself makes along those lines.
  bool follows_flat_lines = true;
};

struct Outcome {
  /// With a way down, it says what to report if the run may not go on.
  Finding finding;
  std::optional<Restart> way_down = std::nullopt;
  /// Whether that is so near the minimum that it should be verified at once. A method's gradient
  /// may be less exact than the verifier's, and lead away again.
  bool is_near = false;
};

/// Decides whether an iterate is a minimum, from the objective around it and nothing else. The
/// problem and the dialogue must outlive it.
Async<Outcome> verify(const Problem& problem, Dialogue& dialogue, Iterate at, Proposal proposal);

}  // namespace wolfepack::verify
