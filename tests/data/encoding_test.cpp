#include <fmt/format.h>

#include "data/text_encoding.hpp"
#include "tests/support/data_test.hpp"

namespace wolfepack::test {
namespace {

using namespace std::string_literals;
using testing::ElementsAre;

constexpr const char* kLodzIn1250 = "\xa3\xf3\x64\x9f";

/// ASCII in a wider encoding, with no byte order mark.
std::string widened(std::string_view ascii, std::size_t width, bool big_endian = false) {
  std::string bytes(ascii.size() * width, '\0');
  for (std::size_t i = 0; i < ascii.size(); ++i)
    bytes[i * width + (big_endian ? width - 1 : 0)] = ascii[i];
  return bytes;
}

std::string repeated(const std::string& text, std::size_t times) {
  std::string all;
  for (std::size_t i = 0; i < times; ++i) all += text;
  return all;
}

class EncodingTest : public DataTest {
 protected:
  /// Goes around the cache, so the schema is as the reader made it.
  Schema infer(const std::string& bytes) {
    const DataAccess data = access();
    const Source source = data.open({{file_of(bytes)}});
    return reader_of(source.format).infer(source, needs, {options, data.cache()}).schema;
  }
  std::vector<std::string> towns(const std::string& bytes) {
    return fit_text(bytes).schema.columns.at(0).words;
  }

