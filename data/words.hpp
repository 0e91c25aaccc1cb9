#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <unordered_set>

#include "data/schema.hpp"

// Letters and words of UTF-8 text. Bytes that are not UTF-8 are kept as they are, and are no
// letters.

namespace wolfepack {

std::string lower_case(std::string_view text);

/// A category as it is stored. The second rules compose its accents (NFC), make every kind of space
/// a plain one, and drop those of no width. The result may point into `storage`.
std::string_view tidied(std::string_view text, ReadingRules rules, std::string& storage);

/// The form in which two spellings of a category are compared: tidied, and in lower case. The third
/// rules also take full-width letters for plain ones.
std::string comparable(std::string_view text, ReadingRules rules);

/// The form in which two names of a column are compared.
std::string comparable_name(std::string_view name);

using NameSet = std::unordered_set<std::string>;
NameSet comparable_names(const std::vector<std::string>& names);

/// Visits each run of letters and digits, in its comparable form. Under the second rules, combining
/// marks belong to their word, and invisible characters such as a soft hyphen do not end it.
/// Scripts that put no spaces between words, such as Chinese and Thai, give each letter and each
/// pair.
void for_each_word(std::string_view text, ReadingRules rules,
                   const std::function<void(std::string_view)>& visit);

}  // namespace wolfepack
