#pragma once

#include <unordered_map>

#include "data/table/layout.hpp"
#include "data/text_file.hpp"

namespace wolfepack {

/// A row's place, for messages.
struct CellPlace {
  std::string file;
  std::uint64_t line = 0;
  std::size_t column = 0;
  std::string name;

  /// "a.csv, line 3, column 2 (mass)"
  std::string text() const;
};

/// One CSV or TSV file, with its header read.
class TableFile {
 public:
  TableFile(const Input& input, const Encoding& encoding, const DataOptions& options,
            const Expectations& expected);

  const std::string& name() const { return text_.name(); }
  const Layout& layout() const { return layout_; }
  void note_encoding(const Note& note) const { text_.note_encoding(note); }
  /// Finds a column by its exact name, or else in any letter case. Throws InputError if two match.
  std::optional<std::size_t> find_column(const std::string& name) const;
  /// Like find_column(), but throws InputError if there is none. `why` says what needs the column.
  std::size_t column(const std::string& name, std::string_view why) const;

  CellPlace place(const Records& row, std::size_t column) const {
    return {name(), row.line(), column, layout_.names[column]};
  }

  /// Gives each block's rows to `fold`, on any thread, and then its results to `use`, in order.
  template <class Fold, class Use>
  void for_each_part(const Reading& reading, const Fold& fold, const Use& use) {
    const auto work = [&](const TextBlock& block) {
      Records rows(block.text, block.first_line, layout_.dialect);
      auto part = fold(rows);
      return std::pair(std::move(part), rows.empty_rows());
    };
    text_.for_each_block(
        [&](std::string_view text) { return whole_records(text, layout_.dialect); }, reading, work,
        [&](auto& result) {
          use(result.first);
          empty_rows_ += result.second;
        });
  }
  /// Moves to the next row, and throws InputError unless it has a cell for each name.
  bool advance(Records& row) const;

  /// How many rows of nothing but separators were skipped.
  std::uint64_t empty_rows() const { return empty_rows_; }

 private:
  TextFile text_;
  Layout layout_;
  /// The count of columns up to the last that has a name. A row may leave out the later cells.
  std::size_t named_ = 0;
  std::unordered_multimap<std::string, std::size_t> by_lowered_name_;
  std::uint64_t empty_rows_ = 0;
};

/// Throws InputError for a cell that should be a number, with what the user can do about it.
[[noreturn]] void reject_number(const CellPlace& place, std::string_view cell,
                                std::string_view remedy);

}  // namespace wolfepack
