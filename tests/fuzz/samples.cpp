#include "tests/fuzz/samples.hpp"

#include <png.h>
#include <turbojpeg.h>

#include "tests/support/files.hpp"

namespace wolfepack::test {

std::string png_of(const Image& image) {
  png_image png{};
  png.version = PNG_IMAGE_VERSION;
  png.width = image.shape.width;
  png.height = image.shape.height;
  png.format = image.shape.channels == 3 ? PNG_FORMAT_RGB : PNG_FORMAT_GRAY;
  std::size_t size = PNG_IMAGE_PNG_SIZE_MAX(png);
  std::string bytes(size, '\0');
  png_image_write_to_memory(&png, bytes.data(), &size, 0, image.values.data(), 0, nullptr);
  return bytes.substr(0, size);
}

std::string jpeg_of(const Image& image) {
  const std::unique_ptr<void, decltype(&tjDestroy)> encoder(tjInitCompress(), tjDestroy);
  const bool colour = image.shape.channels == 3;
  unsigned char* bytes = nullptr;
  unsigned long size = 0;
  tjCompress2(encoder.get(), image.values.data(), image.shape.width, 0, image.shape.height,
              colour ? TJPF_RGB : TJPF_GRAY, &bytes, &size, colour ? TJSAMP_444 : TJSAMP_GRAY, 100,
              0);
  const std::unique_ptr<unsigned char, decltype(&tjFree)> cleanup(bytes, tjFree);
  return {bytes, bytes + size};
}

std::vector<std::string> samples_of(Format format) {
  using namespace std::string_literals;
  const std::string table =
      "a,kind,y\n1.5,\"x, \"\"y\"\"\",no\nNA,z,yes\n7,z,yes\n-2e3,\"two\nlines\",no\n";
  const Image image{{2, 3, 3}, std::vector<std::uint8_t>(18, 99)};
  switch (format) {
    case Format::csv:
      return {table,
              gzipped(table),
              "when,y\n2024-02-29T13:05:00+01:00,0\n2023-12-31 08:00,1\n",
              "when;y\n31.12.2023;0\n1.2.2024;1\n",
              "Title;;\r\n\r\nA;words;Y\r\n1,5;café au lait;0\r\n1.200,5;Tea;1\r\n",
              "\xff\xfey\0\t\0a\0\r\0001\0\t\0002\0\r\0003\0\t\0004\0"s};
    case Format::libsvm:
      return {"+1 1:0.5 7:-2e3\n-1 qid:3 9:1 2:4 # note\n\n1\n", "0.5 0:1\r\n2 3:1"};
    case Format::images: return {png_of(image), jpeg_of(image), png_of({{6, 3, 1}, image.values})};
    default:
      return {npy({1, 2, 3, 4, 5, 6}, {3, 2}, {">f4", true}), npy({1, 2}, {2}, {"<i2", false, 2}),
              gzipped(npy({1}, {1})), "\0\0\x08\x02\0\0\0\x02\0\0\0\x01\x01\x02"s};
  }
}

}  // namespace wolfepack::test
