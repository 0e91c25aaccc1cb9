#pragma once

#include <functional>
#include <memory>

#include "actors/schedule/messages.hpp"
#include "core/objective.hpp"
#include "kernels/backend.hpp"

namespace wolfepack {

using BackendMaker = std::function<std::unique_ptr<Backend>()>;

/// An evaluator's side of a pass. It owns a backend and a replica, which it makes on first use,
/// on the thread that will use them.
class PortionWorker {
 public:
  PortionWorker(const Summand& objective, BackendMaker make_backend)
      : objective_(objective), make_backend_(std::move(make_backend)) {}

  /// Never throws: a failure is part of the report.
  Report run(const Assignment& assignment);

 private:
  void begin_round(const Pass& pass);
  /// Returns false if it was cancelled.
  bool sum_portions(const Assignment& assignment);

  const Summand& objective_;
  BackendMaker make_backend_;

  std::unique_ptr<Backend> backend_;
  std::unique_ptr<Replica> replica_;
  std::uint64_t round_ = 0;
  bool was_about_data_ = false;
  SumTree kept_;
};

}  // namespace wolfepack
