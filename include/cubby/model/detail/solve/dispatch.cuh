// Checks that a model has what a solve needs, and picks the space, the method and the kernel.
#pragma once

#include <cubby/model/detail/solve/driver.cuh>
#include <cubby/model/detail/solve/module_jumps.cuh>

namespace cubby::detail::model {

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
  if (route_of(solver_dimensions(model), Method::implicit) != solver_route::warp) {
    if constexpr (may_take_thread<Model, Method>) {
      launch(call, thread_per_member_kernel<Method, Model, T>, shape, model, job);
    }
  } else if constexpr (may_take<Model, Method>(solver_route::warp)) {
    launch(call, warp_per_member_kernel<Method, Model, T>, shape, model, job);
  }
}

#endif

/// `Chosen` is a pointer to a `with_respect_to`, or `nullptr`.
template <class Space, class Model, class Inputs, class Times, class Chosen>
auto solve_model(const call<Space>& call, const Model& model, std::size_t members,
                 const Inputs& inputs, const Times& times, Chosen chosen,
                 const solve_options& options) {
  static_assert(std::is_trivially_copyable_v<Model>, "cubby: a model must be trivially copyable");
  static_assert(has_rhs<Model>, "cubby: a model needs rhs(t, u, data, f, thread_id, thread_dim)");
  constexpr bool has_sensitivities = !std::is_null_pointer_v<Chosen>;
  static_assert(!has_sensitivities || is_differentiable<Model>,
                "cubby: sensitivities need a model whose functions are templates on their scalar");
  const model_dimensions size = solver_dimensions(model);
  check_functions<Model>(call, size, options.method);
  if constexpr (has_set_constants<Model>) for_each_index(call, 1, set_constants_op<Model>{model});
  constexpr bool has_schedule = std::is_same_v<Times, solve_schedule>;
  return solve_members<typename Model::value_type>(
      call, size, members, inputs, times, chosen, options, [&](const auto&... work) {
        with_method<has_schedule, has_sensitivities>(options.method, [&](auto method) {
          if constexpr (!decltype(method)::implicit || has_jacobian<Model>()) {
            run_method<decltype(method)>(call, model, work...);
          }
        });
      });
}

/// Whether a range's type says that its memory is pageable. A `host_buffer` or a `host_span` may be
/// pinned, and an array `__managed__`, so a device call can take those.
template <class Range>
inline constexpr bool is_pageable =
    detected<declared_allocator, Range> && std::is_same_v<space_of<Range>, host_space>;

/// `Named` is void if the caller named no space.
template <class Named, class Inputs>
using solve_space =
    std::conditional_t<std::is_void_v<Named>,
                       std::conditional_t<is_pageable<Inputs>, host_space, device_space>, Named>;

template <class Named, class Model, class Inputs, class Times, class Chosen>
auto dispatch_solve(const Model& model, std::size_t members, const Inputs& inputs,
                    const Times& times, Chosen chosen, const solve_options& options,
                    cuda::stream_ref stream) {
  using T = typename Model::value_type;
  using Space = solve_space<Named, Inputs>;
  static_assert(std::is_same_v<T, float> || std::is_same_v<T, double>,
                "cubby: a model computes in float or double");
  const call<Space> call("cubby::solve", device_of(inputs), stream);
  if constexpr (is_device<Space> && is_external<Model>) {
    return solve_through_host<T>(call, inputs, [&](const auto& fetched) {
      return dispatch_solve<host_space>(model, members, fetched, times, chosen, options,
                                        cudaStream_t{});
    });
  } else {
    // An empty vector is valid in both spaces.
    if (std::is_void_v<Named> && !is_device<Space> && dimensions_of(adapt(model)).inputs == 0) {
      call.fail(
          "the model has no inputs to tell the space by; write solve<device_space> or "
          "solve<host_space>");
    }
    return solve_model(call, adapt(model), members, inputs, times, chosen, options);
  }
}

}  // namespace cubby::detail::model
