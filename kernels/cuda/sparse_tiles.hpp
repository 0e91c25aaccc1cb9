#pragma once

#include "kernels/backend.hpp"
#include "kernels/cuda/kernels.hpp"
#include "kernels/cuda/runtime.hpp"
#include "kernels/cuda/uploader.hpp"

namespace wolfepack::cuda {

/// The host's side of the sparse operations, which Backend documents.
class SparseTiles {
 public:
  SparseTiles(Backend& backend, const Stream& stream, Uploader& uploader)
      : backend_(backend), stream_(stream), uploader_(uploader) {}

  SparseTile place(const SparseTile& x);
  SparseTile place_stored(const CompressedRows& all, Range rows, DType type,
                          const std::function<SparseTile()>& read);
  void gather(const SparseTile& x, ConstMatrix weights, Matrix out);
  void scatter(const SparseTile& x, ConstMatrix rows, Matrix weights);
  void add_gram(const SparseTile& x, GramLayout layout, ConstMatrix rows, Matrix sums);

 private:
  void multiply(const Segments& segments, ConstMatrix in, Matrix out, Write write);
  ConstBuffer values_of(const SparseTile& x);

  Backend& backend_;
  const Stream& stream_;
  Uploader& uploader_;
};

}  // namespace wolfepack::cuda
