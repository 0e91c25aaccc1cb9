#include "tests/cli/cluster_test.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include <csignal>

#include "actors/net/socket.hpp"

namespace wolfepack::test {
namespace {

using testing::HasSubstr;

struct Shape {
  std::size_t nodes;
  const char* flags;
  const char* link;
};

class ClusterShapes : public ClusterTest, public testing::WithParamInterface<Shape> {};

TEST_P(ClusterShapes, GiveTheSameBytesAsOneProcess) {
  const auto [count, flags, link] = GetParam();
  ASSERT_EQ(run("certs certs").status, 0);
  std::list<std::unique_ptr<Process>> nodes;
  for (std::size_t i = 0; i < count; ++i) {  // They start before the trainer.
    nodes.emplace_back(
        new Process(start_node(fmt::format("--evaluators {} {}", 1 + i % 3, flags))));
  }
  Process trainer = start_trainer(fmt::format("--wait-for {} {}", count, flags));
  const auto workers = expect_same_bytes(trainer);
  for (const auto& node : nodes) expect_finished(*node);
  ASSERT_EQ(workers.size(), count);
  double shares = 0;
  for (const auto& worker : workers) {
    shares += worker["share"].get<double>();
    EXPECT_EQ(worker["link"], link);
    EXPECT_EQ(worker["failures"], 0);
  }
  EXPECT_NEAR(shares, 1, 1e-9);
  if (count > 1) return;
  const double per_pass =
      workers[0]["bytes_sent"].get<double>() / summary("run")["evaluations"].get<double>();
  const double vector = 4 * summary("run")["parameters"].get<double>();
  EXPECT_NEAR(per_pass / vector, link == std::string("shared memory") ? 0 : 1, 0.1);
}

INSTANTIATE_TEST_SUITE_P(Nodes, ClusterShapes,
                         testing::Values(Shape{1, "", "shared memory"},
                                         Shape{1, "--no-shared-memory", "tcp"},
                                         Shape{3, "--tls certs", "shared memory"},
                                         Shape{3, "--tls certs --no-shared-memory", "tls"},
                                         Shape{16, "", "shared memory"},
                                         Shape{16, "--no-shared-memory", "tcp"}));

TEST_F(ClusterTest, NodesBeyondTheLimitOnOpenFilesAreRefused) {
  // It waits for them all, so it is still there when the last one comes.
  Process trainer = start_trainer("--wait-for 64", [] {
    const rlimit limit{64, 64};
    setrlimit(RLIMIT_NOFILE, &limit);
  });
  std::list<std::unique_ptr<Process>> nodes;
  while (trainer.notes().find("raise its ulimit -n") == std::string::npos && nodes.size() < 40) {
    nodes.emplace_back(new Process(start_node()));
    ASSERT_TRUE(trainer.run_until([&] {
      const std::string notes = trainer.notes();
      return notes.find(fmt::format("/{} joined", nodes.back()->id())) != std::string::npos ||
             notes.find("Refused") != std::string::npos;
    }));
  }
  EXPECT_GT(nodes.size(), 4);
  const Exit refused = nodes.back()->wait();
  EXPECT_EQ(refused.status, 2);
  EXPECT_THAT(refused.err, HasSubstr("raise its ulimit -n"));
}

class ClusterFaults : public ClusterTest, public testing::WithParamInterface<const char*> {
 protected:
  ClusterFaults() { run("certs certs"); }
};

TEST_P(ClusterFaults, NodesMayBeKilledStoppedAndAdded) {
  // However slow the host, a stopped node does not count as lost.
  Process trainer = start_trainer(fmt::format("--wait-for 3 --node-timeout 900 {}", GetParam()));
  const Process killed = start_node(GetParam());
  Process stopped = start_node(GetParam());
  const Process steady = start_node(GetParam());
  run_on(trainer, 5);
  killed.signal(SIGKILL);
  stopped.signal(SIGSTOP);
  run_on(trainer, 20);
  steady.signal(SIGSTOP);
  Process added = start_node(GetParam());
  await_note(added, "Joined");
  stopped.signal(SIGCONT);
  const auto workers = expect_same_bytes(trainer);
  EXPECT_EQ(std::ranges::count_if(workers, [](const auto& w) { return w["failures"] == 1; }), 1);
  expect_finished(stopped);
}

TEST_P(ClusterFaults, NodesRejoinATrainerThatWasKilledAndResumed) {
  const std::string flags =
      fmt::format("--resume --set checkpoint.every_iterations=7 {}", GetParam());
  Process node = start_node(GetParam());
  for (int life = 0; life < 2; ++life) run_on(start_trainer(flags), 30);
  Process trainer = start_trainer(flags);
  expect_same_bytes(trainer);
  EXPECT_THAT(expect_finished(node), HasSubstr("The trainer was lost"));
}

INSTANTIATE_TEST_SUITE_P(Links, ClusterFaults,
                         testing::Values("", "--no-shared-memory",
                                         "--no-shared-memory --tls certs"));

TEST_F(ClusterTest, WithItsOnlyNodeFrozenTheTrainerSavesAndWaits) {
  Process trainer = start_trainer("--node-timeout 1");
  Process node = start_node();
  run_on(trainer, 5);
  node.signal(SIGSTOP);
  await_note(trainer, "was lost: it was silent for 1 s");
  await_note(trainer, "No worker is left");
  EXPECT_TRUE(
      trainer.run_until([&] { return exists(folder() / "run/checkpoints/0000000001.ckpt"); }));
  node.signal(SIGCONT);
  EXPECT_EQ(expect_same_bytes(trainer)[0]["failures"], 1);
  expect_finished(node);
}

TEST_F(ClusterTest, AnInterruptEndsTheTrainerThoughANodeIsFrozen) {
  Process trainer = start_trainer("--no-shared-memory --node-timeout 1000000");
  Process node = start_node("--retry-seconds 0.3");
  run_on(trainer, 5);
  node.signal(SIGSTOP);
  trainer.signal(SIGINT);
  EXPECT_EQ(trainer.wait().status, 130);
  node.signal(SIGCONT);
  const Exit exit = node.wait();
  EXPECT_EQ(exit.status, 1);
  EXPECT_THAT(exit.err, HasSubstr("no trainer answered at run/address in 0.3 s"));
}

TEST_F(ClusterTest, AFrozenNodeDoesNotHoldTheTrainerPastItsTimeLimit) {
  Process trainer = start_trainer("--node-timeout 1000000 --time-limit 2");
  Process node = start_node();
  run_on(trainer, 2);
  node.signal(SIGSTOP);
  EXPECT_EQ(trainer.wait().status, 0);
  EXPECT_EQ(summary("run")["stop_reason"], "time_limit");
}

TEST_F(ClusterTest, ANodeThatMissedTheEndOfTheRunFinishesToo) {
  Process node = start_node("--retry-seconds 1000");
  await_note(node, "No trainer");
  train("run", kJob);
  EXPECT_THAT(expect_finished(node), HasSubstr("The run has finished"));
}

TEST_F(ClusterTest, ANodeUsesItsOwnDataOnlyIfItMatchesAndCachesWhatItFetches) {
  Process trainer = start_trainer("--no-shared-memory --wait-for 3");
  Process own = start_node();
  await_note(own, "own copy matches");
  rename(folder().write("other.npy", npy(seeded(kRows * kWidth, 2), {kRows, kWidth}, {"<f4"})),
         folder() / "x.npy");
  Process fetching = start_node();
  await_note(trainer, "on this node is refused, since it differs");
  await_note(fetching, "Joined");
  Process cached = start_node("--cache cache/wolfepack");
  expect_same_bytes(trainer);
  EXPECT_THAT(expect_finished(fetching), HasSubstr("is refused"));
  EXPECT_THAT(expect_finished(cached), testing::Not(HasSubstr("fetching")));
}

TEST_F(ClusterTest, AWrongCertificateOrNoneIsRefusedOnBothSides) {
  run("certs ours");
  run("certs theirs");
  const auto expect_refusal = [&](const Process& trainer, const char* flags, const char* words) {
    await_note(trainer, "Listening");
    expect_error(start_node(fmt::format("--quiet {}", flags)).wait(), 2, words);
    await_note(trainer, fmt::format("Refused a node at 127.0.0.1: {}", words));
  };
  {
    const Process secure = start_trainer("--tls ours");
    expect_refusal(secure, "--tls theirs", "a certificate was not accepted");
    expect_refusal(secure, "", "the trainer uses TLS and the node does not");
  }
  {
    // This node trusts the trainer, but its own certificate is a stranger's.
    folder().write("theirs/ca.pem",
                   content_of(folder() / "ours/ca.pem") + content_of(folder() / "theirs/ca.pem"));
    expect_refusal(start_trainer("--resume --tls ours"), "--tls theirs",
                   "a certificate was not accepted");
  }
  expect_refusal(start_trainer("--resume"), "--tls ours",
                 "the node uses TLS and the trainer does not");
}

TEST_F(ClusterTest, BadNetworkFlagsAreRefusedBeforeAnythingIsWritten) {
  expect_error(run("train job.toml --out b --listen 0.0.0.0:0"), 2, "needs --tls DIR");
  expect_error(run("train job.toml --out b --listen 7000"), 2, "takes HOST:PORT");
  expect_error(run("train job.toml --out b --evaluators 0"), 2, "needs --listen");
  expect_error(run("train job.toml --out b --listen 127.0.0.1:0 --tls none"), 2,
               "there is no none/ca.pem");
  expect_error(run("node --join 127.0.0.1:99999"), 2, "takes HOST:PORT");
  EXPECT_FALSE(exists(folder() / "b"));
  expect_error(start_trainer("--quiet --time-limit 0.1").wait(), 1, "before enough nodes");
}

TEST_F(ClusterTest, StrayTrafficDoesNotEndTheRun) {
  run("certs certs");
  for (const std::string flags : {"--tls certs", ""}) {
    Process trainer = start_trainer("--overwrite " + flags);
    await_note(trainer, "Listening");
    std::string address = content_of(folder() / "run/address");
    address.pop_back();
    std::vector<File> strays;
    std::string noise(5000, '\0');
    for (std::size_t i = 0; i < noise.size(); ++i) noise[i] = static_cast<char>(random_bits(1, i));
    for (int repeat = 0; repeat < 70; ++repeat) {
      for (const std::string& bytes : {noise, std::string("GET / HTTP/1.1\r\n\r\n"), std::string(),
                                       std::string(32, '\xff'), "\x16\x03\x01\x3f\xff" + noise}) {
        strays.push_back(connect_to(resolve(*Address::parse(address)).front()));
        pollfd ready{strays.back().descriptor(), POLLOUT, 0};
        poll(&ready, 1, -1);
        send(ready.fd, bytes.data(), bytes.size(), MSG_NOSIGNAL);
      }
    }
    Process node = start_node(flags);
    EXPECT_EQ(expect_same_bytes(trainer).size(), 1);
  }
}

/// Two network namespaces with a cable between them.
class TwoHosts {
 public:
  TwoHosts() {
    ready_ = shell(
        "ip netns add {0}a && ip netns add {0}b && ip -n {0}a link add wire type veth peer "
        "name wire netns {0}b && ip -n {0}a address add 10.0.0.1/24 dev wire && ip -n {0}b "
        "address add 10.0.0.2/24 dev wire && ip -n {0}a link set lo up && ip -n {0}a link "
        "set wire up && ip -n {0}b link set wire up");
  }
  ~TwoHosts() { shell("ip netns delete {0}a; ip netns delete {0}b"); }

