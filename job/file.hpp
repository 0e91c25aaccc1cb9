#pragma once

#include <string_view>

#include "wolfepack/job.hpp"

namespace wolfepack {

/// As read_job(), from the text of `file`. It need not name any data.
Job parse_job(std::string_view text, const std::filesystem::path& file,
              const std::vector<std::string>& overrides);

}  // namespace wolfepack
