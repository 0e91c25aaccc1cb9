#include "optim/verify/dialogue.hpp"

#include "core/hash.hpp"

namespace wolfepack::verify {
namespace {

// An answer is saved as its query's digest with the objective, and two parts for its result.
constexpr std::size_t kParts = 3;

double digest_of(const Query& query) {
  const ConstBuffer& places = query.kind.buffers[0];
  const std::uint64_t bits = hash_bytes(query.point.data, query.point.bytes()) ^
                             hash_bytes(places.data, places.bytes()) ^
                             hash_bytes(query.kind.name.data(), query.kind.name.size());
  return static_cast<double>(bits >> 16);
}

std::pair<ConstBuffer, ConstBuffer> saved_result(const RequestKind& kind, const Answer& answer) {
  if (kind.is<GradientRequest>()) return {answer.of<GradientRequest>(), {}};
  if (kind.is<NeighboursRequest>()) return {owning(answer.of<NeighboursRequest>()), {}};
  if (kind.is<LossesRequest>()) return {owning(answer.of<LossesRequest>()), {}};
  if (kind.is<LossRequest>()) return {};
  const Linearization& linear = answer.of<LinearizationRequest>();
  return {owning(linear.triangle), owning(linear.bends)};
}

/// Empty if the parts are no answer to the query.
std::optional<Answer> saved_answer(const Query& query, std::span<const ConstBuffer> parts) {
  if (parts.size() < kParts || parts[0].size != 2 || value_at(parts[0], 0) != digest_of(query))
    return std::nullopt;
  const double objective = value_at(parts[0], 1);
  const ConstBuffer& result = parts[1];
  const std::size_t size = query.point.size;
  if (query.kind.is<GradientRequest>() && result.size == size && result.type == query.point.type)
    return Answer::to<GradientRequest>(objective, result);
  if (query.kind.is<NeighboursRequest>() && result.size == 2 * size)
    return Answer::to<NeighboursRequest>(objective, to_doubles(result));
  if (query.kind.is<LossesRequest>() && result.size * size == query.kind.buffers[0].size)
    return Answer::to<LossesRequest>(objective, to_doubles(result));
  if (query.kind.is<LinearizationRequest>() && result.size == (size + 1) * (size + 1) &&
      parts[2].size == size)
    return Answer::to<LinearizationRequest>(objective, {to_doubles(result), to_doubles(parts[2])});
  return query.kind.is<LossRequest>() ? std::optional(Answer(objective)) : std::nullopt;
}

}  // namespace

void Dialogue::tell(const Answer& answer) {
  if (keeps_answers_) {
    const auto [first, second] = saved_result(query_.kind, answer);
    answers_.insert(answers_.end(),
                    {owning<double>({digest_of(query_), answer.objective}), first, second});
  }
  ++evaluations_;
  answer_ = &answer;
  std::exchange(asker_, {}).resume();
}

void Dialogue::replay(std::span<const ConstBuffer> answers) {
  for (; asker_; answers = answers.subspan(kParts)) {
    const std::optional<Answer> answer = saved_answer(query_, answers);
    if (!answer) return;
    tell(*answer);
  }
}

}  // namespace wolfepack::verify
