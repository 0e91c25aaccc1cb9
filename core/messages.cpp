#include "core/messages.hpp"

#include <algorithm>

#include "core/text.hpp"

namespace wolfepack {
namespace {

std::string as_in_cpp(const Option& option) {
  if (!option.value.empty()) return fmt::format("{} = {}", option.name, option.value);
  return option.is_key ? option.name : "`" + option.name + "`";
}

}  // namespace

std::string Text::spelled(const Spelling& spell) const {
  std::string text;
  std::size_t done = 0;
  for (const auto& [place, option] : mentions) {
    // The places may have come over the network.
    const std::size_t next = std::clamp<std::size_t>(place, done, words.size());
    text += words.substr(done, next - done) + (spell ? spell(option) : as_in_cpp(option));
    done = next;
  }
  return without_controls(text + words.substr(done), LineBreaks::keep);
}

std::string Message::line(const Spelling& spell) const {
  const char* label = severity == Severity::note      ? "Note: "
                      : severity == Severity::warning ? "Warning: "
                                                      : "";
  return label + text.spelled(spell);
}

Text OptionName::operator()(std::string_view given) const {
  Text text;
  text.mentions.push_back({0, {std::string(name), std::string(given)}});
  return text;
}

Text job_key(std::string_view name, std::string_view value) {
  Text text = OptionName{name}(value);
  text.mentions[0].option.is_key = true;
  return text;
}

void Draft::add(const Text& text) {
  for (const auto& [place, option] : text.mentions)
    mentions_.push_back({words_.size() + place, option});
  words_.append(text.words);
}

Text Draft::finish(fmt::string_view format, fmt::format_args arguments) {
  fmt::vformat_to(fmt::appender(words_), format, arguments);
  Text text(fmt::to_string(words_));
  text.mentions = std::move(mentions_);
  return text;
}

}  // namespace wolfepack
