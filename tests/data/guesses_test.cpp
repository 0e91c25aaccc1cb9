// A text file is read as it stands, or refused with the key that settles it.

#include <fmt/format.h>

#include "tests/support/data_test.hpp"

namespace wolfepack::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class GuessesTest : public DataTest {
 protected:
  /// A table of "x,y" whose labels are `label_at` each row.
  static std::string labelled(int rows, const std::function<std::string(int)>& label_at) {
    std::string text = "x,y\n";
    for (int row = 0; row < rows; ++row) text += fmt::format("{},{}\n", row % 7, label_at(row));
    return text;
  }
  static std::string cycling(const std::vector<std::string>& labels) {
    return labelled(40, [&](int row) { return labels[row % labels.size()]; });
  }
  auto predicting(const Schema& schema, const std::string& text) {
    return [=, this] { features_for(schema, file_of(text)); };
  }
};

TEST_F(GuessesTest, RowsAboveTheHeaderAreNotTakenForATitle) {
  const std::string table = "g,x,y\na,1,2.5\nb,2,3.5\n";
  for (const char* above :
       {"g,y\nc,7.5\n", "g,y\nc,7.5\n\n", "g;y\nc;7.5\n", "c,3,7.5\n", "1,2\n3,4\n\n"}) {
    const std::string text = above + table + "a,3,4.5\n";
    const std::uint64_t line = 1 + std::ranges::count(std::string_view(above), '\n');
    options.header.reset();
    EXPECT_THAT(fitting(text), rejects_with(fmt::format("data.header = {}", line))) << text;
    options.header = line;
    EXPECT_EQ(targets(fit_text(text)), (Values{2.5, 3.5, 4.5}));
  }
  options.header.reset();
  for (const char* above : {"Sales of 2024\n", "Rows,2\nMade,today\n", "Shop,Sales,Sales\n"})
    EXPECT_EQ(targets(fit_text(above + table)), (Values{2.5, 3.5})) << above;
  for (const std::string again : {"g,y", "y,g"}) {
    EXPECT_THAT(fitting("g,y\na,u\n" + again + "\nb,v\n"),
                rejects_with("line 3: this repeats the header"));
  }
  options.label = {"1"};
  EXPECT_EQ(features(fit_text("0,1\n0,1\n5,0\n")), (Values{0, 5}));
}

TEST_F(GuessesTest, AKeySaysWhichCellHasNoNameAndTheModelKeepsIt) {
  for (const char* text : {"x\ty\n1\t5\t0.5\n2\t6\t1.5\n", "x;y\n1;5;0,5\n2;6;1,5\n",
                           "x,y\n\"1\",5,0.5\n\"2\",6,1.5\n",
                           "\"x\",\"y\"\n\"1\",\"5\",\"0.5\"\n\"2\",\"6\",\"1.5\"\n"}) {
    options.row_names.reset();
    EXPECT_THAT(fitting(text), rejects_with("data.row_names = true")) << text;
    for (const bool row_names : {true, false}) {
      options.row_names = row_names;
      const Dataset data = fit_text(text);
      const Values want = row_names ? Values{5, 6} : Values{1, 2};
      EXPECT_EQ(features(data), want) << text;
      options.row_names.reset();
      EXPECT_EQ(features_for(data.schema, file_of(text)), want) << text;
    }
  }
  needs.rules = ReadingRules::second;
  EXPECT_EQ(features(fit_text("x\ty\n1\t5\t0.5\n2\t6\t1.5\n")), (Values{5, 6}));
}

TEST_F(GuessesTest, ShortRowsAreAWritersHabitOrElseAnError) {
  const Dataset data = fit_text("y,x,note\n0.5,1\n1.5,2,late\n2.5,3\n");
  EXPECT_EQ(features(data), (Values{1, 1, 0, 2, 0, 1, 3, 1, 0}));
  EXPECT_EQ(features_for(data.schema, file_of("x,note\n4\n")), (Values{4, 1, 0}));
  const std::string one_short = "y,x,note\n0.5,1,a\n1.5,2,a\n2.5,3";
  EXPECT_EQ(features(fit_text(one_short + "\n")), (Values{1, 0, 1, 2, 0, 1, 3, 1, 0}));
  EXPECT_THAT(fitting(one_short), rejects_with("line 4: the row has 2 cells"));
  // A row that may lack any cell, a name too many, a remark, and a gap between blanks.
  for (const char* text : {"y,a,b\n0.5,1,2\n1.5,2,3\n2.5,3", "y,a,b\n0.5,1\n1.5,2\n",
                           "y,x,note\nu,1\nv,2,late\nu,3\nThe end\n", "y a b\n1 2\n2 3 4\n3 5\n"})
    EXPECT_THAT(fitting(text), rejects_with("but the header has 3 names")) << text;
}

