// The program's side of plugin.hpp. It is built with or without CUDA.

#include <dlfcn.h>

#include <filesystem>

#include "core/errors.hpp"
#include "core/host.hpp"
#include "kernels/cuda/plugin.hpp"
#include "wolfepack/version.hpp"

namespace wolfepack::cuda {
namespace fs = std::filesystem;
namespace {

constexpr const char* kLibrary = "libwolfepack_cuda.so";

/// Asks the driver alone, which is quick, before hundreds of megabytes of cuBLAS are mapped.
void check_driver() {
  void* driver = dlopen("libcuda.so.1", RTLD_NOW);
  if (driver == nullptr) reject("no NVIDIA driver is installed (libcuda.so.1 was not found)");
  constexpr int kNoDevice = 100;
  const auto initialize = reinterpret_cast<int (*)(unsigned)>(dlsym(driver, "cuInit"));
  const int status = initialize != nullptr ? initialize(0) : -1;
  if (status == kNoDevice) reject("the NVIDIA driver sees no GPU");
  if (status != 0) reject("the NVIDIA driver does not start (cuInit returned {})", status);
}

/// Beside the program if it is there, and otherwise wherever the system's loader looks.
std::string library_path() {
  if (const auto chosen = environment("WOLFEPACK_CUDA_BACKEND")) return *chosen;
  if (WOLFEPACK_HAS_CUDA == 0) reject("this build has no CUDA backend");
  check_driver();
  std::error_code ignored;
  const fs::path beside = fs::read_symlink("/proc/self/exe", ignored).replace_filename(kLibrary);
  return fs::exists(beside, ignored) ? beside.string() : kLibrary;
}

const Plugin& load() {
  const std::string path = library_path();
  // It is never closed, since buffers that call into it may outlive any owner.
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) reject("the CUDA backend does not load ({})", dlerror());
  const auto entry = reinterpret_cast<PluginEntry>(dlsym(library, kPluginEntry));
  const Plugin* plugin = entry != nullptr ? entry(WOLFEPACK_VERSION) : nullptr;
  if (plugin == nullptr) reject("{} is not the CUDA backend of wolfepack " WOLFEPACK_VERSION, path);
  if (plugin->gpus().empty()) reject("the CUDA runtime sees no GPU");
  return *plugin;
}

}  // namespace

const Plugin& load_plugin() {
  static const Plugin& plugin = load();
  return plugin;
}

}  // namespace wolfepack::cuda
