#pragma once

#include <filesystem>
#include <set>
#include <string>
#include <vector>

#include "wolfepack/job.hpp"

// From a job's patterns to its list of shards.

namespace wolfepack {

/// The entries of data.shards and data.validation that have *, ? or [, made absolute.
std::vector<std::string> shard_patterns(const DataOptions& data);
/// The files on this host that match any of them.
std::set<std::string> files_matching(const std::vector<std::string>& patterns);
bool matches(const std::string& pattern, const std::string& file);

/// Replaces each pattern by the `files` that match it, in the order of their bytes. Throws
/// InputError if one has none, or if a file would be there twice.
void expand_shards(DataOptions& data, const std::set<std::string>& files);

/// data.shards, and then data.validation.
std::vector<std::string> shard_names(const DataOptions& data);

}  // namespace wolfepack
