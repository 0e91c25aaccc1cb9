#include "shards/shard_list.hpp"

#include <fnmatch.h>
#include <glob.h>

#include <algorithm>
#include <functional>
#include <span>
#include <utility>

#include "core/errors.hpp"
#include "core/request.hpp"
#include "core/text.hpp"

namespace wolfepack {
namespace fs = std::filesystem;
namespace {

bool is_pattern(const std::string& name) {
  std::error_code ignored;
  return name.find_first_of("*?[") != std::string::npos && !fs::exists(name, ignored);
}

/// Folders that exist are meant as they are written, such as the job's own "run[1]".
std::string pattern_of(const fs::path& name) {
  std::error_code ignored;
  fs::path known = name;
  while (known.has_relative_path() && !fs::exists(known, ignored)) known = known.parent_path();
  std::string pattern;
  for (const char letter : known.string()) {
    if (std::string_view("*?[\\").find(letter) != std::string_view::npos) pattern += '\\';
    pattern += letter;
  }
  return pattern + name.string().substr(known.string().size());
}

}  // namespace

std::vector<std::string> shard_names(const DataOptions& data) {
  std::vector<std::string> names;
  for (const auto* paths : {&data.shards, &data.validation}) {
    for (const fs::path& path : *paths) names.push_back(fs::absolute(path));
  }
  return names;
}

std::vector<std::string> shard_patterns(const DataOptions& data) {
  std::vector<std::string> patterns = shard_names(data);
  std::erase_if(patterns, std::not_fn(is_pattern));
  for (std::string& pattern : patterns) pattern = pattern_of(pattern);
  return patterns;
}

std::set<std::string> files_matching(const std::vector<std::string>& patterns) {
  std::set<std::string> files;
  for (const std::string& pattern : patterns) {
    glob_t found{};
    if (glob(pattern.c_str(), GLOB_NOSORT, nullptr, &found) == 0) {
      for (const char* file : std::span(found.gl_pathv, found.gl_pathc)) files.insert(file);
    }
    globfree(&found);
  }
  return files;
}

bool matches(const std::string& pattern, const std::string& file) {
  return fnmatch(pattern.c_str(), file.c_str(), FNM_PATHNAME | FNM_PERIOD) == 0;
}

void expand_shards(DataOptions& data, const std::set<std::string>& files) {
  std::set<std::string> all;
  for (auto* paths : {&data.shards, &data.validation}) {
    for (const fs::path& path : std::exchange(*paths, {})) {
      if (path == "-") reject("a shard cannot be standard input, since the nodes read it");
      const std::string name = fs::absolute(path);
      std::vector<std::string> own = {name};
      if (is_pattern(name)) {
        own.clear();
        std::ranges::copy_if(files, std::back_inserter(own),
                             std::bind_front(matches, pattern_of(name)));
      }
      if (own.empty()) reject("no file matches {}", name);
      for (const std::string& file : own) {
        if (!all.insert(file).second) reject("{} is among the shards twice", file);
        paths->emplace_back(file);
      }
    }
  }
  if (all.size() > kMostPortions)
    reject("there are {}, but a run takes at most {}", counted(all.size(), "shard"),
           grouped(kMostPortions));
}

}  // namespace wolfepack
