#include "optim/descent.hpp"

#include <fmt/core.h>

#include <cmath>
#include <numbers>
#include <utility>

#include "optim/state.hpp"

namespace wolfepack {
namespace {

// Below this, a table's shrinkage is multiplied into it, long before float32 would overflow.
constexpr double kLeastShrinkage = 1e-4;

Buffer writable(Backend& backend, ConstBuffer buffer) {
  if (buffer.owner.use_count() != 1)
    return buffer.empty() ? Buffer{} : combination(backend, {{1, buffer}});
  return {{const_cast<std::byte*>(buffer.data), buffer.size, buffer.type, buffer.device},
          std::move(buffer.owner)};
}

/// Running averages of the gradient and of its square, for the methods that have them.
struct Averages {
  Buffer first;
  Buffer second;

  DescentTile tile(ConstMatrix gradient, std::span<const std::uint32_t> rows,
                   Matrix weights) const {
    const auto shaped = [&](const Buffer& values) {
      return values.empty() ? Matrix{} : values.matrix(weights.rows, values.size / weights.rows);
    };
    return {gradient, rows, weights, shaped(first), shaped(second)};
  }
};

class Descent final : public Optimizer {
 public:
  Descent(Backend& backend, const StageOptions& options, const DescentFacts& facts,
          ConstBuffer start)
      : backend_(backend), options_(options), facts_(facts) {
    const MatrixSlice table = facts.table.slice;
    const std::size_t rest = start.size - table.size();
    const auto averages = [&](AverageSizes of) {
      return Averages{zeros(backend, start.type, of.first), zeros(backend, start.type, of.second)};
    };
    rest_averages_ = averages(average_sizes(options, {0, rest, 1}));
    table_averages_ = averages(average_sizes(options, table));
    rest_ = combination(backend, {{1, start.subspan(table.size(), rest)}});
    if (works_in_place()) all_ = writable(backend, std::move(start));
    iterate_ = {works_in_place() ? ConstBuffer(all_) : rest_, 0, NAN, NAN, rate()};
  }

  ConstBuffer trial_point() override { return rest_; }

  SparseRows trial_rows(const ConstBuffer& indices) override {
    SparseRows rows{indices, backend_.allocate(all_.type, indices.size * table().cols)};
    if (!rows.empty()) backend_.gather({{}, rows.ids(), {}, shrinkage_}, table(), rows.matrix());
    return rows;
  }

  bool observe(const Evaluation& result) override {
    const double square =
        dot(backend_, result.gradient, result.gradient) +
        (result.rows.empty() ? 0
                             : result.rows_scale * result.rows_scale *
                                   dot(backend_, result.rows.values, result.rows.values));
    finite_ = std::isfinite(square) && std::isfinite(result.objective);
    if (!finite_) return false;

    const auto rows = static_cast<double>(result.batch_rows);
    ++steps_;
    DescentRule rule = next_rule();
    if (options_.local_steps > 1) rule.rate *= rows / static_cast<double>(options_.batch_size);
    if (options_.clip_norm > 0)
      rule.gradient_scale = std::min(1.0, options_.clip_norm / std::sqrt(square));
    const Buffer next = combination(backend_, {{1, rest_}});
    backend_.descend(rule, rest_averages_.tile(result.gradient.repeated(1), {}, next.repeated(1)));
    rest_ = next;
    if (works_in_place()) step_table(rule, result.rows, result.rows_scale);

    rows_seen_ += result.batch_rows;
    objective_sum_ += rows * result.objective;
    square_sum_ += rows * square;
    const bool ends_epoch = rows_seen_ >= facts_.rows;
    if (ends_epoch) end_epoch();
    iterate_.step = rate();
    if (!works_in_place()) iterate_.point = rest_;
    return ends_epoch;
  }

  const Iterate& iterate() const override { return iterate_; }
  bool works_in_place() const override { return facts_.table.slice.size() > 0; }

  void settle() override {
    if (!works_in_place()) return;
    multiply_shrinkage_in();
    backend_.copy(rest_, all_.subspan(all_.size - rest_.size, rest_.size));
  }

  std::optional<Stop> stop() const override {
    if (finite_) return std::nullopt;
    if (steps_ == 0)
      return Stop{StopReason::non_finite,
                  "the objective or its gradient is not finite at the starting point"};
    return divergence(
        options_,
        fmt::format("at step {} the objective or its gradient is not finite", steps_ + 1));
  }

  OptimizerState save() const override {
    OptimizerState state;
    StateWriter writer(state);
    numbers(*this, writer);
    const auto snapshot = [&](const Buffer& values) { return writable(backend_, values); };
    writer.vector("rest", rest_);
    writer.vector("rest.first", snapshot(rest_averages_.first));
    writer.vector("rest.second", snapshot(rest_averages_.second));
    writer.vector("table", all_);
    writer.vector("table.first", table_averages_.first);
    writer.vector("table.second", table_averages_.second);
    return state;
  }

  void restore(OptimizerState state) override {
    StateReader reader(state, backend_, rest_);
    numbers(*this, reader);
    const auto take = [&](const std::string& name, ConstSpan like) {
      ConstBuffer values;
      StateReader(state, backend_, like).vector(name, values);
      StateReader::require(values.size == like.size, name);
      state.vectors.erase(name);
      return writable(backend_, std::move(values));
    };
    rest_ = take("rest", rest_);
    rest_averages_ = {take("rest.first", rest_averages_.first),
                      take("rest.second", rest_averages_.second)};
    all_ = take("table", all_);
    table_averages_ = {take("table.first", table_averages_.first),
                       take("table.second", table_averages_.second)};
    iterate_.point = works_in_place() ? ConstBuffer(all_) : rest_;
    iterate_.step = rate();
  }

