#pragma once

#include "data/reader.hpp"

namespace wolfepack {

inline constexpr std::size_t kMostCategories = 1'000'000;
inline constexpr std::size_t kMostWords = 50'000'000;

/// Reads the tables once, to learn their columns' kinds, means, categories and words.
Inference infer_table(const Source& source, const ModelNeeds& needs, const Reading& reading);

}  // namespace wolfepack
