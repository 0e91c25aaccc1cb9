include(GoogleTest)
set(WOLFEPACK_TEST_SECONDS 120 CACHE STRING "The time after which a test counts as hung")

add_subdirectory(cuda_host)

# The tests only drive code that is optimised elsewhere, and build twice as fast like this.
add_compile_options(-O0)
set(CMAKE_DISABLE_PRECOMPILE_HEADERS ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 12)

wolfepack_library(test_support
  SOURCES support/backend_test.cpp support/files.cpp support/process.cpp
  PUBLIC wolfepack_model GTest::gmock
  PRIVATE ZLIB::ZLIB)
target_compile_definitions(wolfepack_test_support PUBLIC WOLFEPACK_FORMATS="${CMAKE_CURRENT_SOURCE_DIR}/formats")

add_subdirectory(fuzz)

# The suite that every backend must pass.
add_library(backend_suite OBJECT
  kernels/activation_test.cpp kernels/bfloat16_test.cpp kernels/gemm_test.cpp kernels/loss_test.cpp
  kernels/norm_test.cpp kernels/rows_test.cpp kernels/sparse_test.cpp kernels/vector_test.cpp kernels/window_test.cpp
  linear/curvature_test.cpp model/gradient_test.cpp optim/descent_test.cpp)
target_link_libraries(backend_suite PUBLIC wolfepack_linear wolfepack_test_support)

# wolfepack_tests(NAME LABEL SOURCES ... [LIBRARIES ...])
function(wolfepack_tests name label)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "" "SOURCES;LIBRARIES")
  add_executable(${name} ${arg_SOURCES})
  target_link_libraries(${name} PRIVATE ${arg_LIBRARIES} wolfepack_test_support GTest::gtest_main)
  gtest_discover_tests(${name} NO_PRETTY_VALUES DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60
                       PROPERTIES LABELS ${label} TIMEOUT ${WOLFEPACK_TEST_SECONDS})
endfunction()

wolfepack_tests(cpu_tests cpu
  SOURCES kernels/cpu_test.cpp kernels/qr_test.cpp kernels/quantized_test.cpp model/replica_test.cpp
  LIBRARIES backend_suite)

file(GLOB sources CONFIGURE_DEPENDS actors/*.cpp core/*.cpp data/*.cpp job/*.cpp linear/*.cpp optim/*.cpp run/*.cpp
     serialization/*.cpp training/*.cpp)
list(FILTER sources EXCLUDE REGEX "/(curvature|descent|gpu_train)_test.cpp$")
wolfepack_tests(unit_tests unit
  SOURCES ${sources}
  LIBRARIES wolfepack_fuzz_support wolfepack_api CAF::core)

# These skip where there is no GPU. The same program then runs on the stand-in.
wolfepack_tests(gpu_tests gpu
  SOURCES kernels/gpu_test.cpp run/gpu_train_test.cpp
  LIBRARIES backend_suite wolfepack_api)
set(stand_in $<TARGET_FILE:wolfepack_cuda_host>)
add_dependencies(gpu_tests wolfepack_cuda_host)
gtest_discover_tests(gpu_tests NO_PRETTY_VALUES DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60
  TEST_PREFIX stand-in.
  PROPERTIES LABELS cuda-host TIMEOUT ${WOLFEPACK_TEST_SECONDS} ENVIRONMENT WOLFEPACK_CUDA_BACKEND=${stand_in})

wolfepack_tests(stand_in_tests cuda-host
  SOURCES cuda_host/stand_in_test.cpp cuda_host/step_counts_test.cpp
          cuda_host/sharing_test.cpp cuda_host/traffic_test.cpp
  LIBRARIES wolfepack_cuda_host wolfepack_api)
target_compile_definitions(stand_in_tests PRIVATE WOLFEPACK_STAND_IN="${stand_in}")

file(GLOB sources CONFIGURE_DEPENDS cli/*.cpp)
wolfepack_tests(cli_tests cli
  SOURCES ${sources}
  LIBRARIES wolfepack_actors nlohmann_json::nlohmann_json)
add_dependencies(cli_tests wolfepack_cli wolfepack_cuda_host fit_curve gaussian_mixture
                 train_network trainer_or_node)
target_compile_definitions(cli_tests PRIVATE
  WOLFEPACK_PROGRAM="$<TARGET_FILE:wolfepack_cli>"
  WOLFEPACK_STAND_IN="${stand_in}"
  WOLFEPACK_EXAMPLES="${PROJECT_SOURCE_DIR}/examples"
  WOLFEPACK_BUILT_EXAMPLES="$<TARGET_FILE_DIR:train_network>")

if(WOLFEPACK_PYTHON)
  add_library(failing_host MODULE faults/failing_host.cpp)
  file(GLOB files CONFIGURE_DEPENDS python/test_*.py)
  foreach(file ${files})
    string(REGEX REPLACE ".*/test_(.*)\\.py" "\\1" part ${file})
    add_test(NAME python.${part}
             COMMAND ${Python_EXECUTABLE} -m pytest -q -p no:cacheprovider ${file})
    # pytest ends with 5 when a whole file is skipped, as test_torch.py is with no PyTorch.
    set_tests_properties(python.${part} PROPERTIES LABELS python TIMEOUT 300 SKIP_RETURN_CODE 5
                         ENVIRONMENT
      "PYTHONPATH=${PROJECT_BINARY_DIR}/python;WOLFEPACK_FAILING_HOST=$<TARGET_FILE:failing_host>")
  endforeach()
endif()
