wolfepack_library(optim
  SOURCES alternation.cpp convergence.cpp dense_curvature.cpp descent.cpp embedding_store.cpp
          history.cpp line_search.cpp local_steps.cpp optimizers.cpp quasi_newton.cpp
          scaled_curvature.cpp scaler.cpp staleness.cpp state.cpp stops.cpp
          newton/checked.cpp newton/conjugate_gradients.cpp newton/gap_rules.cpp
          newton/hessian_factor.cpp newton/matrix_step.cpp newton/newton.cpp newton/working_set.cpp
          newton/diagonal.cpp newton/product_step.cpp
          covariance.cpp difference_steps.cpp differenced.cpp hessian_by_differences.cpp
          inverse_hessian.cpp runaway.cpp slope_probe.cpp unit_choice.cpp units.cpp
          squares/column_noise.cpp squares/levenberg_marquardt.cpp squares/residual_model.cpp
          squares/covariance.cpp squares/squares_rules.cpp
  PUBLIC wolfepack_kernels)
