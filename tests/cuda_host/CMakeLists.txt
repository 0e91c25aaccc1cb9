# The real backend and kernels, compiled as C++ against the stand-in. It needs no CUDA.
add_library(wolfepack_cuda_host SHARED
  ${WOLFEPACK_CUDA_SOURCES} blocks.cpp cublas.cpp cudnn.cpp devices.cpp streams.cpp)
set_source_files_properties(${WOLFEPACK_CUDA_SOURCES} PROPERTIES LANGUAGE CXX)
# As for the CPU's products.
set_source_files_properties(cublas.cpp PROPERTIES COMPILE_OPTIONS -fno-sanitize=thread)
target_include_directories(wolfepack_cuda_host BEFORE PUBLIC include)
target_compile_options(wolfepack_cuda_host PRIVATE
  -O2 -UNDEBUG -fno-strict-aliasing -fno-semantic-interposition -fcf-protection=none
  -Wno-unknown-pragmas -fsanitize=alignment -fsanitize-undefined-trap-on-error)
# nvcc fuses multiplications and additions. The stand-in does where this machine can.
include(CheckCXXSourceRuns)
check_cxx_source_runs("int main() { return !__builtin_cpu_supports(\"fma\"); }" WOLFEPACK_HAS_FMA)
target_compile_options(wolfepack_cuda_host PRIVATE -ffp-contract=fast $<$<BOOL:${WOLFEPACK_HAS_FMA}>:-mfma>)
target_compile_definitions(wolfepack_cuda_host PRIVATE
  WOLFEPACK_CUDNN_LIBRARY="$<TARGET_FILE_NAME:wolfepack_cuda_host>")
target_link_libraries(wolfepack_cuda_host PRIVATE wolfepack_kernels ${CMAKE_DL_LIBS})
target_link_options(wolfepack_cuda_host PRIVATE LINKER:--no-undefined,--exclude-libs,ALL)