TEST_F(GuessesTest, AMarkGroupsThousandsOnlyWhereTheFileShowsThat) {
  for (const char* text : {"x;y\n1.234;0,5\n2.500;1,5\n", "x\ty\n1,234\t0.5\n2,500\t1.5\n",
                           "x,y\n\"1,234\",0.5\n7,1.5\n", "x\ty\n950\t0\n1.250\t1\n"})
    EXPECT_THAT(fitting(text), rejects_with("set data.decimal")) << text;
  EXPECT_EQ(features(fit_text("x;y\n1.234;1.000,5\n2.500;1,5\n")), (Values{1234, 2500}));
  EXPECT_EQ(features(fit_text("x\ty\n1.250\t0\n2.500\t1\n")), (Values{1.25, 2.5}));

  // Training does not settle it for a file that was saved in another country.
  const Schema points = fit_text("x,y\n\"1,000.5\",0\n2,1\n").schema;
  EXPECT_EQ(features_for(points, file_of("x,z\n\"1,234\",0\n")), Values{1234});
  EXPECT_THAT(predicting(points, "x;z\n1,234;0\n"), rejects_with("set data.decimal"));
  const Schema commas = fit_text("x;y\n1,5;0\n2;1\n").schema;
  EXPECT_THAT(predicting(commas, "x\n3.750\n"), rejects_with("set data.decimal"));
  needs.rules = ReadingRules::second;
  EXPECT_EQ(features(fit_text("x;y\n1.234;0,5\n2.500;1,5\n")), (Values{1234, 2500}));
}

