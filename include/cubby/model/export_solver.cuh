/// Compiles a model's solver apart from the program that runs it, as a `compiled_solver`. NVRTC can
/// compile this header.
#pragma once

#include <cubby/model/detail/solve/members.cuh>
#include <cubby/version.cuh>

namespace cubby::detail {

template <class Model, solve_method Method>
CUBBY_HD constexpr solver_description describe_solver() {
  static_assert(
      has_constant_dimensions<Model> && std::is_empty_v<Model> && !has_set_constants<Model>,
      "cubby: an exported model needs a constexpr get_dims, and no data or set_constants");
  static_assert(Method == solve_method::dopri5 || has_jacobian<Model>(),
                "cubby: rodas5p needs rhs_grad, or a model that is a template on its scalar");
  constexpr model_dimensions size = constant_dimensions<Model>();
  static_assert((!size.has_mass || has_mass<Model>) && (!size.has_outputs || has_calc_out<Model>) &&
                    (size.stops == 0 || has_calc_stop<Model>),
                "cubby: the model lacks a function that get_dims declares");
  return {CUBBY_VERSION, sizeof(typename Model::value_type), Method, size};
}

#ifdef __CUDACC__
template <class Method, class Model, class T>
__device__ CUBBY_DETAIL_INLINE void solve_in_kernel([[maybe_unused]] const solve_job<T>& job) {
  if constexpr (may_run_by<Model>(true)) solve_by_threads<Method>(Model{}, job);
  if constexpr (may_run_by<Model>(false)) solve_by_warps<Method>(Model{}, job);
}
#endif

}  // namespace cubby::detail

// NOLINTBEGIN(bugprone-macro-parentheses)
/// Defines the solver of the struct `Model` by a `solve_method`, once in a file. A CUDA compiler
/// makes a kernel of it, and a C++ compiler a function of a shared library.
#ifdef __CUDACC__
#define CUBBY_EXPORT_SOLVER(Model, method)                                                    \
  extern "C" {                                                                                \
  __device__ cubby::detail::solver_description cubby_solver_description =                     \
      cubby::detail::describe_solver<Model, method>();                                        \
  __global__ void __launch_bounds__(cubby::detail::solver_block,                              \
                                    cubby::detail::solver_blocks_per_sm)                      \
      cubby_solver(const __grid_constant__ cubby::detail::solve_job<Model::value_type> job) { \
    cubby::detail::solve_in_kernel<cubby::detail::method_of<method>, Model>(job);             \
  }                                                                                           \
  }
#else
#define CUBBY_EXPORT_SOLVER(Model, method)                                                    \
  extern "C" {                                                                                \
  [[gnu::visibility("default")]] cubby::detail::solver_description cubby_solver_description = \
      cubby::detail::describe_solver<Model, method>();                                        \
  [[gnu::visibility("default")]] void cubby_solver(                                           \
      const cubby::detail::solve_job<Model::value_type>& job) {                               \
    cubby::detail::solve_on_cpu<cubby::detail::method_of<method>>(Model{}, job);              \
  }                                                                                           \
  }
#endif
// NOLINTEND(bugprone-macro-parentheses)
