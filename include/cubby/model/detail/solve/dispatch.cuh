// Checks that a model has what a solve needs, and picks the method and the kernel for it.
#pragma once

#include <cubby/model/detail/solve/run.cuh>
#include <cubby/model/external.cuh>

namespace cubby::detail {

template <class Model>
void check_functions(const named_call& call, const model_dimensions& size, solve_method method) {
  const auto require = [&](bool declared, bool defined, const char* what) {
    if (declared && !defined) call.fail("get_dims declares ", what);
  };
  require(size.has_mass, has_mass<Model>, "a mass matrix, but the model has no mass");
  require(size.has_outputs, has_calc_out<Model>, "outputs, but the model has no calc_out");
  require(size.stops != 0, has_calc_stop<Model>, "stops, but the model has no calc_stop");
  if (method == solve_method::rodas5p && !has_jacobian<Model>()) {
    call.fail(
        "rodas5p needs a Jacobian: give the model rhs_grad, or make it a template on its scalar");
  }
}

template <class Method, class Model, class T>
void run_method(const call<host_space>&, const Model& model, const solve_job<T>& job) {
  solve_on_cpu<Method>(model, job);
}

#ifdef __CUDACC__

template <class Method, class Model, class T>
void run_method(const call<device_space>& call, const Model& model, launch_shape shape,
                const solve_job<T>& job) {
  if (thread_room::holds(solver_dimensions(model))) {
    if constexpr (may_run_by<Model>(true)) {
      launch(call, solve_by_threads_kernel<Method, Model, T>, shape, model, job);
    }
  } else if constexpr (may_run_by<Model>(false)) {
    launch(call, solve_by_warps_kernel<Method, Model, T>, shape, model, job);
  }
}

#endif

template <class Space, class Model, class Inputs, class Times>
auto solve_model(const call<Space>& call, const Model& model, std::size_t members,
                 const Inputs& inputs, const Times& times, const solve_options& options) {
  static_assert(std::is_trivially_copyable_v<Model>, "cubby: a model must be trivially copyable");
  static_assert(has_rhs<Model>, "cubby: a model needs rhs(t, u, data, f, thread_id, thread_dim)");
  const model_dimensions size = solver_dimensions(model);
  check_functions<Model>(call, size, options.method);
  if constexpr (has_set_constants<Model>)
    for_each_index(call, 1, set_model_constants<Model>{model});
  return solve_members<typename Model::value_type>(call, size, members, inputs, times, options,
                                                   [&](const auto&... work) {
                                                     if (options.method == solve_method::dopri5) {
                                                       run_method<dopri5>(call, model, work...);
                                                     } else if constexpr (has_jacobian<Model>()) {
                                                       run_method<rodas5p>(call, model, work...);
                                                     }
                                                   });
}

}  // namespace cubby::detail
