#pragma once

#include "report/report.hpp"

namespace wolfepack {

/// A card of the page. It is empty if `body` is.
std::string section(std::string_view title, std::string_view aside, const std::string& body,
                    bool wide = false);

/// The cards about the data, the model and its errors, for a run that has ended.
std::string model_sections(const ModelStory& story, const Summary& summary);

}  // namespace wolfepack
