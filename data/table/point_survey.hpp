#pragma once

#include "data/table/table.hpp"

namespace wolfepack {

/// What the numbers of a file show of its points, if its first rows showed no decimal mark. A
/// writer of three decimals would not mix 950 with 1.234, so in such a column the point may group
/// thousands.
class PointSurvey {
 public:
  explicit PointSurvey(std::size_t columns) : columns_(columns) {}

  /// `cell` is a number, in the current row.
  void add(std::string_view cell, std::size_t column, const TableRows& row) {
    if (shows_decimals_) return;
    for (const char letter : cell) {
      if (letter == '.') return add_pointed(cell, column, row);
    }
    columns_[column].has_bare = true;
  }
  /// `later` covers rows that follow this one's.
  void add(const PointSurvey& later);
  /// Throws InputError if the file leaves the point's meaning open.
  void check() const;

 private:
  struct Marks {
    bool has_bare = false;
    /// The first number such as 1.234.
    std::shared_ptr<const std::pair<CellPlace, std::string>> either;
  };

  void add_pointed(std::string_view cell, std::size_t column, const TableRows& row);

  std::vector<Marks> columns_;
  bool shows_decimals_ = false;
};

}  // namespace wolfepack
