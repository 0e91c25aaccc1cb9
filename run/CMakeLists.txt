file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
wolfepack_library(run
  SOURCES ${sources}
  PUBLIC wolfepack_report wolfepack_training)
if(TARGET wolfepack_cuda)
  add_dependencies(wolfepack_run wolfepack_cuda)
endif()
