#include "data/source.hpp"

#include <algorithm>

#include "core/errors.hpp"
#include "data/array/header.hpp"
#include "data/array/view.hpp"
#include "data/frame/frame_source.hpp"
#include "data/image/folder.hpp"
#include "data/libsvm.hpp"

namespace wolfepack {

namespace fs = std::filesystem;
namespace {

/// Knows common unsupported formats by their first bytes, and tells the user what to do instead.
void refuse_foreign(std::string_view start, const std::string& name) {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 8> kForeign = {
      {{"PK\x03\x04",
        "a zip, .xlsx or .npz file; save a sheet as CSV, or each array with numpy.save"},
       {"\xd0\xcf\x11\xe0", "an Excel workbook; save the sheet as CSV"},
       {"ARROW1",
        "an Arrow or Feather file; read it in Python, and pass the frame as "
        "wolfepack.train(data=frame)"},
       {"\x89HDF", "an HDF5 file; save each array with numpy.save"},
       {"BZh9", "packed with bzip2; unpack it, or use gzip"},
       {"\xfd"
        "7zXZ",
        "packed with xz; unpack it, or use gzip"},
       {"\x28\xb5\x2f\xfd", "packed with zstd; unpack it, or use gzip"},
       {"WOLFMODL", "a model, not data"}}};
  for (const auto& [magic, what] : kForeign) {
    if (start.starts_with(magic)) reject("{} is {}", name, what);
  }
}

Format recognise(const Input& input, const Encoding& encoding) {
  std::error_code ignored;
  if (fs::is_directory(input.path, ignored)) return Format::images;
  std::string start;
  ByteStream(input).append_to(start, 1 << 16);
  if (start.empty()) reject("{} is empty", input.name);
  if (is_npy(start)) return Format::npy;
  if (is_idx(start)) return Format::idx;
  if (is_image_file(start)) return Format::images;
  refuse_foreign(start, input.name);
  return looks_like_libsvm(to_utf8(start, encoding)) ? Format::libsvm : Format::csv;
}

bool is_parquet(const Input& input) {
  std::error_code ignored;
  if (!fs::is_regular_file(input.path, ignored) || input.is_pipe()) return false;
  std::string start;
  ByteStream bytes(input);
  bytes.append_to(start, 5);
  // A header may start with the magic too, but goes on as text.
  return start.starts_with("PAR1") && start.size() == 5 &&
         static_cast<std::uint8_t>(start[4]) < ' ' && start[4] != '\t' && start[4] != '\n' &&
         start[4] != '\r';
}

/// Parquet that is partitioned into folders such as year=2024 has that column only in their names.
void refuse_partitions(const fs::path& folder) {
  if (folder.filename().string().find('=') == std::string::npos) return;
  std::error_code ignored;
  for (const auto& entry : fs::recursive_directory_iterator(folder, ignored)) {
    if (entry.path().extension() != ".parquet") continue;
    reject(
        "{0} is Parquet that is partitioned by a column; in Python, pass "
        "duckdb.read_parquet('{0}/**/*.parquet', hive_partitioning=True) as the data",
        folder.parent_path().string());
  }
}

/// A folder of Parquet files, as Spark and Dask write a table, stands for those files.
std::vector<fs::path> with_parts_listed(const std::vector<fs::path>& paths) {
  std::vector<fs::path> all;
  for (const fs::path& path : paths) {
    std::vector<fs::path> parts;
    std::error_code ignored;
    for (const auto& entry : fs::directory_iterator(path, ignored)) {
      refuse_partitions(entry.path());
      if (entry.path().extension() == ".parquet") parts.push_back(entry.path());
    }
    std::ranges::sort(parts);
    if (parts.empty()) parts = {path};
    all.insert(all.end(), parts.begin(), parts.end());
  }
  return all;
}

/// A folder stands for its files, whose names may change when its table is written again.
std::string place_of(const SourcePaths& paths) {
  std::string place;
  for (const auto* some : {&paths.rows, &paths.labels, &paths.weights}) {
    for (const fs::path& path : *some) {
      const Input input(path);
      std::error_code ignored;
      place += (place.empty() ? "" : ", ") +
               (input.is_pipe() ? input.name : fs::weakly_canonical(path, ignored).string());
    }
  }
  return place;
}

std::shared_ptr<FrameSource> parquet_frame(const Input& input, const OpenParquet& open_parquet) {
  if (!open_parquet) {
    reject(
        "{} is a Parquet file, which only the Python package reads: pip install "
        "'wolfepack[parquet]', and pass its path as wolfepack.train(data=...) or to a model's "
        "predict",
        input.name);
  }
  return std::make_shared<FrameSource>(
      Frame{std::bind_front(open_parquet, input.path), input.name});
}

std::vector<Array> read_companions(const std::vector<fs::path>& paths, Source& source,
                                   const Cache& cache) {
  if (!paths.empty() && !is_array(source.format)) {
    reject(
        "{} is not needed, since {} is not an IDX or NPY file, and holds its own labels and "
        "weights",
        paths[0].string(), source.name);
  }
  if (!paths.empty() && paths.size() != source.arrays.size()) {
    reject("there are {} of rows, but {} of their labels or weights",
           counted(source.arrays.size(), "file"), paths.size());
  }
  std::vector<Array> arrays;
  for (const fs::path& path : paths) {
    Input input(path);
    input.keep(cache);
    arrays.push_back(read_array(source.files.emplace_back(input), cache));
  }
  return arrays;
}

}  // namespace

Source source_in_memory(const ArrayView& rows, const ArrayView& labels, const ArrayView& weights) {
  if (labels.starts != nullptr || weights.starts != nullptr)
    reject("labels and weights must be dense");
  Source source{.name = "the data", .arrays = {array_in(rows, "the data")}};
  if (!labels.empty()) source.labels = {array_in(labels, "the label array")};
  if (!weights.empty()) source.weights = {array_in(weights, "the weight array")};
  return source;
}

Source source_of(Frame frame) {
  if (!frame.open) reject("the frame has no stream");
  Input input("");
  input.name = frame.name;
  input.frame = std::make_shared<FrameSource>(std::move(frame));
  return {Format::csv, input.name, input.name, {input}};
}

Source open_source(const SourcePaths& paths, std::optional<Format> format, bool read_once,
                   const Cache& cache, const Encoding& encoding, const OpenParquet& open_parquet) {
  Source source;
  const std::vector<fs::path> files = with_parts_listed(paths.rows);
  for (const fs::path& path : files) {
    Input input(path);
    if (!read_once || !format || is_array(*format)) input.keep(cache);
    if (is_parquet(input)) input.frame = parquet_frame(input, open_parquet);
    const Format own = input.frame ? Format::csv : format ? *format : recognise(input, encoding);
    if (source.name.empty()) {
      source = {own, input.name};
    } else if (own != source.format && !(is_array(own) && is_array(source.format))) {
      reject("{} is {}, but {} is {}; one data set has one format", source.name,
             name_of(source.format), input.name, name_of(own));
    }
    if (own == Format::images) {
      list_images(input, source);
    } else {
      source.files.push_back(input);
    }
    if (is_array(own)) source.arrays.push_back(read_array(input, cache));
  }
  if (files.size() > 1) source.name += " and " + counted(files.size() - 1, "more file");
  source.place = place_of(paths);
  source.labels = read_companions(paths.labels, source, cache);
  source.weights = read_companions(paths.weights, source, cache);
  return source;
}

}  // namespace wolfepack
