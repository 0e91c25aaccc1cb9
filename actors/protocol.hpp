#pragma once

#include <caf/send.hpp>
#include <caf/typed_actor.hpp>

#include "actors/net/letters.hpp"
#include "actors/payload.hpp"
#include "actors/program.hpp"
#include "actors/schedule/messages.hpp"
#include "actors/schedule/pace.hpp"
#include "actors/schedule/shared_loop.hpp"
#include "serialization/checkpoint.hpp"

// Every actor's interface. Replies come as ordinary messages, with no deadline, since no time is
// too long for a portion or a save. The reducer monitors the actors that it waits for instead,
// and a link ends when its peer falls silent.

namespace wolfepack {

template <class... Contents>
using Receiver = caf::typed_actor<caf::reacts_to<Payload<Contents>>...>;

/// Sums portions, and answers every assignment once, also when it fails.
using Evaluator = caf::typed_actor<caf::replies_to<Payload<Assignment>>::with<Payload<Report>>>;

/// Asks an actor to run iterations of a loop. The loop points into the sender's stack.
struct Help {
  std::shared_ptr<SharedLoop> loop;
};

/// Takes iterations of a loop that parses or decodes data.
using Loader = Receiver<Help>;

/// An evaluator in the reducer's process also lends its thread to the reducer's vector work.
using LocalEvaluator = Evaluator::extend<caf::reacts_to<Payload<Help>>>;

/// Writes a checkpoint, and answers when it is on the disk.
using Checkpointer = caf::typed_actor<caf::replies_to<Payload<Checkpoint>>::with<Payload<Saved>>>;

/// One end of a connection. It sends letters in order, and a farewell at once. It ends with the
/// connection, soon after a farewell in either direction.
using Link = Receiver<Letter, Farewell>;

/// Says that a peer's heartbeats have stopped for a while, or that they are back.
struct Silence {
  bool silent = false;
  /// Filled in for the reducer.
  std::uint64_t worker = 0;
};

struct LinkEvent {
  /// The owner's number for the link.
  std::uint64_t link = 0;
  std::variant<Letter, Silence, Farewell> content;
};

/// A link gives its owner each letter that arrives, and last a farewell that says why it ended.
using LinkOwner = Receiver<LinkEvent>;

/// Drops a node whose sum was not finite where another worker's is.
struct Expel {};

/// Stands for a node in the trainer's process, and ends when the node is gone.
using NodeProxy = Evaluator::extend_with<Receiver<Abandon, Relayed, Expel>>;

/// A node is ready for work.
struct Joined {
  NodeProxy node;
  WorkerTraits traits;
  std::size_t roster_entry = 0;
  std::vector<std::string> kernel_paths;
};

/// Gives the reducer another program, once its last has ended. See ReducerParts::stays.
struct NextProgram {
  Program* program = nullptr;
  std::function<void(std::optional<Failure>)> on_end;
};

/// Abandons the pass under way, saves, and ends the run.
struct Interrupt {};
/// An actor's reminder to itself.
struct Tick {};

/// Ticks are sent anonymously, since one that named its own actor could keep it alive from its
/// mailbox.
template <class Handle>
void tick_after(auto* self, auto delay) {
  caf::delayed_anon_send(caf::actor_cast<Handle>(self), delay, payload(Tick{}));
}

using Reducer = Receiver<Report, Relayed, Silence, Saved, Joined, NextProgram, Interrupt, Tick>;

}  // namespace wolfepack
