#pragma once

#include <unordered_set>

#include "data/labels.hpp"
#include "data/table/table_file.hpp"

namespace wolfepack {

/// Lets a set or map of strings be searched with a view.
struct TextHash : std::hash<std::string_view> {
  using is_transparent = void;
};

/// What some cells of one column hold.
class ColumnSurvey {
 public:
  std::uint64_t numbers() const { return numbers_; }
  std::uint64_t different_words() const { return words_.size(); }
  const NumericLabels& labels() const { return labels_; }

  void add_number(double value, bool is_label) {
    if (numbers_++ < kFirstNumbers) first_numbers_.push_back(value);
    const double offset = value - first_numbers_[0];
    sum_ += offset;
    squares_ += offset * offset;
    if (is_label) labels_.add(value);
  }
  /// A cell that is not a number, in a column that may yet prove to be of numbers.
  void add_non_number(std::string_view cell, const std::function<CellPlace()>& place);
  void add_word(std::string_view word) {
    if (!words_.contains(word)) words_.emplace(word);
  }
  void add_missing() { any_missing_ = true; }
  /// `later` covers rows that follow this one's.
  void add(ColumnSurvey&& later);

  bool has_non_numbers() const { return non_numbers_ > 0; }
  /// Throws InputError if some cells are not numbers, but at least half are or resemble numbers.
  void check_is_not_numeric(std::string_view remedy) const;

  Column as_number(std::string name, bool standardize) const;
  /// The different words, sorted. If a cell was missing, the empty word comes first.
  std::vector<std::string> sorted_words() const;

 private:
  // The median of this many first numbers is the column's shift. Unlike the mean, a sentinel such
  // as 1e30 cannot drag it away.
  static constexpr std::size_t kFirstNumbers = 15;

  std::uint64_t numbers_ = 0;
  /// Sums of each number's distance from the first, and of that distance squared.
  double sum_ = 0;
  double squares_ = 0;
  std::vector<double> first_numbers_;
  NumericLabels labels_;

  std::uint64_t non_numbers_ = 0;
  std::uint64_t near_numbers_ = 0;
  std::shared_ptr<const std::pair<CellPlace, std::string>> first_non_number_;
  std::unordered_set<std::string, TextHash, std::equal_to<>> words_;
  bool any_missing_ = false;
};

}  // namespace wolfepack
