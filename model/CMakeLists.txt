# A new layer is found without being listed.
file(GLOB layers CONFIGURE_DEPENDS layers/*.cpp)
wolfepack_library(model
  SOURCES baseline.cpp diagnostics.cpp example_reader.cpp input_scales.cpp label_scale.cpp network.cpp network_objective.cpp
          network_replica.cpp outlier_rows.cpp penalty.cpp penalty_range.cpp predictor.cpp
          preparation.cpp resnet_names.cpp row_facts.cpp scores.cpp starting_point.cpp statistics.cpp tallies.cpp
          tensors.cpp
          trained_model.cpp workspace.cpp ${layers}
          own/linearizer.cpp own/residual_objective.cpp own/scalar_objective.cpp own/user_objective.cpp
          linear/coefficients.cpp linear/curvature_replica.cpp linear/curvature_totals.cpp
          linear/feature_order.cpp linear/linear_inputs.cpp linear/linear_shape.cpp linear/separation.cpp
  PUBLIC wolfepack_data wolfepack_kernels)
