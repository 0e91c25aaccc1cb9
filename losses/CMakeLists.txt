# A new loss is found without being listed.
file(GLOB losses CONFIGURE_DEPENDS *.cpp)
wolfepack_library(losses SOURCES ${losses} PUBLIC wolfepack_core)
