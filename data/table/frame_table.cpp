#include "data/table/frame_table.hpp"

#include <fmt/format.h>

#include <array>
#include <charconv>

#include "core/text.hpp"
#include "data/dates.hpp"
#include "data/frame/frame_source.hpp"

namespace wolfepack {
namespace {

class FrameRows final : public TableRows {
 public:
  FrameRows(const Table& table, const FrameColumns& columns, const FrameBlock& block,
            std::span<const FrameBlock> levels, const std::vector<std::string>& missing_values)
      : table_(table),
        columns_(columns),
        block_(block),
        levels_(levels),
        style_(table.style().numbers),
        missing_values_(missing_values) {}

  bool next() override { return ++row_ < block_.rows.size(); }

  std::string_view text(std::size_t column) override { return text_of(cell_at(column)); }

  double number(std::size_t column) override {
    const Cell cell = cell_at(column);
    if (!missing_values_.empty() && is_missing(column)) return NAN;
    const double value = is_spelled(cell.kind) ? number_in(text_of(cell), style_of(cell.kind))
                                               : cell.block.number(cell.column, cell.row);
    return std::isfinite(value) ? value : NAN;
  }

  bool is_missing(std::size_t column) override {
    const Cell cell = cell_at(column);
    if (cell.kind == CellKind::text && !columns_.type(column).is_declared)
      return means_missing(text_of(cell), missing_values_, style_);
    return cell.block.is_null(cell.column, cell.row) ||
           (!missing_values_.empty() &&
            is_listed(text_of(cell), missing_values_, style_of(cell.kind)));
  }

  CellCode code(std::size_t column) const override {
    // Small whole numbers are their own codes, but a memo of them would slow a frame of one block.
    constexpr std::uint32_t kWholeCodes = 1 << 17;
    const CellKind kind = block_.kind(column);
    const auto levels = static_cast<std::uint32_t>(levels_[column].rows.size());
    if (kind == CellKind::code) return {block_.code(column, row_), levels};
    if (levels > 0 || is_spelled(kind) || block_.rows.begin == 0) return {};
    const double value = block_.number(column, row_);
    if (!(value >= 0 && value < kWholeCodes) || value != std::floor(value)) return {};
    return {static_cast<std::uint32_t>(value), kWholeCodes};
  }

  CellPlace place(std::size_t column) const override {
    return {fmt::format("{}, row {}", table_.name(), block_.rows.begin + row_ + 1), column,
            table_.names()[column]};
  }

  /// Of a column's dictionary, in order.
  std::vector<std::string> level_names(std::size_t column) {
    std::vector<std::string> names;
    const FrameBlock& levels = levels_[column];
    for (std::size_t row = 0; row + 1 < levels.rows.size(); ++row)
      names.emplace_back(text_of({levels, 0, row, levels.kind(0)}));
    return names;
  }

 private:
  /// Where a value lies, which for a code is among its column's levels.
  struct Cell {
    const FrameBlock& block;
    std::size_t column;
    std::size_t row;
    CellKind kind;
  };

  Cell cell_at(std::size_t column) const {
    const CellKind kind = block_.kind(column);
    if (kind != CellKind::code) return {block_, column, row_, kind};
    return {levels_[column], 0, block_.code(column, row_), levels_[column].kind(0)};
  }

  std::string_view text_of(const Cell& cell) {
    if (is_spelled(cell.kind)) return cell.block.text(cell.column, cell.row);
    const double value = cell.block.number(cell.column, cell.row);
    if (std::isnan(value)) return {};
    // Whole numbers are the usual categories, and are much quicker to spell.
    if (std::abs(value) < 0x1p53 && value == std::floor(value))
      return {spelling_.data(),
              std::to_chars(spelling_.begin(), spelling_.end(), std::llround(value)).ptr};
    return cell.kind == CellKind::number ? shortest_text(value, spelling_)
                                         : shortest_text(static_cast<float>(value), spelling_);
  }

  NumberStyle style_of(CellKind kind) const {
    return kind == CellKind::text ? style_ : NumberStyle{};
  }

  const Table& table_;
  const FrameColumns& columns_;
  const FrameBlock& block_;
  std::span<const FrameBlock> levels_;
  NumberStyle style_;
  const std::vector<std::string>& missing_values_;
  std::size_t row_ = SIZE_MAX;
  NumberBuffer spelling_{};
};

class FrameTable final : public Table {
 public:
  FrameTable(FrameSource& frame, const Reading& reading, const Expectations& expected)
      : Table(frame.name()),
        frame_(frame),
        columns_(frame.columns(expected.rules)),
        options_(reading.options) {
    std::vector<std::string> given = columns_.names();
    for (std::size_t i = 0; options_.header == 0 && i < given.size(); ++i)
      given[i] = std::to_string(i + 1);
    set_names(std::move(given));
    if (!options_.decimal.empty()) {
      style_.numbers = {options_.decimal[0], true};
    } else if (expected.usual.numbers.certain) {
      style_.numbers = expected.usual.numbers;
    }
    style_.date_order = options_.date_order;
    for (const std::string& column : expected.dates) {
      if (!style_.date_order) style_.date_order = date_order_of(column, reading);
    }
    if (!style_.date_order) style_.date_order = expected.usual.date_order;
  }

  ColumnType type(std::size_t column) const override { return columns_.type(column); }
  std::vector<std::string> level_order(std::size_t column, const Reading& reading) override {
    if (!type(column).is_ordered || frame_.head(reading).empty()) return {};
    return rows_of(frame_.head(reading)[0]).level_names(column);
  }
  CellStyle style() const override { return style_; }
  std::string description() const override { return counted(names().size(), "typed column"); }

  void for_each_part(const Reading& reading, bool /*keeps_empty_rows*/,
                     const PartWork& work) override {
    frame_.for_each_wave(reading, [&](FrameSource::Wave wave) {
      std::vector<std::function<void()>> uses(wave.size());
      reading.parallel_for(wave.size(), [&](std::size_t i) {
        try {
          FrameRows rows = rows_of(wave[i]);
          uses[i] = work(rows);
        } catch (...) {
          // So that the first error in the frame is the one that is thrown.
          uses[i] = [error = std::current_exception()] { std::rethrow_exception(error); };
        }
      });
      for (const auto& use : uses) use();
    });
  }

 private:
  FrameRows rows_of(const FrameBlock& block) const {
    return {*this, columns_, block, frame_.levels(), options_.missing_values};
  }

  std::optional<DateOrder> date_order_of(const std::string& name, const Reading& reading) {
    const auto column = find_column(name);
    if (!column) return std::nullopt;
    for (const FrameBlock& block : frame_.head(reading)) {
      for (FrameRows rows = rows_of(block); rows.next();) {
        if (const auto order = date_order_in(rows.text(*column))) return order;
      }
    }
    return std::nullopt;
  }

  FrameSource& frame_;
  const FrameColumns& columns_;
  const DataOptions& options_;
  CellStyle style_;
};

}  // namespace

std::unique_ptr<Table> open_frame_table(FrameSource& frame, const Reading& reading,
                                        const Expectations& expected) {
  return std::make_unique<FrameTable>(frame, reading, expected);
}

}  // namespace wolfepack
