#include "data/words.hpp"

#include <gmock/gmock.h>

namespace wolfepack::test {
namespace {

using testing::ElementsAre;

std::vector<std::string> words_in(std::string_view text, ReadingRules rules) {
  std::vector<std::string> found;
  for_each_word(text, rules, [&](std::string_view word) { found.emplace_back(word); });
  return found;
}

TEST(Words, BothRulesLowerTheCaseAndSplitAtPunctuation) {
  for (const ReadingRules rules : {ReadingRules::first, ReadingRules::second}) {
    EXPECT_THAT(words_in("ŁÓDŹ—İzmir_X2, «서울» ٣\u200bक", rules),
                ElementsAre("łódź", "izmir", "x2", "서울", "٣", "क"));
  }
}

TEST(Words, MarksBelongToTheirWord) {
  EXPECT_THAT(words_in("हिन्दी CAFE\u0301 co\u00adop ❤\ufe0f \u0301", ReadingRules::second),
              ElementsAre("हिन्दी", "café", "coop"));
}

TEST(Words, TheFirstRulesSplitAsTheReleaseDid) {
  EXPECT_THAT(words_in("हिन्दी CAFE\u0301 co\u00adop Ⓐ", ReadingRules::first),
              ElementsAre("हिन", "दी", "cafe", "co", "op", "ⓐ"));
}

TEST(Words, ScriptsWithNoSpacesGiveLettersAndPairs) {
  EXPECT_THAT(words_in("很好看。iPhone5好 ดี๊ดี", ReadingRules::second),
              ElementsAre("很", "好", "很好", "看", "好看", "iphone5", "好", "ดี๊", "ดี", "ดี๊ดี"));
  EXPECT_THAT(words_in("很好看。iPhone5好", ReadingRules::first),
              ElementsAre("很好看", "iphone5好"));
}

TEST(Words, BytesThatAreNotUtf8AreKept) { EXPECT_EQ(lower_case("É\xff.PNG\xc3"), "é\xff.png\xc3"); }

}  // namespace
}  // namespace wolfepack::test
