#include "optim/scaler.hpp"

#include "kernels/triangular.hpp"

namespace wolfepack {

Scaler::Scaler(Backend& backend, Scaling scaling)
    : backend_(&backend), scaling_(std::move(scaling)) {
  if (is_diagonal()) inverse_ = scaling_;
  for (Scaling::Block& block : inverse_.blocks) {
    std::vector<double> inverses = to_doubles(on_host(backend, block.scales));
    for (double& value : inverses) value = 1 / value;
    block.scales = on_device(backend, host_buffer(block.scales.type, inverses));
  }
  for (Scaling::Block& block : scaling_.blocks) {
    block.scales = on_device(backend, block.scales);
    block.triangle = on_device(backend, block.triangle);
  }
}

Scaler Scaler::by_factors(Backend& backend, const ConstBuffer& factors) {
  Scaling scaling;
  if (!factors.empty()) scaling.blocks.push_back({{0, 1, factors.size}, factors});
  return Scaler(backend, std::move(scaling));
}

ConstBuffer Scaler::map(const Scaling& by, const ConstBuffer& vector, bool transposed) const {
  if (is_identity()) return vector;
  const Buffer out = backend_->allocate(vector.type, vector.size);
  std::size_t done = 0;
  const auto copy_up_to = [&](std::size_t end) {
    backend_->copy(vector.subspan(done, end - done), out.subspan(done, end - done));
  };
  for (const auto& [slice, scales, by_row, triangle] : by.blocks) {
    copy_up_to(slice.offset);
    if (triangle.empty()) {
      scale(*backend_, slice.of(vector), scales, by_row, slice.of(out));
    } else {
      (transposed ? times_lower_transposed : times_lower)(
          *backend_, slice.of(vector), triangle.matrix(slice.cols, slice.cols), slice.of(out));
    }
    done = slice.offset + slice.size();
  }
  copy_up_to(vector.size);
  return out;
}

}  // namespace wolfepack
