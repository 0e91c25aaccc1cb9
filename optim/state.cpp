#include "optim/state.hpp"

#include <algorithm>

#include "core/errors.hpp"

namespace wolfepack {

void NumberReader::require(bool holds, const std::string& name) {
  if (!holds) reject("the checkpoint's optimiser state does not fit this job at '{}'", name);
}

void NumberReader::list(const std::string& name, std::vector<double>& values) {
  if (state_.numbers.contains(name)) values = state_.numbers.at(name);
}

void NumberReader::indices(const std::string& name, std::vector<std::ptrdiff_t>& values) {
  std::vector<double> saved;
  list(name, saved);
  require(std::ranges::all_of(saved, [](double index) { return index >= 0 && index < 0x1p53; }),
          name);
  values.assign(saved.begin(), saved.end());
}

void StateReader::vector(const std::string& name, ConstBuffer& value) {
  std::vector<ConstBuffer> saved = {value};
  vectors(name, saved);
  require(saved.size() == 1, name);
  value = saved[0];
}

void StateReader::vectors(const std::string& name, std::vector<ConstBuffer>& values) {
  if (!state().vectors.contains(name)) return;
  values.clear();
  for (const ConstBuffer& saved : state().vectors.at(name)) {
    require(saved.empty() || (saved.type == type_ && saved.size == size_), name);
    values.push_back(on_device(backend_, saved));
  }
}

// Release 0.2 checked a stop inside each method. Its point is now verified afresh.
void migrate(OptimizerState& state) {
  std::uint64_t iteration = 0;
  std::uint64_t before_restart = 0;
  NumberReader reader(state);
  reader.number("iteration", iteration);
  reader.number("differences.earlier_iterations", before_restart);
  if (before_restart > 0) StateWriter(state).number("iteration", iteration + before_restart);
  for (const char* retired :
       {"claimed_objective", "convergence.point_square", "differences.check",
        "differences.earlier_iterations", "differences.is_level", "differences.objective",
        "differences.restarts", "probe.", "runaway.", "squares.saw_non_finite", "start_square",
        "steps.has_had_effect", "steps.least_share", "steps.widenings", "units."})
    std::erase_if(state.numbers,
                  [&](const auto& entry) { return entry.first.starts_with(retired); });
}

ConstBuffer saved_indices(const OptimizerState& state, const std::string& name,
                          std::uint64_t limit) {
  const auto found = state.vectors.find(name);
  if (found == state.vectors.end() || found->second.empty() || found->second[0].empty()) return {};
  const ConstBuffer& indices = found->second[0];
  NumberReader::require(
      indices.type == DType::u32 &&
          std::ranges::max(std::span(indices.as<std::uint32_t>(), indices.size)) < limit,
      name);
  return indices;
}

Buffer writable(Backend& backend, ConstBuffer buffer) {
  if (buffer.owner.use_count() != 1)
    return buffer.empty() ? Buffer{} : combination(backend, {{1, buffer}});
  return {{const_cast<std::byte*>(buffer.data), buffer.size, buffer.type, buffer.device},
          std::move(buffer.owner)};
}

Buffer take_vector(OptimizerState& state, Backend& backend, const std::string& name,
                   ConstSpan like) {
  ConstBuffer values;
  StateReader(state, backend, like).vector(name, values);
  StateReader::require(values.size == like.size, name);
  state.vectors.erase(name);
  return writable(backend, std::move(values));
}

}  // namespace wolfepack
