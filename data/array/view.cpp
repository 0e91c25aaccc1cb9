#include "data/array/view.hpp"

#include <algorithm>
#include <numeric>

#include "core/errors.hpp"
#include "core/text.hpp"
#include "data/schema.hpp"

namespace wolfepack {
namespace {

ConstBuffer borrowed(const void* values, std::uint64_t size, DType type) {
  return {{static_cast<const std::byte*>(values), size, type, Device{}}, nullptr};
}

ConstBuffer values_in(const ArrayView& view, std::uint64_t size) {
  const auto widened = [&](const auto* first) {
    return owning(std::vector<double>(first, first + size));
  };
  switch (view.element) {
    case Element::uint8: return borrowed(view.values, size, DType::u8);
    case Element::int32: return widened(static_cast<const std::int32_t*>(view.values));
    case Element::int64: return widened(static_cast<const std::int64_t*>(view.values));
    case Element::float32: return borrowed(view.values, size, DType::f32);
    case Element::float64: break;
  }
  return borrowed(view.values, size, DType::f64);
}

}  // namespace

Array array_in(const ArrayView& view, const std::string& name) {
  if (view.empty() || std::ranges::count(view.shape, 0) > 0 ||
      (view.values == nullptr && view.starts == nullptr))
    reject("there are no values in {}", name);
  constexpr std::array kTypeNames = {"uint8", "int32", "int64", "float32", "float64"};
  Array array{name,
              kTypeNames.at(static_cast<std::size_t>(view.element)),
              view.element < Element::float32,
              {view.shape.begin() + 1, view.shape.end()},
              {}};
  const std::uint64_t rows = view.shape[0];
  const std::uint64_t width = std::reduce(array.row_shape.begin(), array.row_shape.end(),
                                          std::uint64_t{1}, std::multiplies());
  if (view.starts == nullptr) {
    array.rows = {values_in(view, rows * width), rows, width};
  } else {
    const auto entries = static_cast<std::uint64_t>(std::max(view.starts[rows], 0));
    array.sparse = {borrowed(view.starts, rows + 1, DType::u32),
                    borrowed(view.indices, entries, DType::u32), values_in(view, entries), rows,
                    width};
    if (width > kMostFeatures || !array.sparse.is_sound())
      reject("the sparse starts or indices of {} are out of range", name);
  }
  check_finite(array);
  return array;
}

}  // namespace wolfepack
