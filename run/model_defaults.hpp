#pragma once

#include "run/job_data.hpp"

namespace wolfepack {

/// Sets the keys of [model] whose defaults follow from the training rows, as docs/glm.md says.
void fill_model_defaults(JobData& data);

}  // namespace wolfepack
