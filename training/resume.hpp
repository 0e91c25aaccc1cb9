#pragma once

#include "core/text.hpp"
#include "serialization/checkpoint.hpp"

namespace wolfepack {

/// What a checkpoint records of its job and data. Both are stored, so neither the keys of
/// `contents` nor the form of their values may change.
Settings settings_to_keep(const Job& job, const Settings& contents);

/// Throws InputError, saying what changed, unless the run can go on with this job. Notes the
/// changes that it allows.
void check_resumable(const Job& job, const Settings& contents, const Checkpoint& checkpoint,
                     const Note& note);

}  // namespace wolfepack
