#include "core/buffer.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <cstring>

#include "core/errors.hpp"
#include "core/names.hpp"
#include "core/text.hpp"

namespace wolfepack {

void fail_on(DType type) { fail("an operation cannot take values of type {}", name_of(type)); }

std::shared_ptr<std::byte> allocate_host(std::size_t bytes) {
  // Large blocks bypass malloc, whose per-thread arenas would keep them after they are freed.
  constexpr std::size_t kLarge = 128 << 10;
  constexpr std::size_t kCacheLine = 64;
  if (bytes < kLarge) {
    if (void* block = std::aligned_alloc(kCacheLine, round_up(bytes + 1, kCacheLine))) {
      return {static_cast<std::byte*>(block), std::free};
    }
  } else {
    void* block = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (block != MAP_FAILED) {
      madvise(block, bytes, MADV_HUGEPAGE);
      return {static_cast<std::byte*>(block), [bytes](std::byte* start) { munmap(start, bytes); }};
    }
  }
  fail("the host is out of memory: it has no room for another {}", byte_count(bytes));
}

Buffer host_buffer(DType type, std::size_t size) {
  auto memory = allocate_host(size * size_of(type));
  return {{memory.get(), size, type, Device{}}, std::move(memory)};
}

Buffer host_buffer(DType type, const std::vector<double>& values) {
  Buffer buffer = host_buffer(type, values.size());
  const auto fill = [&]<class T>(T) {
    std::ranges::transform(values, buffer.as<T>(), [](double v) { return static_cast<T>(v); });
  };
  type == DType::u8 ? fill(std::uint8_t{}) : with_real(type, fill);
  return buffer;
}

double half_to_double(std::uint16_t bits) {
  const int exponent = (bits >> 10) & 0x1f;
  const int fraction = bits & 0x3ff;
  double magnitude = std::ldexp(fraction + (exponent > 0 ? 1024 : 0), std::max(exponent, 1) - 25);
  if (exponent == 0x1f) magnitude = fraction == 0 ? INFINITY : NAN;
  return (bits & 0x8000) != 0 ? -magnitude : magnitude;
}

bool are_finite(ConstSpan values) {
  return values.empty() || !is_real(values.type) || with_real(values.type, [&]<class T>(T) {
           return std::ranges::all_of(std::span(values.as<T>(), values.size),
                                      [](T value) { return std::isfinite(value); });
         });
}

std::vector<double> to_doubles(ConstSpan values) {
  if (is_real(values.type) && !values.empty()) {
    assert(values.device.is_host());
    return with_real(values.type, [&]<class T>(T) {
      return std::vector<double>(values.as<T>(), values.as<T>() + values.size);
    });
  }
  std::vector<double> result(values.size);
  for (std::size_t i = 0; i < values.size; ++i) result[i] = value_at(values, i);
  return result;
}

}  // namespace wolfepack
