#include "module/module_optimizer.hpp"

#include <algorithm>
#include <cmath>

#include "core/errors.hpp"
#include "core/files.hpp"
#include "core/random.hpp"
#include "core/shared_memory.hpp"
#include "kernels/backend.hpp"
#include "module/shared_bytes.hpp"
#include "optim/staleness.hpp"
#include "optim/state.hpp"

namespace wolfepack {
namespace {

// PyTorch's clip_grad_norm_ adds this to the norm.
constexpr double kClipEpsilon = 1e-6;

class ModuleOptimizer final : public Optimizer {
 public:
  ModuleOptimizer(const ModuleContext& context, const SolverStart& start)
      : context_(context),
        backend_(start.backend),
        options_(start.stage),
        allowance_(Method::torch, false),
        iterate_{start.point, 0, NAN, NAN, NAN} {}

  Query query() override { return {BatchRequest{}, iterate_.point, forecast_}; }

  bool observe(const Answer& answer) override {
    const BatchRequest::Result& result = answer.of<BatchRequest>();
    const std::uint64_t batches = divide_up(result.rows, options_.batch_size);
    const double to_mean = options_.mode == Mode::sync ? 1
                                                       : static_cast<double>(options_.replicas) /
                                                             static_cast<double>(batches);
    const double norm = to_mean * std::sqrt(dot(backend_, result.gradient, result.gradient));
    is_finite_ = std::isfinite(norm) && std::isfinite(answer.objective);
    if (!is_finite_) return false;

    const auto places = result.changes.ids();
    ModuleStep step{.gradient = bytes_of(result.gradient),
                    .scale = to_mean,
                    .changes = {{places.begin(), places.end()}, to_doubles(result.changes.values)},
                    .batches = batches,
                    .seed = random_bits(~context_.seed, iterate_.iteration)};
    if (options_.clip_norm > 0)
      step.scale *= std::min(1.0, options_.clip_norm / (norm + kClipEpsilon));
    allowance_.observe(result.staleness);
    Module& module = context_.module;
    // A longer momentum, which helps our own networks, makes a transformer far worse.
    const double lead =
        allowance_.is_needed() ? allowance_.lead({.first_kept = module.momentum()}) : 0;
    const double rate = module.step(bytes_of(iterate_.point), step);
    forecast_ = {};
    if (lead > 0) {
      forecast_ = new_state();
      module.write_forecast(bytes_of(iterate_.point), lead, bytes_of(forecast_));
    }
    const Buffer state = new_state();
    // Synchronous steps take turns with two copies, and need a third only while a node is late.
    if (options_.mode == Mode::sync) free_idle_pages(context_.states);
    module.write_state(bytes_of(state));
    iterate_ = {state, iterate_.iteration + 1, answer.objective, norm, rate};
    return true;
  }

  const Iterate& iterate() const override { return iterate_; }

  std::uint64_t epochs() const override {
    return iterate_.iteration / steps_in_epoch(options_, context_.epoch_rows);
  }

  std::optional<Stop> stop() const override {
    if (is_finite_) return std::nullopt;
    return Stop{
        StopReason::non_finite,
        fmt::format("at step {} the loss or its gradient is not finite{}", iterate_.iteration + 1,
                    iterate_.iteration > 0 ? "; unless that batch's data is the cause, begin "
                                             "a new run with a lower learning rate or a clip_norm"
                                           : "")};
  }

  bool saves_in_place() const override { return true; }

  OptimizerState save() const override {
    OptimizerState state;
    StateWriter writer(state);
    iterate_fields(iterate_, writer);
    ModuleSnapshot snapshot = context_.module.save();
    writer.vector("module.text", text_buffer(std::move(snapshot.text)));
    std::ranges::transform(snapshot.arrays, std::back_inserter(state.vectors["module.arrays"]),
                           buffer_of);
    return state;
  }

  void restore(OptimizerState state) override {
    const std::size_t size = iterate_.point.size;
    StateReader reader(state, backend_, iterate_.point);
    iterate_fields(iterate_, reader);
    StateReader::require(iterate_.point.size == size && state.vectors["module.text"].size() == 1,
                         "module.text");
    ModuleSnapshot snapshot{std::string(as_text(state.vectors["module.text"][0])), {}};
    std::ranges::transform(state.vectors["module.arrays"], std::back_inserter(snapshot.arrays),
                           bytes_of);
    context_.module.restore(snapshot);
    context_.module.read_state(bytes_of(iterate_.point));
    const Buffer shared = new_state();
    backend_.copy(iterate_.point, shared);
    iterate_.point = shared;
  }

 private:
  Buffer new_state() const {
    return context_.states.acquire(iterate_.point.type, iterate_.point.size);
  }

  ModuleContext context_;
  Backend& backend_;
  StageOptions options_;
  // These two are not saved. An asynchronous run is not repeatable, and soon learns them again.
  StalenessAllowance allowance_;
  ConstBuffer forecast_;

  Iterate iterate_;
  bool is_finite_ = true;
};

}  // namespace

std::unique_ptr<Optimizer> make_module_optimizer(const ModuleContext& context,
                                                 const SolverStart& start) {
  return std::make_unique<ModuleOptimizer>(context, start);
}

}  // namespace wolfepack
