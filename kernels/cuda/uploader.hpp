#pragma once

#include <map>

#include "core/buffer.hpp"
#include "kernels/backend.hpp"
#include "kernels/cuda/staging.hpp"

namespace wolfepack::cuda {

/// Arrays that travel together: in one copy, to one block of memory.
using Arrays = std::vector<ConstBuffer>;

/// Says what some arrays were made from.
struct Origin {
  /// They are kept, so that their addresses cannot come to mean other data.
  Arrays sources;
  /// Tells apart what was made from the same sources.
  std::vector<std::uint64_t> details = {};
};

/// Brings one backend's data to its GPU.
class Uploader {
 public:
  /// `budget` is for all the data that stays on this GPU, whichever backend brought it.
  Uploader(Backend& backend, Staging& staging, std::uint64_t budget)
      : backend_(backend), staging_(staging), budget_(budget) {}

  /// Copies for the next few operations, in recycled memory.
  Arrays upload(const Arrays& arrays);
  /// The same for a list of rows. A step uses one list several times, and it is sent once.
  ConstSpan upload(std::span<const std::uint32_t> indices);
  /// Copies of what `make` returns, which stay while any backend that has asked for them does.
  /// Null if `most_bytes` more would not fit.
  const Arrays* resident(const Origin& origin, std::uint64_t most_bytes,
                         const std::function<Arrays()>& make);

  struct Resident;

 private:
  Arrays upload_to(const Buffer& memory, const Arrays& arrays);

  Backend& backend_;
  Staging& staging_;
  std::uint64_t budget_;
  std::map<std::vector<std::uint64_t>, std::shared_ptr<const Resident>> known_;
  std::vector<std::uint32_t> last_indices_;
  ConstBuffer last_indices_copy_;
};

}  // namespace wolfepack::cuda
