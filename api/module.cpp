#include "wolfepack/module.hpp"

#include "nodes/serve.hpp"
#include "run/module_run.hpp"

namespace wolfepack {

Summary train(Module& module, const ModuleOptions& options) {
  return train_module(module, options);
}

void serve(ModuleReplica& replica, const NodeOptions& options) {
  NodeOptions alone = options;
  alone.device = "cpu";  // That is where its sums are added, wherever the replica computes.
  alone.evaluators = 1;
  serve_with(alone, {.module = &replica});
}

}  // namespace wolfepack
