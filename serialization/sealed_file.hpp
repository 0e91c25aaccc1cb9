#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string_view>

#include "core/buffer.hpp"
#include "wolfepack/error.hpp"

// The envelope of model and checkpoint files, the same in every format version:
//
//   8 bytes of magic | u32 version | archive | u64 length of all before | u64 XXH3 of all before

namespace wolfepack {

class ArchiveReader;
class ArchiveWriter;

class DamagedFile : public InputError {
 public:
  DamagedFile(const std::string& name, const std::string& damage)
      : InputError(name + " is damaged: " + damage) {}
};

struct FileKind {
  std::string_view magic;
  std::string_view noun;
  std::uint32_t version;
};

inline constexpr FileKind kModelFile{"WOLFMODL", "model", 2};
inline constexpr FileKind kCheckpointFile{"WOLFCKPT", "checkpoint", 2};

/// The file appears whole or not at all.
void write_sealed(const std::filesystem::path& path, const FileKind& kind,
                  const std::function<void(ArchiveWriter&)>& body,
                  std::function<ConstBuffer(const ConstBuffer&)> fetch = {});

bool is_damaged(const std::filesystem::path& path, const FileKind& kind);

/// Verifies the file before `body` sees any of it. Throws InputError, naming the damage.
void read_sealed(const std::filesystem::path& path, const FileKind& kind,
                 const std::function<void(ArchiveReader&, std::uint32_t version)>& body);

}  // namespace wolfepack
