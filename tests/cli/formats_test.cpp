#include <regex>

#include "tests/cli/cli_test.hpp"

namespace wolfepack::test {
namespace {

Values numbers_in(const std::string& csv) {
  const std::regex cell("(?:^|[,\n])(-?[0-9][^,\n]*)");
  Values numbers;
  for (std::sregex_iterator found(csv.begin(), csv.end(), cell), end; found != end; ++found)
    numbers.push_back(std::stod((*found)[1]));
  return numbers;
}

struct ReleasedRun {
  std::string name;
  std::string predict_with;
};

class Version1 : public CliTest, public testing::WithParamInterface<ReleasedRun> {
 protected:
  Version1() {
    std::filesystem::copy(WOLFEPACK_FORMATS "/v1", folder().path(),
                          std::filesystem::copy_options::recursive);
  }
};

TEST_P(Version1, LoadsPredictsAndResumes) {
  const auto& [name, predict_with] = GetParam();
  const Exit predicted = run("predict " + name + " " + predict_with + " --raw");
  const std::string expected = content_of(folder() / name / "predictions.csv");
  EXPECT_THAT(predicted.out, testing::StartsWith(expected.substr(0, expected.find('\n'))))
      << predicted.err;
  EXPECT_GE(numbers_in(expected).size(), 24);
  EXPECT_TRUE(all_near(numbers_in(predicted.out), numbers_in(expected), 1e-5));

  const double objective = std::stod(content_of(folder() / name / "resumed.txt"));
  const Exit resumed = run("train " + name + "/job.toml --resume --out " + name);
  EXPECT_THAT(resumed.err, testing::HasSubstr("Resuming after"));
  // Within the jobs' few iterations, a better method may get a little further than the release did.
  EXPECT_LE(summary(name)["objective"], objective + 1e-4 * std::abs(objective));
  EXPECT_GE(summary(name)["objective"], objective - 1e-2 * std::abs(objective));
}

INSTANTIATE_TEST_SUITE_P(Released, Version1,
                         testing::Values(ReleasedRun{"table", "table.csv --probabilities"},
                                         ReleasedRun{"lasso", "table.csv"},
                                         ReleasedRun{"broyden", "rows.svm --probabilities"},
                                         ReleasedRun{"conv", "images.npy --probabilities"},
                                         ReleasedRun{"embedding", "table.csv --probabilities"}),
                         [](const auto& each) { return each.param.name; });

}  // namespace
}  // namespace wolfepack::test