  /// More than two blocks of ASCII, on lines 1 to 100,001.
  const std::string long_start = "town,y\n" + repeated("Bern,0\nBern,1\n", 50'000);
};

TEST_F(EncodingTest, TheEncodingIsTheMarksOrTheNamedOneOrElseUtf8) {
  const std::string polish = fmt::format("town,y\n{},0\n\x8f,1\n", kLodzIn1250);
  options.encoding = "windows-1250";
  EXPECT_THAT(towns(polish), ElementsAre("Łódź", "Ź"));
  EXPECT_THAT(towns("\xef\xbb\xbftown,y\nŁódź,0\nŹ,1\n"), ElementsAre("Łódź", "Ź"));
  options.encoding = "";
  EXPECT_THAT(towns("town,y\nŁódź,0\nŹ,1\n"), ElementsAre("Łódź", "Ź"));
  EXPECT_THAT(fitting("\xef\xbb\xbf" + polish), rejects_with("byte order mark names"));
  options.encoding = "windows-1252";
  options.label = {"płeć"};
  EXPECT_THAT(fitting("a,p\xb3\x65\xe6\n1,0\n"),
              rejects_with("read as windows-1252, which data.encoding"));
}

TEST_F(EncodingTest, NoEditionFallsBackOnAnotherEncoding) {
  for (const auto rules : {ReadingRules::first, ReadingRules::second, ReadingRules::third}) {
    needs.rules = rules;
    options.encoding = "";
    EXPECT_THAT(towns(long_start + "Zürich,0\n"), ElementsAre("Bern", "Zürich"));
    EXPECT_THAT(fitting(long_start + "Z\xfcrich,1\n"),
                rejects_with("line 100002: this is not valid UTF-8; name the file's encoding, such "
                             "as data.encoding = windows-1252"));
    options.encoding = "windows-1252";
    EXPECT_THAT(towns(long_start + "Z\xfcrich,1\n"), ElementsAre("Bern", "Zürich"));
  }
}

TEST_F(EncodingTest, WrongNamesAndBytesAreRefused) {
  options.encoding = "polish";
  EXPECT_THAT(fitting("a,y\n1,0\n"), rejects_with("no encoding 'polish'"));
  options.encoding = "windows-1250";
  EXPECT_THAT(fitting(long_start + "\x81,0\n" + long_start),
              rejects_with("line 100002: this is not valid windows-1250"));
  options.encoding = "Shift_JIS";
  EXPECT_THAT(fitting("y,town\r0,a\r1,\x93"), rejects_with("line 3: this is not valid Shift_JIS"));
}

TEST_F(EncodingTest, CharactersSurviveTheEndsOfBlocks) {
  // Rows have an odd count of bytes or of UTF-16 units, so blocks end at varying places in them.
  const std::vector<std::array<std::string, 4>> cases = {
      {"Shift_JIS", "town,y\n", "\x83\x7c\x83\x5c,0\n", "ポソ"},
      {"GB18030", "town,y\n", "\x94\x39\xfc\x36,0\n", "😀"},
      {"UTF-16LE", widened("town,y\n", 2), "\x3d\xd8\x00\xde"s + widened(",0\n", 2), "😀"},
      {"UTF-32BE", widened("town,y\n", 4, true), "\0\x01\xf6\0"s + widened(",0\n", 4, true), "😀"},
      {"", "town,y\n", "😀,0\n", "😀"}};
  needs.loss = Loss::squared;
  for (const auto& [encoding, header, row, town] : cases) {
    options.encoding = encoding;
    const Dataset data = fit_text(header + repeated(row, 200'000));
    EXPECT_THAT(data.schema.columns[0].words, ElementsAre(town)) << encoding;
    EXPECT_EQ(data.examples.rows(), 200'000) << encoding;
  }
}

TEST_F(EncodingTest, LibsvmIsRecognisedInAWideEncoding) {
  const std::string rows = "0 1:2\n1 2:3\n";
  EXPECT_EQ(features(fit_text("\xff\xfe\0\0"s + widened(rows, 4))), (Values{2, 0, 0, 3}));
  options.encoding = "UTF-16LE";
  const Schema schema = infer(widened(rows, 2));
  EXPECT_EQ(features_for(schema, file_of(widened(rows, 2))), (Values{2, 0, 0, 3}));
}

TEST_F(EncodingTest, PredictionNamesTheEncodingOfTrainingButDoesNotAssumeIt) {
  options.encoding = "windows-1250";
  const std::string polish = fmt::format("town,y\n{},0\nBern,1\n", kLodzIn1250);
  const Schema schema = infer(polish);
  options.encoding = "";
  EXPECT_EQ(features_for(schema, file_of("\xef\xbb\xbftown\nŁódź\n")), (Values{0, 1}));
  EXPECT_EQ(features_for(schema, file_of("town\nŁódź\n")), (Values{0, 1}));
  EXPECT_THAT([&] { features_for(schema, file_of(polish)); },
              rejects_with("the training data was windows-1250"));
  options.encoding = "ISO-8859-2";
  EXPECT_EQ(features_for(schema, file_of("town\n\xa3\xf3\x64\xbc\n")), (Values{0, 1}));
}

TEST_F(EncodingTest, OnlyTheSecondRulesMatchACategoryWhoseAccentsAreApart) {
  const auto decomposed = file_of("town\nZU\u0308RICH\nZÜRICH\n");
  const std::string table = "town,y\nBern,0\nZürich,1\n";
  EXPECT_EQ(features_for(infer(table), decomposed), (Values{0, 1, 0, 1}));
  needs.rules = ReadingRules::first;
  EXPECT_EQ(features_for(infer(table), decomposed), (Values{0, 0, 0, 1}));
}

TEST_F(EncodingTest, AModelSplitsWordsByItsOwnRules) {
  options.text = {"t"};
  const std::string table = "t,y\nnai\u0308ve,0\n,1\n";
  EXPECT_EQ(features_for(infer(table), file_of("t\nnaïve\n")), Values{1});
  needs.rules = ReadingRules::first;
  const Schema released = infer(table);
  EXPECT_THAT(released.columns[0].words, ElementsAre("nai", "ve"));
  EXPECT_EQ(features_for(released, file_of(table)), (Values{1, 1, 0, 0}));
}

TEST(TextDecoder, KeepsALastLetterThatIconvHoldsBack) {
  EXPECT_EQ(to_utf8("Hanoi", {"windows-1258"}), "Hanoi");
}

}  // namespace
}  // namespace wolfepack::test
