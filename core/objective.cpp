#include "core/objective.hpp"

#include "core/errors.hpp"

namespace wolfepack {
namespace {

class FixedStart final : public Preparation {
 public:
  explicit FixedStart(std::function<Point()> start) : start_(std::move(start)) {}

  std::optional<Pass> next_pass() override { return std::nullopt; }
  void observe(Sum /*total*/) override { fail("a sum came that no pass had asked for"); }
  Setup finish() override { return {start_()}; }

 private:
  std::function<Point()> start_;
};

}  // namespace

std::unique_ptr<Preparation> start_at(std::function<Point()> start) {
  return std::make_unique<FixedStart>(std::move(start));
}

Request Summand::portion_of(const Pass& pass, std::uint64_t portion) const {
  Request request = pass.request;
  request.positions = request.positions.part(portion, pass.portions);
  return request;
}

}  // namespace wolfepack
