// How tables that other programs wrote are laid out, and what their columns are taken for.

#include <fmt/format.h>

#include "data/dates.hpp"
#include "tests/support/data_test.hpp"

namespace wolfepack::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

class ColumnsTest : public DataTest {
 protected:
  /// The notes for a table of "a,y", where `cell` gives each row's a.
  std::string notes_on(const std::function<std::string(int)>& cell) {
    std::string text = "a,y\n";
    for (int row = 0; row < 60; ++row) text += fmt::format("{},{}.5\n", cell(row), row % 7);
    notes.clear();
    fit_text(text);
    return notes;
  }
};

TEST_F(ColumnsTest, RowNamesAndBlanksBetweenCellsAreRead) {
  const Values want = features(fit_text("x,g,y\n1.5,a b,2.5\n-2,c,3.5\n"));
  for (const char* text : {"\"x\" \"g\" \"y\"\n\"1\" 1.5 \"a b\" 2.5\n\"2\" -2 \"c\" 3.5\n",
                           "\"x\",\"g\",\"y\"\n\"1\",1.5,\"a b\",2.5\n\"2\",-2,\"c\",3.5\n",
                           "   x      g    y\r\n 1.5  \"a b\"  2.5 \r\n\r\n  -2      c  3.5\r\n"}) {
    const Dataset data = fit_text(text);
    EXPECT_EQ(features(data), want) << text;
    EXPECT_EQ(targets(data), (Values{2.5, 3.5})) << text;
    EXPECT_EQ(features_for(data.schema, file_of(text)), want) << text;
  }
}

TEST_F(ColumnsTest, ACellTooManyIsNoRowNameUnlessItCanOnlyBeOne) {
  // A decimal comma, first cells that repeat, and a phrase with no quotes.
  for (const char* text :
       {"x,y\n1,3,5\n2,4,25\n", "x\ty\na\t1\t2\na\t3\t4\n", "g y\na 1\nNew York 2\n"})
    EXPECT_THAT(fitting(text), rejects_with("the row has 3 cells")) << text;
  options.label = {"2"};
  options.header = 0;
  options.text = {"1"};
  const Schema words = fit_text("so good,1\nso bad,0\n").schema;
  EXPECT_EQ(features_for(words, file_of("so bad\nso good\n")), (Values{1, 0, 1, 0, 1, 1}));
}

TEST_F(ColumnsTest, DatesVersionsAndAddressesWithPointsAreCategories) {
  for (const char* cells :
       {"25.11.2024,1.5\n04.03.2024,2\n", "1.11.24,1.5\n11.1.24,2\n", "1.2.3,1.5\n10.0.0.1,2\n"})
    EXPECT_EQ(fit_text(std::string("a,y\n") + cells).schema.columns[0].words.size(), 2) << cells;
  EXPECT_THAT(notes, Not(HasSubstr("Warning")));
  EXPECT_THAT(fitting("a,y\n1,1.5\n2,2\n1.2.3,4\n"),
              rejects_with("'1.2.3' is not a finite number"));
}

TEST_F(ColumnsTest, EverySpaceInACategoryIsAPlainOneExceptUnderTheFirstRules) {
  const std::string text =
      "my\u00a0city,y\nNew York,a\u00a0b\nNew\u00a0York,a "
      "b\nNew\u202fYork\u200b,c\nZu\u0308rich,c\nZ\u00fcrich,c\n";
  options.categorical = {"my city"};
  const Dataset data = fit_text(text);
  EXPECT_THAT(data.schema.columns[0].words, ElementsAre("New York", "Z\u00fcrich"));
  EXPECT_EQ(features(data), (Values{1, 0, 1, 0, 1, 0, 0, 1, 0, 1}));
  EXPECT_EQ(targets(data), (Values{0, 0, 1, 1, 1}));
  needs.rules = ReadingRules::first;
  EXPECT_EQ(fit_text(text).schema.columns[0].words.size(), 5);
}

TEST_F(ColumnsTest, ARowOfTotalsIsWarnedOf) {
  for (const char* text : {"shop,x,y\nA,1,10.5\nB,2,20.5\nA,3,30.5\nRazem,6,61.5\n",
                           "shop,x,z,y\nTotal,2,3,61.5\nA,1,2,10.5\nB,2,3,20.5\nA,3,4,30.5\n"}) {
    notes.clear();
    fit_text(text);
    EXPECT_THAT(notes, HasSubstr("looks like a total")) << text;
  }
  notes.clear();
  fit_text("x,z,y\n1,2,10.5\n2,3,20.5\n3,4,30.5\n6,1,1\n");
  EXPECT_THAT(notes, Not(HasSubstr("Warning")));
}

