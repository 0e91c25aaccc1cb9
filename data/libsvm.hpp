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

  void add(const SvmSurvey& other);
};

SvmSurvey survey_libsvm(const Source& source, const ModelNeeds& needs, const Reading& reading);
/// Messages call the rows `name`.
Inference infer_libsvm(const SvmSurvey& all, const std::string& name, const ModelNeeds& needs,
                       const DataOptions& options, const Note& note);

}  // namespace wolfepack
