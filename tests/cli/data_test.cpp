#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <csignal>
#include <list>

#include "tests/cli/cli_test.hpp"

namespace wolfepack::test {
namespace {

using testing::HasSubstr;

class DataCliTest : public CliTest {
 protected:
  static std::string numeric_table(std::size_t rows) {
    std::string block;
    for (std::size_t row = 0; row < 1000; ++row) {
      const Values x = seeded(8, row);
      block +=
          fmt::format("{:.4f},{}\n", fmt::join(x, ","), x[0] + x[1] + x[7] / 2 > 0 ? "yes" : "no");
    }
    std::string text = "a,b,c,d,e,f,g,h,y\n";
    for (std::size_t i = 0; i < rows; i += 1000) text += block;
    return text;
  }

  nlohmann::json quick(const std::string& flags) const {
    const Exit exit = run("train --out q --overwrite " + flags);
    EXPECT_EQ(exit.status, 0) << exit.err;
    return summary("q");
  }

  /// The most memory that was the process's own, in MiB, from its start to its end.
  static double private_peak(Process process) {
    double peak = 0;
    process.run_until([&] {
      const std::string status = content_of(fmt::format("/proc/{}/status", process.id()));
      if (const auto at = status.find("RssAnon:");
          at != std::string::npos && status.find("Name:\tcli_tests") == std::string::npos) {
        peak = std::max(peak, std::stod(status.substr(at + 8)) / 1024);
      }
      return false;
    });
    const Exit exit = process.wait();
    EXPECT_EQ(exit.status, 0) << exit.err;
    return peak;
  }
};

TEST_F(DataCliTest, ATableTrainsWithNoJobFileAndPredictsFromAPipe) {
  folder().write("t.csv", numeric_table(1000));
  const auto trained = quick("--data t.csv --label y --ignore c --hidden 8,4");
  EXPECT_EQ(trained["rows"], 900);
  EXPECT_EQ(trained["parameters"], 8 * 8 + 9 * 4 + 5);
  EXPECT_GT(trained["validation"]["accuracy"], 0.95);
  EXPECT_EQ(nlohmann::json::parse(run("evaluate q t.csv").out)["rows"], 1000);

  folder().write("new.csv.gz", gzipped("h;G;f;e;d;b;a\n0;0;0;0;0;0,9;1\n0;0;0;0;0;-1;\n"));
  const auto from = [&](const char* file) {
    return [=] { dup2(open(file, O_RDONLY), STDIN_FILENO); };
  };
  EXPECT_EQ(start("predict q -", from("new.csv.gz")).wait().out, "prediction\nyes\nno\n");
  EXPECT_EQ(start("train --data - --label y --ignore c --hidden 8,4 --out p", from("t.csv"))
                .wait()
                .status,
            0);
  EXPECT_EQ(summary("p")["parameters_hash"], trained["parameters_hash"]);

  EXPECT_THAT(run("cache").out, HasSubstr("t.csv"));
  EXPECT_THAT(run("cache --clear").out, HasSubstr("Removed 2 entries"));
  EXPECT_EQ(run("train q/job.toml --out q --resume").status, 0);
  EXPECT_EQ(quick("--data t.csv --label y --set stage.0.optimizer=adam")["stop_reason"],
            "max_epochs");
  expect_error(run("train --data t.csv --out r"), 2, "--label");
  expect_error(run("train --data x.npy --label y --out r"), 2, "no named columns");
  expect_error(run("train job.toml --data t.csv --out r"), 2, "does not go with a job file");
}

TEST_F(DataCliTest, APolishTableKeepsItsLettersWhenItsEncodingIsNamed) {
  // "łódź" and "żółć" in Windows-1250.
  folder().write("t.csv",
                 "word,y\n\xb3\xf3\x64\x9f,\xb3\xf3\x64\x9f\n\xbf\xf3\xb3\xe6,\xbf\xf3\xb3\xe6\n");
  const std::string train =
      "train --data t.csv --label y --validation-fraction 0 --overwrite --out q";
  const std::string key = " --set data.encoding=windows-1250";
  EXPECT_EQ(run(train + key).status, 0);
  for (const std::string& command : {train, std::string("predict q t.csv"),
                                     std::string("evaluate q t.csv"), std::string("inspect t.csv")})
    expect_error(run(command), 2, "t.csv, line 2: this is not valid UTF-8");
  EXPECT_EQ(run(train + key).status, 0);
  EXPECT_EQ(run("predict q t.csv" + key).out, "prediction\nłódź\nżółć\n");
  const auto from_file = [] { dup2(open("t.csv", O_RDONLY), STDIN_FILENO); };
  EXPECT_EQ(start("predict q -" + key, from_file).wait().out, "prediction\nłódź\nżółć\n");
  EXPECT_EQ(nlohmann::json::parse(run("evaluate q t.csv" + key).out)["accuracy"], 1);
  folder().write("unicode.csv", "word\nżółć\nłódź\n");
  EXPECT_EQ(run("predict q unicode.csv").out, "prediction\nżółć\nłódź\n");
  expect_error(run("inspect t.csv --set data.encoding=polish"), 2, "no encoding 'polish'");
}

TEST_F(DataCliTest, AJobFileIsUnicode) {
  folder().write("t.csv", "x,größe\n1,2.5\n2,4\n3,7\n");
  const std::string job = "[data]\ntrain = 't.csv'\n";
  folder().write("marked.toml", "\xef\xbb\xbf" + job + "label = 'größe'\n");
  EXPECT_EQ(run("train marked.toml --out a").status, 0);
  folder().write("mixed.toml", job + "label = 'größe'\n# gr\xf6\xdf\x65\n");
  expect_error(run("train mixed.toml --out b"), 2, "mixed.toml, line 4: this is not valid UTF-8");
}

TEST_F(DataCliTest, SeveralTargetsKeepTheirNames) {
  folder().write("t.csv", "x,=a.b,c\n1,2,3\n2,4,5\n3,6,7.5\n");
  quick("--data t.csv --label =a.b --label c --set model.l2=0");
  EXPECT_THAT(run("predict q t.csv").out, testing::StartsWith("prediction_=a.b,prediction_c\n"));
  EXPECT_NEAR(nlohmann::json::parse(run("evaluate q t.csv").out)["targets"]["=a.b"]["r2"], 1, 1e-9);
}

TEST_F(DataCliTest, HeartScaleReachesTheOptimumOfScikitLearn) {
  const std::string file = "/usr/share/doc/liblinear-tools/examples/heart_scale";
  if (!std::filesystem::exists(file)) GTEST_SKIP() << "liblinear-tools is not installed";
  // From LogisticRegression(C=1, tol=1e-12), version 1.9.
  EXPECT_NEAR(quick("--validation-fraction 0 --data " + file)["objective"], 0.35057490, 1e-6);
}

TEST_F(DataCliTest, PatienceKeepsTheModelThatValidatedBestAcrossAResume) {
  std::string noise = "a,b,c,y\n";
  for (std::size_t row = 0; row < 200; ++row)
    noise += fmt::format("{}\n", fmt::join(seeded(4, row), ","));
  folder().write("noise.csv", noise);
  const std::string flags =
      "--data noise.csv --label y --hidden 50 --validation-fraction 0.5 --set stage.0.patience=6 ";
  const auto trained = quick(flags);
  EXPECT_EQ(trained["stop_reason"], "early_stopping");
  const auto best = metrics("q").rbegin()[6];
  EXPECT_EQ(trained["objective"], best["objective"]);
  EXPECT_NEAR(trained["validation"]["loss"], best["validation_loss"], 1e-6);
  quick(flags + "--set stage.0.max_iterations=4");
  run("train --out q --resume " + flags);
  EXPECT_EQ(summary("q")["parameters_hash"], trained["parameters_hash"]);

  run("train --out again --set model.start=q/model.wolf " + flags);
  EXPECT_LE(summary("again")["validation"]["loss"],
            trained["validation"]["loss"].get<double>() + 1e-6);
}

TEST_F(DataCliTest, AStochasticStageWithPatienceNeverEndsWorseThanItBegan) {
  const std::string wild =
      "--set stage.1.optimizer=sgd --set stage.1.learning_rate=2 --set stage.1.batch_size=4 "
      "--set stage.1.clip_norm=1 --set stage.1.patience=2 ";
  const auto both = train("both", wild);
  EXPECT_EQ(both["stop_reason"], "early_stopping");
  EXPECT_EQ(both["parameters_hash"], train("first")["parameters_hash"]);
  train("resumed", wild + "--set stage.1.max_evaluations=3");
  train("resumed", wild + "--resume");
  EXPECT_EQ(metrics("resumed"), metrics("both"));
}

TEST_F(DataCliTest, NoiseAboutAnExactFitIsNoDivergence) {
  folder().write("line.csv", "x,y\n1,0.3\n2,0.5\n3,0.7\n5,1.1\n");
  const std::string flags =
      "--data line.csv --label y --loss squared --validation-fraction 0 --set model.l2=0 ";
  const double exact = quick(flags)["objective"];
  run("train --out adam --set model.start=q --set stage.0.optimizer=adam --set "
      "stage.0.learning_rate=0.01 " +
      flags);
  EXPECT_EQ(summary("adam")["stop_reason"], "max_epochs");
  EXPECT_GT(summary("adam")["objective"], 100 * exact);
}

TEST_F(DataCliTest, AStartForOtherColumnsIsRefusedInEitherFormat) {
  folder().write("ab.csv", "a,b,y\n1,3,0\n2,1,1\n3,7,0\n");
  folder().write("more.csv", "a,b,y\n1,3,0\n2,1,1\n3,7,0\n9,1,1\n");
  folder().write("ba.csv", "b,a,y\n3,1,0\n1,2,1\n7,3,0\n");
  quick("--data ab.csv --label y");
  run("export q q.safetensors");
  for (const std::string start : {"q", "q.safetensors"}) {
    const std::string from =
        "train --out r --overwrite --quiet --label y --set model.start=" + start;
    EXPECT_EQ(run(from + " --data more.csv").status, 0);
    expect_error(run(from + " --data ba.csv"), 2, "other columns");
  }
}

TEST_F(DataCliTest, AKeyThatWouldDoNothingIsRefused) {
  folder().write("t.csv", "a,y\n1,0\n2,1\n");
  quick("--data t.csv --label y");
  const std::string job = "train job.toml --out r --quiet ";
  const std::map<std::string, std::string> mistakes = {
      {"predict q t.csv --set data.missing=error", "the model says"},
      {"evaluate q t.csv --set data.label=a", "the model says"},
      {"inspect q --set data.header=1", "--set is for data"},
      {"predict q.onnx t.csv", "is an export"},
      {"train t.csv --label y --out r", "name it with --data"},
      {"train t.csv --out r", "name it with --data"},
      {job + "--set model.huber_delta=2", "does not apply"},
      {job + "--set data.separator=\\t", "keys for tables"},
      {job + "--set data.encoding=latin2", "is for tables and LIBSVM files"},
      {job + "--set data.word_ngrams=2", "data.text"},
      {job + "--set stage.0x.history=3", "a position in the list"}};
  for (const auto& [command, words] : mistakes) expect_error(run(command), 2, words);
}

TEST_F(DataCliTest, OfEightTrainersOnOneFileTheConverterIsKilled) {
  folder().write("t.csv", numeric_table(300'000));
  const auto trainer = [&](int i) {
    return fmt::format(
        "train --data t.csv --label y --validation-fraction 0 --set stage.0.max_iterations=1 "
        "--evaluators 1 --cache c --out r{}",
        i);
  };
  Process converter = start(trainer(0));
  ASSERT_TRUE(converter.run_until([&] {
    return content_of("/proc/locks").find(fmt::format(" {} ", converter.id())) !=
               std::string::npos &&
           exists(folder() / "c") && !is_empty(folder() / "c");
  }));
  converter.signal(SIGSTOP);
  std::vector<std::unique_ptr<Process>> others;
  for (int i = 1; i < 8; ++i) others.emplace_back(new Process(start(trainer(i))));
  converter.signal(SIGKILL);
  for (int i = 1; i < 8; ++i) {
    const Exit exit = others[i - 1]->wait();
    EXPECT_EQ(exit.status, 0) << exit.err;
    EXPECT_EQ(summary(fmt::format("r{}", i))["rows"], 300'000);
    EXPECT_EQ(summary(fmt::format("r{}", i))["parameters_hash"], summary("r1")["parameters_hash"]);
  }
  EXPECT_EQ(files_in("c").size(), 1);
}

TEST_F(DataCliTest, PrivateMemoryGrowsWithNeitherRowsNorEvaluatorsNorPasses) {
  if (kSanitized) GTEST_SKIP() << "a sanitizer keeps freed memory";
  folder().write("small.csv", numeric_table(150'000));
  folder().write("large.csv", numeric_table(1'500'000));
  const std::string flags = " --label y --out q --overwrite --set stage.0.max_iterations=";
  const double small = private_peak(start("train --data small.csv" + flags + "2 --evaluators 1"));
  const double data = 1.5e6 * 8 * 4 / (1 << 20);
  EXPECT_LT(private_peak(start("train --data large.csv" + flags + "20 --evaluators 16")),
            small + data / 4);
}

TEST_F(DataCliTest, WithTwentyMillionFeaturesEvaluatorsCostOnlyWhatTheyTouch) {
  if (kSanitized) GTEST_SKIP() << "a sanitizer keeps freed memory";
  std::string text = "0 20000000:1\n";
  for (std::uint64_t row = 0; row < 10'000; ++row) {
    text += std::to_string(row % 2);
    for (std::uint64_t k = 0; k < 10; ++k)
      text += fmt::format(" {}:1", k * 2'000'000 + 1 + random_bits(row, k) % 1'999'999);
    text += '\n';
  }
  folder().write("wide.svm", text);
  const std::string command =
      "train --data wide.svm --set stage.0.max_iterations=1 --set stage.0.history=1 --device cpu "
      "--out ";
  const double one = private_peak(start(command + "a --evaluators 1"));
  EXPECT_LT(private_peak(start(command + "b --evaluators 8")), one + 2 * 76)
      << "a vector has 76 MiB";
  EXPECT_EQ(summary("a")["parameters_hash"], summary("b")["parameters_hash"]);
}

TEST_F(DataCliTest, NamesStayTextInTheReport) {
  folder().write("t.csv", "x,<i>,y\n1,2.5,<script>\n2,4,'><b>\n3,7,<script>\n");
  const auto report_on = [&](const std::string& label) {
    quick("--data t.csv --label " + label);
    return content_of(folder() / "q/report.html");
  };
  EXPECT_THAT(report_on("y"),
              testing::AllOf(HasSubstr("&#60;script&#62;"), HasSubstr("Confusion"),
                             testing::Not(testing::ContainsRegex("<script|<b>|http"))));
  EXPECT_THAT(report_on("<i>"),
              testing::AllOf(HasSubstr("predicted &#60;i&#62;"), HasSubstr("It stopped because")));
}

}  // namespace
}  // namespace wolfepack::test
