#pragma once

#include <algorithm>

#include "core/errors.hpp"
#include "core/objective.hpp"
#include "core/rows.hpp"
#include "serialization/archive.hpp"

// The form of the contracts' types on the wire. No file holds these, so they may change freely.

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
  // The shard is left out, since each worker sets it in Summand::portion_of().
  archive(request.kind.name, request.split, request.order.key, request.positions, request.round);
  for (std::uint64_t& number : request.kind.numbers) archive(number);
  for (ConstBuffer& buffer : request.kind.buffers) archive(buffer);
}

template <class Archive>
void fields(Archive& archive, Sum& sum) {
  // So few values are cheaper within the message than as a buffer after it.
  std::vector<double> scalars = to_doubles(sum.scalars);
  archive(scalars, sum.dense, sum.sparse, sum.answers);
  if constexpr (std::same_as<Archive, ArchiveReader>) sum.scalars = owning(std::move(scalars));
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

}  // namespace wolfepack
