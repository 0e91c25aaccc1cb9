#include <fmt/core.h>
#include <unistd.h>

#include <cmath>
#include <csignal>

#include "tests/cli/cli_test.hpp"

namespace wolfepack::test {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;

/// Sixteen shards of unequal sizes in `shared/`, and all their rows in all.csv. Under
/// /proc/self/cwd each process sees its own folder, as each host would see its own disk.
class ShardsTest : public CliTest {
 protected:
  static constexpr std::size_t kShards = 16;
  static constexpr const char* kLong =
      "--set model.layers=[{units=300}] --set stage.0.max_iterations=300 "
      "--set stage.0.gradient_tolerance=0 ";

  ShardsTest() {
    const std::string header = "size,age,city,years,claims,y\n";
    std::string all = header;
    for (std::size_t shard = 0; shard < kShards; ++shard) {
      std::string rows;
      const Values x = seeded(3 * (100 + 10 * shard), shard);
      for (std::size_t i = 0; i < x.size(); i += 3) {
        const double signal = x[i] + x[i + 1] + 2 * x[i + 2];
        rows +=
            fmt::format("{:.4f},{:.4f},c{},{},{},{}\n", 100 + x[i], x[i + 1], (shard + i % 2) / 4,
                        1 + i % 4, std::lround(std::exp(signal / 2)), signal > 0.5 ? "yes" : "no");
      }
      write(fmt::format("shared/part-{:02}.csv", shard), header + rows);
      all += rows;
    }
    write("all.csv", all);
    write("job.toml",
          "data = {shards = '/proc/self/cwd/part-*.csv', label = 'y', ignore = 'claims'}");
  }

  void write(const fs::path& name, const std::string& text) const {
    fs::create_directories((folder() / name).parent_path());
    folder().write(name, text);
  }

  Process start_in(const std::string& disk, const std::string& arguments) const {
    return start(arguments, [&] { std::ignore = chdir((folder() / disk).c_str()); });
  }

  /// One process, with all the shards.
  nlohmann::json alone(const std::string& flags = "") const {
    const Exit exit =
        start_in("shared", "train ../job.toml --out ../alone --overwrite " + flags).wait();
    EXPECT_EQ(exit.status, 0) << exit.err;
    return summary("alone");
  }

  Process start_trainer(const std::string& flags) const {
    return start("train job.toml --out run --listen 127.0.0.1:0 " + flags);
  }

  Process& start_node(const std::string& disk = "shared") {
    return *nodes_.emplace_back(new Process(start_in(
        disk,
        fmt::format("node --join ../run --evaluators 1 --no-shared-memory --cache ../cache-{}",
                    nodes_.size()))));
  }

  void copy_shards(const std::string& disk, std::size_t first, std::size_t end) const {
    for (std::size_t i = first; i < end; ++i) {
      const std::string name = fmt::format("part-{:02}.csv", i);
      write(fs::path(disk) / name, content_of(folder() / "shared" / name));
    }
  }

  static void await_note(const Process& process, const std::string& words) {
    ASSERT_TRUE(process.run_until([&] { return process.notes().find(words) != std::string::npos; }))
        << process.notes();
  }

  void await_iterations(const Process& trainer) const {
    ASSERT_TRUE(trainer.run_until([&] {
      return content_of(folder() / "run/metrics.jsonl").size() > 500;
    })) << trainer.notes();
  }

  void expect_hash(Process& trainer, const nlohmann::json& want) const {
    const Exit exit = trainer.wait();
    ASSERT_EQ(exit.status, 0) << exit.err;
    EXPECT_EQ(summary("run")["parameters_hash"], want["parameters_hash"]);
    EXPECT_EQ(summary("run")["validation"], want["validation"]);
  }

  std::size_t shards_read_by(std::size_t node) const {
    const std::string listing = run(fmt::format("cache --cache cache-{}", node)).out;
    std::size_t count = 0;
    for (std::size_t i = 0; i < kShards; ++i)
      count += listing.find(fmt::format("part-{:02}.csv", i)) != std::string::npos ? 1 : 0;
    return count;
  }

