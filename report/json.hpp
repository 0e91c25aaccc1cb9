#pragma once

#include <nlohmann/json_fwd.hpp>

#include <string>

#include "model/scores.hpp"
#include "wolfepack/summary.hpp"

// The JSON that the program writes. A number that is not finite becomes null.

namespace wolfepack {

using Json = nlohmann::ordered_json;

/// A line of metrics.jsonl.
std::string json_line(const Iteration& record);
/// Reads such a line back. Empty if it is not one.
std::optional<Iteration> iteration_in(std::string_view line);
std::string json_text(const Scores& scores);
std::string json_text(const Summary& summary);
std::string json_text(const Json& json);

}  // namespace wolfepack
