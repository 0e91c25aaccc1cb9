#include "serialization/checkpoint_store.hpp"

#include <algorithm>
#include <charconv>

#include "core/errors.hpp"
#include "kernels/backend.hpp"
#include "serialization/checkpoint_fields.hpp"
#include "serialization/sealed_file.hpp"
#include "serialization/version_1.hpp"

namespace wolfepack {
namespace fs = std::filesystem;
namespace {

std::string file_name(std::uint64_t number) { return fmt::format("{:010}.ckpt", number); }

/// 0 for a file that the store did not write.
std::uint64_t number_of(const fs::path& file) {
  const std::string name = file.filename();
  std::uint64_t number = 0;
  std::from_chars(name.data(), name.data() + name.size(), number);
  return name == file_name(number) ? number : 0;
}

}  // namespace

Checkpoint load_checkpoint(const fs::path& path) {
  Checkpoint checkpoint;
  read_sealed(path, kCheckpointFile, [&](ArchiveReader& reader, std::uint32_t version) {
    checkpoint = version == 1 ? read_version_1_checkpoint(reader) : read_named<Checkpoint>(reader);
  });
  return checkpoint;
}

bool CheckpointStore::is_its_name(const fs::path& file) { return number_of(file) > 0; }

std::vector<fs::path> CheckpointStore::files() const {
  std::vector<fs::path> found;
  std::error_code error;
  for (const auto& entry : fs::directory_iterator(folder_, error)) {
    if (is_its_name(entry.path())) found.push_back(entry.path());
  }
  if (error && error != std::errc::no_such_file_or_directory) {
    reject("cannot list {}: {}", folder_.string(), error.message());
  }
  std::ranges::sort(found);
  return found;
}

void CheckpointStore::save(const Checkpoint& checkpoint, std::uint64_t keep,
                           Backend& backend) const {
  const auto earlier = files();
  write_sealed(
      folder_ / file_name(earlier.empty() ? 1 : number_of(earlier.back()) + 1), kCheckpointFile,
      [&](ArchiveWriter& writer) { write_named(writer, checkpoint); },
      [&](const ConstBuffer& buffer) { return on_host(backend, buffer); });
  for (std::size_t i = 0; i + keep <= earlier.size(); ++i) {
    std::error_code ignored;  // A file that stays costs only space.
    fs::remove(earlier[i], ignored);
  }
}

void CheckpointStore::remove_damaged() const {
  for (const fs::path& file : files()) {
    if (is_damaged(file, kCheckpointFile)) fs::remove(file);
  }
}

std::optional<Checkpoint> CheckpointStore::load_newest(const Note& note) const {
  auto all = files();
  std::ranges::reverse(all);
  std::vector<Text> damage;
  for (const fs::path& file : all) {
    try {
      Checkpoint checkpoint = load_checkpoint(file);
      for (const Text& text : damage)
        note(as_warning("damaged_checkpoint", "{}; using an earlier checkpoint", text));
      return checkpoint;
    } catch (const DamagedFile& error) {
      damage.emplace_back(error.text());
    }
  }
  if (all.empty()) return std::nullopt;
  reject("{}, and no earlier checkpoint is whole; pass {} to start again", damage.front(),
         option::overwrite);
}

}  // namespace wolfepack
