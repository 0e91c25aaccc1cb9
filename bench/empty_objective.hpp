#pragma once

#include <algorithm>
#include <array>

#include "actors/program.hpp"
#include "core/host.hpp"
#include "core/objective.hpp"

namespace wolfepack {

/// An objective whose rows cost nothing, for timing all that is around them.
class EmptyObjective final : public Objective {
 public:
  static constexpr std::uint64_t kRows = 64;

  explicit EmptyObjective(std::uint64_t parameters = 0) : parameters_(parameters) {}

  Buffer make_vector() const { return host_buffer(type(), std::vector(parameters_, 1.0)); }

  Dimensions dimensions() const override { return {DType::f32, parameters_, kRows}; }
  std::unique_ptr<Preparation> prepare() const override {
    return start_at([this] { return Point{make_vector(), {}}; });
  }
  double loss(const Sum& total) const override { return total.scalar(0); }

  Answer finish(Backend& /*backend*/, const RequestKind& /*kind*/, const Point& /*point*/,
                const Sum& total) const override {
    return Answer(loss(total));
  }

  std::unique_ptr<Replica> make_replica(Backend& /*backend*/) const override {
    struct EmptyReplica final : Replica {
      std::optional<Sum> sum(const Request& /*request*/, const Point& /*point*/,
                             const CancelFlag& /*cancel*/) override {
        return Sum{owning<double>({1}), gradient, {}};
      }
      Buffer gradient;
    };
    auto replica = std::make_unique<EmptyReplica>();
    if (parameters_ > 0) replica->gradient = make_vector();
    return replica;
  }

 private:
  std::uint64_t parameters_;
};

/// Asks for passes, each at another point than the last, and times them.
class EmptyPasses final : public Program {
 public:
  EmptyPasses(const EmptyObjective& objective, std::uint64_t portions, std::size_t passes)
      : points_{objective.make_vector(), objective.make_vector()},
        portions_(portions),
        passes_(passes) {}

  std::optional<Pass> next_pass() override {
    if (seconds_.size() == passes_) return std::nullopt;
    clock_ = {};
    Pass pass{{}, {points_.at(seconds_.size() % 2), {}}, portions_};
    pass.request.positions = {0, EmptyObjective::kRows};
    return pass;
  }
  void observe(const Request& /*request*/, Sum /*total*/) override {
    seconds_.push_back(clock_.seconds());
  }

  double median_seconds() {
    std::ranges::sort(seconds_);
    return seconds_[seconds_.size() / 2];
  }

 private:
  std::array<ConstBuffer, 2> points_;
  std::uint64_t portions_;
  std::size_t passes_;
  Stopwatch clock_;
  std::vector<double> seconds_;
};

}  // namespace wolfepack
