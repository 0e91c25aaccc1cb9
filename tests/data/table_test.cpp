#include <fmt/format.h>

#include "data/numbers.hpp"
#include "tests/support/data_test.hpp"

namespace wolfepack::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using TableTest = DataTest;

std::string replaced(std::string text, const std::string& from, const std::string& to) {
  for (auto at = text.find(from); at != std::string::npos; at = text.find(from, at + to.size()))
    text.replace(at, from.size(), to);
  return text;
}

std::string utf16(const std::string& latin, bool big_endian) {
  std::string bytes = big_endian ? "\xfe\xff" : "\xff\xfe";
  for (const char letter : latin)
    bytes += big_endian ? std::string{'\0', letter} : std::string{letter, '\0'};
  return bytes;
}

TEST_F(TableTest, EverySavedFormGivesTheSameThreeRows) {
  const std::string clean = "a,town,y\n1.5,Zürich,no\n-1200.25,Bern,yes\n3,Bern,no\n";
  const std::string latin = replaced(clean, "ü", "\xfc");
  std::vector<std::string> forms = {
      utf16(latin, false),
      utf16(latin, true),
      gzipped(clean),
      replaced(clean, "\n", "\n\n"),
      replaced(clean, ",", " , "),
      replaced(clean, "\n", ",\n"),
      replaced(clean, "a,town,y", "A,Town,Y"),
      "Survey of 2024, draft\n\n" + clean,
      "Survey,,\n,,\n" + clean + ",,\n",
      "sep=;\n" + replaced(clean, ",", ";"),
      replaced(replaced(clean, ",", ";"), ".", ","),
      replaced(clean, "-1200.25", "\"\u22121,200.25\""),
      replaced(clean, "1.5", "+15E-1"),
      ("\"a\",\"town\",\"y\"\n\"1,5\",\"Zürich\",\"no\"\n\"-1.200,25\",\"Bern\",\"yes\"\n\"3\","
       "\"Bern\",\"no\"\n"),
      ",y,town,a\n0,no,Zürich,1.5\n1,yes,Bern,-1200.25\n2,no,Bern,3\n"};
  for (const char* separator : {",", ";", "\t", "|"}) {
    for (const char* end : {"\n", "\r\n", "\r"}) {
      const auto saved = [&](const std::string& text) {
        return replaced(replaced(text, ",", separator), "\n", end);
      };
      forms.insert(forms.end(), {saved(clean), "\xef\xbb\xbf" + saved(clean),
                                 saved(clean.substr(0, clean.size() - 1))});
    }
  }
  for (const std::string& form : forms) {
    SCOPED_TRACE(form);
    const Dataset data = fit_text(form);
    EXPECT_EQ(features(data), (Values{1.5, 0, 1, -1200.25, 1, 0, 3, 1, 0}));
    EXPECT_EQ(targets(data), (Values{0, 1, 0}));
    EXPECT_THAT(data.schema.columns[1].words, ElementsAre("Bern", "Zürich"));
  }
}

TEST_F(TableTest, RandomCellsSurviveQuotingAcrossBlocks) {
  constexpr std::array kWords = {"plain", "a,b",        "say \"hi\"", "two\nlines",
                                 "\"",    "semi;colon", "5\" nail"};
  std::string text = "word,x,y\r\n";
  Values want;
  std::vector<std::string> sorted(kWords.begin(), kWords.end());
  std::ranges::sort(sorted);
  for (std::uint64_t row = 0; row < 60'000; ++row) {
    const std::string word = kWords.at(random_bits(1, row) % kWords.size());
    const bool bare = word == "plain" || word.starts_with('5');
    text += fmt::format("{},{},{}\r\n", bare ? word : '"' + replaced(word, "\"", "\"\"") + '"', row,
                        row % 2);
    want.push_back(static_cast<double>(row));
    for (const std::string& other : sorted) want.push_back(other == word ? 1 : 0);
  }
  EXPECT_TRUE(features(fit_text(text)) == want);
  EXPECT_TRUE(features(fit_text(utf16(text, false))) == want);
  const auto last_line = std::ranges::count(text, '\n') + 1;
  EXPECT_THAT(fitting(text + "plain,oops,1\n"),
              rejects_with(fmt::format("line {}, column 2 (x): 'oops'", last_line)));
}

