# Each of these sets Highway up for itself, and most are included once for every instruction set.
set(vectorised cpu/activation.cpp cpu/convert_rows.cpp cpu/convolution.cpp cpu/descend.cpp cpu/gemm.cpp
               cpu/householder.cpp cpu/loss.cpp cpu/norm.cpp cpu/pair_convolution.cpp cpu/pairs.cpp
               cpu/paths.cpp cpu/pool.cpp cpu/row_operations.cpp cpu/sparse.cpp cpu/vector.cpp cpu/winograd.cpp)
set_source_files_properties(${vectorised} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
# ThreadSanitizer would take hours over the products. It sees their buffers in the other kernels.
set_source_files_properties(cpu/gemm.cpp PROPERTIES COMPILE_OPTIONS -fno-sanitize=thread SKIP_PRECOMPILE_HEADERS ON)

wolfepack_library(kernels
  SOURCES add_sums.cpp backend.cpp convolution.cpp quantized.cpp row_accumulator.cpp triangular.cpp cpu/backend.cpp
          cpu/bfloat16.cpp cpu/cholesky.cpp cpu/convolution_runs.cpp cpu/noise.cpp cpu/qr.cpp
          cpu/row_readers.cpp cpu/sort.cpp cuda/loader.cpp ${vectorised}
  PUBLIC wolfepack_losses
  PRIVATE hwy::hwy ${CMAKE_DL_LIBS})
set_source_files_properties(cuda/loader.cpp PROPERTIES
  COMPILE_DEFINITIONS WOLFEPACK_HAS_CUDA=${WOLFEPACK_HAS_CUDA})

# Each path lengthens the build. Those left have fused multiply-add and a fixed vector length.
target_compile_definitions(wolfepack_kernels PRIVATE
  "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_SSE4|HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128)")

add_subdirectory(cuda)
