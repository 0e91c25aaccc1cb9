find_package(Threads REQUIRED)
find_package(OpenSSL 3 REQUIRED)
find_package(PNG REQUIRED)
find_package(ZLIB REQUIRED)
find_package(cereal REQUIRED)
find_package(CLI11 REQUIRED)
find_package(FastFloat REQUIRED)
find_package(fmt REQUIRED)
find_package(hwy REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(tomlplusplus REQUIRED)

# CAF 0.17, utf8proc and xxHash ship no CMake configuration, and TurboJPEG's needs all of libjpeg's
# files.
function(wolfepack_import target header library)
  find_path(${library}_INCLUDE_DIR ${header} REQUIRED)
  find_library(${library}_LIBRARY ${library} REQUIRED)
  add_library(${target} UNKNOWN IMPORTED)
  set_target_properties(${target} PROPERTIES
    IMPORTED_LOCATION ${${library}_LIBRARY}
    INTERFACE_INCLUDE_DIRECTORIES ${${library}_INCLUDE_DIR})
endfunction()

wolfepack_import(CAF::core caf/all.hpp caf_core)
wolfepack_import(CAF::io caf/io/all.hpp caf_io)
wolfepack_import(exif::exif libexif/exif-data.h exif)
wolfepack_import(TurboJPEG::turbojpeg turbojpeg.h turbojpeg)
wolfepack_import(utf8proc::utf8proc utf8proc.h utf8proc)
wolfepack_import(xxHash::xxhash xxhash.h xxhash)

find_path(protozero_INCLUDE_DIR protozero/pbf_writer.hpp REQUIRED)
add_library(protozero::protozero INTERFACE IMPORTED)
target_include_directories(protozero::protozero INTERFACE ${protozero_INCLUDE_DIR})
