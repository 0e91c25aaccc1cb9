#pragma once

#include <cstdint>

// How release 0.1 read text, which its models and checkpoints depend on. Do not improve it.

namespace wolfepack::first_rules {

// These ask the host's locale C.UTF-8, and throw Error if there is none. utf8proc cannot stand in:
// glibc 2.36 counts 1,274 combining marks and 130 symbols as letters, which no Unicode category
// tells from the others, and lacks 4,368 letters and digits that utf8proc 2.8 has.
bool is_letter_or_digit(std::int32_t code);
std::int32_t to_lower(std::int32_t code);

}  // namespace wolfepack::first_rules
