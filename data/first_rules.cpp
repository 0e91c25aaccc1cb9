#include "data/first_rules.hpp"

#include <algorithm>
#include <clocale>
#include <cwctype>

#include "core/errors.hpp"
#include "data/recoder.hpp"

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

bool mend_lines(std::string& text) {
  const Recoder utf8("UTF-8");
  const Recoder windows("WINDOWS-1252");
  std::string mended;
  bool any = false;
  for (std::string_view rest = text; !rest.empty();) {
    const std::string_view line = rest.substr(0, std::min(rest.find('\n'), rest.size() - 1) + 1);
    rest.remove_prefix(line.size());
    const std::size_t before = mended.size();
    if (utf8.append(line, mended).empty()) continue;
    mended.resize(before);
    windows.append_with_replacement(line, mended);
    any = true;
  }
  text = std::move(mended);
  return any;
}

}  // namespace wolfepack::first_rules
