#include "data/table/column_survey.hpp"

#include <algorithm>
#include <cmath>

namespace wolfepack {
void ColumnSurvey::add_non_number(std::string_view cell, const std::function<CellPlace()>& place) {
  if (non_numbers_++ == 0)
    first_non_number_ = std::make_shared<std::pair<CellPlace, std::string>>(place(), cell);
  if (resembles_number(cell)) ++near_numbers_;
  add_word(cell);
}

void ColumnSurvey::add(ColumnSurvey&& later) {
  for (const double value : later.first_numbers_) {
    if (first_numbers_.size() < kFirstNumbers) first_numbers_.push_back(value);
  }
  const double step = later.numbers_ > 0 ? later.first_numbers_[0] - first_numbers_[0] : 0;
  const auto count = static_cast<double>(later.numbers_);
  sum_ += later.sum_ + count * step;
  squares_ += later.squares_ + step * (2 * later.sum_ + count * step);
  numbers_ += later.numbers_;
  labels_.add(later.labels_);

  if (non_numbers_ == 0) first_non_number_ = later.first_non_number_;
  non_numbers_ += later.non_numbers_;
  near_numbers_ += later.near_numbers_;
  words_.merge(later.words_);
  any_missing_ = any_missing_ || later.any_missing_;
}

void ColumnSurvey::check_is_not_numeric(std::string_view remedy) const {
  // Many numbers and one word are numbers with a mark for missing ones.
  const bool one_word = words_.size() == 1 && numbers_ >= kFirstNumbers;
  if (non_numbers_ == 0 || (numbers_ + near_numbers_ < non_numbers_ - near_numbers_ && !one_word))
    return;
  reject_number(first_non_number_->first, first_non_number_->second, remedy);
}

Column ColumnSurvey::as_number(std::string name, bool standardize) const {
  Column column{std::move(name)};
  if (numbers_ == 0) return column;
  std::vector<double> sorted = first_numbers_;
  std::ranges::sort(sorted);
  column.shift = sorted[sorted.size() / 2];
  const double offset = sum_ / static_cast<double>(numbers_);
  column.mean = std::isfinite(offset) ? first_numbers_[0] + offset : column.shift;
  // A standardised objective is the same at any scale, and at this one a learning rate suits it.
  const double variance = squares_ / static_cast<double>(numbers_) - offset * offset;
  if (standardize && variance > 0 && std::isnormal(variance))
    column.scale = std::ldexp(1, -std::ilogb(variance) / 2);
  return column;
}

std::vector<std::string> ColumnSurvey::sorted_words() const {
  std::vector<std::string> words(words_.begin(), words_.end());
  if (any_missing_) words.emplace_back();
  std::ranges::sort(words);
  return words;
}

}  // namespace wolfepack
