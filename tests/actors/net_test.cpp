#include <gmock/gmock.h>

#include <fmt/core.h>
#include <future>

#include "actors/net/gate.hpp"
#include "tests/support/files.hpp"
#include "wolfepack/host_options.hpp"

namespace wolfepack::test {
namespace {

using testing::HasSubstr;

TEST(Address, ParsesWhatItPrints) {
  for (const char* text : {"host:0", "10.0.0.1:65535", "[::1]:7000"}) {
    EXPECT_EQ(Address::parse(text).value().text(), text);
  }
  for (const char* text : {"", "host", ":1", "host:", "host:65536", "host:-1", "runs/a:1"}) {
    EXPECT_FALSE(Address::parse(text)) << text;
  }
}

TEST(Handshake, AnotherVersionIsRefusedOnBothSides) {
  const auto listener = std::make_shared<File>(listen_on(resolve({"127.0.0.1", 0}).front()));
  std::promise<std::string> told;
  const Gate gate(listener, nullptr,
                  {[&](const auto&) { told.set_value("accepted"); },
                   [&](const Message& message) { told.set_value(message.line()); }});
  Handshake node(connect_to(resolve(reachable_address(*listener)).front()), nullptr, Role::node,
                 "9.9.9/1");
  Handshake::State state{};
  while ((state = node.advance()) == Handshake::State::under_way) std::this_thread::yield();
  const auto names_both =
      HasSubstr(fmt::format("is wolfepack {} and the node is 9.9.9/1", kWireVersion));
  EXPECT_EQ(state, Handshake::State::refused);
  EXPECT_THAT(node.reason().spelled(), names_both);
  EXPECT_THAT(told.get_future().get(), names_both);
}

TEST(Certificates, AreCheckedWhenLoadedAndNeverOverwritten) {
  const TempFolder folder;
  make_certificates(folder / "a");
  make_certificates(folder / "b");
  EXPECT_TRUE(load_tls(folder / "a", Role::node));
  EXPECT_EQ(std::filesystem::status(folder / "a/node.key").permissions(),
            std::filesystem::perms::owner_read | std::filesystem::perms::owner_write);
  EXPECT_THAT([&] { make_certificates(folder / "a"); }, rejects_with("already exists"));
  EXPECT_THAT([&] { load_tls(folder / "c", Role::node); }, rejects_with("wolfepack certs"));
  folder.write("a/ca.pem", content_of(folder / "b/ca.pem"));
  EXPECT_THAT([&] { load_tls(folder / "a", Role::node); }, rejects_with("was not issued by"));
  folder.write("b/node.key", content_of(folder / "b/trainer.key"));
  EXPECT_THAT([&] { load_tls(folder / "b", Role::node); }, rejects_with("node.key"));
}

}  // namespace
}  // namespace wolfepack::test
