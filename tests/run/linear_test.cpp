#include "tests/support/linear_run.hpp"

namespace wolfepack::test {
namespace {

TEST_P(LinearRun, ConvergesToTheSameBytesOnAnyEvaluatorsAndAcrossResumes) {
  const Summary want = train_on("cpu", 1);
  EXPECT_EQ(want.stop_reason, StopReason::gradient_tolerance) << want.message;
  EXPECT_THAT(notes(), testing::HasSubstr(GetParam().solver));
  for (const Summary& other : {train_on("cpu", 3), train_on("cpu", 7),
                               train_in_pieces("cpu", 1 + want.evaluations / 40)}) {
    EXPECT_EQ(other.parameters_hash, want.parameters_hash);
    EXPECT_EQ(other.evaluations, want.evaluations);
  }
}

INSTANTIATE_TEST_SUITE_P(Paths, LinearRun, testing::ValuesIn(kLinearCases), linear_case_name);

}  // namespace
}  // namespace wolfepack::test
