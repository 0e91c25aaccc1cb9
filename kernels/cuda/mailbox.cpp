#include "kernels/cuda/mailbox.hpp"

#include <utility>

namespace wolfepack::cuda {

Later<std::vector<double>> Mailbox::post(std::size_t count, const Fill& fill) {
  constexpr std::size_t kUsualValues = 1024;
  if (used_ + count > memory_.size) collect();
  if (count > memory_.size) memory_ = backend_.allocate(DType::f64, round_up(count, kUsualValues));
  if (used_ == 0) backend_.zero(memory_);
  fill(memory_.subspan(used_, count));
  const auto letter = std::make_shared<Letter>(Letter{{used_, used_ + count}, std::nullopt});
  waiting_.push_back(letter);
  used_ += count;
  return [this, letter] {
    if (!letter->values) collect();
    return letter->values.value();
  };
}

void Mailbox::collect() {
  std::vector<double> all(used_);
  backend_.copy(memory_.subspan(0, used_), span_of(all));
  used_ = 0;
  for (const auto& letter : std::exchange(waiting_, {}))
    letter->values.emplace(all.data() + letter->place.begin, all.data() + letter->place.end);
}

}  // namespace wolfepack::cuda
