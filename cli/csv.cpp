#include "cli/csv.hpp"

#include <charconv>
#include <cmath>

namespace wolfepack::cli {

std::string csv_cell(const std::string& text) {
  if (text.find_first_of(",;\t\"\r\n") == std::string::npos) return text;
  std::string cell = "\"";
  for (const char letter : text) cell.append(letter == '"' ? 2 : 1, letter);
  return cell + '"';
}

std::string name_cell(const std::string& name, bool raw) {
  double number = NAN;
  const char* end = name.data() + name.size();
  const char* first = name.data() + (name.starts_with('+') ? 1 : 0);
  const bool is_number = std::from_chars(first, end, number).ptr == end && std::isfinite(number);
  return csv_cell(!raw && !is_number && name.find_first_of("=+-@\t\r") == 0 ? "'" + name : name);
}

}  // namespace wolfepack::cli
