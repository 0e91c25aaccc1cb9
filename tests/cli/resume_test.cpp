#include <fmt/format.h>
#include <sys/resource.h>

#include <csignal>
#include <thread>

#include "serialization/checkpoint_store.hpp"
#include "tests/cli/cli_test.hpp"

namespace wolfepack::test {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;
using testing::HasSubstr;

constexpr const char* kEndless =
    " --set stage.0.max_iterations=0 --set stage.0.gradient_tolerance=0 --set model.l2=0"
    " --set precision=float64 --set model.layers=[{units=90},{units=90}]"
    " --set data.train_labels=x.npy --set data.validation_labels=x.npy";

TEST_F(CliTest, ARaisedLimitContinuesToTheSameBytesAndMetrics) {
  const json straight = train("a", "--evaluators 1");
  train("b", "--resume --evaluators 3 --set stage.0.max_iterations=25");
  EXPECT_EQ(train("b", "--resume --evaluators 2")["parameters_hash"], straight["parameters_hash"]);
  EXPECT_EQ(metrics("b"), metrics("a"));

  const auto finished = files_in("b");
  train("b", "--resume");
  EXPECT_EQ(files_in("b"), finished);
}

TEST_F(CliTest, FiftyKillsAtRandomMomentsChangeNothing) {
  const std::string flags =
      std::string(kEndless) + " --resume --quiet --set checkpoint.every_iterations=1";
  const CheckpointStore store(folder() / "b/checkpoints");
  for (std::uint64_t kill = 0; kill < 50; ++kill) {
    const auto before = store.files();
    Process trainer =
        start("train job.toml --out b --evaluators " + std::to_string(1 + kill % 4) + flags);
    // Four kills in five come while it trains and saves; the rest may come while it starts.
    if (kill % 5 != 0) {
      ASSERT_TRUE(trainer.run_until([&] { return store.files() != before; })) << trainer.wait().err;
    }
    std::this_thread::sleep_for(std::chrono::microseconds(random_bits(1, kill) % 15'000));
    trainer.signal(SIGKILL);
    const Exit exit = trainer.wait();
    ASSERT_EQ(exit.status, 128 + SIGKILL) << exit.err;
  }
  const std::uint64_t reached = load_checkpoint(store.files().back()).progress.iterations;
  EXPECT_GE(reached, 20);
  const std::string limit = " --set stage.0.max_iterations=" + std::to_string(reached + 5);
  EXPECT_EQ(train("b", flags + limit)["parameters_hash"],
            train("a", kEndless + limit)["parameters_hash"]);
  EXPECT_EQ(metrics("b"), metrics("a"));
  EXPECT_EQ(files_in("b").size(), 10) << "three checkpoints, five results, the mark and the lock";
}

TEST_F(CliTest, CheckpointsDoNotGrowWithTheIterations) {
  folder().write("two.csv", "x,y\n1,2.5\n2,4.5\n");
  const auto size_after = [&](int epochs) {
    const Exit exit =
        run(fmt::format("train --data two.csv --label y --out a --resume --quiet --evaluators 1 "
                        "--set stage.0.optimizer=sgd --set stage.0.max_epochs={}",
                        epochs));
    EXPECT_EQ(exit.status, 0) << exit.err;
    EXPECT_EQ(metrics("a").size(), epochs);
    return fs::file_size(CheckpointStore(folder() / "a/checkpoints").files().back());
  };
  const auto early = size_after(3'000);
  EXPECT_LE(size_after(30'000), early + 10) << "only the limit's digits may add to it";
}

TEST_F(CliTest, AResumeMendsTheMetricsOrDoesWithoutThem) {
  train("a");
  train("b", "--set stage.0.max_iterations=25");
  folder().write("b/metrics.jsonl", content_of(folder() / "a/metrics.jsonl") + R"({"stage":0,"it)");
  train("b", "--resume");
  EXPECT_EQ(metrics("b"), metrics("a"));

  train("c", "--set stage.0.max_iterations=25");
  fs::remove(folder() / "c/metrics.jsonl");
  EXPECT_EQ(train("c", "--resume")["parameters_hash"], summary("a")["parameters_hash"]);
  EXPECT_EQ(metrics("c").front()["iteration"], 25);
}

TEST_F(CliTest, ASignalSavesAndASecondTrainerIsRefused) {
  for (const int signal : {SIGINT, SIGTERM, SIGALRM}) {
    const std::string out = "b" + std::to_string(signal);
    Process trainer = start("train job.toml --quiet --out " + out + kEndless);
    ASSERT_TRUE(trainer.run_until([&] {
      return std::ranges::count(content_of(folder() / out / "metrics.jsonl"), '\n') > 2;
    }));
    expect_error(run("train job.toml --overwrite --out " + out), 2, "another trainer");
    trainer.signal(signal);
    EXPECT_EQ(trainer.wait().status, 128 + signal);
    EXPECT_EQ(summary(out)["stop_reason"], "interrupted");
    EXPECT_FALSE(fs::exists(folder() / out / "model.wolf"));

    const int reached = summary(out)["iterations"];
    const auto flags = kEndless + (" --set stage.0.max_iterations=" + std::to_string(reached + 3));
    const std::string resume = "train job.toml --resume --out " + out;
    EXPECT_THAT(run(resume + flags).err,
                HasSubstr("Resuming after " + std::to_string(reached) + " iterations"));
    EXPECT_EQ(summary(out)["parameters_hash"],
              train("a", "--overwrite" + flags)["parameters_hash"]);
  }
}

TEST_F(CliTest, TimeLimitsLeaveAModelAndCanBeResumed) {
  EXPECT_EQ(train("a", "--time-limit 1e-9")["stop_reason"], "time_limit");
  EXPECT_TRUE(fs::exists(folder() / "a/model.wolf"));
  EXPECT_EQ(train("a", "--resume --set stage.0.max_seconds=1e-9")["stop_reason"], "max_seconds");
  EXPECT_EQ(train("a", "--resume")["parameters_hash"], train("b")["parameters_hash"]);
}

TEST_F(CliTest, ADamagedCheckpointIsNamedAndTheOneBeforeIsUsed) {
  const json want = train("a");
  for (const bool truncate : {true, false}) {
    train("b", "--overwrite --set stage.0.max_iterations=30 --set checkpoint.every_iterations=10");
    const std::string newest = "b/checkpoints/0000000003.ckpt";
    std::string bytes = content_of(folder() / newest);
    bytes[bytes.size() / 2] ^= 1;
    folder().write(newest, truncate ? bytes.substr(0, bytes.size() / 2) : bytes);
    expect_error(run("inspect b"), 2, newest + " is damaged");

    const Exit exit = run("train job.toml --out b --resume");
    EXPECT_THAT(exit.err, HasSubstr(newest + " is damaged"));
    EXPECT_THAT(exit.err, HasSubstr("Resuming after 20 iterations"));
    EXPECT_EQ(summary("b")["parameters_hash"], want["parameters_hash"]);
    EXPECT_EQ(metrics("b"), metrics("a"));
  }
}

TEST_F(CliTest, AFullDiskEndsTheRunAndSparesEarlierCheckpoints) {
  const std::string flags =
      " --resume --quiet --set checkpoint.every_iterations=2 --set checkpoint.keep=1";
  // Checkpoints grow with the history, so the first few fit.
  const auto small_disk = [] {
    const rlimit limit{40'000, 40'000};
    setrlimit(RLIMIT_FSIZE, &limit);
  };
  expect_error(start("train job.toml --out b" + flags, small_disk).wait(), 1,
               "cannot write b/checkpoints/");
  EXPECT_EQ(std::distance(fs::directory_iterator(folder() / "b/checkpoints"), {}), 1);
  EXPECT_EQ(run("inspect b").status, 0);
  EXPECT_EQ(train("b", flags)["parameters_hash"], train("a")["parameters_hash"]);
}

TEST_F(CliTest, AResumeSaysWhatChanged) {
  train("a", "--set stage.1.max_iterations=3");
  const auto before = files_in("a");
  folder().write("other.npy", npy(seeded(kRows * kWidth, 2), {kRows, kWidth}, {"<f4"}));
  const std::map<std::string, std::string> changes = {
      {"model.layers.0.units=25", "model.layers.0.units was 24 and is now 25"},
      {"model.layers=[]", "model.layers.0.activation was \"tanh\" and is now unset"},
      {"model.l2=0.5", "and is now 0.5"},
      {"portions=16", "portions was 32 and is now 16"},
      {"stage.0.max_iterations=70", "stage.0.max_iterations was 60 and is now 70"},
      {"stage.1.history=5", "stage.1.history was 20 and is now 5"},
      {"data.train=other.npy", "the training inputs have changed"}};
  const std::string resume =
      "train job.toml --out a --resume --quiet --set stage.1.max_iterations=9 --set ";
  for (const auto& [change, words] : changes) expect_error(run(resume + change), 2, words);
  EXPECT_EQ(files_in("a"), before);

  fs::copy(folder() / "x.npy", folder() / "moved.npy");
  EXPECT_EQ(run(resume + "data.train=moved.npy").status, 0);
  EXPECT_EQ(summary("a")["iterations"], 69);
}

TEST_F(CliTest, AResumeNotesTheChangesThatItAllows) {
  folder().write("adam.toml", R"(data = { train = "x.npy", train_labels = "y.npy.gz" }
                                 stage = [{ optimizer = "adam", max_epochs = 1 }])");
  run("train adam.toml --out a --set stage.0.learning_rate=0.1");
  const Exit exit = run("train adam.toml --out a --resume --set stage.1.optimizer=lbfgs");
  EXPECT_THAT(exit.err, HasSubstr("stage.0.learning_rate was 0.1 and is now 0.001; "
                                  "stage.1.optimizer was unset and is now \"lbfgs\"\n"));
  EXPECT_THAT(exit.err, HasSubstr("variances alone"));
  EXPECT_NEAR(summary("a")["objective"], train("b", "--set model.layers=[]")["objective"], 1e-6);
}

TEST_F(CliTest, AnUnfinishedRunSaysHowToGoOn) {
  train("a");
  std::filesystem::remove(folder() / "a" / "model.wolf");
  expect_error(run("predict a x.npy"), 2, "must be resumed");
  expect_error(run("train --out a --resume"), 2, "such as a/job.toml");
}

TEST_F(CliTest, AReportThatNoRunWroteIsKept) {
  folder().write("report.html", "mine");
  std::filesystem::create_directory(folder() / "a");
  std::filesystem::rename(folder() / "report.html", folder() / "a" / "report.html");
  expect_error(run("train job.toml --out a"), 2, "--overwrite");
  expect_error(run("train job.toml --out a --resume"), 2, "--overwrite");
  EXPECT_EQ(content_of(folder() / "a" / "report.html"), "mine");
}

TEST_F(CliTest, PatienceDoesNotResumeOnOtherValidationRows) {
  train("a", "--set stage.0.patience=50 --set stage.0.max_iterations=4");
  folder().write("other.npy", npy(seeded(kRows * kWidth, 2), {kRows, kWidth}, {"<f4"}));
  const std::string other = "--resume --quiet --set data.validation=other.npy";
  expect_error(run("train job.toml --out a --set stage.0.patience=50 " + other), 2,
               "the validation rows have changed");
  EXPECT_EQ(train("a", other)["iterations"], 60);
}

TEST_F(CliTest, AResumeDoesNotNeedTheModelThatItStartedFrom) {
  train("a");
  const std::string start = "--set model.start=a/model.wolf ";
  const json straight = train("b", start);
  train("a", start + "--overwrite --set stage.0.max_iterations=4");
  fs::remove(folder() / "a/model.wolf");
  EXPECT_EQ(train("a", start + "--resume")["parameters_hash"], straight["parameters_hash"]);
}

TEST_F(CliTest, AJobFileThatNoRunWroteIsNeverReplaced) {
  const std::string job = content_of(folder() / "job.toml");
  expect_error(run("train --data x.npy --labels y.npy.gz --out . --overwrite"), 2, "no run wrote");
  EXPECT_EQ(content_of(folder() / "job.toml"), job);
}

TEST_F(CliTest, ARunOnMixedKernelPathsSaysSo) {
  const json first = train("a", "--device cpu --set stage.0.max_iterations=5");
  if (first["kernel_paths"][0] == "cpu:scalar") GTEST_SKIP() << "this processor has one path";
  const Exit exit = start("train job.toml --out a --resume --device cpu", [] {
                      setenv("WOLFEPACK_CPU_PATH", "scalar", 1);
                    }).wait();
  EXPECT_THAT(exit.err, HasSubstr("with cpu:scalar, so another run"));
  EXPECT_EQ(summary("a")["kernel_paths"].size(), 2);
}

TEST_F(CliTest, AResumeLeavesAFolderOfOtherFilesAlone) {
  fs::create_directory(folder() / "a");
  folder().write("a/model.wolf", "mine");
  expect_error(run("train job.toml --out a --resume"), 2, "which no run wrote");
  EXPECT_EQ(content_of(folder() / "a/model.wolf"), "mine");
  train("b");
  fs::rename(folder() / "b/model.wolf", folder() / "a/model.wolf");
  expect_error(run("train job.toml --out a --resume"), 2, "no checkpoint to continue from");
}

TEST_F(CliTest, DataThatChangesUnderARunEndsIt) {
  const std::string whole = content_of(folder() / "x.npy");
  for (const bool truncate : {false, true}) {
    const std::string out = truncate ? "a" : "b";
    Process trainer = start("train job.toml --quiet --out " + out + kEndless);
    ASSERT_TRUE(
        trainer.run_until([&] { return !content_of(folder() / out / "metrics.jsonl").empty(); }));
    fs::resize_file(folder() / "x.npy", truncate ? 0 : whole.size() + 1);
    expect_error(trainer.wait(), 1, truncate ? " while " : "x.npy was changed");
    folder().write("x.npy", whole);
  }
}

}  // namespace
}  // namespace wolfepack::test
