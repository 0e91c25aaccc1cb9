#include "data/table/point_survey.hpp"

namespace wolfepack {

void PointSurvey::add_pointed(std::string_view cell, std::size_t column, const TableRows& row) {
  const std::string_view digits = cell.substr(cell.find_first_of("0123456789."));
  const std::size_t point = digits.find('.');
  if (point == 0 || point > 3 || digits[0] == '0' || digits.size() != point + 4) {
    shows_decimals_ = true;
  } else if (!columns_[column].either) {
    columns_[column].either =
        std::make_shared<std::pair<CellPlace, std::string>>(row.place(column), cell);
  }
}

void PointSurvey::add(const PointSurvey& later) {
  shows_decimals_ = shows_decimals_ || later.shows_decimals_;
  for (std::size_t i = 0; i < columns_.size(); ++i) {
    Marks& own = columns_[i];
    own.has_bare = own.has_bare || later.columns_[i].has_bare;
    if (!own.either) own.either = later.columns_[i].either;
  }
}

void PointSurvey::check() const {
  if (shows_decimals_) return;
  for (const auto& [has_bare, either] : columns_) {
    if (has_bare && either) reject_number(either->first, either->second, "");
  }
}

}  // namespace wolfepack
