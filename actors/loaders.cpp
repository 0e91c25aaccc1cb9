#include "actors/loaders.hpp"

#include <caf/all.hpp>

#include "actors/spawn.hpp"
#include "core/host.hpp"

namespace wolfepack {
namespace {

// CAF 0.17 dereferences a null pointer when it spawns a function with no arguments.
Loader::behavior_type loader(int /*unused*/) {
  return {[](const Payload<Help>& help) { help->loop->help(); }};
}

}  // namespace

struct Loaders::Actors {
  Actors() {
    while (all.size() + 1 < usable_cores()) all.push_back(spawn(system, Threads::own, loader, 0));
  }
  Actors(const Actors&) = delete;
  Actors& operator=(const Actors&) = delete;
  ~Actors() {
    for (const Loader& actor : all) caf::anon_send_exit(actor, caf::exit_reason::user_shutdown);
  }

  Config config{Threads::own, false};
  std::unique_ptr<caf::actor_system> started = start_system(config);
  caf::actor_system& system = *started;
  std::vector<Loader> all;
};

Loaders::Loaders() = default;
Loaders::~Loaders() = default;

ParallelFor Loaders::parallel_for() {
  return [this](std::size_t count, const std::function<void(std::size_t)>& body) {
    if (count < 2) return serial_for(count, body);
    if (!actors_) actors_ = std::make_unique<Actors>();
    const auto loop = std::make_shared<SharedLoop>(count, body);
    for (std::size_t i = 0; i < std::min(count - 1, actors_->all.size()); ++i)
      caf::anon_send(actors_->all[i], payload(Help{loop}));
    loop->run();
  };
}

}  // namespace wolfepack
