wolfepack_library(optim
  SOURCES alternation.cpp convergence.cpp dense_curvature.cpp descent.cpp embedding_store.cpp
          history.cpp line_search.cpp local_descent.cpp local_steps.cpp optimizers.cpp
          outer_rule.cpp quasi_newton.cpp rounds.cpp summed_steps.cpp
          scaled_curvature.cpp scaler.cpp staleness.cpp state.cpp verdict.cpp
          difference_steps.cpp differenced.cpp inverse_hessian.cpp unit_choice.cpp
          squares/column_noise.cpp squares/covariance.cpp squares/levenberg_marquardt.cpp
          squares/residual_model.cpp verify/dialogue.cpp verify/verified.cpp
  PUBLIC wolfepack_kernels)

# These share one parse of Eigen. Without CPUID it blocks its products alike on every host, and so
# adds in one order.
add_library(wolfepack_verifier OBJECT verify/eigenvalues.cpp verify/flat_lines.cpp verify/hessian.cpp verify/jacobian.cpp verify/kink.cpp
  verify/ladder.cpp verify/products.cpp verify/runaway.cpp verify/sampler.cpp verify/valley.cpp verify/verifier.cpp)
target_link_libraries(wolfepack_verifier PRIVATE wolfepack_kernels Eigen3::Eigen)
target_precompile_headers(wolfepack_verifier REUSE_FROM wolfepack_headers)
target_compile_definitions(wolfepack_verifier PRIVATE EIGEN_NO_CPUID EIGEN_MPL2_ONLY)
# GCC takes a unity build's files for headers, and warns of their local types in a coroutine.
target_compile_options(wolfepack_verifier PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
set_source_files_properties(verify/eigenvalues.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_sources(wolfepack_optim PRIVATE $<TARGET_OBJECTS:wolfepack_verifier>)
