#pragma once

#include "core/errors.hpp"
#include "model/network.hpp"

namespace wolfepack {

/// The parts of a network's Point::constants, which holds them in this order.
struct Constants {
  /// Throws InputError if their count does not fit the network.
  Constants(const Network& network, const ConstBuffer& all)
      : Constants(
            all, network.inputs(), network.is_centred(),
            network.loss().targets == TargetKind::residuals ? network.architecture().outputs : 0) {}

  Constants(const ConstBuffer& all, std::uint64_t inputs, bool is_centred, std::uint64_t targets) {
    const std::uint64_t centred = is_centred ? inputs : 0;
    const std::uint64_t scaled = all.size - centred - targets;
    if ((all.type != DType::f64 && !all.empty()) || (scaled != 0 && scaled != inputs))
      reject("the saved centres do not fit the network");
    centres = all.slice(0, centred);
    deviations = all.slice(centred, scaled);
    target_centres = all.slice(centred + scaled, targets);
  }

  /// Empty unless the network's inputs are centred.
  ConstBuffer centres;
  /// The penalty is on each input's weights times this. Empty if that is 1 for all inputs.
  ConstBuffer deviations;
  /// Subtracted from the targets, and so added to predictions. Empty unless the loss is one of
  /// residuals.
  ConstBuffer target_centres;
};

}  // namespace wolfepack
