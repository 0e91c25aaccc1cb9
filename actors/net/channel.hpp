#pragma once

#include <memory>
#include <optional>
#include <span>

#include "actors/net/tls.hpp"
#include "core/files.hpp"

struct ssl_st;

namespace wolfepack {

/// A connected socket, with or without TLS. It never blocks, and never raises SIGPIPE.
class Channel {
 public:
  enum class Fault : std::uint8_t {
    other,
    /// One side refused the other's certificate.
    certificate,
    not_tls,
  };

  explicit Channel(File socket) : socket_(std::move(socket)) {}
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;

  const File& socket() const { return socket_; }
  bool is_secure() const { return tls_ != nullptr; }
  /// The handshake happens within the first reads and writes.
  void start_tls(const TlsContext& context, Role role);

  // These return the bytes moved, which may be 0 for now, or nothing once the connection is over.

  std::optional<std::size_t> peek(std::span<char> out);
  std::optional<std::size_t> read(std::span<char> out);
  std::optional<std::size_t> write(std::span<const char> bytes);

  /// Whether the last call that moved nothing waits to write, rather than to read.
  bool waits_to_write() const { return waits_to_write_; }
  /// Whether a read would give bytes that the socket no longer shows.
  bool has_unread() const;

  std::uint64_t bytes_read() const { return bytes_read_; }

  /// Why the connection is over.
  const std::string& reason() const { return reason_; }
  Fault fault() const { return fault_; }
  /// Ends the connection at once, whatever is still queued.
  void cut() const;

 private:
  std::optional<std::size_t> plain_result(ssize_t count, bool writing);
  std::optional<std::size_t> tls_result(int count);

  File socket_;
  std::shared_ptr<ssl_st> tls_;
  std::uint64_t bytes_read_ = 0;
  bool waits_to_write_ = false;
  Fault fault_ = Fault::other;
  std::string reason_ = "the connection was closed";
};

}  // namespace wolfepack
