#include <sys/resource.h>

#include <csignal>

#include "tests/cli/cluster_test.hpp"

namespace wolfepack::test {
namespace {

/// A network whose vectors are large enough to be relayed, in several slices.
class RelayTest : public ClusterTest {
 protected:
  static constexpr const char* kWide =
      "--set model.layers=[{units=300},{units=300}] --set stage.0.max_iterations=60 ";

  RelayTest() { run("certs certs"); }

  Process& add_node(const std::string& flags) {
    return *nodes_.emplace_back(new Process(start_node("--no-shared-memory " + flags)));
  }

  /// Returns the vectors a pass that crossed the trainer's link.
  double expect_wide_bytes(Process& trainer) const {
    const Exit exit = trainer.wait();
    EXPECT_EQ(exit.status, 0) << exit.err;
    const auto found = summary("run");
    EXPECT_EQ(found["parameters_hash"],
              train("wide", std::string(kJob) + kWide)["parameters_hash"]);
    double bytes = 0;
    for (const auto& worker : found["workers"])
      bytes += worker["bytes_sent"].get<double>() + worker["bytes_received"].get<double>();
    return bytes / (4 * found["parameters"].get<double>() * found["evaluations"].get<double>());
  }

 private:
  std::vector<std::unique_ptr<Process>> nodes_;
};

TEST_F(RelayTest, FewVectorsCrossTheTrainerUnderTls) {
  Process trainer = start_trainer(fmt::format("--wait-for 6 --tls certs {}", kWide));
  for (int i = 0; i < 6; ++i) add_node("--tls certs");
  EXPECT_LT(expect_wide_bytes(trainer), 3);
}

TEST_F(RelayTest, ATrainerWithLittleAddressSpaceMapsNoNodesSums) {
  if (kSanitized) GTEST_SKIP() << "a sanitizer needs terabytes of address space";
  Process trainer = start_trainer("", [] {
    const rlimit limit{16UL << 30, 16UL << 30};
    setrlimit(RLIMIT_AS, &limit);
  });
  const Process node = start_node();
  EXPECT_EQ(expect_same_bytes(trainer)[0]["link"], "tcp");
}

TEST_F(RelayTest, NodesMayBeKilledFrozenAddedOrWithoutPeers) {
  Process trainer = start_trainer(fmt::format("--wait-for 6 {}", kWide));
  const Process& killed = add_node("");
  const Process& frozen = add_node("");
  for (const char* flags : {"", "", "", "--no-peers"}) add_node(flags);
  run_on(trainer, 5);
  killed.signal(SIGKILL);
  run_on(trainer, 5);
  frozen.signal(SIGSTOP);
  add_node("");
  run_on(trainer, 10);
  frozen.signal(SIGCONT);
  expect_wide_bytes(trainer);
}

class RoundsOnNodesTest : public RelayTest {
 protected:
  static std::string job(int units, int replicas, int steps, const std::string& more) {
    return fmt::format(
        "job.toml --set model.layers=[{{units={0}}},{{units={0}}}] --set stage=[{{optimizer='adam',"
        "batch_size=4,max_epochs=0,replicas={1},max_evaluations={2}{3}}}] ",
        units, replicas, steps, more);
  }
  static constexpr const char* kInt8 = ",local_steps=25,compress='int8'";

  Process start_run(const std::string& flags, int nodes) const {
    return start(fmt::format("train {} --out run --evaluators 0 --listen 127.0.0.1:0 --wait-for {}",
                             flags, nodes));
  }

  double bytes_for_a_step(const std::string& flags) {
    Process trainer = start_run(flags, 2);
    for (int i = 0; i < 2; ++i) add_node("");
    const Exit exit = trainer.wait();
    EXPECT_THAT(exit.err, testing::HasSubstr("% exchanging"));
    const auto found = summary("run");
    double bytes = 0;
    for (const auto& worker : found["workers"])
      bytes += worker["bytes_sent"].get<double>() + worker["bytes_received"].get<double>();
    return bytes / found["evaluations"].get<double>();
  }
};

TEST_F(RoundsOnNodesTest, CompressedRoundsSendFarLessInBothDirections) {
  // A full exchange is 4 bytes each way for each parameter and node.
  const double compressed = bytes_for_a_step(job(kThreadSanitized ? 150 : 700, 2, 1000, kInt8));
  EXPECT_GT(2 * 8 * summary("run")["parameters"].get<double>() / compressed, 70);
}

TEST_F(RoundsOnNodesTest, CompressedRoundsAreRelayedWhileNodesDieFreezeAndJoin) {
  std::string flags = job(700, 8, 300, ",local_steps=3,compress='int8'");
  // As many epochs, in a tenth of the steps.
  if (kThreadSanitized) flags += "--set stage.0.batch_size=42 --set stage.0.max_evaluations=30 ";
  ASSERT_EQ(run("train " + flags + "--out one --evaluators 1").status, 0);
  Process trainer = start_run(flags, 8);
  const Process& killed = add_node("");
  const Process& frozen = add_node("");
  for (const char* own : {"", "", "", "", "", "--no-peers"}) add_node(own);
  run_on(trainer, 2);
  killed.signal(SIGKILL);
  run_on(trainer, 2);
  frozen.signal(SIGSTOP);
  add_node("");
  run_on(trainer, 2);
  frozen.signal(SIGCONT);
  ASSERT_EQ(trainer.wait().status, 0);
  EXPECT_EQ(summary("run")["parameters_hash"], summary("one")["parameters_hash"]);
  EXPECT_TRUE(std::ranges::any_of(summary("run")["workers"], [](const auto& worker) {
    return worker["peer_bytes"] > 1'000'000;
  }));
}

}  // namespace
}  // namespace wolfepack::test
