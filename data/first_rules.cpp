#include "data/first_rules.hpp"

#include <clocale>
#include <cwctype>

#include "core/errors.hpp"

namespace wolfepack::first_rules {
namespace {

locale_t host_locale() {
  static const locale_t locale = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  if (locale == nullptr)
    fail("a model of release 0.1 needs the locale C.UTF-8 to read text, and this host lacks it");
  return locale;
}

}  // namespace

bool is_letter_or_digit(std::int32_t code) { return iswalnum_l(code, host_locale()) != 0; }

std::int32_t to_lower(std::int32_t code) {
  return static_cast<std::int32_t>(towlower_l(code, host_locale()));
}

}  // namespace wolfepack::first_rules
