#pragma once

#include <deque>
#include <string_view>

#include "actors/net/letters.hpp"
#include "actors/net/loans.hpp"
#include "core/pool.hpp"
#include "serialization/archive.hpp"

namespace wolfepack {

/// The memory for the buffers that a process's links send and receive. They all run on one thread.
struct LinkMemory {
  std::shared_ptr<Slots> slots = std::make_shared<Slots>();
  std::shared_ptr<BufferPool> pool = std::make_shared<BufferPool>(Device{}, allocate_host);
};

/// Turns letters into frames and back. It knows no socket or clock.
///
/// A frame is a kind, a length and that many bytes. A letter is a frame that lists its buffers,
/// then those buffers' bytes in chunks, unless they are lent. A chunk is written only once the
/// socket has taken those before it, and is copied straight to its place, so a large letter needs
/// no memory beyond its own and holds up no heartbeat.
class Wire {
 public:
  static constexpr std::size_t kChunkBytes = 128 << 10;
  using Arrival = std::variant<std::monostate, Letter, Farewell>;

  /// `access` says whether buffers that the peer lends may be written. A letter of over
  /// `most_bytes` is refused.
  Wire(ByteSink out, const LinkMemory& memory, Access access, std::uint64_t most_bytes);

  /// The letter's buffers must be on the host. Terms that share memory take effect once sent or
  /// received.
  void send(const Letter& letter);
  /// A farewell overtakes whatever has not yet been written.
  void send(const Farewell& farewell);
  /// Sends a heartbeat, which shows that this side is alive.
  void beat();
  /// The socket has taken so many of the bytes that were written.
  void drained(std::size_t bytes);

  /// The size of the next argument to receive().
  std::size_t wanted() const { return body_ ? body_->bytes : kHeaderBytes; }
  /// Throws if the peer has broken the protocol.
  Arrival receive(std::string_view bytes);

 private:
  static constexpr std::size_t kHeaderBytes = 4;
  enum class Frame : std::uint8_t { letter, chunk, beat, farewell };
  struct Header {
    Frame frame;
    std::size_t bytes;
  };
  struct Outgoing {
    Frame frame;
    ConstBuffer bytes;
  };

  void write(Frame frame, std::string_view bytes);
  void pump();
  Arrival handle(Frame frame, std::string_view bytes);
  void open_letter(std::string_view bytes);
  void fill(std::string_view chunk);
  Arrival finish_letter();
  void follow_terms(const Letter& letter);

  ByteSink out_;
  Lender lender_;
  Borrower borrower_;
  bool sharing_ = false;
  /// Only a letter that this side sent sets this, so that a peer cannot make it map a file unasked.
  bool may_borrow_ = false;
  std::uint64_t most_bytes_;

  std::deque<Outgoing> queue_;
  std::size_t undrained_ = 0;

  std::optional<Header> body_;
  std::optional<std::string> text_;
  std::vector<Buffer> buffers_;
  std::deque<Span> unfilled_;
  std::shared_ptr<BufferPool> pool_;
};

}  // namespace wolfepack
