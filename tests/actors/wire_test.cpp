#include "actors/net/wire.hpp"

#include <gmock/gmock.h>
#include <sys/stat.h>

#include <cstring>
#include <set>

#include "serialization/archive.hpp"
#include "tests/support/files.hpp"
#include "tests/support/numbers.hpp"

namespace wolfepack::test {
namespace {

/// One side of a connection, and the bytes that it has written.
struct Side {
  explicit Side(std::shared_ptr<Slots> slots = std::make_shared<Slots>())
      : wire(appender_to(written), {std::move(slots)}, Access::write, 64 << 20) {}

  std::vector<Letter> read_from(Side& other) {
    std::vector<Letter> letters;
    const std::string bytes = std::exchange(other.written, {});
    other.wire.drained(bytes.size());
    for (std::string_view left = bytes; left.size() >= wire.wanted();) {
      const std::string_view piece = left.substr(0, wire.wanted());
      left.remove_prefix(piece.size());
      const Wire::Arrival arrival = wire.receive(piece);
      if (const auto* letter = std::get_if<Letter>(&arrival)) letters.push_back(*letter);
    }
    return letters;
  }

  void offer_to_share() {
    wire.send(Hello{"", SharedPlace{}});
    written.clear();
  }

  std::string written;
  Wire wire;
};

ConstBuffer filled(double value) { return host_buffer(DType::f64, Values(1000, value)); }

ConstBuffer pass(Side& from, Side& to, const ConstBuffer& values) {
  from.wire.send(Piece{values});
  return std::get<Piece>(to.read_from(from).back()).values;
}

TEST(Wire, FloatsCrossBitForBit) {
  const Values awkward = {NAN, INFINITY, -INFINITY, -0.0, 1e-42, 5e-324};
  const Sum sum{owning(awkward), host_buffer(DType::f32, awkward), {}};
  const Report report{1, 2, INFINITY, {{{0, 4}, sum}}, Failure{"why", Blame::input}};
  Side a;
  Side b;
  a.wire.send(report);
  const auto arrived = std::get<Report>(b.read_from(a).at(0));
  EXPECT_EQ(encode(arrived), encode(report));
  EXPECT_TRUE(std::isnan(value_at(arrived.sums[0].sum.dense, 0)));
  EXPECT_EQ(arrived.sums[0].sum.scalar(5), 5e-324);
}

TEST(Wire, ALargeLetterWaitsForTheSocket) {
  for (const std::size_t size : {Wire::kChunkBytes * 40, Wire::kChunkBytes * 40 + 1}) {
    const Buffer values = host_buffer(DType::u8, size);
    for (std::size_t i = 0; i < size; i += 97) values.data[i] = static_cast<std::byte>(i);
    Side a;
    Side b;
    a.wire.send(Piece{values});
    a.wire.send(Remark{{.text = std::string(300'000, 'x')}});
    std::vector<Letter> letters;
    while (!a.written.empty()) {
      EXPECT_LT(a.written.size(), 2 * Wire::kChunkBytes + 100);
      for (const Letter& letter : b.read_from(a)) letters.push_back(letter);
    }
    ASSERT_EQ(letters.size(), 2);
    EXPECT_TRUE(as_text(std::get<Piece>(letters[0]).values) == as_text(values));
    EXPECT_EQ(std::get<Remark>(letters[1]).message.text.words.size(), 300'000);
  }
}

TEST(Wire, RefusesSizesBeforeItAllocates) {
  Side a;
  Side b;
  a.wire.send(Piece{host_buffer(DType::f64, 9 << 20)});
  EXPECT_THAT([&] { b.read_from(a); },
              testing::ThrowsMessage<Error>(testing::HasSubstr("over 64.0 MiB")));
  EXPECT_THROW(Side().wire.receive(std::string_view("\0\xff\xff\xff", 4)), Error);
}

TEST(Wire, ADamagedLetterThrowsOrArrivesButDoesNoHarm) {
  const Report report{1, 2, 3.0, {{{0, 4}, {{1, 2}, host_buffer(DType::f32, Values(9)), {}}}}, {}};
  std::size_t refused = 0;
  for (std::uint64_t seed = 0; seed < 3000; ++seed) {
    Side damaged;
    damaged.wire.send(report);
    damaged.written[random_bits(seed, 0) % damaged.written.size()] ^= 1 << random_bits(seed, 1) % 8;
    try {
      Side().read_from(damaged);
    } catch (const std::runtime_error&) {
      ++refused;
    }
  }
  EXPECT_GT(refused, 500);
}

class Lending : public testing::Test {
 protected:
  Lending() {
    borrower_.offer_to_share();
    lender_->wire.send(Terms{true, {}});
  }

  std::shared_ptr<Slots> slots_ = std::make_shared<Slots>();
  std::optional<Side> lender_{slots_};
  Side borrower_;
};

TEST_F(Lending, ALoanThatWasNotAskedForIsRefused) {
  Side unwilling;
  EXPECT_THAT([&] { pass(*lender_, unwilling, filled(1)); },
              testing::ThrowsMessage<Error>(testing::HasSubstr("not been agreed")));
}

TEST_F(Lending, SlotsAreMadeOnceAndOnlyHandlesAreSent) {
  std::set<const std::byte*> places;
  for (int version = 0; version < 20; ++version) {
    lender_->wire.send(Piece{filled(version)});
    EXPECT_LT(lender_->written.size(), 250);
    const ConstBuffer seen = std::get<Piece>(borrower_.read_from(*lender_).back()).values;
    EXPECT_THAT(to_doubles(seen), testing::Each(version));
    places.insert(seen.data);
    pass(borrower_, *lender_, {});
  }
  EXPECT_EQ(places.size(), 2);
}

TEST_F(Lending, NothingChangesUnderABorrowerEvenOnceItIsGivenUp) {
  const ConstBuffer held = pass(*lender_, borrower_, filled(1));
  Side other(slots_);
  Side its_borrower;
  its_borrower.offer_to_share();
  other.wire.send(Terms{true, {}});
  for (int version = 2; version < 10; ++version) {
    if (version == 5) lender_.reset();
    EXPECT_EQ(value_at(pass(other, its_borrower, filled(version)), 0), version);
    pass(its_borrower, other, {});
    EXPECT_THAT(to_doubles(held), testing::Each(1));
  }
}

TEST(SharedMemory, IsForItsOwnerAloneAndIsKnownByItsInode) {
  const Buffer memory = shared_buffer(100);
  SharedPlace place = place_of(memory).value();
  struct stat status {};
  ASSERT_EQ(fstat(static_cast<int>(place.descriptor), &status), 0);
  EXPECT_EQ(status.st_mode & 0777, 0600);
  EXPECT_EQ(status.st_nlink, 0);
  EXPECT_TRUE(map_shared(place, Access::write));
  ++place.inode;
  EXPECT_FALSE(map_shared(place, Access::read));
}

TEST_F(Lending, ABorrowerLetsGoOfSlotsThatWereRetired) {
  const auto mapped_slots = [] {
    const std::string maps = content_of("/proc/self/maps");
    std::size_t count = 0;
    for (auto at = maps.find("memfd:"); at != std::string::npos; at = maps.find("memfd:", at + 1))
      ++count;
    return count;
  };
  for (int death = 0; death < 30; ++death) {
    Side doomed(slots_);
    doomed.wire.send(Terms{true, {}});
    const ConstBuffer values = filled(death);
    doomed.wire.send(Piece{values});
    pass(*lender_, borrower_, values);
    pass(borrower_, *lender_, {});
  }
  EXPECT_LE(mapped_slots(), 6);
}

}  // namespace
}  // namespace wolfepack::test