 private:
  std::vector<std::unique_ptr<Process>> nodes_;
};

TEST_F(ShardsTest, FourNodesReadAQuarterEachAndOneMayBeKilled) {
  const std::string flags = std::string(kLong) + "--set data.validation_fraction=0.2";
  const auto want = alone(flags);
  Process trainer = start_trainer("--wait-for 4 " + flags);
  const Process& killed = start_node();
  for (int i = 0; i < 3; ++i) start_node();
  await_iterations(trainer);
  trainer.signal(SIGSTOP);
  for (std::size_t node = 0; node < 4; ++node) EXPECT_EQ(shards_read_by(node), 4);
  killed.signal(SIGKILL);
  trainer.signal(SIGCONT);
  expect_hash(trainer, want);
  EXPECT_EQ(shards_read_by(1) + shards_read_by(2) + shards_read_by(3), kShards);
  EXPECT_THAT(content_of(folder() / "run/report.html"), HasSubstr("Calibration"));
}

TEST_F(ShardsTest, ShardsThatNobodyCanReadAreNamedAndAwaited) {
  const auto want = alone(kLong);
  copy_shards("a", 0, 14);
  copy_shards("b", 14, 16);
  copy_shards("c", 14, 16);
  write("c/part-15.csv", content_of(folder() / "shared/part-00.csv"));
  Process trainer = start_trainer(std::string("--wait-for 2 ") + kLong);
  start_node("a");
  const Process& killed = start_node("b");
  await_iterations(trainer);
  killed.signal(SIGKILL);
  await_note(trainer,
             "No node can read /proc/self/cwd/part-14.csv, /proc/self/cwd/part-15.csv; saving");
  ASSERT_TRUE(trainer.run_until([&] { return !fs::is_empty(folder() / "run/checkpoints"); }));
  EXPECT_THAT(start_node("c").wait().err,
              HasSubstr("part-15.csv differs from the one that the run began with"));
  start_node("b");
  expect_hash(trainer, want);
}

TEST_F(ShardsTest, AResumeKeepsItsListAndRefusesOtherRows) {
  const auto want = alone(kLong);
  start_node();
  {
    const Process first =
        start_trainer(std::string("--wait-for 1 --set checkpoint.every_iterations=1 ") + kLong);
    await_iterations(first);
    ASSERT_TRUE(first.run_until([&] { return !fs::is_empty(folder() / "run/checkpoints"); }));
    first.signal(SIGTERM);
    await_note(first, "--resume");
  }
  Process second = start_trainer(std::string("--resume ") + kLong);
  expect_hash(second, want);
  write("shared/part-03.csv", content_of(folder() / "shared/part-03.csv") + "100,1,c0,1,1,no\n");
  expect_error(
      start_in("shared", std::string("train ../job.toml --out ../run --quiet --resume ") + kLong)
          .wait(),
      2, "cannot resume");
}

TEST_F(ShardsTest, ANodeThatOutlivesItsTrainerLooksAtItsFilesAgain) {
  start_node();
  await_iterations(start_trainer(std::string("--wait-for 1 ") + kLong));
  write("shared/part-03.csv", content_of(folder() / "shared/part-03.csv") + "100,1,c0,1,1,no\n");
  Process second = start_trainer(std::string("--wait-for 1 --overwrite ") + kLong);
  expect_hash(second, alone(kLong));
}

TEST_F(ShardsTest, AFrozenSoleReaderIsNamedAndDoesNotHoldTheTimeLimit) {
  const Process& node = start_node();
  Process trainer =
      start_trainer(std::string("--wait-for 1 --time-limit 3 --set data.validation_fraction=0.1 ") +
                    kLong + "--set stage.0.max_iterations=0");
  await_iterations(trainer);
  node.signal(SIGSTOP);
  const Exit exit = trainer.wait();
  EXPECT_EQ(exit.status, 0) << exit.err;
  EXPECT_THAT(exit.err, HasSubstr("No node can read"));
  EXPECT_EQ(summary("run")["stop_reason"], "time_limit");
}

TEST_F(ShardsTest, FilesThatAreEmptyOrNewChangeNothing) {
  write("job[1]/a.svm", "");
  write("job[1]/b.svm", "1 1:1 3:2\n0 2:1\n1 1:2\n");
  write("job[1]/job.toml", "data.shards = '*.svm'");
  EXPECT_EQ(run("train job[1]/job.toml --out run --set stage.0.max_iterations=1").status, 0);
  write("job[1]/c.svm", "0 2:2\n");
  EXPECT_THAT(run("train job[1]/job.toml --out run --resume").err,
              HasSubstr("a resume keeps its list"));
  EXPECT_EQ(summary("run")["rows"], 3);
  EXPECT_EQ(summary("run")["success"], true);
}

class ShardJobs : public ShardsTest, public testing::WithParamInterface<const char*> {};

TEST_P(ShardJobs, ReachTheOptimumOfOneFileAndTheSameBytesOnNodes) {
  const std::string flags =
      fmt::format("--set precision=float64 {} --set data.validation=", GetParam());
  const auto sharded = alone(flags + "../all.csv");
  const auto whole =
      train("whole", flags + "all.csv --set data.shards=[] --set data.train=all.csv");
  EXPECT_NEAR(sharded["objective"], whole["objective"], 1e-8);
  const auto scores = whole["validation"].flatten();
  for (const auto& [name, value] : scores.items()) {
    if (value.is_number()) {
      EXPECT_NEAR(sharded["validation"].flatten()[name], value, 1e-5) << name;
    }
  }
  Process trainer = start_trainer("--wait-for 3 " + flags + "all.csv");
  for (int i = 0; i < 3; ++i) start_node();
  expect_hash(trainer, sharded);
}

INSTANTIATE_TEST_SUITE_P(
    Linear, ShardJobs,
    testing::Values(
        "--set data.class_weight=balanced --set data.weight=years", "--set model.l1=0.01",
        "--set data.label=claims --set data.ignore=y --set data.exposure=years --set model.l2=0",
        "--set data.label=size --set data.offset=years --set data.text=city"));

TEST_F(ShardsTest, StandardErrorsAreThoseOfOneFile) {
  const std::string flags =
      "--set precision=float64 --set model.l2=0 --set data.label=age --set data.weight=years ";
  alone(flags);
  train("whole", flags + "--set data.shards=[] --set data.train=all.csv");
  std::istringstream want(run("coefficients whole").out);
  std::istringstream got(run("coefficients alone").out);
  std::size_t lines = 0;
  for (std::string a, b; std::getline(want, a) && std::getline(got, b); ++lines) {
    const auto error = [](const std::string& line) {
      return std::strtod(&line[line.rfind(',') + 1], nullptr);
    };
    EXPECT_NEAR(error(a), error(b), 1e-7) << a << " against " << b;
  }
  EXPECT_GT(lines, 6);
}

TEST_F(ShardsTest, BatchesGiveTheSameBytesWhoeverHoldsTheRows) {
  const std::string flags =
      "--set data.text=city --set "
      "model.layers=[{type='embedding',dim=4},{type='dropout',rate=0.1}] "
      "--set stage=[{optimizer='adam',max_epochs=2,batch_size=37}] --set "
      "data.validation_fraction=0.1";
  const auto want = alone(flags);
  Process trainer = start_trainer("--wait-for 3 " + flags);
  for (int i = 0; i < 3; ++i) start_node();
  expect_hash(trainer, want);
}

TEST_F(ShardsTest, LibsvmFilesMayBeShards) {
  write("a.svm", "1 1:1 3:2\n0 2:1\n1 1:2\n");
  write("b.svm", "0 2:2 7:1\n0 1:1\n");
  write("job.toml", "data.shards = '*.svm'\nprecision = 'float64'");
  EXPECT_NEAR(
      train("parts")["objective"],
      train("whole", "--set data.shards=[] --set data.train=['a.svm','b.svm']")["objective"], 1e-8);
}

TEST_F(ShardsTest, MistakesAreNamed) {
  const auto refusal = [&](const std::string& flags) {
    return start_in("shared", "train ../job.toml --out ../run --quiet " + flags).wait();
  };
  expect_error(refusal("--set data.shards=none-*.csv"), 2, "no file matches");
  expect_error(refusal("--set data.shards=['part-00.csv','part-0*.csv']"), 2,
               "among the shards twice");
  expect_error(refusal("--set data.shards=../x.npy"), 2, "takes tables and LIBSVM files");
  expect_error(refusal("--set data.train=../all.csv"), 2, "not both");
  expect_error(refusal("--sweep model.l2=auto"), 2, "--sweep does not go with data.shards");
  expect_error(refusal("--set stage=[{optimizer='sgd',mode='async'}]"), 2, "is not available");
  expect_error(refusal("--set data.group=city --set data.validation_fraction=0.1"), 2,
               "kept apart");
  expect_error(refusal("--listen 127.0.0.1:0 --evaluators 1"), 2, "reads no shards");
  expect_error(start_trainer("--quiet").wait(), 2, "pass --wait-for");

  write("shared/part-09.csv", content_of(folder() / "shared/part-09.csv") + "1o0,1,c0,1,1,no\n");
  Process trainer = start_trainer("--wait-for 1 --quiet");
  Process& node = start_node();
  expect_error(trainer.wait(), 2, "part-09.csv, line 192, column 1 (size)");
  EXPECT_THAT(node.wait().err, HasSubstr("the run failed"));
}

}  // namespace
}  // namespace wolfepack::test
