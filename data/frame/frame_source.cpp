#include "data/frame/frame_source.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cstring>
#include <map>
#include <utility>

#include "core/errors.hpp"
#include "data/frame/arrow_column.hpp"
#include "data/scratch.hpp"

namespace wolfepack {
namespace {

constexpr std::size_t kBlocksInAWave = 16;
// A block stays in the second-level cache.
constexpr std::uint64_t kBlockCells = 1 << 15;
constexpr std::uint64_t kLeastBlockRows = 16;
// Thousands of shards may be kept at once.
constexpr std::size_t kMostKeptInMemory = 4 << 10;

/// An empty struct for a producer to fill. Whatever it then holds is released with it.
template <class Struct>
std::shared_ptr<Struct> make_arrow() {
  return {new Struct{}, [](Struct* held) {
            if (held->release != nullptr) held->release(held);
            delete held;
          }};
}

/// Metadata is a count, and then each key and value behind its length.
std::string_view metadata_value(const char* metadata, std::string_view key) {
  const auto take_count = [&] {
    std::int32_t count = 0;
    std::memcpy(&count, std::exchange(metadata, metadata + sizeof count), sizeof count);
    return static_cast<std::size_t>(count);
  };
  const auto take_text = [&] {
    const std::size_t length = take_count();
    return std::string_view(std::exchange(metadata, metadata + length), length);
  };
  for (std::size_t left = metadata != nullptr ? take_count() : 0; left > 0; --left) {
    const bool is_wanted = take_text() == key;
    const std::string_view value = take_text();
    if (is_wanted) return value;
  }
  return {};
}

/// What pandas says of the columns that came from it. It knows categories that Parquet has turned
/// back into plain numbers.
std::map<std::string, ColumnHint> pandas_hints(const ArrowSchema& schema) try {
  std::map<std::string, ColumnHint> hints;
  const auto notes = nlohmann::json::parse(metadata_value(schema.metadata, "pandas"));
  for (const auto& column : notes.at("columns")) {
    if (!column.at("field_name").is_string()) continue;
    hints[column.at("field_name")] =
        column.at("pandas_type") == "categorical" ? ColumnHint::category : ColumnHint::none;
  }
  for (const auto& index : notes.at("index_columns")) {
    if (index.is_string()) hints[index] = ColumnHint::index;
  }
  return hints;
} catch (const nlohmann::json::exception&) {
  return {};
}

FrameSource::Columns columns_in(const ArrowSchema& schema) {
  FrameSource::Columns columns;
  const auto from_pandas = pandas_hints(schema);
  for (const ArrowSchema* field : std::span(schema.children, schema.n_children)) {
    const std::string name = field->name != nullptr ? field->name : "";
    ColumnHint hint = field->dictionary != nullptr ? ColumnHint::category : ColumnHint::none;
    if (const auto known = from_pandas.find(name); known != from_pandas.end()) hint = known->second;
    // Other libraries keep an index that has no name, but not the metadata that explains it.
    if (name.starts_with("__index_level_") || name == "__null_dask_index__")
      hint = ColumnHint::index;
    if (!is_readable(*field) && hint != ColumnHint::index) hint = ColumnHint::unreadable;
    columns.names.emplace_back(trimmed(name));
    columns.hints.push_back(hint);
  }
  return columns;
}

}  // namespace

void FrameSource::check(int status) const {
  if (status == 0) return;
  const char* reason = stream_->get_last_error(stream_.get());
  const std::string_view text = reason != nullptr ? reason : "its library gives no reason";
  reject("cannot read {}: {}", name(), without_controls(text.substr(0, text.find('\n'))));
}

void FrameSource::check_not_spent() const {
  if (is_spent()) fail("{} has already been read, in whole or in part", name());
}

const FrameSource::Columns& FrameSource::columns() {
  if (!columns_.names.empty()) return columns_;
  check_not_spent();
  frame_.open((stream_ = make_arrow<ArrowArrayStream>()).get());
  if (stream_->release == nullptr) reject("{} has already been read", name());
  check(stream_->get_schema(stream_.get(), (schema_ = make_arrow<ArrowSchema>()).get()));
  if (schema_->format != std::string_view("+s") || schema_->n_children == 0)
    reject("{} is no table: it has no named columns", name());
  if (std::cmp_greater(schema_->n_children, kMostColumns)) {
    reject("{} has {}, but a table may have up to {}; pass it as an array", name(),
           counted(schema_->n_children, "column"), grouped(kMostColumns));
  }
  return columns_ = columns_in(*schema_);
}

bool FrameSource::next_batch() {
  while (unread_.empty() && !has_ended_) {
    check(stream_->get_next(stream_.get(), (batch_ = make_arrow<ArrowArray>()).get()));
    has_ended_ = batch_->release == nullptr;
    if (has_ended_) break;
    if (batch_->n_children != schema_->n_children)
      reject("a batch of {} does not fit its schema", name());
    unread_ = {static_cast<std::uint64_t>(batch_->offset),
               static_cast<std::uint64_t>(batch_->offset + batch_->length)};
  }
  return !has_ended_;
}

std::vector<FrameBlock> FrameSource::next_wave(const Reading& reading) {
  struct Piece {
    std::shared_ptr<ArrowArray> batch;
    Range rows;
    std::uint64_t rows_before;
  };
  const std::size_t width = columns().names.size();
  std::vector<Piece> pieces;
  while (pieces.size() < kBlocksInAWave && next_batch()) {
    const std::uint64_t rows =
        std::min(unread_.size(), std::max(kLeastBlockRows, kBlockCells / width));
    pieces.push_back({batch_, {unread_.begin, unread_.begin + rows}, rows_});
    unread_.begin += rows;
    rows_ += rows;
  }
  std::vector<FrameBlock> wave(pieces.size());
  reading.parallel_for(pieces.size(), [&](std::size_t i) {
    const auto& [batch, rows, rows_before] = pieces[i];
    BlockWriter out(width);
    for (std::size_t column = 0; column < width; ++column)
      add_column(*schema_->children[column], *batch->children[column], rows, out);
    wave[i] = out.finish({rows_before, rows_before + rows.size()});
  });
  return wave;
}

FrameSource::Wave FrameSource::head(const Reading& reading) {
  check_not_spent();
  try {
    if (blocks_.empty()) blocks_ = next_wave(reading);
  } catch (...) {
    is_spent_ = true;
    throw;
  }
  return Wave(blocks_).first(std::min(blocks_.size(), kBlocksInAWave));
}

void FrameSource::for_each_wave(const Reading& reading, const std::function<void(Wave)>& visit) {
  for (Wave rest = blocks_; is_kept_ && !rest.empty();) {
    const Wave wave = rest.first(std::min(rest.size(), kBlocksInAWave));
    rest = rest.subspan(wave.size());
    visit(wave);
    reading.progress(static_cast<double>(wave.back().rows.end) / static_cast<double>(rows_));
  }
  if (is_kept_) return;
  head(reading);
  is_spent_ = true;
  for (; !blocks_.empty(); blocks_ = next_wave(reading)) {
    visit(blocks_);
    reading.progress(0);
    blocks_.clear();
  }
  // The stream may hold a file open, or all of the frame in memory.
  batch_.reset();
  schema_.reset();
  stream_.reset();
}

void FrameSource::keep(const Reading& reading) {
  if (is_kept_) return;
  ScratchWriter out(reading.cache, kMostKeptInMemory);
  std::vector<std::pair<Range, std::size_t>> sizes;
  for_each_wave(reading, [&](Wave wave) {
    for (const FrameBlock& block : wave) {
      out.write(block.words.data, block.words.bytes());
      sizes.emplace_back(block.rows, block.words.size);
    }
  });
  const ConstBuffer all = out.finish(DType::u64);
  for (std::size_t first = 0; const auto& [rows, words] : sizes)
    blocks_.push_back({rows, all.slice(std::exchange(first, first + words), words)});
  is_kept_ = true;
  is_spent_ = false;
}

}  // namespace wolfepack
