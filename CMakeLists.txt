cmake_minimum_required(VERSION 3.25)

file(STRINGS include/wolfepack/version.hpp version_line REGEX "define WOLFEPACK_VERSION ")
string(REGEX MATCH "[0-9.]+" version "${version_line}")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS include/wolfepack/version.hpp)
project(wolfepack VERSION ${version} LANGUAGES CXX
        DESCRIPTION "Fast, repeatable training and fitting")

option(WOLFEPACK_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(WOLFEPACK_EXAMPLES "Build the example programs" ${PROJECT_IS_TOP_LEVEL})
option(WOLFEPACK_BENCHMARKS "Build the benchmark programs" OFF)
option(WOLFEPACK_PYTHON "Build the Python module, which needs nanobind" OFF)
option(WOLFEPACK_FUZZ "Link the fuzz targets with libFuzzer; see scripts/fuzz" OFF)
option(WOLFEPACK_WERROR "Treat compiler warnings as errors" OFF)
set(WOLFEPACK_CUDA AUTO CACHE STRING "Build the CUDA backend: ON, OFF, or AUTO if a toolkit is found")

include(cmake/settings.cmake)
include(cmake/cuda.cmake)
include(cmake/dependencies.cmake)

# Ninja compiles in this order. The longest files come first, so that no core idles at the end.
foreach(folder cli api actors serialization optim report linear data model training job kernels losses core)
  add_subdirectory(${folder})
endforeach()

# Shared, so that its users need none of its dependencies' headers or CMake files.
add_library(wolfepack SHARED $<TARGET_OBJECTS:wolfepack_api>)
add_library(wolfepack::wolfepack ALIAS wolfepack)
target_include_directories(wolfepack INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_compile_features(wolfepack INTERFACE cxx_std_20)
target_link_libraries(wolfepack PRIVATE wolfepack_api)
target_link_options(wolfepack PRIVATE
  LINKER:--no-undefined,--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map)
set_target_properties(wolfepack PROPERTIES
  SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
  BUILD_RPATH $ORIGIN
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

if(TARGET wolfepack_cuda)
  add_dependencies(wolfepack wolfepack_cuda)
endif()

if(PROJECT_IS_TOP_LEVEL AND NOT SKBUILD)
  include(cmake/install.cmake)
endif()
if(WOLFEPACK_EXAMPLES OR WOLFEPACK_TESTS)
  add_subdirectory(examples)
endif()
if(WOLFEPACK_PYTHON)
  add_subdirectory(python)
endif()
if(WOLFEPACK_BENCHMARKS)
  add_subdirectory(bench)
endif()
if(WOLFEPACK_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
