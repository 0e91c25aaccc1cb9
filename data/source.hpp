#pragma once

#include <optional>

#include "data/array/array.hpp"
#include "data/schema.hpp"
#include "data/text_encoding.hpp"
#include "wolfepack/array_view.hpp"
#include "wolfepack/frame.hpp"

namespace wolfepack {

/// The files that a job names for one data set.
struct SourcePaths {
  std::vector<std::filesystem::path> rows;
  std::vector<std::filesystem::path> labels = {};
  std::vector<std::filesystem::path> weights = {};
};

/// One data set, recognised but not yet read.
struct Source {
  Format format = Format::npy;
  /// What messages call the data set.
  std::string name;
  /// Its absolute paths, for the cache's listing.
  std::string place = {};
  /// Every file that it is read from.
  std::vector<Input> files = {};
  /// The folder that holds each image.
  std::vector<std::string> image_classes = {};
  /// Files in the images' folders that are not images.
  std::vector<std::string> skipped = {};
  /// Arrays have their labels and weights apart: none, or one array for each.
  std::vector<Array> arrays = {};
  std::vector<Array> labels = {};
  std::vector<Array> weights = {};
};

/// The views must outlive the result. Throws InputError.
Source source_in_memory(const ArrayView& rows, const ArrayView& labels = {},
                        const ArrayView& weights = {});

Source source_of(Frame frame);

/// See HostOptions::open_parquet.
using OpenParquet = std::function<void(const std::filesystem::path&, ArrowArrayStream*)>;

/// A pipe is first copied to a file, unless `read_once` and its format is given. Throws InputError.
Source open_source(const SourcePaths& paths, std::optional<Format> format, bool read_once,
                   const Cache& cache, const Encoding& encoding = {},
                   const OpenParquet& open_parquet = {});

}  // namespace wolfepack
