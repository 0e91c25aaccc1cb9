#pragma once

#include "core/text.hpp"
#include "serialization/checkpoint.hpp"

namespace wolfepack {

/// Throws InputError, saying what changed, unless the run can go on with this job and with data of
/// these contents. Notes the changes that it allows. Checkpoints store `contents`, so neither its
/// keys nor the form of their values may change.
void check_resumable(const Job& job, const Settings& contents, const Checkpoint& checkpoint,
                     const Note& note);

}  // namespace wolfepack
