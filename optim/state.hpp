#pragma once

#include <string>
#include <type_traits>

#include "core/optimizer.hpp"
#include "kernels/backend.hpp"

// An optimiser lists its fields once, by name, in a template that a writer or a reader visits. A
// field that a checkpoint lacks keeps the value that it was constructed with, so adding one needs
// no new format.

namespace wolfepack {

class StateWriter {
 public:
  explicit StateWriter(OptimizerState& state) : state_(state) {}

  template <class Number>
  void number(const std::string& name, Number value) {
    state_.numbers[name] = {static_cast<double>(value)};
  }
  void list(const std::string& name, const std::vector<double>& values) {
    state_.numbers[name] = values;
  }
  void indices(const std::string& name, const std::vector<std::ptrdiff_t>& values) {
    state_.numbers[name].assign(values.begin(), values.end());
  }
  void vector(const std::string& name, const ConstBuffer& value) { state_.vectors[name] = {value}; }
  void vectors(const std::string& name, const std::vector<ConstBuffer>& values) {
    state_.vectors[name] = values;
  }

 private:
  OptimizerState& state_;
};

/// Reads a state's numbers, and throws InputError for one that its field cannot hold.
class NumberReader {
 public:
  explicit NumberReader(const OptimizerState& state) : state_(state) {}

  template <class Number>
  void number(const std::string& name, Number& value) {
    std::vector<double> saved = {static_cast<double>(value)};
    list(name, saved);
    require(saved.size() == 1, name);
    if constexpr (std::is_floating_point_v<Number>) {
      value = saved[0];
    } else {
      require(saved[0] >= 0 && saved[0] < 0x1p53, name);
      value = static_cast<Number>(static_cast<std::uint64_t>(saved[0]));
    }
  }
  void list(const std::string& name, std::vector<double>& values);
  void indices(const std::string& name, std::vector<std::ptrdiff_t>& values);

  /// Throws InputError, naming the entry, unless `holds`.
  static void require(bool holds, const std::string& name);

 protected:
  const OptimizerState& state() const { return state_; }

 private:
  const OptimizerState& state_;
};

/// Also reads vectors, and brings them to the backend's device.
class StateReader : public NumberReader {
 public:
  /// Every vector must be empty or have the shape of `like`.
  StateReader(const OptimizerState& saved, Backend& backend, ConstSpan like)
      : NumberReader(saved), backend_(backend), type_(like.type), size_(like.size) {}

  void vector(const std::string& name, ConstBuffer& value);
  void vectors(const std::string& name, std::vector<ConstBuffer>& values);

 private:
  Backend& backend_;
  DType type_;
  std::size_t size_;
};

/// The fields of an Iterate, or of a const one.
void iterate_fields(auto& iterate, auto& visit) {
  visit.vector("point", iterate.point);
  visit.number("iteration", iterate.iteration);
  visit.number("objective", iterate.objective);
  visit.number("gradient_norm", iterate.gradient_norm);
  visit.number("step", iterate.step);
}

/// Brings the state of an earlier release up to date.
void migrate(OptimizerState& state);

/// A vector of u32 indices below `limit`, which stays on the host. It may be empty.
ConstBuffer saved_indices(const OptimizerState& state, const std::string& name,
                          std::uint64_t limit);

/// The buffer itself if nothing else refers to it, and otherwise a copy.
Buffer writable(Backend& backend, ConstBuffer buffer);

/// Moves a vector that must have the shape of `like` out of the state, so that it can be written.
Buffer take_vector(OptimizerState& state, Backend& backend, const std::string& name,
                   ConstSpan like);

}  // namespace wolfepack
