# A new layer is found without being listed.
file(GLOB layers CONFIGURE_DEPENDS layers/*.cpp)
wolfepack_library(model
  SOURCES diagnostics.cpp example_reader.cpp input_scales.cpp network.cpp network_objective.cpp
          network_replica.cpp outlier_rows.cpp penalty.cpp preparation.cpp scores.cpp
          starting_point.cpp statistics.cpp tensors.cpp trained_model.cpp user_objective.cpp
          workspace.cpp ${layers}
  PUBLIC wolfepack_data wolfepack_kernels)
