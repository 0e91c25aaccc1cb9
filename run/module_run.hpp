#pragma once

#include "wolfepack/module.hpp"

namespace wolfepack {

/// One run of a module. It leaves the module as its result, and saves that in any folder.
Summary train_module(Module& module, const ModuleOptions& options);

}  // namespace wolfepack
