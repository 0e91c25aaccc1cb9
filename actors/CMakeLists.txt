# The files that include CAF come first, so that they share a batch.
wolfepack_library(actors
  SOURCES checkpointer.cpp evaluator_pool.cpp engine.cpp evaluator.cpp loaders.cpp node.cpp reducer.cpp
          spawn.cpp net/link.cpp net/peers.cpp net/reception.cpp net/scribe.cpp
          net/channel.cpp net/gate.cpp net/handshake.cpp net/loans.cpp net/socket.cpp net/tls.cpp
          net/socket_owner.cpp net/wire.cpp
          solo.cpp schedule/foreman.cpp schedule/pace.cpp schedule/portion_scheduler.cpp
          schedule/portion_worker.cpp schedule/reduction.cpp schedule/roster.cpp
          schedule/scheduler.cpp schedule/shard_scheduler.cpp
          schedule/detachable_worker.cpp schedule/suspects.cpp
          schedule/shared_loop.cpp schedule/sum_tree.cpp schedule/relay/depot.cpp
          schedule/relay/merge_plan.cpp schedule/relay/node_relay.cpp
          schedule/relay/reachability.cpp schedule/relay/trainer_relay.cpp
  PUBLIC wolfepack_optim wolfepack_serialization
  PRIVATE CAF::io CAF::core OpenSSL::SSL)
