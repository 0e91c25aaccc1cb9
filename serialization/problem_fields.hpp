#pragma once

#include "model/fit_options.hpp"
#include "model/own/user_objective.hpp"
#include "serialization/core_fields.hpp"
#include "serialization/model_fields.hpp"

// What a trainer sends its nodes of its problem. No file holds these.

namespace wolfepack {

template <class Archive>
void fields(Archive& archive, FitOptions& options) {
  archive(options.l2, options.standardized, options.precondition, options.seed, options.l1,
          options.intercept, options.numbers, options.exclusive, options.needs_scales);
}

template <class Archive>
void fields(Archive& archive, UserTerms& terms) {
  archive(terms.type, terms.parameters, terms.outputs, terms.rows, terms.id, terms.l2,
          terms.residuals_per_row, terms.loss, terms.loss_scale);
}

template <class Archive>
void fields(Archive& archive, DenseRows& rows) {
  archive(rows.values, rows.count, rows.width);
  ArchiveReader::require(rows.values.size == rows.count * rows.width,
                         "rows do not fit their shape");
}

template <class Archive>
void fields(Archive& archive, CompressedRows& rows) {
  archive(rows.starts, rows.indices, rows.values, rows.count, rows.width, rows.all_ones);
  ArchiveReader::require(rows.is_sound(), "sparse rows do not fit their shape");
}

template <class Archive>
void fields(Archive& archive, Examples& examples) {
  archive(examples.inputs, examples.input_scale, examples.targets, examples.weights,
          examples.sparse, examples.offsets);
}

}  // namespace wolfepack
