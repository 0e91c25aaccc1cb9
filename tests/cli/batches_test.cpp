#include <csignal>

#include "tests/cli/cli_test.hpp"

namespace wolfepack::test {
namespace {

using testing::HasSubstr;

class BatchesCliTest : public CliTest {
 protected:
  BatchesCliTest() {
    Values ids;
    Values labels;
    for (std::uint64_t row = 0; row < 2000; ++row) {
      ids.insert(ids.end(), {static_cast<double>(row % 4),
                             static_cast<double>(4 + random_bits(1, row) % 500)});
      labels.push_back(static_cast<double>(row % 4));
    }
    folder().write("ids.npy", npy(ids, {2000, 2}, {"<i4"}));
    folder().write("labels.npy", npy(labels, {2000}, {"<i4"}));
    folder().write(
        "job.toml",
        R"(data = { train = "ids.npy", train_labels = "labels.npy", validation_fraction = 0.1 }
model.layers = [{ type = "embedding", dim = 16, ids = 100000 }]
stage = [{ optimizer = "sgd", learning_rate = 1.0, batch_size = 10, max_epochs = 30 }])");
  }

  std::size_t epochs() const {
    return std::ranges::count(content_of(folder() / "a/metrics.jsonl"), '\n');
  }
};

TEST_F(BatchesCliTest, NodesGetOnlyTheTouchedRowsAndGiveTheSameBytes) {
  const std::string flags = " --set stage.0.max_epochs=1 --no-shared-memory";
  const auto alone = train("alone", flags);
  const Process node = start("node --join a --evaluators 2");
  const auto shared = train("a", flags + " --evaluators 0 --listen 127.0.0.1:0");
  EXPECT_EQ(shared["parameters_hash"], alone["parameters_hash"]);
  EXPECT_LT(shared["workers"][0]["bytes_sent"], 100000 * 16 * 4 / 10);
}

TEST_F(BatchesCliTest, AnAsynchronousNodeThatIsRestartedResetsNothingAndLosesNoRow) {
  Process trainer = start(
      "train job.toml --out a --evaluators 0 --listen 127.0.0.1:0 --set model.l2=0 --set "
      "stage.0.mode=async");
  Process first = start("node --join a --evaluators 1");
  ASSERT_TRUE(trainer.run_until([&] { return epochs() >= 3; }));  // Past step 500.
  first.signal(SIGKILL);
  const Process second = start("node --join a --evaluators 1");
  const Process third = start("node --join a --evaluators 1");
  EXPECT_EQ(trainer.wait().status, 0);
  const auto records = metrics("a");
  ASSERT_EQ(records.size(), 30);
  for (std::size_t i = 1; i < records.size(); ++i) {
    EXPECT_EQ(records[i]["evaluations"], 180 * (i + 1));
    EXPECT_LT(records[i]["objective"], records[0]["objective"].get<double>() / 2);
  }
}

TEST_F(BatchesCliTest, AnAsynchronousRunThatIsKilledResumesWithEveryRowOnce) {
  const std::string flags =
      "--resume --evaluators 3 --set stage.0.mode=async --set checkpoint.every_seconds=0.01 --set "
      "model.layers.0.ids=600";
  for (const std::size_t after : {2, 9}) {
    const Process trainer = start("train job.toml --out a " + flags);
    trainer.run_until([&] { return epochs() >= after; });
  }
  EXPECT_EQ(train("a", flags)["evaluations"], 30 * 180);
  EXPECT_EQ(summary("a")["validation"]["accuracy"], 1);
}

TEST_F(BatchesCliTest, MistakesAreNamedAndTheLastGoodCheckpointStays) {
  const std::string squared =
      "train job.toml --out a --quiet --set model.loss=squared --set checkpoint.keep=1 ";
  EXPECT_EQ(run(squared + "--set stage.0.learning_rate=0.1 --set stage.0.max_epochs=1").status, 0);
  const auto good = files_in("a/checkpoints");
  expect_error(run(squared + "--resume --set stage.0.learning_rate=1e4"), 1,
               "lower learning_rate from 10000");
  const std::string again = "train job.toml --out a --overwrite --quiet ";
  expect_error(run(again + "--set model.layers.0.ids=400"), 2,
               "but the embedding's ids run from 0 to 399");
  folder().write("images.npy", npy(Values(2000 * 6), {2000, 2, 3}));
  expect_error(
      run(again +
          "--set data.train=images.npy --set model.layers=[{type='conv',filters=1,size=3}]"),
      2, "a 3 x 3 window, but its input is only 2 x 3");
  expect_error(run(again + "--set model.layers.0.ids=1e9 --set model.layers.0.dim=1000 --set "
                           "stage.0.optimizer=adam"),
               2, "of memory");
  folder().write("beyond.npy", npy({1, 100000}, {1, 2}, {"<i4"}));
  const Exit beyond = run("predict a beyond.npy");
  EXPECT_EQ(beyond.status, 2);
  EXPECT_THAT(beyond.err, testing::AllOf(HasSubstr("is the earlier model"),
                                         HasSubstr("row 1 of beyond.npy holds the id 100000")));
  EXPECT_EQ(files_in("a/checkpoints"), good);
}

TEST_F(BatchesCliTest, UnderLbfgsDropoutIsOffAndALargeTableGetsASuggestion) {
  const std::string lbfgs = "train job.toml --out a --set stage=[{max_iterations=2}] ";
  const Exit large = run(lbfgs + "--quiet --set model.layers.0.dim=1000000");
  expect_error(large, 2, "which update the table in place");
  EXPECT_THAT(run(lbfgs + "--set model.layers.1.type=dropout").err,
              HasSubstr("Dropout is off in stage 0"));
}

}  // namespace
}  // namespace wolfepack::test
