#include <png.h>
#include <turbojpeg.h>

#include <memory>

#include "core/errors.hpp"
#include "core/text.hpp"
#include "data/image/image.hpp"

namespace wolfepack {
namespace {

constexpr std::string_view kPngMagic = "\x89PNG\r\n\x1a\n";
constexpr std::string_view kJpegMagic = "\xff\xd8\xff";

[[noreturn]] void reject_image(const std::string& name, std::string_view reason) {
  reject("cannot read the image {}: {}", name, printable(reason));
}

ImageShape checked(ImageShape shape, const std::string& name) {
  if (shape.values() == 0) reject_image(name, "it has no pixels");
  if (shape.height * shape.width <= kMostPixels) return shape;
  reject("the image {} has {} x {} pixels, but the limit is {}", name, shape.height, shape.width,
         grouped(kMostPixels));
}

/// With no `channels`, only the header is read.
Image read_png(std::string_view file, const std::string& name, std::uint64_t channels) {
  png_image png{};
  png.version = PNG_IMAGE_VERSION;
  const std::unique_ptr<png_image, decltype(&png_image_free)> cleanup(&png, png_image_free);
  if (png_image_begin_read_from_memory(&png, file.data(), file.size()) == 0)
    reject_image(name, png.message);
  Image image{
      checked({png.height, png.width, (png.format & PNG_FORMAT_FLAG_COLOR) != 0 ? 3U : 1U}, name),
      {}};
  if (channels == 0) return image;
  image.shape.channels = channels;
  image.values.resize(image.shape.values());
  png.format = channels == 3 ? PNG_FORMAT_RGB : PNG_FORMAT_GRAY;
  png.flags |= PNG_IMAGE_FLAG_16BIT_sRGB;  // Else 16-bit values count as linear light.
  const png_color white{255, 255, 255};
  if (png_image_finish_read(&png, &white, image.values.data(), 0, nullptr) == 0)
    reject_image(name, png.message);
  return image;
}

Image read_jpeg(std::string_view file, const std::string& name, std::uint64_t channels) {
  const std::unique_ptr<void, decltype(&tjDestroy)> decoder(tjInitDecompress(), tjDestroy);
  if (!decoder) throw std::bad_alloc();
  const auto* bytes = reinterpret_cast<const unsigned char*>(file.data());
  int width = 0;
  int height = 0;
  int sampling = 0;
  int colours = 0;
  // TurboJPEG also reports failure for a rare subsampling that it cannot name, but can decode.
  if (tjDecompressHeader3(decoder.get(), bytes, file.size(), &width, &height, &sampling,
                          &colours) != 0 &&
      width == 0) {
    reject_image(name, tjGetErrorStr2(decoder.get()));
  }
  Image image{checked({static_cast<std::uint64_t>(height), static_cast<std::uint64_t>(width),
                       colours == TJCS_GRAY ? 1U : 3U},
                      name),
              {}};
  if (channels == 0) return image;
  image.shape.channels = channels;
  image.values.resize(image.shape.values());
  if (tjDecompress2(decoder.get(), bytes, file.size(), image.values.data(), width, 0, height,
                    channels == 3 ? TJPF_RGB : TJPF_GRAY,
                    TJFLAG_STOPONWARNING | TJFLAG_LIMITSCANS) != 0) {
    reject_image(name, tjGetErrorStr2(decoder.get()));
  }
  return image;
}

}  // namespace

bool is_image_file(std::string_view start) {
  return start.starts_with(kPngMagic) || start.starts_with(kJpegMagic);
}

ImageShape probe_image(std::string_view file, const std::string& name) {
  return decode_image(file, name, 0).shape;
}

Image decode_image(std::string_view file, const std::string& name, std::uint64_t channels) {
  if (!is_image_file(file))
    reject_image(name, file.empty() ? "it is empty" : "it is neither PNG nor JPEG");
  return (file.starts_with(kPngMagic) ? read_png : read_jpeg)(file, name, channels);
}

}  // namespace wolfepack
