#include "run/shards/answering.hpp"

#include "core/errors.hpp"
#include "run/shards/question_fields.hpp"

namespace wolfepack {
namespace {

bool is_question(const Request& request) {
  return request.kind == RequestKind::data_statistics && request.topic == kQuestionTopic;
}

/// The question of the latest round, which is decoded once for all shards and evaluators.
class CurrentQuestion {
 public:
  explicit CurrentQuestion(std::shared_ptr<ShardStore> store) : store_(std::move(store)) {}

  std::shared_ptr<const ShardStore::Answerer> answerer(std::uint64_t round, const Point& point) {
    const std::scoped_lock guard(mutex_);
    if (!answerer_ || round != round_) {
      answerer_ = std::make_shared<ShardStore::Answerer>(
          store_->answerer(decode<Question>(as_text(point.constants))));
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
    if (!is_question(request)) {
      if (!training_) fail("the trainer asked for a pass before it had named its model");
      return training_->sum(request, point, cancel);
    }
    const auto reply = (*question_.answerer(request.round, point))(request.shard, cancel);
    return reply ? std::optional(Sum{{}, {}, {}, {encode(*reply)}}) : std::nullopt;
  }

 private:
  CurrentQuestion& question_;
  std::unique_ptr<Replica> training_;
};

class AnsweringObjective final : public Objective {
 public:
  AnsweringObjective(std::shared_ptr<ShardStore> store, std::shared_ptr<const Objective> training)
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
    if (training_ && !is_question(pass.request)) return training_->portion_of(pass, portion);
    Request request = pass.request;
    request.shard = portion;
    return request;
  }

  std::unique_ptr<Replica> make_replica(Backend& backend) const override {
    return std::make_unique<AnsweringReplica>(
        *question_, training_ ? training_->make_replica(backend) : nullptr);
  }

  // Only a trainer calls these, and it has the objective itself.

  std::unique_ptr<Preparation> prepare() const override { fail("a node prepares nothing"); }
  Evaluation finish(Backend& /*backend*/, RequestKind /*kind*/, const Point& /*point*/,
                    const Sum& /*total*/) const override {
    fail("a node finishes nothing");
  }
  double loss(const Sum& /*total*/) const override { fail("a node finishes nothing"); }

 private:
  std::unique_ptr<CurrentQuestion> question_;
  std::shared_ptr<const Objective> training_;
};

}  // namespace

std::shared_ptr<const Objective> answering_objective(std::shared_ptr<ShardStore> store,
                                                     std::shared_ptr<const Objective> training) {
  return std::make_shared<AnsweringObjective>(std::move(store), std::move(training));
}

Pass pass_for(const Question& question, std::uint64_t shards) {
  return {{.kind = RequestKind::data_statistics, .topic = kQuestionTopic},
          {{}, text_buffer(encode(question))},
          shards};
}

}  // namespace wolfepack
