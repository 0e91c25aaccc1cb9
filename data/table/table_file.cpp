#include "data/table/table_file.hpp"

#include <algorithm>

#include "core/errors.hpp"
#include "data/table/layout.hpp"
#include "data/text_file.hpp"

namespace wolfepack {
namespace {

/// What all parts of one file share.
struct FileFacts {
  std::string name;
  Layout layout;
  const std::vector<std::string>& missing_values;
  /// The count of columns up to the last that has a name. A row may leave out the later cells.
  std::size_t named = 0;
};

class FileRows final : public TableRows {
 public:
  FileRows(const FileFacts& file, Records& records) : file_(file), records_(records) {}

  /// Throws InputError unless the row has a cell for each name.
  bool next() override {
    if (!records_.next()) return false;
    cells_ = records_.cells();
    if (records_.is_garbled()) {
      reject(
          "{}, line {}: a cell opens a quote and does not end where it closes; if quotes are plain "
          "text here, set data.quotes = false",
          file_.name, records_.line());
    }
    // Unnamed columns at the end are a writer's trailing separators, unless they hold something.
    if (cells_.size() >= file_.named &&
        std::ranges::all_of(cells_.subspan(file_.named), &std::string_view::empty))
      return true;
    reject(
        "{}, line {}: the row has {}, but the header has {}; the table was read with {}, which "
        "data.separator and data.header can change",
        file_.name, records_.line(), counted(cells_.size(), "cell"), counted(file_.named, "name"),
        describe(file_.layout));
  }

  std::string_view text(std::size_t column) override { return cells_[column]; }

  double number(std::size_t column) override {
    const NumberStyle& style = file_.layout.style.numbers;
    return is_listed(cells_[column], file_.missing_values, style)
               ? NAN
               : number_in(cells_[column], style);
  }

  bool is_missing(std::size_t column) override {
    return means_missing(cells_[column], file_.missing_values, file_.layout.style.numbers);
  }

  CellPlace place(std::size_t column) const override {
    return {fmt::format("{}, line {}", file_.name, records_.line()), column,
            file_.layout.names[column]};
  }

 private:
  const FileFacts& file_;
  Records& records_;
  std::span<const std::string_view> cells_;
};

class TableFile final : public Table {
 public:
  TableFile(const Input& input, const Encoding& encoding, const DataOptions& options,
            const Expectations& expected)
      : Table(input.name),
        text_(input, encoding),
        facts_{input.name, find_layout(text_.head(), input.name, options, expected),
               options.missing_values} {
    text_.skip_lines(facts_.layout.last_header_line);
    set_names(facts_.layout.names);
    for (std::size_t i = 0; i < names().size(); ++i) {
      if (!names()[i].empty()) facts_.named = i + 1;
    }
  }

  Format format() const override {
    return facts_.layout.dialect.separator == '\t' ? Format::tsv : Format::csv;
  }
  CellStyle style() const override { return facts_.layout.style; }
  std::string description() const override { return describe(facts_.layout); }

  void for_each_part(const Reading& reading, bool keeps_empty_rows, const PartWork& work) override {
    const Dialect dialect = facts_.layout.dialect;
    const auto work_on_block = [&](const TextBlock& block) {
      Records records(block.text, block.first_line, dialect);
      if (keeps_empty_rows) records.keep_empty_rows();
      FileRows rows(facts_, records);
      auto use = work(rows);
      return std::pair(std::move(use), records.empty_rows());
    };
    text_.for_each_block([&](std::string_view text) { return whole_records(text, dialect); },
                         reading, work_on_block,
                         [&](auto& result) {
                           result.first();
                           empty_rows_ += result.second;
                         });
  }

  void note_reading(const Note& note) const override {
    text_.note_encoding(note);
    if (empty_rows_ == 0) return;
    note(as_info("empty_rows", "Left out {} of {} with every cell empty",
                 counted(empty_rows_, "row"), name()));
  }

 private:
  std::string advice_on_names() const override {
    if (text_.encoding() == "UTF-8") return {};
    return fmt::format("; the file was read as {}, which data.encoding can change",
                       printable(text_.encoding()));
  }

  TextFile text_;
  FileFacts facts_;
  std::uint64_t empty_rows_ = 0;
};

}  // namespace

std::unique_ptr<Table> open_table_file(const Input& input, const Encoding& encoding,
                                       const DataOptions& options, const Expectations& expected) {
  return std::make_unique<TableFile>(input, encoding, options, expected);
}

}  // namespace wolfepack
