wolfepack_library(optim
  SOURCES alternation.cpp convergence.cpp dense_curvature.cpp descent.cpp embedding_store.cpp
          history.cpp line_search.cpp local_steps.cpp optimizers.cpp quasi_newton.cpp
          scaled_curvature.cpp scaler.cpp state.cpp
  PUBLIC wolfepack_kernels)
