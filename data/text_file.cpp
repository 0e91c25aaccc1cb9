#include "data/text_file.hpp"

#include <algorithm>

#include "core/errors.hpp"
#include "core/host.hpp"

namespace wolfepack {
namespace {

// Small enough that a block and its numbers stay in a core's cache.
constexpr std::size_t kTextBlockBytes = 256 << 10;

std::uint64_t count_lines(std::string_view text) {
  // Pieces of a fixed length are vectorised, so the time does not depend on the lines' lengths.
  constexpr std::size_t kPiece = 128;
  std::uint64_t lines = 0;
  for (; text.size() >= kPiece; text.remove_prefix(kPiece)) {
    std::uint8_t in_piece = 0;
    for (std::size_t i = 0; i < kPiece; ++i) in_piece += text[i] == '\n' ? 1 : 0;
    lines += in_piece;
  }
  return lines + std::ranges::count(text, '\n');
}

}  // namespace

TextFile::TextFile(const Input& input, const Encoding& encoding)
    : name_(input.name), bytes_(input), trained_encoding_(encoding.trained), decoder_(encoding) {}

void TextFile::read_more() {
  const std::size_t before = pending_.size();
  if (before > kLongestLine) {
    reject("{}, line {}: a row may have up to {}, but this one is longer; is a quote left open?",
           name_, line_, byte_count(kLongestLine));
  }
  // The reads for a long line grow, so that it is not scanned again for each block of it.
  ended_ = !bytes_.append_to(undecoded_, std::max(kTextBlockBytes, before / 2));
  const bool valid = decoder_.decode(undecoded_, ended_, pending_);
  if (pending_.size() > before) {
    if (after_return_ && pending_[before] == '\n') pending_.erase(before, 1);
    after_return_ = pending_.ends_with('\r');
    unify_line_ends(pending_, before);
  }
  if (const auto zero = pending_.find('\0', before); zero != std::string::npos) {
    reject(
        "{}, line {}: a zero byte shows that this is not text, or is UTF-16 with no byte order "
        "mark; name its encoding, as in {}",
        name_, line_ + count_lines(std::string_view(pending_).substr(0, zero)),
        job_key("data.encoding", "UTF-16LE"));
  }
  if (!valid) reject_bytes(line_ + count_lines(pending_));
  ended_in_mid_line_ = ended_ && !pending_.empty() && pending_.back() != '\n';
  if (ended_in_mid_line_) pending_ += '\n';
}

void TextFile::check_utf8(std::string_view lines, std::uint64_t first_line) const {
  const std::size_t valid = utf8_length(lines);
  if (valid < lines.size()) reject_bytes(first_line + count_lines(lines.substr(0, valid)));
}

void TextFile::reject_bytes(std::uint64_t line) const {
  if (decoder_.found_byte_order_mark()) {
    reject("{}, line {}: this is not valid {}, which the file's byte order mark names; correct it",
           name_, line, encoding());
  }
  // glibc's Shift_JIS changes the tilde and the backslash, and CP932 does not.
  reject(
      "{}, line {}: this is not valid {}; name the file's encoding, such as {} for Western Europe "
      "or CP932 for Japan{}",
      name_, line, printable(encoding()), job_key("data.encoding", "windows-1252"),
      trained_encoding_.empty() ? "" : "; the training data was " + printable(trained_encoding_));
}

std::string TextFile::head() {
  constexpr std::uint64_t kLeastLines = 4;
  while (!ended_ && count_lines(pending_) < (pending_.size() < kLongestLine / 2 ? kLeastLines : 1))
    read_more();
  std::string text = pending_.substr(0, whole_lines(pending_));
  check_utf8(text, line_);
  return text;
}

void TextFile::skip_lines(std::uint64_t count) {
  std::size_t end = 0;
  for (std::uint64_t i = 0; i < count; ++i) end = pending_.find('\n', end) + 1;
  pending_.erase(0, end);
  line_ += count;
}

void TextFile::next_wave(const Boundary& boundary, std::vector<TextBlock>& wave) {
  static const std::size_t most_blocks = 8 * usable_cores();
  wave.resize(most_blocks);
  std::size_t blocks = 0;
  for (std::size_t bytes = 0; bytes < most_blocks * kTextBlockBytes && blocks < most_blocks;) {
    if (!ended_) read_more();
    const std::size_t length = ended_ ? pending_.size() : boundary(pending_);
    if (length == 0 && ended_) break;
    if (length == 0) continue;
    TextBlock& block = wave[blocks++];
    block.text.swap(pending_);
    pending_.assign(block.text, length);
    block.text.resize(length);
    block.first_line = std::exchange(line_, line_ + count_lines(block.text));
    block.ends_in_mid_line = ended_in_mid_line_;
    bytes += length;
  }
  wave.resize(blocks);
}

}  // namespace wolfepack
