// What a model's type tells the solver: its optional functions, derivative and lengths.
#pragma once

#include <cubby/model/detail/solve/arrays.cuh>
#include <cubby/model/detail/workspace.cuh>
#include <cubby/model/dual.cuh>

namespace cubby::detail {

template <class T>
struct module_calls;

template <class Model>
inline constexpr bool is_module = false;
template <class T>
inline constexpr bool is_module<module_calls<T>> = true;

#define CUBBY_DETAIL_HAS_MEMBER(name, ...)                                      \
  template <class Model, class T>                                               \
  using name##_call = decltype(std::declval<const Model&>().name(__VA_ARGS__)); \
  template <class Model, class T = typename Model::value_type>                  \
  inline constexpr bool has_##name = detected<name##_call, Model, T>;

#define CUBBY_DETAIL_HAS_FUNCTION(name)                                                          \
  CUBBY_DETAIL_HAS_MEMBER(name, std::declval<T>(), std::declval<const T*>(), std::declval<T*>(), \
                          std::declval<T*>(), 0U, 1U)

CUBBY_DETAIL_HAS_FUNCTION(rhs)
CUBBY_DETAIL_HAS_FUNCTION(mass)
CUBBY_DETAIL_HAS_FUNCTION(calc_out)
CUBBY_DETAIL_HAS_FUNCTION(calc_stop)
CUBBY_DETAIL_HAS_FUNCTION(reset)
CUBBY_DETAIL_HAS_MEMBER(rhs_grad, std::declval<T>(), std::declval<const T*>(), std::declval<T*>(),
                        std::declval<T*>(), std::declval<T*>(), std::declval<T*>(),
                        std::declval<T*>(), 0U, 1U)
CUBBY_DETAIL_HAS_MEMBER(set_model_index, 0U, std::declval<T*>())
CUBBY_DETAIL_HAS_MEMBER(set_constants, 0U, 1U)

#undef CUBBY_DETAIL_HAS_FUNCTION
#undef CUBBY_DETAIL_HAS_MEMBER

template <class Model>
using varying_mass_flag = only_if<Model::varying_mass>;

/// A mass matrix that depends on time doubles the stages' storage, so a struct has to ask for that.
template <class Model>
inline constexpr bool mass_may_vary = is_module<Model> || detected<varying_mass_flag, Model>;

template <class Model>
CUBBY_HD const Model& in_duals(const Model& model) {
  return model;  // NOLINT(bugprone-return-const-ref-from-parameter): callers use it at once
}

/// A template on its scalar can be made anew for dual numbers, if it has no data to carry over.
template <template <class> class Model, class T,
          only_if<std::is_empty_v<Model<T>> && std::is_floating_point_v<T>> = 0>
CUBBY_HD Model<dual<T>> in_duals(const Model<T>&) {
  return {};
}

/// Whether dF/du is to be had, written by hand or else through dual numbers.
template <class Model, class T = typename Model::value_type>
CUBBY_HD constexpr bool has_jacobian() {
  if constexpr (has_rhs_grad<Model>) {
    return true;
  } else {
    return has_rhs<remove_cvref_t<decltype(in_duals(std::declval<const Model&>()))>, dual<T>>;
  }
}

template <class Model, class = decltype(&Model::get_dims),
          class = only_if<std::is_pointer_v<decltype(&Model::get_dims)>>>
CUBBY_HD constexpr model_dimensions constant_dimensions() {
  u32 n[6] = {};
  Model::get_dims(n, n + 1, n + 2, n + 3, n + 4, n + 5);
  return make_dimensions(n[0], n[1], n[2], n[3], n[4], n[5], has_reset<Model>);
}

template <class Model>
using exact_room = room<constant_dimensions<Model>().states, constant_dimensions<Model>().outputs,
                        constant_dimensions<Model>().stops, constant_dimensions<Model>().data>;

/// Whether `get_dims` is static and constexpr.
template <class Model>
inline constexpr bool has_constant_dimensions = detected<exact_room, Model>;

template <class Model>
using thread_for = lone_thread<has_constant_dimensions<Model>>;

template <class Model>
CUBBY_HD model_dimensions solver_dimensions(const Model& model) {
  if constexpr (has_constant_dimensions<Model>) {
    constexpr model_dimensions size = constant_dimensions<Model>();
    return size;
  } else {
    model_dimensions size = dimensions_of(model);
    // A module has every member, and declares for itself whether it resets.
    if constexpr (!is_module<Model>) size.has_reset = has_reset<Model>;
    return size;
  }
}

}  // namespace cubby::detail
