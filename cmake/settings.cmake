if(PROJECT_IS_TOP_LEVEL)
  if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
  endif()
  # The hot loops are vectorised by hand, so -O3 only lengthens the build.
  string(REPLACE "-O3" "-O2" CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
  set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
endif()

# Most of a file's time goes on headers, so files are compiled in batches. Names in anonymous
# namespaces must therefore differ within a folder. scripts/lint compiles each file alone.
if(NOT DEFINED CMAKE_UNITY_BUILD)
  set(CMAKE_UNITY_BUILD ON)
endif()
set(CMAKE_UNITY_BUILD_BATCH_SIZE 24)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-fno-semantic-interposition>)

# Contraction is off so that the source, not the optimiser, decides where a result is rounded.
add_compile_options(
  "$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wshadow;-Wno-missing-field-initializers;-ffp-contract=off>"
  "$<$<AND:$<COMPILE_LANGUAGE:CXX>,$<BOOL:${WOLFEPACK_WERROR}>>:-Werror>")
# GCC otherwise spends a tenth of its time collecting garbage.
add_compile_options($<$<COMPILE_LANG_AND_ID:CXX,GNU>:--param=ggc-min-heapsize=524288>)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  # GCC 12 warns wrongly inside std::string (its bug 105329).
  add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-Wno-restrict>")
endif()

# The standard headers and core's take about a quarter of the libraries' time, unless parsed once for all.
# GCC parses them again where a target's flags differ, but Clang would stop.
if(NOT CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  set(CMAKE_DISABLE_PRECOMPILE_HEADERS ON)
endif()
file(CONFIGURE OUTPUT headers.cpp CONTENT "")
add_library(wolfepack_headers OBJECT ${PROJECT_BINARY_DIR}/headers.cpp)
target_precompile_headers(wolfepack_headers PRIVATE
  <algorithm> <array> <atomic> <chrono> <cmath> <filesystem> <functional> <map> <memory> <mutex> <numeric>
  <optional> <ranges> <set> <span> <string> <thread> <unordered_map> <variant> <vector>
  core/errors.hpp core/files.hpp core/objective.hpp core/optimizer.hpp core/parallel.hpp core/random.hpp core/text.hpp
  include/wolfepack/job.hpp)
target_include_directories(wolfepack_headers PRIVATE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(wolfepack_headers PRIVATE fmt::fmt)

# One library per folder: wolfepack_library(NAME SOURCES ... [PUBLIC ...] [PRIVATE ...])
function(wolfepack_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;PUBLIC;PRIVATE")
  add_library(wolfepack_${name} STATIC ${arg_SOURCES})
  target_precompile_headers(wolfepack_${name} REUSE_FROM wolfepack_headers)
  target_include_directories(wolfepack_${name}
                             PUBLIC ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
  target_link_libraries(wolfepack_${name} PUBLIC ${arg_PUBLIC} PRIVATE ${arg_PRIVATE})
endfunction()
