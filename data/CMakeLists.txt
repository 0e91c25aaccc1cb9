file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
wolfepack_library(data
  SOURCES ${sources}
  PUBLIC wolfepack_losses
  PRIVATE exif::exif FastFloat::fast_float nlohmann_json::nlohmann_json PNG::PNG TurboJPEG::turbojpeg utf8proc::utf8proc
          ZLIB::ZLIB)
