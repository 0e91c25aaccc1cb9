#include "actors/net/wire.hpp"

#include <algorithm>
#include <array>
#include <cstring>

#include "core/text.hpp"
#include "serialization/archive.hpp"

namespace wolfepack {
namespace {

// Smaller buffers cost less to send than to lend.
constexpr std::size_t kLeastLentBytes = 4096;
// A longer text travels as the letter's last buffer.
constexpr std::size_t kMostInlineBytes = 64 << 10;

struct Parcel {
  DType type = DType::u8;
  std::uint64_t size = 0;
  /// Where a lent buffer lies. It is empty if the buffer's bytes follow in chunks.
  std::optional<SharedPlace> place;

  auto members() { return std::tie(type, size, place); }
};

struct Envelope {
  /// The letter's archive, less its buffers.
  std::string text;
  std::vector<Parcel> parcels;
  std::vector<std::uint64_t> ended_loans;

  auto members() { return std::tie(text, parcels, ended_loans); }
};

}  // namespace

Wire::Wire(ByteSink out, const LinkMemory& memory, Access access, std::uint64_t most_bytes)
    : out_(std::move(out)),
      lender_(memory.slots),
      borrower_(access),
      most_bytes_(most_bytes),
      pool_(memory.pool) {}

void Wire::write(Frame frame, std::string_view bytes) {
  if (bytes.size() > kChunkBytes) fail("a message has too many parts");
  const auto byte = [](std::size_t value) { return static_cast<std::uint8_t>(value); };
  const std::array header = {static_cast<std::uint8_t>(frame), byte(bytes.size()),
                             byte(bytes.size() >> 8), byte(bytes.size() >> 16)};
  undrained_ += header.size() + bytes.size();
  out_(header.data(), header.size());
  if (!bytes.empty()) out_(bytes.data(), bytes.size());
}

void Wire::follow_terms(const Letter& letter) {
  if (const auto* terms = std::get_if<Terms>(&letter)) sharing_ = terms->share_memory;
}

void Wire::send(const Letter& letter) {
  follow_terms(letter);
  if (const auto* hello = std::get_if<Hello>(&letter)) may_borrow_ = hello->probe.has_value();
  if (std::holds_alternative<Terms>(letter)) may_borrow_ = sharing_;
  auto [text, buffers] = encode_split(letter);
  if (text.size() > kMostInlineBytes) buffers.push_back(text_buffer(std::exchange(text, {})));
  Envelope envelope{std::move(text), {}, borrower_.take_ended()};
  for (ConstBuffer& buffer : buffers) {
    Parcel& parcel = envelope.parcels.emplace_back(Parcel{buffer.type, buffer.size, {}});
    if (sharing_ && buffer.bytes() >= kLeastLentBytes) {
      parcel.place = lender_.lend(std::exchange(buffer, {}));
    }
  }
  queue_.push_back({Frame::letter, text_buffer(encode(envelope))});
  for (const ConstBuffer& buffer : buffers) {
    if (!buffer.empty()) queue_.push_back({Frame::chunk, buffer.as_type(DType::u8)});
  }
  pump();
}

void Wire::send(const Farewell& farewell) {
  queue_.clear();
  Farewell brief = farewell;
  // It must fit in one frame.
  brief.reason.words = brief.reason.words.substr(0, 4000);
  write(Frame::farewell, encode(brief));
}

void Wire::beat() { write(Frame::beat, {}); }

void Wire::drained(std::size_t bytes) {
  undrained_ -= bytes;
  pump();
}

void Wire::pump() {
  while (!queue_.empty() && undrained_ < kChunkBytes) {
    auto& [frame, bytes] = queue_.front();
    const std::size_t count =
        frame == Frame::chunk ? std::min(bytes.size, kChunkBytes) : bytes.size;
    write(frame, as_text(bytes.subspan(0, count)));
    bytes = bytes.slice(count, bytes.size - count);
    if (bytes.empty()) queue_.pop_front();
  }
}

Wire::Arrival Wire::receive(std::string_view bytes) {
  assert(bytes.size() == wanted());
  if (const auto header = std::exchange(body_, std::nullopt)) return handle(header->frame, bytes);
  const auto byte = [&](int i) -> std::size_t { return static_cast<std::uint8_t>(bytes[i]); };
  const Header header{static_cast<Frame>(byte(0)), byte(1) | byte(2) << 8 | byte(3) << 16};
  if (header.frame > Frame::farewell || header.bytes > kChunkBytes) fail("it sent a garbled frame");
  if (header.bytes == 0) return handle(header.frame, {});
  body_ = header;
  return {};
}

Wire::Arrival Wire::handle(Frame frame, std::string_view bytes) {
  switch (frame) {
    case Frame::letter: open_letter(bytes); return finish_letter();
    case Frame::chunk: fill(bytes); return finish_letter();
    case Frame::farewell: return decode<Farewell>(bytes);
    case Frame::beat: break;
  }
  return {};
}

void Wire::open_letter(std::string_view bytes) {
  if (text_) fail("it began a message within another");
  auto envelope = decode<Envelope>(bytes);
  for (const std::uint64_t loan : envelope.ended_loans) lender_.take_back(loan);
  std::uint64_t room = most_bytes_;
  for (const auto& [type, size, place] : envelope.parcels) {
    if (place) {
      if (!may_borrow_) fail("it lent memory, which had not been agreed");
      buffers_.push_back(borrower_.borrow(*place, type, size));
      continue;
    }
    if (size > room / size_of(type)) {
      fail("it announced a message of over {}, which is all that is free", byte_count(most_bytes_));
    }
    room -= size * size_of(type);
    const Buffer& buffer = buffers_.emplace_back(pool_->acquire(type, size));
    if (!buffer.empty()) unfilled_.push_back(buffer.as_type(DType::u8));
  }
  text_ = std::move(envelope.text);
}

void Wire::fill(std::string_view chunk) {
  if (unfilled_.empty() || chunk.size() != std::min(unfilled_.front().size, kChunkBytes)) {
    fail("it sent a chunk that belongs nowhere");
  }
  Span& rest = unfilled_.front();
  std::memcpy(rest.data, chunk.data(), chunk.size());
  rest = rest.subspan(chunk.size(), rest.size - chunk.size());
  if (rest.empty()) unfilled_.pop_front();
}

Wire::Arrival Wire::finish_letter() {
  if (!unfilled_.empty()) return {};
  SplitArchive apart{std::exchange(text_, std::nullopt).value(),
                     {buffers_.begin(), buffers_.end()}};
  buffers_.clear();
  if (apart.text.empty() && !apart.buffers.empty()) {
    apart.text = as_text(apart.buffers.back());
    apart.buffers.pop_back();
  }
  auto letter = decode<Letter>(apart);
  follow_terms(letter);
  return letter;
}

}  // namespace wolfepack
