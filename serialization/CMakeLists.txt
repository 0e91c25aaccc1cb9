wolfepack_library(serialization
  SOURCES archive.cpp checkpoint_store.cpp model_file.cpp sealed_file.cpp version_1.cpp
          export/exports.cpp export/onnx.cpp export/onnx_graph.cpp export/safetensors.cpp
  PUBLIC wolfepack_job cereal::cereal
  PRIVATE nlohmann_json::nlohmann_json protozero::protozero)
