#include "data/array/array.hpp"

#include "data/weights.hpp"
#include "model/tallies.hpp"
#include "tests/support/data_test.hpp"
#include "tests/support/files.hpp"

namespace wolfepack::test {
namespace {

using namespace std::string_literals;

class ArrayTest : public DataTest {
 protected:
  Array read(const std::string& bytes) {
    return read_array(Input(file_of(bytes)), access().cache());
  }
  auto reading(const std::string& bytes) {
    return [this, bytes] { read(bytes); };
  }
};

TEST_F(ArrayTest, EveryFormOfNpyGivesTheSameMatrix) {
  const Values by_row = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 111};
  const Values by_column = {0, 6, 2, 8, 4, 10, 1, 7, 3, 9, 5, 111};
  for (const std::string code :
       {"u1", "u2", "u4", "u8", "i1", "i2", "i4", "i8", "f2", "f4", "f8"}) {
    for (int form = 0; form < 12; ++form) {
      const NpyForm npy_form{((form & 1) != 0 ? ">" : "<") + code, (form & 2) != 0, 1 + form / 4};
      const std::string bytes =
          npy(npy_form.fortran_order ? by_column : by_row, {2, 3, 2}, npy_form);
      const Array array = read(form % 3 == 0 ? gzipped(bytes) : bytes);
      EXPECT_EQ(to_doubles(array.rows.values), by_row) << code << " " << form;
      EXPECT_THAT(array.row_shape, testing::ElementsAre(3, 2));
    }
  }
  EXPECT_EQ(to_doubles(read(npy({-3, 100}, {2}, {"|i1"})).rows.values), (Values{-3, 100}));
}

TEST_F(ArrayTest, IdxIsBigEndianAndBytesStayBytes) {
  const Array images = read("\0\0\x08\x03\0\0\0\x02\0\0\0\x01\0\0\0\x02\x01\x02\x03\xff"s);
  EXPECT_EQ(images.rows.values.type, DType::u8);
  EXPECT_EQ(to_doubles(images.rows.values), (Values{1, 2, 3, 255}));
  EXPECT_EQ(read("\0\0\x0b\x01\0\0\0\x01\xff\xfe"s).rows.at(0), -2);
  EXPECT_EQ(read("\0\0\x0d\x01\0\0\0\x01\x3f\xc0\0\0"s).rows.at(0), 1.5);
}

TEST_F(ArrayTest, LargeGzipWithSeveralMembersIsUnpackedIntoTheCache) {
  const Values values = seeded(300'000, 1);
  const std::string bytes = npy(values, {1000, 300});
  const Array array = read(gzipped(bytes.substr(0, 999)) + gzipped(bytes.substr(999)));
  EXPECT_EQ(to_doubles(array.rows.values), values);
  EXPECT_EQ(access().cache().list().size(), 1);
}

TEST_F(ArrayTest, EveryTruncationIsRefused) {
  const std::string plain = npy({1, 2, 3, 4}, {2, 2});
  for (const std::string& bytes : {plain, gzipped(plain), "\0\0\x08\x01\0\0\0\x02\x01\x02"s}) {
    for (std::size_t size = 0; size < bytes.size(); ++size) {
      EXPECT_THROW(read(bytes.substr(0, size)), InputError) << size;
    }
  }
}

TEST_F(ArrayTest, ADamagedHeaderIsRefusedOrReadWithinTheFile) {
  const std::string whole = npy({1, 2, 3, 4, 5, 6}, {3, 2}, {"<f4"});
  std::size_t refused = 0;
  for (std::uint64_t seed = 0; seed < 600; ++seed) {
    std::string bytes = whole;
    bytes[random_bits(seed, 0) % 70] = static_cast<char>(random_bits(seed, 1));
    try {
      EXPECT_EQ(read(bytes).rows.values.size, 6) << seed;
    } catch (const InputError&) {
      ++refused;
    }
  }
  EXPECT_GT(refused, 300);
}

TEST_F(ArrayTest, RefusalsNameTheCause) {
  EXPECT_THAT(reading(npy({1, 2, NAN, 4}, {2, 2})), rejects_with("nan at row 2, column 1"));
  EXPECT_THAT(reading(npy({}, {0, 3})), rejects_with("holds no values"));
  EXPECT_THAT(reading(npy({1}, {1ULL << 62, 1ULL << 62})), rejects_with("cut short"));
  EXPECT_THAT(reading(npy({1, 2}, {1})), rejects_with("too long"));
  EXPECT_THAT(reading(npy({}, {1}, {"<U3"})), rejects_with("type '<U3'"));
}

TEST_F(ArrayTest, ClassesSortAsNumbers) {
  const auto pixels = file_of(npy({1, 2, 3, 4, 5, 6, 7, 8}, {2, 2, 2}, {"|u1"}));
  const auto labels = file_of(npy({10, -1}, {2}, {"<i8"}));
  const Dataset data = fit({{pixels, pixels}, {labels, file_of(npy({2, 10}, {2}, {"<i4"}))}});
  EXPECT_THAT(data.schema.classes, testing::ElementsAre("-1", "2", "10"));
  EXPECT_EQ(targets(data), (Values{2, 0, 1, 2}));
  EXPECT_EQ(data.examples.input_scale, 1.0 / 255);
  EXPECT_TRUE(
      all_near(to_doubles(balance_classes({}, data.examples.targets,
                                          RowSet(data.examples)
                                              .tally(TallyKind::label_totals,
                                                     {.outputs = 3, .loss = Loss::cross_entropy}),
                                          access().cache())
                              .values),
               {2.0 / 3, 4.0 / 3, 4.0 / 3, 2.0 / 3}, 1e-15));
  const Source unseen = access().open({{pixels}, {file_of(npy({2, 3}, {2}))}});
  EXPECT_THAT([&] { access().encode(unseen, data.schema, false); }, rejects_with("row 2 of"));
  EXPECT_THAT([&] { fit({{pixels}, {labels}, {labels}}); }, rejects_with("negative weight -1"));
  needs.loss = Loss::poisson;
  EXPECT_THAT([&] { fit({{pixels}, {labels}}); }, rejects_with("no negative labels"));
}

}  // namespace
}  // namespace wolfepack::test
