#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

// What this host allows the process.

namespace wolfepack {

/// The cores that affinity and the cgroup's quota allow.
std::size_t usable_cores();
/// The bytes that the process can still take: the least of what the host has available and what
/// its cgroup and address-space limits leave.
std::uint64_t free_host_memory();
/// What the limits in one cgroup's folder leave, in version 2 or 1.
std::uint64_t free_in_cgroup(const std::filesystem::path& folder);
/// As by `ulimit -v`, under which memory that is only mapped counts too.
bool is_address_space_limited();
/// Gives the system what the allocator has kept of freed memory.
void return_freed_memory();

/// An environment variable, unless it is unset or empty.
std::optional<std::string> environment(const char* name);

class Stopwatch {
 public:
  double seconds() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
};

}  // namespace wolfepack
