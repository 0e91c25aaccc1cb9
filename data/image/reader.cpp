// Reads the images that list_images() found, each labelled by its folder.

#include <algorithm>
#include <cstring>
#include <set>

#include "core/errors.hpp"
#include "data/batch.hpp"
#include "data/image/image.hpp"
#include "data/labels.hpp"
#include "data/reader.hpp"

namespace wolfepack {
namespace {

// A batch of images has about this many bytes. Each loader also holds one image at full size.
constexpr std::uint64_t kImageBatchBytes = 16 << 20;
constexpr std::uint64_t kMostBatchImages = 1024;

/// Calls `body` for some images side by side, and throws the error of the first that has one.
void for_each_image(Range images, const Source& source, const Reading& reading,
                    const std::function<void(std::size_t, std::string_view)>& body) {
  std::vector<std::exception_ptr> errors(images.size());
  reading.parallel_for(images.size(), [&](std::size_t i) {
    try {
      body(i, as_text(read_file(source.files[images.begin + i].path)));
    } catch (...) {
      errors[i] = std::current_exception();
    }
  });
  for (const std::exception_ptr& error : errors) {
    if (error) std::rethrow_exception(error);
  }
  reading.progress(static_cast<double>(images.end) / static_cast<double>(source.files.size()));
}

ImageShape common_shape(const Source& source, const Reading& reading, ReadingRules rules) {
  const auto& size = reading.options.image_size;
  ImageShape common{size.empty() ? 0 : size.front(), size.empty() ? 0 : size.back(), 0};
  for (std::uint64_t first = 0; first < source.files.size(); first += kMostBatchImages) {
    std::vector<ImageShape> shapes(
        std::min<std::uint64_t>(kMostBatchImages, source.files.size() - first));
    for_each_image({first, first + shapes.size()}, source, reading,
                   [&](std::size_t i, std::string_view file) {
                     shapes[i] = probe_image(file, source.files[first + i].name, rules);
                   });
    if (common.height == 0) common = shapes[0];
    for (std::size_t i = 0; i < shapes.size(); ++i) {
      common.channels = std::max(common.channels, shapes[i].channels);
      common.is_deep = common.is_deep || shapes[i].is_deep;
      if (!size.empty() || (shapes[i].height == common.height && shapes[i].width == common.width))
        continue;
      reject(
          "{} is {} x {}, but {} is {} x {}; set data.image_size = [HEIGHT, WIDTH] to resize them "
          "all",
          source.files[0].name, common.height, common.width, source.files[first + i].name,
          shapes[i].height, shapes[i].width);
    }
  }
  common.channels = reading.options.image_channels.value_or(common.channels);
  return common;
}

/// Classes are UTF-8, so any other byte of a folder's name is spelled as \xe9 is.
std::string class_of(const Source& source, std::size_t image, ReadingRules rules) {
  std::string name = source.image_classes[image];
  if (name.empty())
    reject("{} has no class: put each image in a subfolder that is named after its class",
           source.files[image].name);
  for (std::size_t at = 0; rules >= ReadingRules::third && (at = utf8_length(name)) < name.size();)
    name.replace(at, 1, fmt::format("\\x{:02x}", static_cast<unsigned char>(name[at])));
  return name;
}

/// Float32 is the narrowest type of the kernels that holds 16 bits.
DType pixel_type(const Schema& schema) { return schema.deep_pixels ? DType::f32 : DType::u8; }

DenseRows image_targets(const Source& source, Range images, const Schema& schema,
                        const LabelEncoder& labels) {
  std::vector<double> targets;
  for (auto i = images.begin; i < images.end; ++i) {
    const std::string name = class_of(source, i, schema.rules);
    const auto target = labels.encode(name);
    if (!target)
      reject("{} has the label '{}', {}", source.files[i].name, printable(name),
             labels.complaint());
    targets.push_back(*target);
  }
  return {host_buffer(target_type(schema), targets), images.size(), 1};
}

class ImageReader final : public Reader {
 public:
  Inference infer(const Source& source, const ModelNeeds& needs,
                  const Reading& reading) const override {
    if (needs.embedded_ids)
      reject("an embedding takes text or ids, but {} holds images", source.name);
    Schema schema{.format = Format::images, .pixels = true, .rules = needs.rules};
    if (needs.labelled) {
      std::set<std::string> classes;
      for (std::size_t i = 0; i < source.files.size(); ++i)
        classes.insert(class_of(source, i, needs.rules));
      schema.labels = {"0"};
      // A folder declares its class, though it holds only one image.
      settle_named_labels(schema, {classes.begin(), classes.end()},
                          {source.name, std::nullopt, needs.loss}, reading.note);
    }
    const ImageShape shape = common_shape(source, reading, needs.rules);
    schema.shape = {shape.height, shape.width, shape.channels};
    schema.deep_pixels = shape.is_deep;
    return {schema, source.files.size() * shape.values() * size_of(pixel_type(schema))};
  }

  void read(const Source& source, const Schema& schema, Purpose purpose, const Reading& reading,
            const BatchSink& sink) const override {
    const ImageShape shape{schema.shape.at(0), schema.shape.at(1),
                           schema.features() / schema.shape[0] / schema.shape[1]};
    if (shape.channels != 1 && shape.channels != 3)
      reject("the model takes {} values, which no PNG or JPEG has", shape_text(schema.shape));
    if (!source.skipped.empty()) {
      reading.note(as_warning("skipped_files",
                              "skipped {} with no .png, .jpg or .jpeg ending, such as {}",
                              counted(source.skipped.size(), "file"),
                              without_controls(std::ranges::min(source.skipped))));
    }
    const LabelEncoder labels(schema);
    const std::uint64_t step = std::clamp<std::uint64_t>(
        kImageBatchBytes / shape.values() / size_of(pixel_type(schema)), 4, kMostBatchImages);
    for (std::uint64_t first = 0; first < source.files.size(); first += step) {
      const Range images{first, std::min<std::uint64_t>(first + step, source.files.size())};
      const Buffer pixels = host_buffer(pixel_type(schema), images.size() * shape.values());
      for_each_image(images, source, reading, [&](std::size_t i, std::string_view file) {
        const Image image = resize(decode_image(file, source.files[first + i].name, shape.channels,
                                                schema.rules, schema.deep_pixels),
                                   shape.height, shape.width);
        if (schema.deep_pixels) {
          std::ranges::copy(deep_values(image), pixels.as<float>() + i * shape.values());
        } else {
          std::memcpy(pixels.data + i * shape.values(), image.values.data(), shape.values());
        }
      });
      sink({{pixels, images.size(), shape.values()},
            schema.pixel_scale(),
            purpose == Purpose::predict ? DenseRows{}
                                        : image_targets(source, images, schema, labels),
            {}});
    }
  }
};

}  // namespace

const Reader& image_reader() {
  static const ImageReader reader;
  return reader;
}

}  // namespace wolfepack
