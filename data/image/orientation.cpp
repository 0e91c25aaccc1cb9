#include <libexif/exif-data.h>

#include <algorithm>
#include <memory>

#include "data/image/image.hpp"

namespace wolfepack {
namespace {

/// From 1, which is upright, to 8.
int orientation_in(std::string_view exif) {
  const std::unique_ptr<ExifData, decltype(&exif_data_unref)> data(
      exif_data_new_from_data(reinterpret_cast<const unsigned char*>(exif.data()), exif.size()),
      exif_data_unref);
  const ExifEntry* entry =
      data ? exif_content_get_entry(data->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION) : nullptr;
  if (entry == nullptr || entry->format != EXIF_FORMAT_SHORT || entry->size < 2) return 1;
  return exif_get_short(entry->data, exif_data_get_byte_order(data.get()));
}

}  // namespace

Image upright(Image image, std::string_view exif) {
  const int orientation = exif.empty() ? 1 : orientation_in(exif);
  if (orientation < 2 || orientation > 8) return image;
  const auto [height, width, channels, is_deep] = image.shape;
  const std::uint64_t bytes = image.shape.pixel_bytes();
  const bool transposes = orientation >= 5;
  // Whether the stored rows, and the stored columns, are taken from their far end.
  const bool from_bottom =
      orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  const bool from_right =
      orientation == 2 || orientation == 3 || orientation == 7 || orientation == 8;
  Image turned{transposes ? ImageShape{width, height, channels, is_deep} : image.shape,
               image.values};
  for (std::uint64_t pixel = 0; pixel * bytes < turned.values.size(); ++pixel) {
    std::uint64_t y = pixel / turned.shape.width;
    std::uint64_t x = pixel % turned.shape.width;
    if (transposes) std::swap(y, x);
    const std::uint64_t source =
        (from_bottom ? height - 1 - y : y) * width + (from_right ? width - 1 - x : x);
    std::copy_n(&image.values[source * bytes], bytes, &turned.values[pixel * bytes]);
  }
  return turned;
}

}  // namespace wolfepack
