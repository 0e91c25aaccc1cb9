#include "tests/cli/cli_test.hpp"

namespace wolfepack::test {
namespace {

class ExamplesTest : public CliTest {
 protected:
  Process example(std::vector<std::string> command) const {
    command[0] = WOLFEPACK_BUILT_EXAMPLES "/" + command[0];
    return {command, folder().path(), [] { setenv("CUDA_VISIBLE_DEVICES", "", 1); }};
  }

  /// Those that follow `words` in its output, which must be all that it printed.
  static Values numbers_after(const std::string& words, Process process) {
    const Exit exit = process.wait();
    EXPECT_EQ(exit.status, 0);
    EXPECT_EQ(exit.err, "");
    std::istringstream text(exit.out.substr(exit.out.find(words) + words.size()));
    return {std::istream_iterator<double>(text), {}};
  }
};

TEST_F(ExamplesTest, TheNetworkTellsInsideFromOutside) {
  EXPECT_TRUE(all_near(numbers_after("inside:", example({"train_network", "a"})), {1, 0}, 0.01));
}

TEST_F(ExamplesTest, TheCurveIsFitted) {
  EXPECT_TRUE(all_near(numbers_after("", example({"fit_curve"})), {250, 0.03, 4}, 0.01, 0));
}

TEST_F(ExamplesTest, TheMixtureClimbsAsScikitLearnsDoesInAnyNumberOfProcesses) {
  // GaussianMixture(reg_covar=0, max_iter=20, tol=0) of scikit-learn 1.9, from the same start.
  for (const std::string processes : {"1", "4"}) {
    EXPECT_TRUE(all_near(
        numbers_after("per row", example({"gaussian_mixture", "p" + processes, processes})),
        {-2.05495647617}, 1e-10));
  }
  EXPECT_EQ(summary("p4")["workers"].size(), 4);
  EXPECT_EQ(summary("p4")["parameters_hash"], summary("p1")["parameters_hash"]);
  const auto records = metrics("p4");
  for (std::size_t i = 1; i < records.size(); ++i)
    EXPECT_LE(records[i]["objective"], records[i - 1]["objective"]);
}

TEST_F(ExamplesTest, OneProgramIsTrainerOrNode) {
  Process node = example({"trainer_or_node", "node", "a/address"});
  EXPECT_TRUE(
      all_near(numbers_after("", example({"trainer_or_node", "train", "a"})), {3, -2}, 1e-3));
  EXPECT_EQ(node.wait().status, 0);
}

}  // namespace
}  // namespace wolfepack::test
