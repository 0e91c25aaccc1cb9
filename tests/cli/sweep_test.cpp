#include <fmt/core.h>

#include "core/files.hpp"
#include "tests/cli/cli_test.hpp"

namespace wolfepack::test {
namespace {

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

TEST_F(CliTest, ASweepDoesNotNameTheSolverOfOneFit) {
  const std::string linear = "train job.toml --set model.layers=[] --out ";
  EXPECT_THAT(run(linear + "a").err, testing::HasSubstr("Solver:"));
  const Exit swept = run(linear + "b --sweep model.l1=1,1e-3");
  EXPECT_EQ(swept.status, 0);
  EXPECT_THAT(swept.err, testing::Not(testing::HasSubstr("Solver:")));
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
  const auto kept = summary("a");
  EXPECT_EQ(kept["stop_reason"], "time_limit");
  EXPECT_EQ(kept["success"], false);
  EXPECT_EQ(content_of(folder() / "a/model.wolf"),
            content_of(folder() / "a/sweep" / kept["sweep"]["selected"].dump() / "model.wolf"));
}

TEST_F(CliTest, ASweepDoesNotResumeTheRunThatReplacedIt) {
  const std::string sweep = "--set model.layers=[] --sweep model.l2=1,2";
  train("a", sweep);
  train("a", "--overwrite");
  const auto before = files_in("a");
  expect_error(run("train job.toml --out a --resume " + sweep), 2, "already holds a run");
  EXPECT_EQ(files_in("a"), before);
}

TEST_F(CliTest, AFailedSweepNamesTheValueAndWithdrawsItsEarlierSummary) {
  const std::string sweep =
      "--set stage=[] --set stage.0.optimizer=sgd --set stage.0.max_epochs=20 --sweep model.l2=0";
  train("a", sweep);
  expect_error(run("train job.toml --out a --quiet --resume " + sweep + ",1e30"), 1,
               "at model.l2 = 1e+30");
  EXPECT_FALSE(exists(folder() / "a/summary.json"));
}

TEST_F(CliTest, TheLossDecidesASweepWhoseMetricIsEqualOrUndefined) {
  std::string table = "x,side,y\n";
  for (int i = 1; i <= 30; ++i)
    table += fmt::format("{0},{1},{0}.5\n", i % 2 == 0 ? 100 + i : -100 - i, "ab"[i % 2]);
  write_file(folder() / "table.csv", table);
  const std::string command = "train --data table.csv --sweep model.l2=0.1,1e-3 ";

  ASSERT_EQ(run(command + "--label side --select accuracy --out tie").status, 0);
  const auto tie = summary("tie")["sweep"];
  EXPECT_EQ(tie["runs"][0]["accuracy"], tie["runs"][1]["accuracy"]);
  EXPECT_EQ(tie["selected"], 1);

  const Exit one_row =
      run(command + "--label y --ignore side --validation-fraction 0.04 --select r2 --out one");
  EXPECT_THAT(one_row.err, testing::HasSubstr("0.001, by its loss, since r2 is undefined"));
}

}  // namespace
}  // namespace wolfepack::test
