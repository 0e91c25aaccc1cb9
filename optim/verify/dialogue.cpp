#include "optim/verify/dialogue.hpp"

#include "core/hash.hpp"

namespace wolfepack::verify {
namespace {

// An answer is saved as: its query's digest and the objective; the gradient; the neighbours; the
// triangle; and the bends.
constexpr std::size_t kParts = 5;

double digest_of(const Query& query) {
  const std::uint64_t bits = hash_bytes(query.point.data, query.point.bytes()) ^
                             hash_bytes(query.direction.data, query.direction.bytes());
  return static_cast<double>((bits >> 16) + static_cast<std::uint64_t>(query.kind));
}

bool is_answer_to(const Query& query, std::span<const ConstBuffer> parts) {
  const std::size_t size = query.point.size;
  const auto if_asked = [&](RequestKind kind, std::size_t count) {
    return query.kind == kind ? count : 0;
  };
  return parts[0].size == 2 && value_at(parts[0], 0) == digest_of(query) &&
         parts[1].size == if_asked(RequestKind::gradient, size) &&
         (parts[1].empty() || parts[1].type == query.point.type) &&
         parts[2].size == if_asked(RequestKind::neighbours, 2 * size) +
                              if_asked(RequestKind::losses, query.direction.size / size) &&
         parts[3].size == if_asked(RequestKind::linearization, (size + 1) * (size + 1)) &&
         parts[4].size == if_asked(RequestKind::linearization, size);
}

}  // namespace

void Dialogue::tell(const Evaluation& answer) {
  if (keeps_answers_) {
    const Linearization none;
    const Linearization& linear = answer.linearization ? *answer.linearization : none;
    answers_.insert(answers_.end(),
                    {owning<double>({digest_of(query_), answer.objective}), answer.gradient,
                     owning(answer.neighbours), owning(linear.triangle), owning(linear.bends)});
  }
  ++evaluations_;
  answer_ = &answer;
  std::exchange(asker_, {}).resume();
}

void Dialogue::replay(std::span<const ConstBuffer> answers) {
  for (; asker_ && answers.size() >= kParts && is_answer_to(query_, answers);
       answers = answers.subspan(kParts)) {
    const Linearization linear{to_doubles(answers[3]), to_doubles(answers[4]), {}};
    tell({.objective = value_at(answers[0], 1),
          .gradient = answers[1],
          .neighbours = to_doubles(answers[2]),
          .linearization = std::make_shared<Linearization>(linear)});
  }
}

}  // namespace wolfepack::verify
