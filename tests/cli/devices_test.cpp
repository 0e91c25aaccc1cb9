#include <fmt/format.h>

#include "tests/cli/cli_test.hpp"

namespace wolfepack::test {
namespace {

using testing::HasSubstr;

void use_stand_in() { setenv("WOLFEPACK_CUDA_BACKEND", WOLFEPACK_STAND_IN, 1); }

/// A job that "auto" wants a GPU for, and that ends at once.
constexpr const char* kLargeJob =
    "train job.toml --out a --overwrite --set model.layers=[{units=1000},{units=1000}] "
    "--set stage.0.max_evaluations=1";

TEST_F(CliTest, WithNoGpuCudaIsRefusedAndAutoSaysWhy) {
  const std::string listed = run("devices").out;
  const std::string marker = "cuda: no GPU, since ";
  ASSERT_THAT(listed, HasSubstr(marker));
  const std::size_t start = listed.find(marker) + marker.size();
  const std::string reason = listed.substr(start, listed.size() - start - 1);
  expect_error(run("train job.toml --out a --device cuda"), 2,
               "cannot use --device cuda: " + reason);
  EXPECT_THAT(run(kLargeJob).err, HasSubstr("), since " + reason));
}

TEST_F(CliTest, NeitherACpuRunNorASmallJobLoadsACudaLibrary) {
  for (const std::string flags : {" --device cpu", ""}) {
    const Exit exit = start("train job.toml --out a --overwrite" + flags, [] {
                        use_stand_in();
                        setenv("LD_DEBUG", "files", 1);
                      }).wait();
    EXPECT_THAT(exit.err, HasSubstr("libcaf_core"));
    EXPECT_THAT(exit.err, testing::Not(testing::AnyOf(testing::ContainsRegex("libcublas|libcuda"),
                                                      HasSubstr(WOLFEPACK_STAND_IN))));
    EXPECT_EQ(exit.err.find("too small to gain from a GPU") != std::string::npos, flags.empty());
  }
}

TEST_F(CliTest, AutoTakesOneGpuAndCudaTakesAll) {
  const auto train_with = [&](const std::string& flags) {
    return start("train job.toml --out a --overwrite --set stage.0.max_iterations=2 " + flags,
                 use_stand_in)
        .wait();
  };
  EXPECT_THAT(start("devices", use_stand_in).wait().out, HasSubstr("cuda:1: stand-in, 4.0 GiB"));
  EXPECT_THAT(start(kLargeJob, use_stand_in).wait().err,
              HasSubstr("Device: cuda:0 (stand-in, cuBLAS 1.2.3); 2 evaluators"));
  EXPECT_THAT(train_with("--device cuda").err,
              HasSubstr("cuda:1 (stand-in, cuBLAS 1.2.3); 4 evaluators"));
  EXPECT_THAT(start("train job.toml --out a --resume", use_stand_in).wait().err,
              HasSubstr("Device: cuda:0"))
      << "a run that began on a GPU stays on one";
  expect_error(train_with("--device cuda:0,2"), 2, "there is no GPU 2: this host has 2");
  for (const char* wrong : {"cuda:", "cuda:0,", "cuda:-1", "cuda:x", "cuda0"}) {
    expect_error(train_with(std::string("--device ") + wrong), 2, "--device must be");
  }
}

TEST_F(CliTest, PredictAndEvaluateUseAGpuWhenAsked) {
  std::string text = "t,x,y\n";
  for (std::uint64_t row = 0; row < 700; ++row)
    text += fmt::format("w{} k{},{},{}\n", random_bits(1, row) % 99, row % 3, row % 7, row % 3);
  folder().write("t.csv", text);
  for (const std::string flags : {"--text t", "--ignore t --hidden 4", "--hidden 4"}) {
    ASSERT_EQ(
        run("train --data t.csv --label y --out t --overwrite --set stage.0.max_iterations=9 " +
            flags)
            .status,
        0);
    EXPECT_EQ(start("predict t t.csv --device cuda:1", use_stand_in).wait().out,
              run("predict t t.csv").out);
    const auto loss = [](const Exit& exit) {
      return nlohmann::json::parse(exit.out)["loss"].get<double>();
    };
    EXPECT_NEAR(loss(start("evaluate t t.csv --device cuda", use_stand_in).wait()),
                loss(run("evaluate t t.csv")), 1e-5);
  }
  expect_error(start("predict t t.csv --device cuda:2", use_stand_in).wait(), 2,
               "there is no GPU 2");
  expect_error(run("evaluate t t.csv --device cuda:0,1"), 2, "must name one device");
}

TEST_F(CliTest, ANodeFollowsItsTrainerToAGpuEvenForASmallJob) {
  const std::string job = "train job.toml --device cuda:0 --set stage.0.max_iterations=3 --out ";
  ASSERT_EQ(start(job + "alone", use_stand_in).wait().status, 0);
  Process node = start("node --join run/address", use_stand_in);
  ASSERT_EQ(start(job + "run --evaluators 0 --listen 127.0.0.1:0", use_stand_in).wait().status, 0);
  EXPECT_THAT(node.wait().err, HasSubstr("on cuda:0"));
  EXPECT_EQ(summary("run")["parameters_hash"], summary("alone")["parameters_hash"]);
}

TEST_F(CliTest, LongSparseRowsAreRefusedAtOnceOrFitTheGpu) {
  std::string text;
  for (std::uint64_t row = 0; row < 2000; ++row) {
    text += fmt::format("{}", row % 2);
    for (std::uint64_t k = 0; k < 200; ++k)
      text += fmt::format(" {}:{}", 1 + 50 * k + random_bits(row, k) % 50, 1 + k % 3);
    text += '\n';
  }
  folder().write("long.svm", text);
  const auto train_in = [&](int mib) {
    return start(
               "train --data long.svm --out a --overwrite --quiet --device cuda:0 --evaluators 1 "
               "--set stage.0.max_evaluations=3",
               [mib] {
                 use_stand_in();
                 setenv("WOLFEPACK_STAND_IN_MIB", std::to_string(mib).c_str(), 1);
               })
        .wait();
  };
  // The least memory that is accepted must be enough.
  constexpr int kTooLittle = 96;
  int mib = kTooLittle;
  Exit exit = train_in(mib);
  while (exit.status == 2 && mib < 300) exit = train_in(mib += 8);
  EXPECT_GT(mib, kTooLittle + 32) << "the estimate counts the entries";
  EXPECT_EQ(exit.status, 0) << exit.err;
}

TEST_F(CliTest, AModelTooLargeForTheGpuNamesTheSizes) {
  const Exit exit = start(
                        "train job.toml --out a --quiet --device cuda:0 --set "
                        "model.layers=[{units=4800},{units=4800}] --set stage.0.history=20",
                        use_stand_in)
                        .wait();
  expect_error(exit, 2, "GiB of GPU memory, but 4.0 GiB is free; stage.0.history = ");
}

}  // namespace
}  // namespace wolfepack::test
