#pragma once

#include <memory>
#include <string>

#include "kernels/backend.hpp"

// The CUDA backend is a library of its own, loaded only when a GPU is wanted. The program so
// starts on hosts with no driver or toolkit, and a CPU run never loads cuBLAS.

namespace wolfepack::cuda {

struct Options {
  /// Lets cuBLAS round float32 operands to TF32's 10 bits.
  bool tf32 = false;
  /// Data sets stay on a GPU while their total is within this. Others are streamed.
  std::uint64_t resident_bytes = 0;
  /// Whether a thread that waits for the GPU gives up its core.
  bool sleeps = false;
};

struct GpuInfo {
  std::string name;
  std::uint64_t memory = 0;
};

class Plugin {
 public:
  virtual ~Plugin() = default;

  virtual std::vector<GpuInfo> gpus() const = 0;
  /// Throws Error if the GPU cannot run this build's kernels.
  virtual std::unique_ptr<Backend> make_backend(int gpu, const Options& options) const = 0;
};

/// The one symbol that the library exports. It returns null for another version's program.
using PluginEntry = const Plugin* (*)(const char* version);
inline constexpr const char* kPluginEntry = "wolfepack_cuda_plugin";

/// A plugin that has at least one GPU. Otherwise throws InputError, whose text is the reason.
const Plugin& load_plugin();

}  // namespace wolfepack::cuda
