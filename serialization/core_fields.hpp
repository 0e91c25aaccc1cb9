#pragma once

#include <algorithm>

#include "core/errors.hpp"
#include "core/objective.hpp"
#include "core/optimizer.hpp"
#include "serialization/archive.hpp"

// The archived form of the contracts' types. Checkpoints hold some of them, so a change here may
// need a new format version.

namespace wolfepack {

template <class Archive>
void fields(Archive& archive, Range& range) {
  archive(range.begin, range.end);
  ArchiveReader::require(range.begin <= range.end, "a range runs backwards");
}

template <class Archive>
void fields(Archive& archive, SparseRows& rows) {
  archive(rows.indices, rows.values);
  ArchiveReader::require(
      rows.empty() ||
          (rows.indices.type == DType::u32 && is_real(rows.values.type) &&
           rows.values.size % rows.indices.size == 0 &&
           std::ranges::adjacent_find(rows.ids(), std::greater_equal()) == rows.ids().end()),
      "sparse rows are out of order or shape");
}

template <class Archive>
void fields(Archive& archive, Request& request) {
  archive(request.kind, request.topic, request.split, request.round, request.step, request.version,
          request.order.key, request.positions, request.noise, request.local_steps,
          request.local_rate);
}

template <class Archive>
void fields(Archive& archive, Point& point) {
  archive(point.parameters, point.constants, point.rows);
}

template <class Archive>
void fields(Archive& archive, Pass& pass) {
  archive(pass.request, pass.point, pass.portions);
}

template <class Archive>
void fields(Archive& archive, Sum& sum) {
  archive(sum.scalars, sum.dense, sum.sparse);
}

template <class Archive>
void fields(Archive& archive, Failure& failure) {
  archive(failure.sentence, failure.blame);
}

template <class Archive>
void fields(Archive& archive, Preconditioner::Block& block) {
  archive(block.slice.offset, block.slice.rows, block.slice.cols, block.factor, block.by_row);
}

template <class Archive>
void fields(Archive& archive, Setup& setup) {
  archive(setup.start, setup.preconditioner.blocks, setup.diagonal.blocks, setup.baseline_loss);
}

template <class Archive>
void fields(Archive& archive, OptimizerState& state) {
  archive(state.numbers, state.vectors);
}

template <class Archive>
void fields(Archive& archive, Staleness& staleness) {
  archive(staleness.mean, staleness.most, staleness.dropped);
}

template <class Archive>
void fields(Archive& archive, Iteration& record) {
  archive(record.stage, record.iteration, record.evaluations, record.seconds, record.objective,
          record.gradient_norm, record.step, record.validation_loss, record.staleness);
}

}  // namespace wolfepack
