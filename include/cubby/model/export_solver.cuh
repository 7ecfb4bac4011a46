/// Compiles a model's solver apart from the program that runs it, as a `compiled_solver`. NVRTC can
/// compile this header.
#pragma once

#include <cubby/model/detail/solve/export.cuh>

/// Defines the solver of the struct `Model` by a `solve_method`, once in a file. A CUDA compiler
/// makes a kernel of it, and a C++ compiler a function of a shared library.
#define CUBBY_EXPORT_SOLVER(Model, method) CUBBY_EXPORT_SOLVER_WITH(Model, method, false, false)

// NOLINTBEGIN(bugprone-macro-parentheses)
#ifdef __CUDACC__
/// The same, for a solver that also takes a `solve_schedule` if `scheduled` is true, and that is
/// for calls with a `with_respect_to` if `sensitivities` is.
#define CUBBY_EXPORT_SOLVER_WITH(Model, method, scheduled, sensitivities)                   \
  extern "C" {                                                                              \
  __device__ cubby::detail::model::solver_description cubby_solver_description =            \
      cubby::detail::model::describe_solver<Model, method, scheduled, sensitivities>();     \
  __global__ void __launch_bounds__(cubby::detail::model::solver_block_size,                \
                                    cubby::detail::model::solver_blocks_per_sm)             \
      cubby_solver(                                                                         \
          const __grid_constant__ cubby::detail::model::solve_job<Model::value_type> job) { \
    cubby::detail::model::solve_in_kernel<                                                  \
        cubby::detail::model::method_of<method, scheduled, sensitivities>, Model>(job);     \
  }                                                                                         \
  }
#else
/// The same, for a solver that also takes a `solve_schedule` if `scheduled` is true, and that is
/// for calls with a `with_respect_to` if `sensitivities` is.
#define CUBBY_EXPORT_SOLVER_WITH(Model, method, scheduled, sensitivities)                 \
  extern "C" {                                                                            \
  [[gnu::visibility("default")]] auto cubby_solver_description =                          \
      cubby::detail::model::describe_solver<Model, method, scheduled, sensitivities>();   \
  [[gnu::visibility("default")]] void cubby_solver(                                       \
      const cubby::detail::model::solve_job<Model::value_type>& job) {                    \
    cubby::detail::model::solve_on_cpu<                                                   \
        cubby::detail::model::method_of<method, scheduled, sensitivities>>(Model{}, job); \
  }                                                                                       \
  }
#endif
// NOLINTEND(bugprone-macro-parentheses)
