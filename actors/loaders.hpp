#pragma once

#include <memory>

#include "core/parallel.hpp"

namespace wolfepack {

/// Actors that parse and decode data, each on a thread of its own. They start when first needed.
class Loaders {
 public:
  Loaders();
  Loaders(const Loaders&) = delete;
  Loaders& operator=(const Loaders&) = delete;
  ~Loaders();

  /// Runs loops on the loaders and the calling thread. One thread at a time may use the result,
  /// which must not outlive this object.
  ParallelFor parallel_for();

 private:
  struct Actors;
  std::unique_ptr<Actors> actors_;
};

}  // namespace wolfepack
