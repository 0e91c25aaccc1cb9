#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>

#include "wolfepack/frame.hpp"
#include "wolfepack/message.hpp"

namespace wolfepack {

/// How this process takes part in a run: the flags that `wolfepack train` and `node` share.
/// Callbacks run on the calling thread, while the work goes on.
struct HostOptions {
  std::string device = "auto";
  std::optional<std::size_t> evaluators;
  std::filesystem::path cache;

  /// A folder from make_certificates(). Beyond loopback it is required, unless `insecure`.
  std::filesystem::path tls;
  bool insecure = false;
  /// Whether to share memory with processes on the same host.
  bool shared_memory = true;

  /// A function that takes a string is given Message::line().
  std::function<void(const Message&)> on_note;
  /// While data is converted: what is being done, and the share of it that is done.
  std::function<void(const std::string&, double)> on_progress;
  /// Polled many times a second. Once it returns true, a trainer saves and stops as
  /// `interrupted`, and a node leaves.
  std::function<bool()> interrupted;
  /// Opens a Parquet file, as Frame::open does a frame. Without it, such files are refused.
  std::function<void(const std::filesystem::path&, ArrowArrayStream*)> open_parquet;
};

/// As `wolfepack certs`: writes a new authority's certificate, and keys for a trainer and its
/// nodes. Throws InputError if any of the files exists.
void make_certificates(const std::filesystem::path& folder);

}  // namespace wolfepack