TEST_F(TableTest, WhatIsAmbiguousOrWrongIsRefusedWithItsPlaceAndKey) {
  const std::map<std::string, std::string> mistakes = {
      {"a,y\n1,0\n2x,1\n3,0\n", "line 3, column 1 (a): '2x' is not a finite number"},
      {"a,y\n12%,0\n$3,1\n", "data.categorical"},
      {"a,y\n1,0\ninf,1\n", "'inf' is not a finite"},
      {"a,y\n1,0\n2,1x\n3,1\n", "column 2 (y): '1x'"},
      {"a;y\n1,234;0\n2,500;1\n", "set data.decimal"},
      {"a;y\n1.234;0\n2.500;1\n", "set data.decimal"},
      {"a;y\n1,5;0\n2.5;1\n", "set data.decimal"},
      {"a,y\n1,0\n2,5,1\n", "line 3: the row has 3 cells, but the header has 2"},
      {"a,b,y\n1,0\n", "line 2: the row has 2 cells"},
      {"a,y\n\"1,0\n2,1\n", "line 2: a cell opens a quote"},
      {"a\ty\n\"b\t0\nc\"\t1\n", "data.quotes = false"},
      {"1,2,0\n3,4,1\n", "data.header = 0"},
      {"a,a,y\n1,2,0\n", "both column 1 and column 2"},
      {"a,label\n1,0\n", "no column 'y'"},
      {"a,y\n", "has no rows"},
      {"y\n1\n", "no column left"},
      {"a,y\n1,no\n2,no\n", "needs two classes"},
      {std::string("a\0,\0y\0", 6), "UTF-16 with no byte order mark"},
      {"PK\x03\x04", ".xlsx"}};
  for (const auto& [text, words] : mistakes)
    EXPECT_THAT(fitting(text), rejects_with(words)) << text;
}

TEST_F(TableTest, KeysSettleWhatIsAmbiguous) {
  options.decimal = ",";
  EXPECT_EQ(features(fit_text("a;y\n1.234;0\n2,500;1\n")), (Values{1234, 2.5}));
  options.categorical = {"zip"};
  EXPECT_THAT(fit_text("zip;y\n007;0\n2x;1\n").schema.columns[0].words, ElementsAre("007", "2x"));
  options = {};
  options.header = 0;
  options.label = {"2"};
  EXPECT_EQ(features(fit_text("5,0\n7,1\n")), (Values{5, 7}));
}

