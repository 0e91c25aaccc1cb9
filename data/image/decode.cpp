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

struct PlainPng {
  /// The file without the chunks by which libpng would convert its values.
  std::string file;
  std::string exif;
};

PlainPng without_colour_space(std::string_view file, bool deep) {
  // A chunk is a length, a type, that many bytes and a checksum.
  constexpr std::size_t kFrame = 12;
  PlainPng plain{std::string(kPngMagic), {}};
  for (file.remove_prefix(kPngMagic.size()); file.size() >= kFrame;) {
    const std::size_t length = png_get_uint_32(reinterpret_cast<png_const_bytep>(file.data()));
    const std::string_view chunk = file.substr(0, length + kFrame);
    const std::string_view type = chunk.substr(4, 4);
    if (type == "eXIf") plain.exif = std::string("Exif\0\0", 6).append(chunk.substr(8, length));
    if (type != "gAMA" && type != "cHRM" && type != "iCCP" && !(deep && type == "sRGB"))
      plain.file += chunk;
    file.remove_prefix(chunk.size());
  }
  plain.file += file;
  return plain;
}

int grey_of(int red, int green, int blue) {
  return (299 * red + 587 * green + 114 * blue + 500) / 1000;
}

/// Turns CMYK into colour or grey. JPEG stores the inks inverted, as Adobe's programs began to.
std::vector<std::uint8_t> from_inks(const std::vector<std::uint8_t>& inks, std::uint64_t channels) {
  std::vector<std::uint8_t> values;
  for (std::size_t i = 0; i < inks.size(); i += 4) {
    const auto light = [&](std::size_t k) {
      return static_cast<std::uint8_t>((inks[i + k] * inks[i + 3] + 127) / 255);
    };
    if (channels == 3) {
      values.insert(values.end(), {light(0), light(1), light(2)});
    } else {
      values.push_back(grey_of(light(0), light(1), light(2)));
    }
  }
  return values;
}

/// Cameras and editors leave bytes between a JPEG's parts. The decoder tells only its first
/// complaint, so whether the file is also cut short is seen from its last marker.
bool has_only_stray_bytes(void* decoder, std::string_view file) {
  return tjGetErrorCode(decoder) == TJERR_WARNING &&
         std::string_view(tjGetErrorStr2(decoder)).find("extraneous bytes") !=
             std::string_view::npos &&
         file.find("\xff\xd9", file.rfind("\xff\xda")) != std::string_view::npos;
}

/// libpng takes 16 bits with no colour space for linear light, and so leaves them as they are,
/// except that it multiplies them by their opacity.
Image finish_deep_png(png_image& png, ImageShape shape, const std::string& name) {
  png.format = PNG_FORMAT_LINEAR_RGB_ALPHA;
  std::vector<std::uint16_t> rgba(shape.height * shape.width * 4);
  if (png_image_finish_read(&png, nullptr, rgba.data(), 0, nullptr) == 0)
    reject_image(name, png.message);
  std::vector<std::uint16_t> values;
  for (std::size_t i = 0; i < rgba.size(); i += 4) {
    const auto light = [&](std::size_t k) {
      return static_cast<std::uint16_t>(rgba[i + k] + 65535 - rgba[i + 3]);
    };
    if (shape.channels == 3) {
      values.insert(values.end(), {light(0), light(1), light(2)});
    } else {
      values.push_back(grey_of(light(0), light(1), light(2)));
    }
  }
  return deep_image(shape, values);
}

/// If `channels` is 0, only the header is read.
Image read_png(std::string_view file, const std::string& name, std::uint64_t channels, bool deep) {
  png_image png{};
  png.version = PNG_IMAGE_VERSION;
  const std::unique_ptr<png_image, decltype(&png_image_free)> cleanup(&png, png_image_free);
  if (png_image_begin_read_from_memory(&png, file.data(), file.size()) == 0)
    reject_image(name, png.message);
  Image image{
      checked({png.height, png.width, (png.format & PNG_FORMAT_FLAG_COLOR) != 0 ? 3U : 1U}, name),
      {}};
  image.shape.is_deep = deep && (png.format & PNG_FORMAT_FLAG_LINEAR) != 0;
  if (channels == 0) return image;
  image.shape.channels = channels;
  if (image.shape.is_deep) return finish_deep_png(png, image.shape, name);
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
  const bool has_inks = colours == TJCS_CMYK || colours == TJCS_YCCK;
  image.values.resize(image.shape.height * image.shape.width * (has_inks ? 4 : channels));
  const int form = has_inks ? TJPF_CMYK : channels == 3 ? TJPF_RGB : TJPF_GRAY;
  if (tjDecompress2(decoder.get(), bytes, file.size(), image.values.data(), width, 0, height, form,
                    TJFLAG_LIMITSCANS) != 0 &&
      !has_only_stray_bytes(decoder.get(), file))
    reject_image(name, tjGetErrorStr2(decoder.get()));
  if (has_inks) image.values = from_inks(image.values, channels);
  return image;
}

}  // namespace

bool is_image_file(std::string_view start) {
  return start.starts_with(kPngMagic) || start.starts_with(kJpegMagic);
}

ImageShape probe_image(std::string_view file, const std::string& name, ReadingRules rules) {
  return decode_image(file, name, 0, rules, rules >= ReadingRules::third).shape;
}

Image decode_image(std::string_view file, const std::string& name, std::uint64_t channels,
                   ReadingRules rules, bool deep) {
  if (!is_image_file(file))
    reject_image(name, file.empty() ? "it is empty" : "it is neither PNG nor JPEG");
  const bool is_png = file.starts_with(kPngMagic);
  if (rules == ReadingRules::first)
    return is_png ? read_png(file, name, channels, false) : read_jpeg(file, name, channels);
  if (!is_png) return upright(read_jpeg(file, name, channels), file);
  const PlainPng plain = without_colour_space(file, deep);
  return upright(read_png(plain.file, name, channels, deep), plain.exif);
}

}  // namespace wolfepack
