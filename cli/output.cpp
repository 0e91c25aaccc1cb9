#include "cli/output.hpp"

#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <map>

#include "core/errors.hpp"
#include "core/files.hpp"
#include "core/host.hpp"

namespace wolfepack::cli {

void print_result(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    const std::string reason = system_reason();
    fail("cannot write to standard output: {}", reason);
  }
}

void print_remark(std::string_view text) {
  std::fwrite(text.data(), 1, text.size(), stdout);
  std::fflush(stdout);
}

void print_note(std::string_view text) { std::fwrite(text.data(), 1, text.size(), stderr); }

bool notes_go_to_terminal() { return isatty(STDERR_FILENO) == 1 && environment("TERM") != "dumb"; }

std::string styled(std::string_view style, std::string_view text) {
  if (!notes_go_to_terminal() || environment("NO_COLOR")) return std::string(text);
  return fmt::format("\x1b[{}m{}\x1b[0m", style, text);
}

std::string as_flag(const Option& option) {
  static const std::map<std::string, std::string> flags = {{"data.label", "label"},
                                                           {"data.train", "data"},
                                                           {"data.train_labels", "labels"},
                                                           {"model.loss", "loss"},
                                                           {"overrides", "set"}};
  const auto& [name, value, is_key] = option;
  const auto found = flags.find(name);
  if (is_key) {
    if (value.empty()) return name;
    if (found == flags.end()) return fmt::format("--set {}={}", name, value);
  }
  std::string flag = "--" + (found != flags.end() ? found->second : name);
  std::ranges::replace(flag, '_', '-');
  return value.empty() || value == "true" ? flag : flag + " " + value;
}

void print_message(const Message& message) { print_note(message.line(as_flag) + "\n"); }

}  // namespace wolfepack::cli
