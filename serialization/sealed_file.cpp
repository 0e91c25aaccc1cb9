#include "serialization/sealed_file.hpp"

#include <cstring>

#include "core/errors.hpp"
#include "core/files.hpp"
#include "core/hash.hpp"
#include "core/text.hpp"
#include "serialization/named_fields.hpp"

namespace wolfepack {
namespace {

constexpr std::size_t kMagicBytes = 8;
constexpr std::size_t kHeaderBytes = kMagicBytes + sizeof(std::uint32_t);
constexpr std::size_t kTrailerBytes = 2 * sizeof(std::uint64_t);

template <class Number>
Number number_at(std::string_view bytes, std::size_t offset) {
  Number value = 0;
  std::memcpy(&value, bytes.data() + offset, sizeof value);
  return value;
}

void verify(std::string_view file, const std::string& name, const FileKind& kind) {
  if (!kind.magic.starts_with(file.substr(0, kMagicBytes))) {
    for (const FileKind& other : {kModelFile, kCheckpointFile}) {
      if (file.starts_with(other.magic))
        reject("{} is a {}, not a {}", name, other.noun, kind.noun);
    }
    throw DamagedFile(
        name, fmt::format("its first bytes are wrong, or it is not a wolfepack {}", kind.noun));
  }
  const std::size_t length = file.size() - kTrailerBytes;
  if (file.size() < kHeaderBytes + kTrailerBytes ||
      number_at<std::uint64_t>(file, length) != length) {
    throw DamagedFile(name, "it is cut short, or its end has been changed");
  }
  const std::size_t hashed = file.size() - sizeof(std::uint64_t);
  if (number_at<std::uint64_t>(file, hashed) != hash_bytes(file.data(), hashed)) {
    throw DamagedFile(name, "its checksum does not match");
  }
  if (const auto version = number_at<std::uint32_t>(file, kMagicBytes); version > kind.version) {
    reject(
        "{} is a {} of format version {}, from a newer wolfepack; this one reads up to version "
        "{}",
        name, kind.noun, version, kind.version);
  }
}

}  // namespace

void write_sealed(const std::filesystem::path& path, const FileKind& kind,
                  const std::function<void(ArchiveWriter&)>& body, Fetch fetch) {
  AtomicFile file(path);
  Hasher hasher;
  std::uint64_t length = 0;
  std::string pending;
  const auto flush = [&] {
    file.write(pending.data(), pending.size());
    pending.clear();
  };
  const auto put = [&](const void* data, std::size_t bytes) {
    constexpr std::size_t kPendingBytes = 1 << 16;
    hasher.add(data, bytes);
    length += bytes;
    if (pending.size() + bytes > kPendingBytes) flush();
    if (bytes > kPendingBytes) return file.write(data, bytes);
    pending.append(static_cast<const char*>(data), bytes);
  };
  const auto put_number = [&](auto number) { put(&number, sizeof number); };

  put(kind.magic.data(), kMagicBytes);
  put_number(kind.version);
  ArchiveWriter writer(put, std::move(fetch));
  body(writer);
  put_number(length);
  put_number(hasher.value());
  flush();
  file.commit();
}

bool is_damaged(const std::filesystem::path& path, const FileKind& kind) {
  try {
    verify(as_text(read_file(path)), path, kind);
    return false;
  } catch (const DamagedFile&) {
    return true;
  }
}

void read_sealed(const std::filesystem::path& path, const FileKind& kind,
                 const std::function<void(ArchiveReader&, std::uint32_t version)>& body) {
  const ConstBuffer mapping = read_file(path);
  const std::string_view file = as_text(mapping);
  verify(file, path, kind);
  try {
    ArchiveReader reader(file.substr(kHeaderBytes, file.size() - kHeaderBytes - kTrailerBytes));
    body(reader, number_at<std::uint32_t>(file, kMagicBytes));
    reader.expect_end();
  } catch (const cereal::Exception& error) {
    throw DamagedFile(path, error.what());
  } catch (const UnknownName& name) {
    reject("{} is a {} from a newer wolfepack; this one does not know its '{}'", path.string(),
           kind.noun, printable(name.what()));
  }
}

}  // namespace wolfepack