TEST_F(ColumnsTest, IdsAndTimesAreWarnedOfWithTheirKeys) {
  const auto ids = HasSubstr(
      "'a' only numbers the rows; unless their order is meant to count, name it in data.ignore");
  EXPECT_THAT(notes_on([](int row) { return std::to_string(1000 + 2 * row); }), ids);
  EXPECT_THAT(notes_on([](int row) { return std::to_string(row * 7 % 60); }), ids);
  EXPECT_THAT(notes_on([](int row) { return std::to_string(row / 2); }), Not(ids));
  EXPECT_THAT(notes_on([](int row) { return fmt::format("2024-01-01 10:{:02}", row / 2); }),
              HasSubstr("name the column in data.dates"));
}

TEST_F(ColumnsTest, CountsAreToldOfThePoissonLoss) {
  fit_text("a,y\n1,0\n2,3\n1,1\n");
  EXPECT_THAT(notes, HasSubstr("or for counts model.loss = poisson"));
  notes.clear();
  fit_text("a,y\n1,0\n2,3\n1,-1\n");
  EXPECT_THAT(notes, Not(HasSubstr("poisson")));
}

TEST(Dates, AreReadInTheirUsualForms) {
  constexpr double kDay = 1'732'492'800;  // 25 November 2024.
  for (const char* text :
       {"2024-11-25", "2024/11/25", "20241125", "25.11.2024", "25.11.24", "25-Nov-2024",
        "25 November 2024", "Nov 25, 2024", "2024-11-25T00:00:00Z", "2024-11-24 19:00-05:00"})
    EXPECT_EQ(parse_time(text, std::nullopt), kDay) << text;
  EXPECT_EQ(parse_time("11/25/24 1:30 PM", DateOrder::month_first), kDay + 48'600);
  EXPECT_EQ(parse_time("25/11/2024 00:00:01.25", DateOrder::day_first), kDay + 1.25);
  for (const char* text : {"01/02/2024", "2023-02-29", "2024-11-25 25:00", "2024-11-25x", "45621",
                           "1732492800", "May"})
    EXPECT_EQ(parse_time(text, std::nullopt), std::nullopt) << text;
  EXPECT_EQ(time_text(-1, 500'000'000), "1969-12-31 23:59:59.5");
}

TEST_F(ColumnsTest, ADateBecomesATrendAndTheCalendarsCategoriesThatVary) {
  options.dates = {"day"};
  const Dataset data = fit_text("day,y\n11/25/2024,1.5\n12/01/2024,2\n,3\n");
  EXPECT_EQ(describe_features(data.schema),
            "1 number, day.month (3 categories), day.weekday (3 categories)");
  EXPECT_THAT(data.schema.columns[2].words, ElementsAre("", "1", "7"));
  EXPECT_EQ(features(data),
            (Values{20052, 0, 1, 0, 0, 1, 0, 20058, 0, 0, 1, 0, 0, 1, 20055, 1, 0, 0, 1, 0, 0}));
  // Another file has the order that it shows, or else that of training.
  for (const char* text :
       {"day\n12/02/2024\n", "day\n2024-12-02\n", "day\n02/12/2024\n25/11/2024\n"})
    EXPECT_EQ(features_for(data.schema, file_of(text))[0], 20059) << text;
  EXPECT_THAT(fitting("day,y\n01/02/2024,1.5\n"), rejects_with("set data.date_order"));
  EXPECT_THAT(fitting("day,y\nsoon,1.5\n"),
              rejects_with("line 2, column 1 (day): 'soon' is not a date"));
}

TEST_F(ColumnsTest, AnOffsetAndTheLogarithmOfAnExposureAreAdded) {
  options.offset = "lift";
  options.exposure = "years";
  const Dataset data = fit_text("a,lift,years,y\n1,0.5,1,1.5\n2,0,2,3\n");
  EXPECT_EQ(features(data), (Values{1, 2}));
  EXPECT_EQ(to_doubles(data.examples.offsets.values), (Values{0.5, std::log(2)}));
  EXPECT_THAT(fitting("a,lift,years,y\n1,0,0,1.5\n"),
              rejects_with("column 3 (years) has the exposure 0"));
  EXPECT_THAT(fitting("a,lift,years,y\n1,,1,1.5\n"), rejects_with("(lift): the value is missing"));
}

}  // namespace
}  // namespace wolfepack::test