 private:
  template <class Self, class Visitor>
  static void numbers(Self& self, Visitor& visit) {
    visit.numbers("descent", self.steps_, self.rows_seen_, self.objective_sum_, self.square_sum_,
                  self.shrinkage_);
    visit.numbers("iterate", self.iterate_.iteration, self.iterate_.objective,
                  self.iterate_.gradient_norm);
  }

  Matrix table() const { return facts_.table.slice.of<std::byte>(all_); }

  double rate() const {
    if (options_.schedule == Schedule::constant) return learning_rate_of(options_);
    const double epochs = static_cast<double>(iterate_.iteration) +
                          static_cast<double>(rows_seen_) / static_cast<double>(facts_.rows);
    const double done = std::min(1.0, epochs / static_cast<double>(options_.max_epochs));
    return learning_rate_of(options_) * (options_.schedule == Schedule::linear
                                             ? 1 - done
                                             : (1 + std::cos(std::numbers::pi * done)) / 2);
  }

  DescentRule next_rule() const {
    if (options_.optimizer != Method::adam)
      return {.rate = rate(), .first_kept = options_.momentum, .epsilon = options_.epsilon};
    // The corrections for averages that start at 0 (Kingma and Ba 2015), moved into the constants.
    const auto steps = static_cast<double>(steps_);
    const double root = std::sqrt(1 - std::pow(options_.beta2, steps));
    return {.rate = rate() * root / (1 - std::pow(options_.beta1, steps)),
            .first_kept = options_.beta1,
            .first_taken = 1 - options_.beta1,
            .second_kept = options_.beta2,
            .second_taken = 1 - options_.beta2,
            .epsilon = options_.epsilon * root};
  }

  /// Under plain SGD the penalty shrinks every row alike, so one factor stands for it exactly.
  /// The other methods apply it to the rows that they touch.
  void step_table(DescentRule rule, const SparseRows& rows, double rows_scale) {
    rule.decay = rule.gradient_scale * facts_.table.l2;
    rule.gradient_scale *= rows_scale;
    if (!table_averages_.first.empty() || !table_averages_.second.empty()) {
      if (!rows.empty())
        backend_.descend(rule, table_averages_.tile(rows.matrix(), rows.ids(), table()));
      return;
    }
    shrinkage_ *= 1 - rule.rate * rule.decay;
    if (shrinkage_ < kLeastShrinkage) multiply_shrinkage_in();
    const double factor = -rule.rate * rule.gradient_scale / shrinkage_;
    if (!rows.empty()) backend_.scatter({{}, rows.ids(), {}, factor}, rows.matrix(), table());
  }

  void multiply_shrinkage_in() {
    const Span values = all_.subspan(0, facts_.table.slice.size());
    if (shrinkage_ != 1)
      backend_.combine(std::array{Term{std::exchange(shrinkage_, 1), values}}, values);
  }

  void end_epoch() {
    settle();
    const auto rows = static_cast<double>(std::exchange(rows_seen_, 0));
    ++iterate_.iteration;
    iterate_.objective = std::exchange(objective_sum_, 0) / rows;
    iterate_.gradient_norm = std::sqrt(std::exchange(square_sum_, 0) / rows);
    if (!works_in_place() || facts_.table.l2 == 0) return;
    const Span values = all_.subspan(0, facts_.table.slice.size());
    iterate_.objective += facts_.table.l2 / 2 * dot(backend_, values, values);
  }

  Backend& backend_;
  StageOptions options_;
  DescentFacts facts_;
  /// With a table: all the parameters. The table is `shrinkage_` times what is here, and the others
  /// are out of date, until settle().
  Buffer all_;
  double shrinkage_ = 1;
  /// The parameters after the table. Each step makes a new buffer.
  ConstBuffer rest_;
  Averages rest_averages_;
  Averages table_averages_;

  Iterate iterate_;
  std::uint64_t steps_ = 0;
  std::uint64_t rows_seen_ = 0;
  double objective_sum_ = 0;
  double square_sum_ = 0;
  bool finite_ = true;
};

}  // namespace

Stop divergence(const StageOptions& options, const std::string& sign) {
  return {StopReason::non_finite,
          fmt::format(
              "it diverged: {}; lower learning_rate from {:g}{}", sign, learning_rate_of(options),
              options.clip_norm == 0 && options.local_steps == 1 ? ", or set clip_norm" : "")};
}

AverageSizes average_sizes(const StageOptions& options, MatrixSlice weights) {
  if (options.optimizer == Method::adam) return {weights.size(), weights.size()};
  if (options.optimizer == Method::adagrad) return {0, weights.rows};
  return {options.momentum > 0 ? weights.size() : 0, 0};
}

double learning_rate_of(const StageOptions& options) {
  return options.learning_rate.value_or(options.optimizer == Method::adam ? 1e-3 : 0.05);
}

std::unique_ptr<Optimizer> make_descent(Backend& backend, const StageOptions& options,
                                        const DescentFacts& facts, ConstBuffer start) {
  return std::make_unique<Descent>(backend, options, facts, std::move(start));
}

}  // namespace wolfepack
