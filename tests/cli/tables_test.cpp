// What the command does by default with the tables that people have.

#include <fmt/format.h>

#include "tests/cli/cli_test.hpp"

namespace wolfepack::test {
namespace {

using testing::HasSubstr;
using testing::Not;

class TablesTest : public CliTest {
 protected:
  /// Trains on the label y of t.csv, into "a", and returns the notes.
  std::string quick(const std::string& flags) const {
    const Exit exit = run("train --data t.csv --label y --out a " + flags);
    EXPECT_EQ(exit.status, 0) << exit.err;
    return exit.err;
  }

  void write_rows(const std::string& header, std::uint64_t rows,
                  const std::function<std::string(std::uint64_t)>& row_at) const {
    std::string text = header + "\n";
    for (std::uint64_t row = 0; row < rows; ++row) text += row_at(row) + "\n";
    folder().write("t.csv", text);
  }

  void write_noisy_table(double signal) const {
    write_rows("a,b,c,d,y", 500, [=](std::uint64_t row) {
      const Values x = seeded(5, row);
      return fmt::format("{},{},{},{},{}", x[0], x[1], x[2], x[3], signal * x[0] + x[4]);
    });
  }

  nlohmann::json scores() const { return summary("a")["validation"]; }
};

TEST_F(TablesTest, AValueIsNotMistakenForAKeyOrAJob) {
  write_rows("a,patience,y", 50,
             [](std::uint64_t row) { return fmt::format("{}", fmt::join(seeded(3, row), ",")); });
  quick("--hidden 2 --set data.ignore=patience");
  EXPECT_THAT(content_of(folder() / "a" / "job.toml"), HasSubstr("patience = 50"));
  expect_error(run("train --data t.csv --label y --ignore a patience --out b"), 2,
               "'patience' follows no flag");
}

TEST_F(TablesTest, WeightedScoresStandBesideThePlainOnesAndDecide) {
  folder().write("t.csv", "g,n,y\na,1000,yes\na,1,no\nb,1000,no\nb,1,yes\n");
  quick("--weight n --set data.validation=t.csv --sweep model.l2=100,1e-4");
  EXPECT_EQ(scores()["accuracy"], 0.5);
  EXPECT_NEAR(scores()["weighted"]["accuracy"], 0.999, 1e-5);
  EXPECT_NEAR(scores()["weighted"]["auc"], 0.999, 1e-5);
  EXPECT_EQ(summary("a")["sweep"]["selected"], 1);
  EXPECT_EQ(nlohmann::json::parse(run("evaluate a t.csv").out), scores());
  EXPECT_THAT(content_of(folder() / "a" / "report.html"),
              testing::AllOf(HasSubstr("<title>a</title>"), HasSubstr("kept model.l2 = 0.0001")));

  quick(
      "--weight n --set data.validation=t.csv --set stage.0.patience=2 --set model.l2=5e-4 "
      "--overwrite");
  EXPECT_LT(scores()["weighted"]["loss"], 0.02);
  folder().write("plain.csv", "g,y\na,yes\n");
  EXPECT_THAT(run("evaluate a plain.csv").err,
              HasSubstr("no column 'n', so its scores are not weighted"));
}

TEST_F(TablesTest, ANetworkKeepsTheParametersThatValidatedBest) {
  write_noisy_table(1);
  quick("--hidden 64,32");
  EXPECT_EQ(summary("a")["stop_reason"], "early_stopping");
  EXPECT_LT(scores()["loss"], scores()["baseline"]["loss"]);

  // With so little to learn, overfitting costs more than that, however the sums round.
  write_noisy_table(0.2);
  const std::string old_way =
      "--hidden 64,32 --set stage.0.max_iterations=300 --set model.l2=1e-5 ";
  EXPECT_THAT(quick(old_way + "--set stage.0.patience=0 --overwrite"),
              HasSubstr("Warning: the model is no better than the baseline"));
  const auto overfitted = summary("a")["parameters_hash"];
  quick(old_way + "--resume");
  EXPECT_EQ(summary("a")["parameters_hash"], overfitted);

  folder().write("t.csv", "x,y\n1,a\n2,b\n");
  EXPECT_THAT(quick("--hidden 2 --overwrite"), HasSubstr("patience is off"));
}

TEST_F(TablesTest, AModelThatLearnedNothingIsWarnedOfWithoutValidationToo) {
  write_noisy_table(1);
  const auto warning =
      HasSubstr("no better than the baseline, a constant prediction, on its training rows");
  EXPECT_THAT(quick("--validation-fraction 0"), Not(warning));
  EXPECT_THAT(quick("--validation-fraction 0 --set model.l1=10 --overwrite"), warning);
}

TEST_F(TablesTest, TextWithNoSpacesIsLearned) {
  constexpr std::array kLetters = {"我", "这", "家", "店", "的", "菜", "很", "真", "是", "了"};
  write_rows("review,y", 400, [&](std::uint64_t row) {
    std::string text;
    for (std::uint64_t i = 0; i < 8; ++i)
      text += i != row / 2 % 8 ? kLetters.at(random_bits(row, i) % kLetters.size())
              : row % 2 == 1   ? "好吃"
                               : "难吃";
    return fmt::format("{},{}", text, row % 2);
  });
  quick("--text review");
  EXPECT_EQ(scores()["accuracy"], 1);
}

TEST_F(TablesTest, AnEmbeddingLearnsAtTheDefaultRate) {
  write_rows("text,y", 3000, [](std::uint64_t row) {
    std::string text = fmt::format("k{}", row % 40);
    for (std::uint64_t i = 0; i < 9; ++i) text += fmt::format(" w{}", random_bits(row, i) % 500);
    return fmt::format("{},c{}", text, row % 4);
  });
  quick("--text text --set model.layers=[{type='embedding',dim=16}] --set stage.0.optimizer=sgd");
  EXPECT_GT(scores()["accuracy"], 0.95);
}

TEST_F(TablesTest, KeysThatDoNotSuitTheLossAreRefused) {
  folder().write("t.csv", "x,t,y\n1,1,0\n2,2,1\n3,1,2\n");
  const std::string start = "train --data t.csv --label y --out a --quiet ";
  expect_error(run(start + "--exposure t --loss squared"), 2, "which needs a log link");
  expect_error(run(start + "--set data.offset=t"), 2, "each of 3 classes");
  expect_error(run(start + "--loss gamma"), 2, "line 2, column 3 (y) has the label '0'");
  expect_error(run(start + "--loss tweedie --set model.tweedie_power=2.5"), 2, "below 2");
  expect_error(run(start + "--loss poisson --set model.tweedie_power=1.2"), 2, "does not apply");
  expect_error(run(start + "--loss multilabel"), 2, "only 0 and 1");
  EXPECT_THAT(quick("--exposure t --categorical x"),
              HasSubstr("poisson loss with the exposure 't'"));
  train("network", "--set stage.0.max_iterations=1");
  expect_error(run("coefficients network"), 2, "only a linear model has coefficients");
}

}  // namespace
}  // namespace wolfepack::test
