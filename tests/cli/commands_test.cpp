#include <sys/resource.h>
#include <unistd.h>

#include "serialization/model_file.hpp"
#include "tests/cli/cli_test.hpp"
#include "tests/support/networks.hpp"

namespace wolfepack::test {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;
using testing::HasSubstr;

TEST_F(CliTest, TrainPredictEvaluateAndInspectAgree) {
  const json trained = train("a");
  EXPECT_EQ(trained["stop_reason"], "max_iterations");
  EXPECT_EQ(trained["success"], false);
  EXPECT_EQ(trained["rows"], kRows);
  EXPECT_EQ(metrics("a").size(), 61);
  EXPECT_NEAR(metrics("a")[60]["validation_loss"], trained["validation"]["loss"], 1e-6);
  EXPECT_GT(trained["validation"]["accuracy"], 0.95);
  EXPECT_EQ(json::parse(run("evaluate a/model.wolf x.npy --labels y.npy.gz").out),
            trained["validation"]);
  EXPECT_EQ(json::parse(run("inspect a --json").out)["model"]["parameters_hash"],
            trained["parameters_hash"]);
  EXPECT_THAT(run("inspect y.npy.gz").out, HasSubstr("type: int64\nrows: 1001"));

  std::istringstream lines(run("predict a/model.wolf x.npy --probabilities").out);
  std::string header;
  lines >> header;
  EXPECT_EQ(header, "prediction,p_-1,p_7,p_30");
  Values predictions;
  Values p(3);
  char comma = 0;
  for (double label = 0; lines >> label >> comma >> p[0] >> comma >> p[1] >> comma >> p[2];) {
    EXPECT_NEAR(p[0] + p[1] + p[2], 1, 1e-6);
    predictions.push_back(label);
  }
  folder().write("predicted.npy", npy(predictions, {kRows}));
  EXPECT_EQ(json::parse(run("evaluate a x.npy --labels predicted.npy").out)["accuracy"], 1);

  EXPECT_EQ(run("train a/job.toml --out b").status, 0);
  EXPECT_EQ(content_of(folder() / "b/model.wolf"), content_of(folder() / "a/model.wolf"));
}

TEST_F(CliTest, SeveralTargetsGetAColumnAndScoresEach) {
  const json trained = train("a",
                             "--set data.train_labels=x.npy --set data.validation_labels=x.npy "
                             "--set model.layers=[] --set model.l2=0");
  EXPECT_EQ(trained["success"], true);
  EXPECT_NEAR(trained["validation"]["targets"]["11"]["r2"], 1, 1e-9);
  EXPECT_THAT(run("predict a x.npy").out, testing::StartsWith("prediction_0,prediction_1,"));
  expect_error(run("predict a x.npy --probabilities"), 2, "needs a classifier");
}

TEST_F(CliTest, AClassNameStaysTextInASpreadsheet) {
  save_model(folder() / "m.wolf", model_of({Precision::float32, {1}, {}, 1, Loss::cross_entropy},
                                           {"-1.5", "=SUM(1,2)"}, {0}, {1, 0}));
  folder().write("two.npy", npy({-1, 1}, {2, 1}));
  EXPECT_EQ(run("predict m.wolf two.npy").out, "prediction\n-1.5\n\"'=SUM(1,2)\"\n");
  EXPECT_EQ(run("predict m.wolf two.npy --raw").out, "prediction\n-1.5\n\"=SUM(1,2)\"\n");
}

TEST_F(CliTest, BadInputGetsOneSentenceAndLeavesEarlierResults) {
  train("a");
  const auto before = files_in("a");
  folder().write("short.npy", npy(Values(5), {5}, {"<i8"}));
  folder().write("narrow.npy", npy(Values(2 * kRows), {kRows, 2}));
  folder().write("cut.npy", content_of(folder() / "x.npy").substr(0, 999));
  const std::map<std::string, std::string> mistakes = {
      {"--set model.l3=1", "unknown key 'model.l3'; did you mean 'model.l2'?"},
      {"--set data.train=absent.npy", "cannot read absent.npy: no such file"},
      {"--set data.train=cut.npy", "cut.npy is cut short"},
      {"--set data.train=job.toml", "is not an IDX or NPY file"},
      {"--set data.train=a", "holds no PNG or JPEG"},
      {"--set data.train_labels=short.npy", "x.npy has 1,001 rows, but short.npy has 5"},
      {"--set data.validation=narrow.npy", "rows of 2 values, but the model takes 12"},
      {"--set model.layers.0.units=1e9", "of memory, but"},
      {"--evaluators 0", "needs --listen"},
      {"--evaluators -1", "--evaluators"},
      {"--device tpu", "--device must be"},
      {"--resume", "not both"},
      {"--frobnicate", "--frobnicate"}};
  for (const auto& [flags, words] : mistakes) {
    expect_error(run("train job.toml --out a --overwrite --quiet " + flags), 2, words);
  }
  expect_error(run("train job.toml --out a"), 2, "a already holds a run");
  expect_error(run("predict a/model.wolf narrow.npy"), 2, "the model takes 12");
  expect_error(run("predict x.npy x.npy"), 2, "it is not a wolfepack model");
  expect_error(run("evaluate a x.npy"), 2, "--labels");
  expect_error(run("trian"), 2, "did you mean 'train'?");
  EXPECT_EQ(files_in("a"), before);

  expect_error(run("train job.toml --out new --set data.train=absent.npy"), 2, "absent.npy");
  EXPECT_FALSE(fs::exists(folder() / "new"));
}

TEST_F(CliTest, AnUnwritableFolderIsRefusedBeforeTraining) {
  expect_error(run("train job.toml --out x.npy/a"), 2, "cannot write to the folder x.npy/a");
  fs::permissions(folder().path(), fs::perms::all);
  fs::create_directory(folder() / "locked");
  fs::permissions(folder() / "locked", fs::perms::owner_read | fs::perms::owner_exec);
  const auto drop_root = [] {
    if (getuid() == 0 && setuid(65534) != 0) _exit(125);
  };
  const Exit exit = start("train job.toml --out locked", drop_root).wait();
  if (exit.status == 125) GTEST_SKIP() << "root cannot become another user here";
  expect_error(exit, 2, "cannot write to the folder locked: permission denied");
}

TEST_F(CliTest, ALossThatOverflowsFailsWithNoModel) {
  folder().write("huge.npy", npy(seeded(kRows, 1, 1e30), {kRows}));
  expect_error(run("train job.toml --out a --quiet --set data.train_labels=huge.npy"), 1,
               "non_finite");
  EXPECT_EQ(summary("a")["stop_reason"], "non_finite");
  EXPECT_FALSE(fs::exists(folder() / "a/model.wolf"));
}

TEST_F(CliTest, TooLongAHistoryIsRefusedBeforeTheFirstIteration) {
  if (kSanitized) GTEST_SKIP() << "a sanitizer needs more address space";
  const auto small_machine = [] {
    const rlimit limit{rlim_t{6} << 30, rlim_t{6} << 30};
    setrlimit(RLIMIT_AS, &limit);
  };
  const Exit exit = start(
                        "train job.toml --out a --quiet --device cpu --evaluators 1 "
                        "--set model.layers=[{units=3200},{units=3200}] --set stage.0.history=100",
                        small_machine)
                        .wait();
  expect_error(exit, 2, "10,294,403 parameters with a history of 100 need 8.4 GiB");
  EXPECT_THAT(exit.err, testing::ContainsRegex("stage.0.history = [0-9]+ fits"));
}

TEST_F(CliTest, HelpShowsExamplesAndDevicesListsPaths) {
  EXPECT_THAT(run("--help").out, HasSubstr("wolfepack train job.toml"));
  EXPECT_THAT(run("train --help").out, HasSubstr("--resume --set"));
  EXPECT_THAT(run("devices").out, HasSubstr("(in use)"));
}

}  // namespace
}  // namespace wolfepack::test
