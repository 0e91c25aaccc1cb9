#include "data/text_file.hpp"

#include <algorithm>

#include "core/errors.hpp"
#include "core/host.hpp"
#include "data/first_rules.hpp"
#include "data/words.hpp"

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
    : name_(input.name), bytes_(input), encoding_(encoding), decoder_(encoding) {}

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
        "mark; name its encoding in data.encoding, such as \"UTF-16LE\"",
        name_, line_ + count_lines(std::string_view(pending_).substr(0, zero)));
  }
  if (!valid) {
    reject(
        "{}, line {}: this is not valid {}; correct it, or name the file's encoding in "
        "data.encoding",
        name_, line_ + count_lines(pending_), printable(decoder_.encoding()));
  }
  if (ended_ && !pending_.empty() && pending_.back() != '\n') pending_ += '\n';
}

void TextFile::check_utf8(std::string& lines, std::uint64_t first_line) {
  const std::size_t valid = utf8_length(lines);
  if (valid == lines.size()) return;
  if (!encoding_.is_per_line()) {
    reject(
        "{}, line {}: this is not valid UTF-8, although the file began as UTF-8; correct it, or "
        "name the file's encoding in data.encoding",
        name_, first_line + count_lines(std::string_view(lines).substr(0, valid)));
  }
  if (first_rules::mend_lines(lines)) mended_lines_ = true;
}

void TextFile::note_encoding(const Note& note) const {
  if (!decoder_.took_default() && !mended_lines_) return;
  const std::string& trained = encoding_.trained;
  std::string reason = trained.empty() ? "since it is not UTF-8" : "like the training data";
  if (encoding() == "UTF-8") {
    // UTF-8 is no surprise, unless the training data had another encoding.
    if (trained.empty() || lower_case(trained) == "utf-8") return;
    reason = "though the training data was " + printable(trained);
  }
  note(as_note("encoding",
               "Read {} as {}, {}; if that is wrong, name its encoding in data.encoding", name_,
               printable(encoding()), reason));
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
    bytes += length;
  }
  wave.resize(blocks);
}

}  // namespace wolfepack
