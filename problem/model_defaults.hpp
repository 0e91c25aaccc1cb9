#pragma once

#include "problem/job_data.hpp"

namespace wolfepack {

/// Sets the keys of [model] whose defaults follow from the training rows, as docs/glm.md says.
void fill_model_defaults(JobData& data);

/// What model.hidden_l2 should be as a multiple of an l2 that the user has not chosen, if not 1.
std::optional<double> default_hidden_ratio(const JobData& data);

}  // namespace wolfepack
