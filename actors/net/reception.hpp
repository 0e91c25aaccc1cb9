#pragma once

#include <caf/actor_system.hpp>

#include "actors/engine.hpp"
#include "actors/net/gate.hpp"
#include "actors/protocol.hpp"

namespace wolfepack {

/// The trainer's side of its nodes. It gives each one that passes the gate a link and a proxy,
/// which serves it the job and the data, and then offers it to the reducer.
class Reception {
 public:
  Reception(caf::actor_system& system, const Admission& admission, const Reducer& reducer,
            const std::shared_ptr<Roster>& roster);
  Reception(const Reception&) = delete;
  Reception& operator=(const Reception&) = delete;
  ~Reception() { close({Parting::paused, "the trainer stopped"}); }

  /// Stops admitting nodes, and dismisses those that have joined.
  void close(const Farewell& farewell);

 private:
  std::vector<caf::actor_addr> proxies_;  // Only the gate's thread uses these while it runs.
  std::optional<Gate> gate_;
};

}  // namespace wolfepack
