include(GoogleTest)
set(WOLFEPACK_TEST_SECONDS 120 CACHE STRING "The time after which a test counts as hung")

add_subdirectory(cuda_host)

# The tests only drive code that is optimised elsewhere, and build twice as fast like this.
add_compile_options(-O0)

wolfepack_library(test_support
  SOURCES support/backend_test.cpp support/files.cpp support/process.cpp
  PUBLIC wolfepack_model GTest::gmock
  PRIVATE ZLIB::ZLIB)
target_compile_definitions(wolfepack_test_support PUBLIC WOLFEPACK_FORMATS="${CMAKE_CURRENT_SOURCE_DIR}/formats")

add_subdirectory(fuzz)

# The suite that every backend must pass.
add_library(backend_suite OBJECT
  kernels/activation_test.cpp kernels/gemm_test.cpp kernels/loss_test.cpp kernels/norm_test.cpp
  kernels/rows_test.cpp kernels/sparse_test.cpp kernels/vector_test.cpp kernels/window_test.cpp
  model/curvature_test.cpp model/gradient_test.cpp optim/descent_test.cpp)
target_link_libraries(backend_suite PUBLIC wolfepack_optim wolfepack_test_support)

# wolfepack_tests(NAME LABEL SOURCES ... [LIBRARIES ...])
function(wolfepack_tests name label)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "" "SOURCES;LIBRARIES")
  add_executable(${name} ${arg_SOURCES})
  target_link_libraries(${name} PRIVATE ${arg_LIBRARIES} wolfepack_test_support GTest::gtest_main)
  gtest_discover_tests(${name} NO_PRETTY_VALUES DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60
                       PROPERTIES LABELS ${label} TIMEOUT ${WOLFEPACK_TEST_SECONDS})
endfunction()

wolfepack_tests(cpu_tests cpu
  SOURCES kernels/cpu_test.cpp model/replica_test.cpp
  LIBRARIES backend_suite)

wolfepack_tests(unit_tests unit
  SOURCES actors/actors_test.cpp actors/reduction_test.cpp actors/simulated_cluster.cpp
          actors/simulation_test.cpp
          actors/net_test.cpp actors/wire_test.cpp core/core_test.cpp data/array_test.cpp
          data/columns_test.cpp data/encoding_test.cpp data/readers_test.cpp data/table_test.cpp
          data/words_test.cpp
          optim/lbfgs_test.cpp run/batches_test.cpp job/job_test.cpp run/library_test.cpp
          run/linear_test.cpp run/minimize_test.cpp run/nist_test.cpp run/planning_test.cpp
          run/train_test.cpp training/trainer_test.cpp
          serialization/decoders_test.cpp serialization/files_test.cpp
  LIBRARIES wolfepack_fuzz_support wolfepack_run CAF::core)

# These skip where there is no GPU. The same program then runs on the stand-in.
wolfepack_tests(gpu_tests gpu
  SOURCES kernels/gpu_test.cpp run/gpu_train_test.cpp
  LIBRARIES backend_suite wolfepack_run)
set(stand_in $<TARGET_FILE:wolfepack_cuda_host>)
add_dependencies(gpu_tests wolfepack_cuda_host)
gtest_discover_tests(gpu_tests NO_PRETTY_VALUES DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60
  TEST_PREFIX stand-in.
  PROPERTIES LABELS cuda-host TIMEOUT ${WOLFEPACK_TEST_SECONDS} ENVIRONMENT WOLFEPACK_CUDA_BACKEND=${stand_in})

wolfepack_tests(stand_in_tests cuda-host
  SOURCES cuda_host/stand_in_test.cpp cuda_host/step_counts_test.cpp
          cuda_host/traffic_test.cpp
  LIBRARIES wolfepack_cuda_host wolfepack_run)
target_compile_definitions(stand_in_tests PRIVATE WOLFEPACK_STAND_IN="${stand_in}")

wolfepack_tests(cli_tests cli
  SOURCES cli/batches_test.cpp cli/cluster_test.cpp cli/commands_test.cpp cli/data_test.cpp
          cli/devices_test.cpp cli/examples_test.cpp cli/formats_test.cpp cli/linear_test.cpp
          cli/relay_test.cpp cli/resume_test.cpp cli/shards_test.cpp cli/sweep_test.cpp cli/tables_test.cpp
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
  foreach(part cross_validation dask estimators export fitting frames glm host images linear_cases linear_property
               minimize resnet scikit_learn_code torch units)
    add_test(NAME python.${part}
             COMMAND ${Python_EXECUTABLE} -m pytest -q -p no:cacheprovider ${CMAKE_CURRENT_SOURCE_DIR}/python/test_${part}.py)
    # pytest ends with 5 when a whole file is skipped, as test_torch.py is with no PyTorch.
    set_tests_properties(python.${part} PROPERTIES LABELS python TIMEOUT 300 SKIP_RETURN_CODE 5
                         ENVIRONMENT
      "PYTHONPATH=${PROJECT_BINARY_DIR}/python;WOLFEPACK_FAILING_HOST=$<TARGET_FILE:failing_host>")
  endforeach()
endif()