TEST_F(TableTest, LimitsAreStated) {
  EXPECT_THAT(fitting("a,y\n\"" + std::string(100 << 20, 'x')),
              rejects_with("a row may have up to 64.0 MiB"));
  std::string wide;
  for (int i = 0; i < 250'000; ++i) wide += "c,";
  EXPECT_THAT(fitting(wide + "y\n"), rejects_with("up to 250,000"));
  std::string ids = "id,y\n";
  for (int i = 0; i < 1'100'000; ++i) ids += fmt::format("u{},1\n", i);
  EXPECT_THAT(fitting(ids), rejects_with("over 1,000,000 different values"));
}

TEST_F(TableTest, MissingCellsFollowTheRuleAndAreCounted) {
  const std::string text = "a,b,y\n2,u,0\n,v,1\n6,NA,1\n7,u,\n10,v,1\n";
  EXPECT_EQ(features(fit_text(text)), (Values{2, 0, 1, 0, 6, 0, 0, 1, 6, 1, 0, 0, 10, 0, 0, 1}));
  EXPECT_THAT(notes, testing::AllOf(HasSubstr("1 in a, 1 in b"), HasSubstr("Left out 1 row of"),
                                    HasSubstr("no label")));
  options.missing = Missing::drop;
  options.missing_values = {"NA"};
  const Dataset kept = fit_text(text);
  EXPECT_EQ(features(kept), (Values{2, 1, 0, 10, 0, 1}));
  EXPECT_THAT(notes, HasSubstr("Left out 2 rows"));
  EXPECT_EQ(features_for(kept.schema, file_of("a,b\n,u\n")), (Values{6, 1, 0}))
      << "predict drops no row";
  options.missing = Missing::error;
  EXPECT_THAT(fitting(text), rejects_with("line 3, column 1 (a): the value is missing"));
}

TEST_F(TableTest, PredictionMatchesColumnsByNameAndNotesUnseenCategories) {
  const Schema schema = fit_text("a,b,y\n1,u,0\n2,v,1\n").schema;
  EXPECT_EQ(features_for(schema, file_of("B;extra;a\nv;x;5\nw;x;0,5\n")),
            (Values{5, 0, 1, 0.5, 0, 0}));
  EXPECT_THAT(notes, HasSubstr("count as unknown: 1 in b"));
  EXPECT_THAT([&] { features_for(schema, file_of("a,c\n1,u\n")); }, rejects_with("no column 'b'"));
  EXPECT_THAT([&] { features_for(schema, file_of("0 1:1\n")); },
              rejects_with("trained on a table"));
  const Schema single = fit_text("a,y\n1,0\n2,1\n").schema;
  EXPECT_EQ(features_for(single, file_of("a\n2,5\n\"\"\n")), (Values{2.5, 1.5}));
  EXPECT_EQ(features_for(single, file_of(npy({7}, {1, 1}))), Values{7});
}

TEST_F(TableTest, WarnsOfNumbersWithAUnit) {
  std::string table = "mass,room,y\n";
  for (int i = 0; i < 100; ++i) table += fmt::format("{0}.5 kilos,room {0},{1}\n", i % 30, i % 2);
  fit_text(table);
  EXPECT_THAT(notes, HasSubstr("'mass' holds numbers with a unit"));
  EXPECT_THAT(notes, testing::Not(HasSubstr("'room'")));
}

TEST_F(TableTest, LabelsAreClassesOrValues) {
  EXPECT_THAT(fit_text("a,y\n1,10\n2,9.0\n3,-1\n").schema.classes, ElementsAre("-1", "9", "10"));
  EXPECT_THAT(fit_text("a,y\n1,b\n2,B\n3,10\n4,é\n").schema.classes,
              ElementsAre("10", "B", "b", "é"));
  EXPECT_THAT(notes, HasSubstr("'B' and 'b' in the column 'y' count as different"));
  EXPECT_EQ(fit_text("a,y\n1,1\n2,2.5\n").schema.loss, Loss::squared);
  std::string many = "a,y\n";
  for (int i = 0; i < 21; ++i) many += fmt::format("1,{}\n", i);
  EXPECT_EQ(fit_text(many).schema.loss, Loss::squared);
  options.label = {"z", "y"};
  options.weight = "w";
  const Dataset both = fit_text("y,a,w,z\n1,5,2,3\n0,6,0.5,4\n");
  EXPECT_EQ(targets(both), (Values{3, 1, 4, 0}));
  EXPECT_EQ(to_doubles(both.examples.weights.values), (Values{2, 0.5}));
  EXPECT_THAT(fitting("y,a,w,z\n1,5,-2,3\n"), rejects_with("negative weight"));
}

TEST_F(TableTest, AnOffsetCostsFloat32NoDigits) {
  needs.type = DType::f32;
  const Dataset data = fit_text("a,y\n1700000000.25,0\n1700000001.5,1\n1e30,1\n1700000000,0\n");
  EXPECT_EQ(data.examples.inputs.values.type, DType::f32);
  EXPECT_EQ(features(data)[0], 1700000000.25);
}

TEST_F(TableTest, TextBecomesWordsAndHashedPairs) {
  options.text = {"t"};
  const std::string text = "t\ty\n\"Éclair\" the THE_x2\ta\n\tb\n";
  const Dataset words = fit_text(text);
  EXPECT_THAT(words.schema.columns[0].words, ElementsAre("the", "x2", "éclair"));
  EXPECT_EQ(features(words), (Values{1, 1, 1, 0, 0, 0}));
  options.word_ngrams = 2;
  options.buckets = 1;
  needs.embedded_ids = 0;
  EXPECT_EQ(features(fit_text(text)), (Values{2, 1, 1, 3, 0, 0, 0, 0}));
}

TEST_F(TableTest, SeveralFilesAreOneDataSet) {
  const Dataset data = fit({{file_of("a,b,y\n1,u,p\n"), file_of("y;b;a\nq;v;2,5\n")}});
  EXPECT_EQ(features(data), (Values{1, 1, 0, 2.5, 0, 1}));
  EXPECT_EQ(targets(data), (Values{0, 1}));
}

TEST_F(TableTest, TheSplitIsSeededStratifiedAndLosesNoRow) {
  std::string text = "a,y\n-1,rare\n";
  for (int i = 0; i < 200; ++i) text += fmt::format("{},{}\n", i, i < 50 ? "few" : "many");
  options.validation_fraction = 0.2;
  const SourcePaths paths{{file_of(text)}};
  const auto held_by = [&](std::uint64_t seed) {
    Dataset data = fit(paths);
    const Holdout parts = access().split(access().open(paths), data, seed);
    data.examples = parts.train;
    const Dataset held{data.schema, parts.validation};
    EXPECT_EQ(std::ranges::count(targets(held), 0), 10);
    EXPECT_EQ(std::ranges::count(targets(held), 1), 30);
    std::set<double> all;
    for (const Dataset& part : {data, held})
      std::ranges::copy(features(part), std::inserter(all, all.end()));
    EXPECT_EQ(all.size(), 201);
    EXPECT_EQ(data.examples.rows(), 161);
    return features(held);
  };
  EXPECT_EQ(held_by(1), held_by(1));
  EXPECT_NE(held_by(1), held_by(2));
}

TEST(Numbers, AreRoundedAsStrtodRoundsThem) {
  for (std::uint64_t seed = 0; seed < 20'000; ++seed) {
    const double value = std::ldexp(random_signed(1, seed), static_cast<int>(seed % 50) - 10);
    const std::string text = fmt::format("{:.{}f}", value, seed % 17);
    ASSERT_EQ(parse_number(text), std::strtod(text.c_str(), nullptr)) << text;
  }
  for (const char* text : {"", "-", ".", "1.2.3", "--1", "+-1", "1e", "0x10", "1 2",
                           "1.23456:", "1.2345/7", "1.2345\u00b2"})
    EXPECT_FALSE(parse_number(text)) << text;
}

TEST_F(TableTest, OnlyColumnsOfNumbersDecideTheDecimalMarkAndTheModelKeepsIt) {
  const std::string tagged = "a,tags,y\n6.096,\"2,3\",0\n1.250,\"1,2\",1\n";
  EXPECT_THAT(fitting(tagged), rejects_with("set data.decimal"));
  options.ignore = {"tags"};
  const Schema points = fit_text(tagged).schema;
  options.ignore = {};
  EXPECT_TRUE(all_near(features_for(points, file_of(tagged)), {6.096, 1.25}, 1e-15));
  EXPECT_EQ(features_for(fit_text("a\ty\n1.000,5\t0\n2\t1\n").schema, file_of("a\n3.750\n")),
            Values{3750});
}

TEST_F(TableTest, PredictionKeepsEmptyRowsAndKnowsRespelledCategories) {
  options.categorical = {"a"};
  const Schema schema = fit_text("a,b,y\n1.0,True,0\n2.0,False,1\n").schema;
  EXPECT_EQ(features_for(schema, file_of("a,b\n,\n1,TRUE\n")), (Values{0, 0, 0, 0, 1, 0, 0, 1}));
}

TEST_F(TableTest, TheJobMayNameTheMissingValues) {
  options.missing_values = {"-999", "-"};
  const Dataset data = fit_text("a,y\n1,NA\n-999,EU\n-,EU\n-999.0,EU\n3,NA\n");
  EXPECT_EQ(features(data), (Values{1, 2, 2, 2, 3}));
  EXPECT_THAT(data.schema.classes, ElementsAre("EU", "NA"));
}

}  // namespace
}  // namespace wolfepack::test
