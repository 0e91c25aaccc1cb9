#pragma once

#include <optional>
#include <variant>

#include "data/reader.hpp"
#include "data/text_encoding.hpp"

namespace wolfepack {

/// Whole lines of a file, in UTF-8 with LF.
struct TextBlock {
  std::string text;
  std::uint64_t first_line = 1;
  /// Whether the file ends here with no line end of its own, as one that is cut off does.
  bool ends_in_mid_line = false;
};

/// Reads text from start to end, in blocks that can be parsed side by side. Its memory does not
/// grow with the file.
class TextFile {
 public:
  static constexpr std::size_t kLongestLine = 64 << 20;

  /// Returns how much of the text, which starts with a record, is whole records.
  using Boundary = std::function<std::size_t(std::string_view)>;
  static std::size_t whole_lines(std::string_view text) { return text.rfind('\n') + 1; }

  TextFile(const Input& input, const Encoding& encoding);

  const std::string& name() const { return name_; }
  /// The first lines, without consuming them.
  std::string head();
  /// Passes over some of the head's lines.
  void skip_lines(std::uint64_t count);

  const std::string& encoding() const { return decoder_.encoding(); }

  /// Calls `work` on each block, on any thread, and then `use` on each result in order, on this
  /// one. The first error in the file is the one that is thrown.
  template <class Work, class Use>
  void for_each_block(const Boundary& boundary, const Reading& reading, const Work& work,
                      const Use& use) {
    using Outcome = std::variant<std::exception_ptr, std::invoke_result_t<Work, const TextBlock&>>;
    std::vector<TextBlock> wave;
    std::vector<TextBlock> next;
    for (next_wave(boundary, wave); !wave.empty(); wave.swap(next)) {
      std::vector<Outcome> outcomes(wave.size() + 1);
      const bool was_ended = ended_ && pending_.empty();
      next.resize(was_ended ? 0 : next.size());
      // The first task reads the next wave, while the others parse this one.
      reading.parallel_for(wave.size() + (was_ended ? 0 : 1), [&](std::size_t task) {
        const std::size_t i = was_ended ? task : (task + wave.size()) % outcomes.size();
        try {
          if (i == wave.size()) return next_wave(boundary, next);
          check_utf8(wave[i].text, wave[i].first_line);
          outcomes[i].template emplace<1>(work(wave[i]));
        } catch (...) {
          outcomes[i] = std::current_exception();
        }
      });
      for (Outcome& outcome : outcomes) {
        if (outcome.index() == 1) {
          use(std::get<1>(outcome));
        } else if (const auto& error = std::get<0>(outcome)) {
          std::rethrow_exception(error);
        }
      }
      reading.progress(bytes_.share_read());
    }
  }

 private:
  /// Adds to the pending text. At the file's end it makes sure of a last LF.
  void read_more();
  /// Throws InputError for a line that is not UTF-8. Any thread may call it.
  void check_utf8(std::string_view lines, std::uint64_t first_line) const;
  [[noreturn]] void reject_bytes(std::uint64_t line) const;
  /// Reads the next blocks, as many as are parsed side by side.
  void next_wave(const Boundary& boundary, std::vector<TextBlock>& wave);

  std::string name_;
  ByteStream bytes_;
  std::string trained_encoding_;
  TextDecoder decoder_;
  /// Bytes that the decoder has not yet taken, such as half a character.
  std::string undecoded_;
  /// Text that is in no block yet. It starts on `line_`.
  std::string pending_;
  std::uint64_t line_ = 1;
  bool ended_ = false;
  bool ended_in_mid_line_ = false;
  bool after_return_ = false;
};

}  // namespace wolfepack
