#pragma once

#include "actors/schedule/messages.hpp"
#include "serialization/core_fields.hpp"

// The form on the wire of the messages about a pass.

namespace wolfepack {

template <class Archive>
void fields(Archive& archive, Item& item) {
  archive(item.number, item.portions, item.slices);
  ArchiveReader::require(item.slices >= 1 && item.slices <= kMostSlices, "too many slices");
}

template <class Archive>
void fields(Archive& archive, Slice& slice) {
  archive(slice.item, slice.index, slice.part);
  ArchiveReader::require(slice.index < slice.item.slices, "a slice lies beyond its vector");
}

template <class Archive>
void fields(Archive& archive, Merge& order) {
  archive(order.item, order.left, order.right);
  ArchiveReader::require(order.item.portions.size() > 1, "a single portion has no halves");
}

template <class Archive>
void fields(Archive& archive, Route& route) {
  archive(route.source, route.vectors, route.least_held_bytes);
  ArchiveReader::require(route.vectors.size() == kPassBuffers, "a route lacks a vector");
}

}  // namespace wolfepack
