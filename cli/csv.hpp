#pragma once

#include <string>

namespace wolfepack::cli {

/// Quoted if need be.
std::string csv_cell(const std::string& text);
/// A name from the user's data. Unless `raw`, a leading apostrophe keeps a spreadsheet from running
/// it as a formula.
std::string name_cell(const std::string& name, bool raw);

}  // namespace wolfepack::cli
