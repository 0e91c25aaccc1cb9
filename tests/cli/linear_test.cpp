#include <csignal>

#include "serialization/checkpoint_store.hpp"
#include "tests/cli/cli_test.hpp"
#include "tests/support/linear_jobs.hpp"

namespace wolfepack::test {
namespace {

class LinearCli : public CliTest, public testing::WithParamInterface<LinearCase> {
 protected:
  LinearCli() {
    write_linear_job(folder(), GetParam());
    EXPECT_EQ(run("train linear.toml --out alone --evaluators 1").status, 0);
  }

  void expect_same_bytes(const Exit& exit) const {
    ASSERT_EQ(exit.status, 0) << exit.err;
    EXPECT_EQ(summary("run")["parameters_hash"], summary("alone")["parameters_hash"]);
    EXPECT_EQ(metrics("run"), metrics("alone"));
  }
};

TEST_P(LinearCli, NodesGiveTheSameBytes) {
  Process near = start("node --join run/address --evaluators 1");
  Process far = start("node --join run/address --evaluators 2 --no-shared-memory");
  expect_same_bytes(
      run("train linear.toml --out run --evaluators 0 --listen 127.0.0.1:0 --wait-for 2"));
  EXPECT_EQ(near.wait().status, 0);
  EXPECT_EQ(far.wait().status, 0);
}

TEST_P(LinearCli, KillsChangeNothing) {
  const std::string command =
      "train linear.toml --out run --resume --quiet --set checkpoint.every_iterations=1";
  const CheckpointStore store(folder() / "run/checkpoints");
  int killed = 0;
  for (int attempt = 0; attempt < 4; ++attempt) {
    const auto before = store.files();
    Process trainer = start(command + " --evaluators " + std::to_string(1 + attempt));
    if (!trainer.run_until([&] { return store.files() != before; })) break;
    trainer.signal(SIGKILL);
    killed += trainer.wait().status == 128 + SIGKILL ? 1 : 0;
  }
  expect_same_bytes(run(command));
  if (killed == 0) GTEST_SKIP() << "the run ended before it could be killed";
}

INSTANTIATE_TEST_SUITE_P(Paths, LinearCli, testing::ValuesIn(kLinearCases), linear_case_name);

}  // namespace
}  // namespace wolfepack::test
