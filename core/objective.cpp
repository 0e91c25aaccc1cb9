#include "core/objective.hpp"

#include "core/errors.hpp"

namespace wolfepack {
namespace {

class FixedStart final : public Preparation {
 public:
  explicit FixedStart(ConstBuffer parameters) : parameters_(std::move(parameters)) {}

  std::optional<Pass> next_pass() override { return std::nullopt; }
  void observe(Sum /*total*/) override { fail("a sum came that no pass had asked for"); }
  Setup finish() override { return {{parameters_, {}}}; }

 private:
  ConstBuffer parameters_;
};

}  // namespace

std::unique_ptr<Preparation> start_at(ConstBuffer parameters) {
  return std::make_unique<FixedStart>(std::move(parameters));
}

Request Summand::portion_of(const Pass& pass, std::uint64_t portion) const {
  Request request = pass.request;
  request.positions = request.positions.part(portion, pass.portions);
  return request;
}

}  // namespace wolfepack
