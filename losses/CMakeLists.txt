# A new loss is found without being listed.
file(GLOB losses CONFIGURE_DEPENDS *.cpp)
wolfepack_library(losses SOURCES ${losses} PUBLIC wolfepack_core)

# The backends include every formula through this list.
file(GLOB formulas CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} *-inl.hpp)
list(TRANSFORM formulas REPLACE ".+" "#include \"\\0\"")
list(JOIN formulas "\n" formulas)
file(CONFIGURE OUTPUT include/losses/formulas.hpp CONTENT "${formulas}\n")
target_include_directories(wolfepack_losses PUBLIC ${CMAKE_CURRENT_BINARY_DIR}/include)
