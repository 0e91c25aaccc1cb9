#pragma once

#include <string_view>

#include "data/labels.hpp"
#include "data/reader.hpp"

namespace wolfepack {

/// Whether the first lines of a text are "LABEL INDEX:VALUE ...".
bool looks_like_libsvm(std::string_view start);

// The steps of Reader::infer(), for files that are read on other hosts.

struct SvmSurvey {
  std::uint64_t rows = 0;
  std::uint64_t entries = 0;
  std::uint64_t least_index = 1;
  std::uint64_t most_index = 0;
  NumericLabels labels;
  /// Whether a value has more digits than float32 keeps, and whether one is too large for it.
  bool has_long_values = false;
  bool overflows_float = false;

  void add(const SvmSurvey& other);

  auto members() {
    return std::tie(rows, entries, least_index, most_index, labels, has_long_values,
                    overflows_float);
  }
};

SvmSurvey survey_libsvm(const Source& source, const ModelNeeds& needs, const Reading& reading);
/// Messages call the rows `name`.
Inference infer_libsvm(const SvmSurvey& all, const std::string& name, const ModelNeeds& needs,
                       const DataOptions& options, const Note& note);

}  // namespace wolfepack
