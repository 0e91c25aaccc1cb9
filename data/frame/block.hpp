#pragma once

#include <bit>
#include <string>
#include <string_view>
#include <vector>

#include "core/buffer.hpp"

// Some rows of a frame, in a form of our own that is one run of 64-bit words, and so can be written
// to a file and mapped. Each column is either numbers or text:
//
//   a (kind, start) for each column | the columns
//   numbers: a double for each row, NaN where it is null
//   text:    where each row's bytes start, and the last one's end | the bytes

namespace wolfepack {

enum class CellKind : std::uint8_t {
  text,
  number,
  /// A number that was a float32, and so is spelled with fewer digits.
  short_number,
};

struct FrameBlock {
  Range rows;
  ConstBuffer words;

  CellKind kind(std::size_t column) const {
    return static_cast<CellKind>(words.as<std::uint64_t>()[2 * column]);
  }
  double number(std::size_t column, std::size_t row) const {
    return std::bit_cast<double>(start_of(column)[row]);
  }
  std::string_view text(std::size_t column, std::size_t row) const {
    const std::uint64_t* starts = start_of(column);
    return {reinterpret_cast<const char*>(starts + rows.size() + 1) + starts[row],
            starts[row + 1] - starts[row]};
  }
  const std::uint64_t* start_of(std::size_t column) const {
    return words.as<std::uint64_t>() + words.as<std::uint64_t>()[2 * column + 1];
  }
};

/// Takes the columns in order, and each one's cells in order.
class BlockWriter {
 public:
  explicit BlockWriter(std::size_t columns) : words_(2 * columns) {}

  void begin_column(CellKind kind) {
    end_column();
    words_[2 * columns_] = static_cast<std::uint64_t>(kind);
    words_[2 * columns_++ + 1] = words_.size();
    if (kind == CellKind::text) words_.push_back(0);
  }
  void add(double number) { words_.push_back(std::bit_cast<std::uint64_t>(number)); }
  void add(std::string_view text) { words_.push_back(text_.append(text).size()); }

  FrameBlock finish(Range rows) {
    end_column();
    return {rows, owning(std::move(words_))};
  }

 private:
  void end_column() {
    const std::size_t start = words_.size();
    words_.resize(start + divide_up(text_.size(), sizeof words_[0]));
    text_.copy(reinterpret_cast<char*>(words_.data() + start), text_.size());
    text_.clear();
  }

  std::vector<std::uint64_t> words_;
  std::string text_;
  std::size_t columns_ = 0;
};

}  // namespace wolfepack
