#include "kernels/sort.hpp"

#include <hwy/contrib/sort/vqsort.h>

namespace wolfepack {
namespace {

const hwy::Sorter& sorter() {
  thread_local const hwy::Sorter own;
  return own;
}

}  // namespace

void sort_integers(std::span<std::uint32_t> keys) {
  sorter()(keys.data(), keys.size(), hwy::SortAscending());
}
void sort_integers(std::span<std::uint64_t> keys) {
  sorter()(keys.data(), keys.size(), hwy::SortAscending());
}

}  // namespace wolfepack
