#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "data/schema.hpp"

// Letters and words of UTF-8 text. Bytes that are not UTF-8 are kept as they are, and are no
// letters.

namespace wolfepack {

std::string lower_case(std::string_view text);

/// The form in which two spellings of a category are compared: in lower case and, under the second
/// rules, with accents composed (NFC).
std::string comparable(std::string_view text, ReadingRules rules);

/// Visits each run of letters and digits, in its comparable form. Under the second rules, combining
/// marks belong to their word, and invisible characters such as a soft hyphen do not end it.
void for_each_word(std::string_view text, ReadingRules rules,
                   const std::function<void(std::string_view)>& visit);

}  // namespace wolfepack
