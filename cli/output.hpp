#pragma once

#include <string>
#include <string_view>

#include "wolfepack/message.hpp"

namespace wolfepack::cli {

/// Writes to standard output. Throws Error if that fails, so that no result is silently cut short.
void print_result(std::string_view text);
/// Writes to standard output, for a command whose result is in files. A reader may have gone.
void print_remark(std::string_view text);
/// Writes to standard error. A closed terminal does not stop a run.
void print_note(std::string_view text);

bool notes_go_to_terminal();
/// `text` in an ANSI style such as "1;31", if standard error is a terminal and NO_COLOR is unset.
std::string styled(std::string_view style, std::string_view text);

/// An option as this command takes it.
std::string as_flag(const Option& option);
/// Prints the message on a line of its own.
void print_message(const Message& message);

}  // namespace wolfepack::cli
