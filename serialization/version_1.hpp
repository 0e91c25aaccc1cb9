#pragma once

#include "model/trained_model.hpp"
#include "serialization/archive.hpp"
#include "serialization/checkpoint.hpp"

// The reader of format version 1, which release 0.1 wrote.

namespace wolfepack {

TrainedModel read_version_1_model(ArchiveReader& archive);
Checkpoint read_version_1_checkpoint(ArchiveReader& archive);

}  // namespace wolfepack