  bool ready() const { return ready_; }
  void set_cable(const std::string& state) const {
    EXPECT_TRUE(shell("ip -n {0}b link set wire " + state));
  }
  std::function<void()> enter(const char* host) const {
    return [path = "/run/netns/" + name_ + host] {
      if (setns(open(path.c_str(), O_RDONLY), CLONE_NEWNET) != 0) _exit(125);
    };
  }

 private:
  bool shell(const std::string& command) const {
    return Process({"/bin/sh", "-c", fmt::format(fmt::runtime(command), name_)}, "/")
               .wait()
               .status == 0;
  }

  std::string name_ = fmt::format("wolfepack-test-{}-", getpid());
  bool ready_ = false;
};

TEST_F(ClusterTest, ANodeThatIsCutOffRejoinsWhenTheLinkHeals) {
  const TwoHosts hosts;
  if (!hosts.ready()) GTEST_SKIP() << "this user may not make network namespaces";
  run("certs certs");
  const std::string flags = "--tls certs --no-shared-memory";
  Process trainer =
      start_trainer(flags + " --listen 0.0.0.0:0 --node-timeout 1 --wait-for 2", hosts.enter("a"));
  Process far = start_node(flags, hosts.enter("b"));
  const Process near = start_node(flags, hosts.enter("a"));
  run_on(trainer, 5);
  hosts.set_cable("down");
  run_on(trainer, 20);
  near.signal(SIGKILL);
  await_note(trainer, "No worker is left");
  hosts.set_cable("up");
  expect_same_bytes(trainer);
  EXPECT_THAT(expect_finished(far), HasSubstr("The trainer was lost"));
}

TEST_F(ClusterTest, TheLocalClusterExampleRuns) {
  const std::string script = WOLFEPACK_EXAMPLES "/local_cluster.sh";
  const Exit exit = Process({"/bin/bash", script, "job.toml", "run", "2"}, folder().path(), [] {
                      setenv("WOLFEPACK", WOLFEPACK_PROGRAM, 1);
                    }).wait();
  EXPECT_EQ(exit.status, 0) << exit.err;
  EXPECT_EQ(summary("run")["parameters_hash"], train("plain")["parameters_hash"]);
}

TEST_F(ClusterTest, TheDemosExampleEndsWithEqualModels) {
  const std::string script = WOLFEPACK_EXAMPLES "/kill_a_worker.sh";
  const Exit exit = Process({"/bin/bash", script, "demo", "job.toml", "--set",
                             "model.layers.0.units=200", "--set", "stage.0.max_iterations=250"},
                            folder().path(), [] { setenv("WOLFEPACK", WOLFEPACK_PROGRAM, 1); })
                        .wait();
  EXPECT_EQ(exit.status, 0) << exit.err;
  EXPECT_THAT(exit.out, HasSubstr(summary("demo/alone")["parameters_hash"].get<std::string>()));
}

}  // namespace
}  // namespace wolfepack::test
