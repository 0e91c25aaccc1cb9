add_executable(wolfepack_cli
  cache.cpp coefficients.cpp command_line.cpp csv.cpp evaluate.cpp export.cpp inspect.cpp
  last_resort.cpp main.cpp node.cpp output.cpp predict.cpp progress.cpp reading.cpp signals.cpp
  train.cpp)
set_target_properties(wolfepack_cli PROPERTIES OUTPUT_NAME wolfepack)

target_link_libraries(wolfepack_cli PRIVATE wolfepack_api CLI11::CLI11)
set_source_files_properties(last_resort.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
