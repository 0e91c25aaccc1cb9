#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>

#include "actors/schedule/messages.hpp"

namespace wolfepack {

/// Tells a node that computes wrongly from a point where the objective is not finite. A node whose
/// sum is not finite becomes a suspect, and others repeat its work. The trainer's own evaluators
/// are always believed.
class Suspects {
 public:
  /// See ObjectiveParts::is_finite. Without it nobody is suspected.
  explicit Suspects(std::function<bool(const Sum&)> is_finite = {})
      : is_finite_(std::move(is_finite)) {}

  bool are_sought() const { return is_finite_ != nullptr; }
  bool is_suspect(const Report& report) const;
  void forget(std::size_t worker);
  /// The nodes whose work another has since done with a finite result.
  std::set<std::size_t> take_faulty() { return std::exchange(faulty_, {}); }

  // In a pass, a suspect gets no more work, until its result is believed.

  bool contains(std::size_t worker) const { return in_pass_.contains(worker); }
  std::size_t count() const { return in_pass_.size(); }
  /// `work_seconds` is how long its share would take one evaluator.
  void add(std::size_t worker, double now, double work_seconds);
  bool are_believed() const { return are_believed_; }
  void believe();
  /// When to stop waiting for a second opinion, since the other workers may hang.
  std::optional<double> deadline() const;
  void end_pass(const Sum* total);

  // A task is repeated as a whole, while its suspect goes on.

  void add_task(std::size_t worker, const Pass& pass);
  /// A task of another worker's that has yet to be repeated.
  std::optional<Pass> task_for(std::size_t judge);
  /// Returns whether the worker's task was such a repeat.
  bool end_task(std::size_t judge, bool is_finite);
  void drop_tasks() { retrials_.clear(); }

 private:
  struct Retrial {
    Pass pass;
    std::optional<std::size_t> judge = std::nullopt;
  };

  std::function<bool(const Sum&)> is_finite_;
  std::set<std::size_t> in_pass_;
  bool are_believed_ = false;
  double deadline_ = 0;
  /// By suspect.
  std::map<std::size_t, Retrial> retrials_;
  std::set<std::size_t> faulty_;
};

}  // namespace wolfepack
