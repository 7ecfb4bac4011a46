// What `CUBBY_EXPORT_SOLVER` expands to.
#pragma once

#include <cubby/model/detail/solve/kernels.cuh>
#include <cubby/version.cuh>

namespace cubby::detail::model {

template <class Model, solve_method Method, bool Scheduled, bool Sensitivities>
CUBBY_HD constexpr solver_description describe_solver() {
  static_assert(
      has_constant_dimensions<Model> && std::is_empty_v<Model> && !has_set_constants<Model>,
      "cubby: an exported model needs a constexpr get_dims, and no data or set_constants");
  static_assert(Method != solve_method::rodas5p || has_jacobian<Model>(),
                "cubby: rodas5p needs rhs_grad, or a model that is a template on its scalar");
  static_assert(!Sensitivities || is_differentiable<Model>,
                "cubby: sensitivities need a model whose functions are templates on their scalar");
  constexpr model_dimensions size = constant_dimensions<Model>();
  static_assert((!size.has_mass || has_mass<Model>) && (!size.has_outputs || has_calc_out<Model>) &&
                    (size.stops == 0 || has_calc_stop<Model>),
                "cubby: the model lacks a function that get_dims declares");
  return {CUBBY_VERSION, sizeof(typename Model::value_type), Method, size, Scheduled,
          Sensitivities};
}

#ifdef __CUDACC__
template <class Method, class Model, class T>
__device__ CUBBY_DETAIL_INLINE void solve_in_kernel([[maybe_unused]] const solve_job<T>& job) {
  if constexpr (may_take_thread<Model, Method>) solve_thread_per_member<Method>(Model{}, job);
  if constexpr (may_take<Model, Method>(solver_route::warp))
    solve_warp_per_member<Method>(Model{}, job);
}
#endif

}  // namespace cubby::detail::model
