#include "tests/fuzz/readers.hpp"

#include <cmath>

#include <sys/mman.h>

#include "core/errors.hpp"

namespace wolfepack::test {
namespace {

void check_batch(const Examples& batch, const Schema& schema, Purpose purpose) {
  const DenseRows& inputs = batch.inputs;
  const bool inputs_fit =
      schema.is_stored_sparsely()
          ? batch.sparse.is_sound() && batch.sparse.width == schema.features()
          : inputs.width == schema.features() && inputs.values.size == inputs.count * inputs.width;
  if (!inputs_fit || (purpose == Purpose::train && batch.targets.count != batch.rows()))
    fail("a batch does not fit its schema");
  for (const ConstBuffer& values : {inputs.values, batch.sparse.values, batch.targets.values}) {
    for (std::size_t i = 0; values.type != DType::u8 && i < values.size; ++i) {
      if (!std::isfinite(value_at(values, i))) fail("a batch holds a value that is not finite");
    }
  }
}

}  // namespace

MemoryFile::MemoryFile(std::string_view bytes)
    : file(File::adopt(memfd_create("input", 0), "memory")),
      path(fmt::format("/proc/self/fd/{}", file.descriptor())) {
  file.write(bytes.data(), bytes.size());
}

std::optional<std::uint64_t> read_as(Format format, std::string_view bytes) {
  const MemoryFile input(bytes);
  // A folder that cannot be made, so that nothing is kept.
  const Cache cache("/proc/self/none", [](const Message&) {});
  DataOptions options;
  if (format == Format::csv) options.label = {"y"};
  if (bytes.find("words") != std::string_view::npos) options.text = {"words"};
  if (bytes.find("when") != std::string_view::npos) options.dates = {"when"};
  options.word_ngrams = 2;
  options.missing = static_cast<Missing>(bytes.size() % 2);
  options.image_size = {5, 3};
  const bool labelled = format == Format::csv || format == Format::libsvm;
  const Purpose purpose = labelled ? Purpose::train : Purpose::predict;
  try {
    // The length picks between recognising the format and being told it.
    const Source source = open_source(
        {{input.path}}, bytes.size() % 7 == 0 ? std::nullopt : std::optional(format), false, cache);
    const Reader& reader = reader_of(source.format);
    const Schema schema =
        reader
            .infer(source, {std::nullopt, DType::f32, true, std::nullopt, labelled},
                   {options, cache})
            .schema;
    std::uint64_t rows = 0;
    reader.read(source, schema, purpose, {options, cache}, [&](const Examples& batch) {
      check_batch(batch, schema, purpose);
      rows += batch.rows();
    });
    return rows;
  } catch (const InputError&) {
    return std::nullopt;
  }
}

}  // namespace wolfepack::test