TEST_F(GuessesTest, APointIsInDoubtWhereverItsRowStands) {
  const auto table = [](const std::string& first, const char* usual, const std::string& last) {
    std::string text = "x\ty\n" + first;
    for (int row = 0; row < 100'000; ++row) text += fmt::format("{}\t{}\n", usual, row % 2);
    return text + last;
  };
  const std::string odd = "1.234\t0\n";
  const Schema schema = fit_text("x\ty\n1\t0\n2\t1\n").schema;
  for (const std::string& text :
       {table(odd, "950", ""), table("", "950", odd), table("", "1.234", "950\t0\n")}) {
    EXPECT_THAT(fitting(text), rejects_with("how to read '1.234'; set data.decimal"));
    EXPECT_THAT(predicting(schema, text), rejects_with("set data.decimal"));
  }
  EXPECT_NEAR(features(fit_text(table(odd, "950", "2.5\t0\n"))).at(0), 1.234, 1e-9);
  needs.rules = ReadingRules::second;
  EXPECT_EQ(features(fit_text(table("", "950", odd))).size(), 100'001);
}

TEST_F(GuessesTest, AStrayQuoteJoinsNoRowsUnasked) {
  options.ignore = {"n"};
  const Schema schema = fit_text("x,n,y\nu,a,0\nv,b,1\n").schema;
  for (const std::string text :
       {"x,n,y\n1,\"big,0\n2,b,1\n\n3,5\",0\n", "x,n,y\n1,\",0\n2,\",1\n",
        "x,y,n\n1,0,\"\n2,1,\"\n", "n;x;y\n\"a;u;p\nb\";v;q\n", "x,y,n\nu,p,\"\nv,q,\"\n",
        "x, n, y\nu, \"a, p\nv, b\", q\n", "x\tn\ty\n1\t\"a\t0\n2\tb\"\t1\n"}) {
    const auto refuses = rejects_with("line 2: a quote opens a cell");
    EXPECT_THAT(fitting(text), refuses) << text;
    EXPECT_THAT(predicting(schema, text), refuses) << text;
  }
  EXPECT_THAT(fitting("x,n,y,\"z\n1,a,0,5\"\n2,b,1,6\n3,b,0,7\n"), rejects_with("line 1: a quote"));

  const std::string joined = "x,n,y\n1,\"a,0\n2,b\",1\n3,c,0\n";
  options.quotes = false;
  EXPECT_EQ(features(fit_text(joined)), (Values{1, 2, 3}));
  options.quotes = options.rows_in_quotes = true;
  EXPECT_EQ(features(fit_text("x\tn\ty\n1\t\"a\t0\n2\tb\"\t1\n3\tc\t0\n")), (Values{1, 3}));
  const Schema told = fit_text(joined).schema;
  options.rows_in_quotes = false;
  EXPECT_EQ(features_for(told, file_of(joined)), (Values{1, 3}));
  needs.rules = ReadingRules::second;
  EXPECT_EQ(features(fit_text(joined)), (Values{1, 3}));
}

TEST_F(GuessesTest, ProseInQuotesMayHaveManyLines) {
  options.text = {"n"};
  for (const char* text :
       {"n,y\n\"Dear Sir,\nthanks\",p\nno,q\n", "n,y\n\"good,cheap\nfast\",1\nno,0\n",
        "y,n\np,\"1 Main St\nSpringfield, IL\"\nq,no\n",
        "x,n,y\n1,\"one, two\nthree, four, five\n\nsix, seven\",0\n2,no,1\n"})
    EXPECT_EQ(fit_text(text).examples.rows(), 2) << text;
}

TEST_F(GuessesTest, CodesThatReadAsPowersOfTenKeepTheirSpelling) {
  EXPECT_THAT(fitting(cycling({"1E2", "100", "7"})), rejects_with("'100' and '1E2'"));
  EXPECT_THAT(fit_text(cycling({"1E2", "1E3"})).schema.classes, ElementsAre("1E2", "1E3"));
  EXPECT_THAT(fit_text(cycling({"1.0e+00", "1", "1e+02"})).schema.classes, ElementsAre("1", "100"));
}

TEST_F(GuessesTest, ClassesThatDifferAreNotMerged) {
  const std::vector<std::string> ids = {"9007199254740992", "9007199254740993", "9007199254740994"};
  const Dataset data = fit_text(cycling(ids));
  EXPECT_EQ(data.schema.classes, ids);
  EXPECT_EQ(Values(targets(data)).at(4), 1);
  EXPECT_THAT(fit_text(cycling({"02139", "10001"})).schema.classes, ElementsAre("02139", "10001"));
  EXPECT_THAT(fit_text(cycling({"1", "1.0", "2"})).schema.classes, ElementsAre("1", "2"));
  EXPECT_THAT(fitting(cycling({"01", "1", "2"})), rejects_with("'01' and '1'"));

  needs.loss = Loss::cross_entropy;
  EXPECT_THAT(fit_text(cycling({"3.5", "4.0"})).schema.classes, ElementsAre("3.5", "4"));
  EXPECT_THAT(fitting(cycling({"0.2", "0.4", "1"})), rejects_with("holds proportions"));
  EXPECT_THAT(fitting(cycling({"2.1", "2.10"})), rejects_with("data.categorical"));
  options.categorical = {"y"};
  EXPECT_THAT(fit_text(cycling({"2.1", "2.10"})).schema.classes, ElementsAre("2.1", "2.10"));
}

TEST_F(GuessesTest, ASpellingThatFitsTwoLevelsIsUnknown) {
  options.categorical = {"v"};
  const Schema schema = fit_text("v,y\n2.1,0\n2.10,1\n").schema;
  EXPECT_EQ(features_for(schema, file_of("v\n2.10\n2.100\n")), (Values{0, 1, 0, 0}));
}

TEST_F(GuessesTest, FullWidthLettersAreAnotherSpelling) {
  const Schema schema = fit_text("size (m),y\nbig,0\nsmall,1\n").schema;
  EXPECT_EQ(features_for(schema, file_of("size （m）\nＢＩＧ\n")), (Values{1, 0}));
}

TEST_F(GuessesTest, GroupsThatDifferAreNotMerged) {
  options.group = "g";
  std::string text = "g,x,y\n";
  for (const char* group :
       {"7", "7.0", "007", "2.1", "2.10", "9007199254740992", "9007199254740993"})
    text += fmt::format("{},1,0.5\n", group);
  const Values keys = to_doubles(fit_text(text).examples.fold_keys.values);
  EXPECT_EQ(keys[0], keys[1]);
  EXPECT_EQ(std::set(keys.begin(), keys.end()).size(), 6);
}

TEST_F(GuessesTest, AClassCalledNaIsNotLeftOutUnasked) {
  const std::string regions = cycling({"EU", "NA", "AS"});
  EXPECT_THAT(fitting(regions), rejects_with("line 3, column 2 (y): 'NA' may be a name"));
  for (const std::string& text :
       {regions + "NA,EU\n", cycling({"EU", "N/A", "AS"}), cycling({"TRUE", "NA", "FALSE"})})
    EXPECT_EQ(fit_text(text).schema.classes.size(), 2);
  options.missing_values = {""};
  EXPECT_THAT(fit_text(regions).schema.classes, ElementsAre("AS", "EU", "NA"));
}

TEST_F(GuessesTest, LabelsThatHardlyRepeatAreNoClasses) {
  const auto loss_of = [&](int rows, int step, int different) {
    const auto label_at = [&](int row) { return std::to_string(row % different * step); };
    std::string svm;
    for (int row = 0; row < rows; ++row) svm += label_at(row) + " 1:1\n";
    const Loss loss = fit_text(svm).schema.loss;
    if (different <= 20) {
      EXPECT_EQ(fit_text(labelled(rows, label_at)).schema.loss, loss);
    }
    return loss;
  };
  EXPECT_EQ(loss_of(15, 1000, 14), Loss::squared);
  EXPECT_THAT(notes, HasSubstr("hardly repeat"));
  EXPECT_EQ(loss_of(450, 3, 200), Loss::squared);
  EXPECT_EQ(loss_of(450, 1, 200), Loss::cross_entropy);
  EXPECT_EQ(loss_of(50, 10, 5), Loss::cross_entropy);
  needs.rules = ReadingRules::second;
  EXPECT_EQ(loss_of(15, 1000, 14), Loss::cross_entropy);

  needs.rules = ReadingRules::third;
  EXPECT_THAT(fitting(labelled(500, [](int row) { return fmt::format("u{}", row); })),
              rejects_with("500 different labels in 500 rows, so it holds ids"));
  needs.loss = Loss::cross_entropy;
  EXPECT_THAT(fitting(labelled(500, [](int row) { return std::to_string(row); })),
              rejects_with("so it holds ids"));
}

TEST_F(GuessesTest, ABlankLineInAnOnlyColumnGetsItsPrediction) {
  const Schema schema = fit_text("x,y\n1,0\n3,1\n").schema;
  EXPECT_EQ(features_for(schema, file_of("x\n5\n\n7\n\n\n")), (Values{5, 2, 7}));
  std::string text = "x\n";
  for (int row = 0; row < 200'000; ++row) text += "\n\n7\n";
  EXPECT_EQ(features_for(schema, file_of(text)).size(), 600'000);
}

TEST_F(GuessesTest, Float32IsUsedOnlyWhereItKeepsEveryDigit) {
  needs.type = DType::f32;
  needs.keeps_digits = true;
  const std::map<std::string, DType> types = {
      {"x,y\n1.234567,0.5\n-2.5,1.5\n", DType::f32},
      {"x,y\n1700000000,0.123456789012\n1700000900,1.5\n", DType::f32},
      {"x,y\n1700000000.25,0\n1703000000.5,1\n", DType::f64},
      {"x,y\n1600000001,0\n1700000000,1\n", DType::f64},
      {"x,y\n1.1,0.123456789012\n2.3,1.5\n", DType::f64},
      {"0 1:0.708333\n1 1:-0.00123456\n", DType::f32},
      {"0 1:1700000001\n1 1:1700000002\n", DType::f64}};
  for (const auto& [text, type] : types)
    EXPECT_EQ(fit_text(text).examples.input_type(), type) << text;
}

}  // namespace
}  // namespace wolfepack::test
