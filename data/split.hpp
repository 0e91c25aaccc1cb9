#pragma once

#include "data/examples_writer.hpp"

// Which rows are held out. It follows from the rows, the seed and these options alone.

namespace wolfepack {

enum class SplitBy : std::uint8_t {
  /// Each class, if there are any, gives its share.
  rows,
  /// Rows with one key stay together.
  groups,
  /// The rows that are held out have later keys than all that are trained on.
  time,
};

struct SplitOptions {
  SplitBy by = SplitBy::rows;
  std::size_t classes = 0;
  std::uint64_t seed = 0;
};

// Both write the rows that stay for training, and then those for validation, in their own order.

/// Holds out about `fraction` of the rows. Each class keeps at least one, unless they have keys.
void write_split(const Examples& examples, const SplitOptions& options, double fraction,
                 CacheWriter& writer, const Cache& cache);

/// Holds out one of `folds` near-equal parts. By time there is one part more, and fold k trains on
/// the parts up to k and validates on the next. Throws InputError if either set would be empty.
void write_fold(const Examples& examples, const SplitOptions& options, std::size_t fold,
                std::size_t folds, CacheWriter& writer, const Cache& cache);

}  // namespace wolfepack
