#pragma once

#include <filesystem>
#include <string_view>
#include <vector>

#include "core/files.hpp"

// Where the cache's files lie:
//
//   FOLDER/entries-UID/SOURCE/STAMP-WAY.cache
//   FOLDER/entries-UID/SOURCE/STAMP-LIST.part
//
// The second is empty. It says that the entries of the source LIST hold this one's rows too.
// The names in capitals after UID are hashes. FOLDER may hold anything, and be shared by many
// users. All below it is one user's alone, and a source's copies are found without looking at any
// other's.

namespace wolfepack {

class CacheFolder {
 public:
  static constexpr std::string_view kLock = ".lock";
  static constexpr std::string_view kPart = ".part";

  explicit CacheFolder(std::filesystem::path folder);

  const std::filesystem::path& path() const { return path_; }
  std::filesystem::path entry_path(std::string_view source, std::string_view stamp,
                                   std::string_view way) const;

  /// Whether this user's part is there, and no one else can have written to it.
  bool is_trusted() const;
  /// Makes FOLDER if it is not there, and never changes one that is.
  void make() const;
  /// Opens or makes a private file at an entry's path, with any ending. If the result is not open,
  /// system_reason() says why.
  File open_beside_entry(const std::filesystem::path& file) const;

  /// The files that lie beside an entry, of any ending.
  static std::vector<std::filesystem::path> files_beside(const std::filesystem::path& entry);
  /// Removes those that have another stamp, and the entries of the lists that they are part of.
  static void remove_other_stamps(const std::filesystem::path& entry);
  /// Removes one of those files, unless it is a lock that is held, and the folders that this leaves
  /// empty. If it returns false, system_reason() says why.
  static bool remove(const std::filesystem::path& file);
  static void remove_empty_folders(const std::filesystem::path& file);

  /// All of this user's files, of any ending, in order.
  std::vector<std::filesystem::path> files() const;
  static bool is_entry(const std::filesystem::path& file);
  /// Releases 0.1 and 0.2 kept their entries in FOLDER itself, for anyone to read, and some of them
  /// lack rows. These are known by their names, their owner and their first bytes.
  std::vector<std::filesystem::path> released_entries() const;

 private:
  std::filesystem::path path_;
  std::filesystem::path own_;
};

}  // namespace wolfepack
