#include "data/table/records.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "data/text_encoding.hpp"

namespace wolfepack {
namespace {

constexpr std::size_t kNone = std::string_view::npos;

std::size_t closing_quote(std::string_view text, std::size_t open) {
  std::size_t at = text.find('"', open + 1);
  while (at != kNone && text.substr(at).starts_with("\"\"")) at = text.find('"', at + 2);
  return at;
}

bool ends_cell(char letter, Dialect dialect) {
  return letter == dialect.separator || letter == '\n';
}

/// Most cells have nothing to trim.
std::string_view cell_between(const char* first, const char* last) {
  const auto is_solid = [](char letter) { return static_cast<signed char>(letter) > ' '; };
  const std::string_view cell(first, last);
  return first == last || (is_solid(*first) && is_solid(last[-1])) ? cell : trimmed(cell);
}

}  // namespace

std::size_t whole_records(std::string_view text, Dialect dialect) {
  // Between blanks, no cell has a line break.
  if (dialect.separator == ' ') return text.rfind('\n') + 1;
  std::size_t whole = 0;
  std::size_t outside = 0;
  const auto take_lines_before = [&](std::size_t end) {
    const std::size_t last = text.substr(outside, end - outside).rfind('\n');
    if (last != kNone) whole = outside + last + 1;
    outside = end;
  };
  for (auto open = dialect.quotes ? text.find('"') : kNone; open != kNone;
       open = text.find('"', outside)) {
    take_lines_before(open);
    ++outside;
    const std::size_t before = open == 0 ? kNone : text.find_last_not_of(' ', open - 1);
    if (before != kNone && !ends_cell(text[before], dialect)) continue;
    const std::size_t close = closing_quote(text, open);
    const std::size_t after = close == kNone ? kNone : text.find_first_not_of(' ', close + 1);
    if (after == kNone) return whole;
    if (ends_cell(text[after], dialect)) outside = after;
  }
  take_lines_before(text.size());
  return whole;
}

std::size_t before_blank_lines(std::string_view lines) {
  const std::size_t last = lines.find_last_not_of(" \t\n");
  return last == kNone ? 0 : lines.find('\n', last) + 1;
}

void Records::keep_blank_lines() {
  keeps_blank_ = true;
  rest_ = rest_.substr(0, before_blank_lines(rest_));
}

bool Records::next() {
  while (true) {
    const std::size_t blank_lines =
        keeps_blank_ ? 0 : std::min(rest_.find_first_not_of('\n'), rest_.size());
    next_line_ += blank_lines;
    rest_.remove_prefix(blank_lines);
    if (rest_.empty()) break;
    cells_.clear();
    multiline_.clear();
    garbled_ = false;
    line_ = next_line_++;
    const std::string_view line = rest_.substr(0, rest_.find('\n'));
    quoted_cells_ = 0;
    starts_quoted_ = dialect_.quotes && line.starts_with('"');
    if (dialect_.separator == ' ') {
      split_at_blanks(line);
    } else if (dialect_.quotes && line.find('"') != kNone) {
      split_quoted();
    } else {
      split_plain(line);
    }
    // Writers mark the missing cell of a table's only column with quotes.
    if (!std::ranges::all_of(cells_, &std::string_view::empty) ||
        (cells_.size() == 1 && (keeps_blank_ || (quoted_cells_ > 0 && dialect_.separator != ' '))))
      return true;
    if (cells_.size() > 1 && keeps_empty_) return true;
    if (cells_.size() > 1) ++empty_rows_;
  }
  return false;
}

void Records::split_plain(std::string_view line) {
  const char* first = line.begin();
  const auto end_cell = [&](const char* last) {
    cells_.push_back(cell_between(std::exchange(first, last + 1), last));
  };
  // Cells are too short for memchr to pay, so eight bytes are compared at a time.
  constexpr std::uint64_t kLow = 0x7f7f7f7f7f7f7f7f;
  const std::uint64_t separators =
      0x0101010101010101 *
      static_cast<std::uint64_t>(static_cast<unsigned char>(dialect_.separator));
  const char* next = first;
  for (std::uint64_t word = 0; line.end() - next >= 8; next += 8) {
    std::memcpy(&word, next, 8);
    word ^= separators;
    // `found` has the top bit set in each byte of `word` that is 0, and so was a separator.
    for (auto found = ~(((word & kLow) + kLow) | word | kLow); found != 0; found &= found - 1)
      end_cell(next + std::countr_zero(found) / 8);
  }
  for (; next != line.end(); ++next) {
    if (*next == dialect_.separator) end_cell(next);
  }
  end_cell(line.end());
  rest_.remove_prefix(line.size() + 1);
}

void Records::split_quoted() {
  copies_.clear();
  for (char end = 0; end != '\n';) {
    const std::size_t open = rest_.find_first_not_of(' ');
    const std::size_t close = rest_[open] == '"' ? closing_quote(rest_, open) : kNone;
    std::size_t after = close == kNone ? kNone : rest_.find_first_not_of(' ', close + 1);
    if (after != kNone && ends_cell(rest_[after], dialect_)) {
      const std::string_view cell = rest_.substr(open + 1, close - open - 1);
      const auto lines = std::ranges::count(cell, '\n');
      if (lines > 0) multiline_.push_back({cells_.size(), cell, last_line(), open > 0});
      next_line_ += lines;
      // Tab-separated text is often unquoted, and then two stray quotes would swallow rows.
      garbled_ = garbled_ || (dialect_.separator == '\t' && lines > 0 && cell.find('\t') != kNone);
      cells_.push_back(trimmed(unescaped(cell)));
      ++quoted_cells_;
    } else {
      garbled_ = garbled_ || (dialect_.separator != '\t' && rest_[open] == '"');
      after =
          std::ranges::find_if(rest_, [&](char letter) { return ends_cell(letter, dialect_); }) -
          rest_.begin();
      cells_.push_back(trimmed(rest_.substr(0, after)));
    }
    end = rest_[after];
    rest_.remove_prefix(after + 1);
  }
}

void Records::split_at_blanks(std::string_view line) {
  constexpr std::string_view kBlanks = " \t";
  copies_.clear();
  for (std::size_t first = line.find_first_not_of(kBlanks), end = 0; first != kNone;
       first = line.find_first_not_of(kBlanks, end)) {
    const bool opens = dialect_.quotes && line[first] == '"';
    const std::size_t close = opens ? closing_quote(line, first) : kNone;
    end = std::min(line.find_first_of(kBlanks, close == kNone ? first : close), line.size());
    const bool is_quoted = close != kNone && close + 1 == end;
    garbled_ = garbled_ || (opens && !is_quoted);
    quoted_cells_ += is_quoted ? 1 : 0;
    cells_.push_back(trimmed(is_quoted ? unescaped(line.substr(first + 1, close - first - 1))
                                       : line.substr(first, end - first)));
  }
  rest_.remove_prefix(line.size() + 1);
}

std::string_view Records::unescaped(std::string_view cell) {
  if (cell.find('"') == kNone) return cell;
  std::string& copy = copies_.emplace_back();
  for (std::size_t i = 0; i < cell.size(); i += cell[i] == '"' ? 2 : 1) copy += cell[i];
  return copy;
}

}  // namespace wolfepack
