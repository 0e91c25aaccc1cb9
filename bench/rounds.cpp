// What the actors cost: rounds through the real reducer and evaluators, with nothing to compute.

#include <benchmark/benchmark.h>

#include "actors/engine.hpp"
#include "bench/empty_objective.hpp"
#include "core/host.hpp"
#include "core/text.hpp"
#include "kernels/host_backend.hpp"

namespace wolfepack {
namespace {

constexpr std::uint64_t kPortions = EmptyObjective::kRows;
constexpr int kRounds = 2000;

void empty_round(benchmark::State& state) {
  const EmptyObjective objective;
  EngineOptions options;
  options.pool.evaluators.assign(state.range(0), [] { return make_host_backend(); });
  options.pool.adding_backend = make_host_backend;
  double seconds = 0;
  while (state.KeepRunning()) {
    EmptyPasses rounds(objective, kPortions, kRounds);
    Engine(objective, options).run(rounds, [] { return false; });
    seconds += rounds.median_seconds();
  }
  state.counters["round_seconds"] = {seconds, benchmark::Counter::kAvgIterations};
  state.SetLabel(counted(state.range(0), "evaluator") + ", " + counted(kPortions, "portion"));
}

BENCHMARK(empty_round)->Arg(1)->Arg(2)->UseRealTime();

}  // namespace
}  // namespace wolfepack
