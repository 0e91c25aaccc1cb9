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

TEST_F(CliTest, ASweepKeepsTheModelThatValidatesBestAndResumes) {
  const std::string flags = "--set model.layers=[] --sweep model.l2=10,1,1e-3,0.5 --select loss";
  const auto kept = train("a", flags);
  EXPECT_EQ(kept["sweep"]["selected"], 2);
  EXPECT_EQ(content_of(folder() / "a/model.wolf"), content_of(folder() / "a/sweep/2/model.wolf"));
  EXPECT_NEAR(kept["objective"],
              train("b", "--set model.layers=[] --set model.l2=1e-3")["objective"], 1e-6);
  const auto last = summary("a/sweep/3")["parameters_hash"];
  remove_all(folder() / "a/sweep/3");
  train("a", flags + " --resume");
  EXPECT_EQ(summary("a/sweep/3")["parameters_hash"], last);
  EXPECT_EQ(
      train("a", "--overwrite --set model.layers=[] --sweep model.l1=1,1e-3 --select accuracy")
          ["sweep"]["selected"],
      1);
  expect_error(run("train job.toml --out a --resume --overwrite " + flags), 2, "not both");
  EXPECT_EQ(train("d", "--sweep model.l1=10,1e-3")["objective"],
            train("e", "--set model.l1=1e-3")["objective"]);
  expect_error(run("train job.toml --out a " + flags), 2, "already holds a run");
  expect_error(run("train job.toml --out c --quiet --sweep model.l2=1 --select r2"), 2,
               "loss or accuracy");
  expect_error(run("train job.toml --out c --sweep seed=1"), 2, "model.l2 or model.l1");
  expect_error(run("train a/job.toml --out a --resume"), 2, "pass the same --sweep");
}

TEST_F(CliTest, ARefusedSweepLeavesTheEarlierRun) {
  train("a");
  train("linear", "--set model.layers=[]");
  const auto before = files_in("a");
  for (const std::string mistake : {"--device cuda", "--set model.start=linear"}) {
    EXPECT_EQ(run("train job.toml --out a --overwrite --sweep model.l2=1,0.1 " + mistake).status,
              2);
    EXPECT_EQ(files_in("a"), before);
  }
}

TEST_F(CliTest, ASweepsTimeLimitIsForAllItsValues) {
  const Exit exit =
      run("train job.toml --out a --time-limit 0.25 --sweep model.l2=1,2,3,4 --set stage=[] "
          "--set stage.0.optimizer=sgd --set stage.0.max_epochs=0 --set stage.0.max_seconds=0.1");
  EXPECT_THAT(exit.out, testing::StartsWith("Stopped (time_limit)")) << exit.err;
  EXPECT_THAT(exit.out, testing::Not(testing::HasSubstr("Model:")));
}

}  // namespace
}  // namespace wolfepack::test
