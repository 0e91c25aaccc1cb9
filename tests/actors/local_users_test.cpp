#include <gmock/gmock.h>
#include <sys/fsuid.h>
#include <unistd.h>

#include <future>

#include "actors/net/gate.hpp"
#include "actors/net/socket_owner.hpp"
#include "tests/support/files.hpp"

namespace wolfepack::test {
namespace {

constexpr uid_t kStranger = 54321;

/// The sockets that this thread makes or accepts meanwhile are that user's.
template <class Make>
auto as_user(uid_t user, const Make& make) {
  const int before = setfsuid(user);
  auto made = make();
  setfsuid(before);
  return made;
}

/// Takes the hosts at which one side listens and the other connects.
class LocalUsersTest : public testing::TestWithParam<std::pair<const char*, const char*>> {
 protected:
  void SetUp() override {
    try {
      listener = std::make_shared<File>(listen_on(resolve({GetParam().first, 0}).front()));
      endpoint = resolve({GetParam().second, own_endpoint(*listener).numeric().port}).front();
      connect_to(endpoint);
    } catch (const Error& error) {
      GTEST_SKIP() << error.what();
    }
    next_caller();
  }

  File next_caller() const {
    pollfd waiting{listener->descriptor(), POLLIN, 0};
    poll(&waiting, 1, -1);
    return accept_from(*listener);
  }

  static Handshake::State outcome_of(Handshake& handshake) {
    Handshake::State state{};
    while ((state = handshake.advance()) == Handshake::State::under_way) std::this_thread::yield();
    return state;
  }

  std::shared_ptr<File> listener;
  Endpoint endpoint;
};

TEST_P(LocalUsersTest, EachEndKnowsTheOthersOwnerUntilThatIsClosed) {
  const uid_t caller = geteuid() == 0 ? kStranger : geteuid();
  std::optional<File> calling = as_user(caller, [&] { return connect_to(endpoint); });
  const File accepted = next_caller();
  const std::array ways = {owner_of_far_end, listed_owner_of_far_end};
  for (const auto owner_of : ways) {
    EXPECT_EQ(owner_of(accepted), caller);
    EXPECT_EQ(owner_of(*calling), geteuid());
  }
  calling.reset();
  for (const auto owner_of : ways) EXPECT_EQ(owner_of(accepted), std::nullopt);
}

// A node's port for its peers is a gate too.
TEST_P(LocalUsersTest, AGateAdmitsOnlyItsOwnUser) {
  if (geteuid() != 0) GTEST_SKIP() << "only root can act as another user";
  for (const uid_t user : {kStranger, geteuid()}) {
    std::promise<bool> admitted;
    const Gate gate(listener, nullptr,
                    {[&](const auto&) { admitted.set_value(true); },
                     [&](const Message&) { admitted.set_value(false); }});
    Handshake node(as_user(user, [&] { return connect_to(endpoint); }), nullptr, Role::node);
    EXPECT_EQ(outcome_of(node) == Handshake::State::refused, user == kStranger);
    EXPECT_EQ(admitted.get_future().get(), user != kStranger);
  }
}

TEST_P(LocalUsersTest, ANodeJoinsAnotherUsersPortOnlyIfToldTo) {
  if (geteuid() != 0) GTEST_SKIP() << "only root can act as another user";
  const auto join = [&](LocalTrust trust) {
    [[maybe_unused]] const auto welcoming = std::async(std::launch::async, [&] {
      Handshake trainer(as_user(kStranger, [&] { return next_caller(); }), nullptr, Role::trainer);
      outcome_of(trainer);
      return trainer.channel();
    });
    const auto never = [] { return false; };
    return dial(endpoint, nullptr, never, trust);
  };
  EXPECT_THAT([&] { join(LocalTrust::own_user); }, rejects_with("another user's (uid 54321)"));
  EXPECT_TRUE(join(LocalTrust::anyone));
}

INSTANTIATE_TEST_SUITE_P(Loopback, LocalUsersTest,
                         testing::Values(std::pair("127.0.0.1", "127.0.0.1"),
                                         std::pair("::1", "::1"),
                                         std::pair("127.0.0.2", "::ffff:127.0.0.2"),
                                         std::pair("::ffff:127.0.0.1", "127.0.0.1")));

}  // namespace
}  // namespace wolfepack::test
