#include "shards/shard_summand.hpp"

#include "core/errors.hpp"
#include "serialization/model_fields.hpp"

namespace wolfepack {
namespace {

/// The question of the latest round, which is decoded once for all shards and evaluators.
class CurrentQuestion {
 public:
  explicit CurrentQuestion(std::shared_ptr<ShardStore> store) : store_(std::move(store)) {}

  std::shared_ptr<const ShardStore::Answerer> answerer(std::uint64_t round,
                                                       const QuestionRequest& asked) {
    const std::scoped_lock guard(mutex_);
    if (!answerer_ || round != round_) {
      answerer_ = std::make_shared<ShardStore::Answerer>(
          store_->answerer(decode<Question>(as_text(asked.question))));
      round_ = round;
    }
    return answerer_;
  }

 private:
  std::shared_ptr<ShardStore> store_;
  std::mutex mutex_;
  std::uint64_t round_ = 0;
  std::shared_ptr<const ShardStore::Answerer> answerer_;
};

class AnsweringReplica final : public Replica {
 public:
  AnsweringReplica(CurrentQuestion& question, std::unique_ptr<Replica> training)
      : question_(question), training_(std::move(training)) {}

  std::optional<Sum> sum(const Request& request, const Point& point,
                         const CancelFlag& cancel) override {
    const auto asked = request.kind.as<QuestionRequest>();
    if (!asked) {
      if (!training_) fail("the trainer asked for a pass before it had named its model");
      return training_->sum(request, point, cancel);
    }
    const auto reply = (*question_.answerer(request.round, *asked))(request.shard, cancel);
    return reply ? std::optional(Sum{{}, {}, {}, {encode(*reply)}}) : std::nullopt;
  }

 private:
  CurrentQuestion& question_;
  std::unique_ptr<Replica> training_;
};

class ShardSummand final : public Summand {
 public:
  ShardSummand(std::shared_ptr<ShardStore> store, std::shared_ptr<const Summand> training)
      : question_(std::make_unique<CurrentQuestion>(std::move(store))),
        training_(std::move(training)) {}

  Dimensions dimensions() const override {
    return training_ ? training_->dimensions() : Dimensions{.parameters = 1};
  }
  WorkPlan work_plan(Device device) const override {
    return training_ ? training_->work_plan(device) : WorkPlan{};
  }
  ObjectiveParts parts() const override {
    return training_ ? training_->parts() : ObjectiveParts{};
  }

  Request portion_of(const Pass& pass, std::uint64_t portion) const override {
    if (training_ && !pass.request.kind.is<QuestionRequest>())
      return training_->portion_of(pass, portion);
    Request request = pass.request;
    request.shard = portion;
    return request;
  }

  std::unique_ptr<Replica> make_replica(Backend& backend) const override {
    return std::make_unique<AnsweringReplica>(
        *question_, training_ ? training_->make_replica(backend) : nullptr);
  }

 private:
  std::unique_ptr<CurrentQuestion> question_;
  std::shared_ptr<const Summand> training_;
};

}  // namespace

std::shared_ptr<const Summand> make_shard_summand(std::shared_ptr<ShardStore> store,
                                                  std::shared_ptr<const Summand> training) {
  return std::make_shared<ShardSummand>(std::move(store), std::move(training));
}

}  // namespace wolfepack
