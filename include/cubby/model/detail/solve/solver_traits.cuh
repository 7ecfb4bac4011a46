// What the solver learns from a model's type: how to get its Jacobian, and whether its dimensions
// are constants.
#pragma once

#include <cubby/model/detail/solve/arrays.cuh>
#include <cubby/model/detail/traits.cuh>
#include <cubby/model/detail/tuning.cuh>
#include <cubby/model/dual.cuh>

namespace cubby::detail::model {

template <class T>
struct module_adapter;

template <class Model>
inline constexpr bool is_module = false;
template <class T>
inline constexpr bool is_module<module_adapter<T>> = true;

template <class Model>
using varying_mass_flag = only_if<Model::varying_mass>;

/// A time-dependent mass matrix doubles the stages' storage, so a struct has to opt in.
template <class Model>
inline constexpr bool mass_may_vary = is_module<Model> || detected<varying_mass_flag, Model>;

template <class Model>
using refinement_flag = only_if<Model::iterative_refinement>;

template <class Model>
using autonomous_flag = only_if<Model::autonomous>;

template <class Model>
inline constexpr bool is_autonomous = detected<autonomous_flag, Model>;

template <class Model, class = void>
inline constexpr u32 jumps_of = 0;
template <class Model>
inline constexpr u32 jumps_of<Model, std::void_t<decltype(Model::jumps)>> = Model::jumps;

template <class Model>
using translated_flag = only_if<std::is_same_v<typename Model::translated_type, Model>>;

/// Whether the translator wrote it, so that its functions take arrays of any type. A struct that
/// derives from one does not count, since it may replace a function.
template <class Model>
inline constexpr bool is_translated = detected<translated_flag, Model>;

template <class Model, class = void>
inline constexpr u32 factor_entries_of = 0;
template <class Model>
inline constexpr u32 factor_entries_of<Model, std::void_t<decltype(Model::factor_entries)>> =
    is_translated<Model> ? Model::factor_entries : 0;

/// Adds what a struct declares apart from `get_dims`.
template <class Model>
CUBBY_HD constexpr model_dimensions with_declarations(model_dimensions size) {
  static_assert((jumps_of<Model> != 0) == has_calc_jump<Model> &&
                    has_hold_branches<Model> == has_release_branches<Model>,
                "cubby: jumps goes with calc_jump, and hold_branches with release_branches");
  size.jumps = jumps_of<Model>;
  size.autonomous = is_autonomous<Model>;
  size.translated = is_translated<Model>;
  size.factor_entries = factor_entries_of<Model>;
  if constexpr (is_translated<Model>) size.rhs_operations = Model::rhs_operations;
  if constexpr (factor_entries_of<Model> != 0) size.factor_products = Model::factor_products;
  return size;
}

template <class Dual, class Model>
CUBBY_HD const Model& with_duals(const Model& model) {
  return model;  // NOLINT(bugprone-return-const-ref-from-parameter): callers use it at once
}

/// A model that is a template on its scalar, and has no data, is instantiated again for dual
/// numbers.
template <class Dual, template <class> class Model, class T,
          only_if<std::is_empty_v<Model<T>> && std::is_floating_point_v<T>> = 0>
CUBBY_HD Model<Dual> with_duals(const Model<T>&) {
  return {};
}

template <class Model, class Dual = dual<typename Model::value_type>>
using on_duals = remove_cvref_t<decltype(with_duals<Dual>(std::declval<const Model&>()))>;

/// Whether the model's functions have derivatives in its inputs.
template <class Model, class Dual = dual<typename Model::value_type>>
inline constexpr bool is_differentiable =
    is_module<Model> || (has_rhs<on_duals<Model>, Dual> && has_set_u0<on_duals<Model>, Dual>);

/// Whether dF/du is available: from `rhs_grad`, or else through dual numbers.
template <class Model, class T = typename Model::value_type>
CUBBY_HD constexpr bool has_jacobian() {
  if constexpr (has_rhs_grad<Model>) {
    return true;
  } else {
    return has_rhs<on_duals<Model>, dual<T>>;
  }
}

template <class Model, class = decltype(&Model::get_dims),
          class = only_if<std::is_pointer_v<decltype(&Model::get_dims)>>>
CUBBY_HD constexpr model_dimensions constant_dimensions() {
  u32 n[6] = {};
  Model::get_dims(n, n + 1, n + 2, n + 3, n + 4, n + 5);
  return with_declarations<Model>(
      make_dimensions(n[0], n[1], n[2], n[3], n[4], n[5], has_reset<Model>));
}

template <class Model>
using exact_capacity =
    capacity<constant_dimensions<Model>().states, event_functions(constant_dimensions<Model>()),
             constant_dimensions<Model>().data>;

/// Whether `get_dims` is static and constexpr.
template <class Model>
inline constexpr bool has_constant_dimensions = detected<exact_capacity, Model>;

template <class Model>
using thread_team_for = unrolled_team_if<has_constant_dimensions<Model>>;

/// The team for loops over the stop and jump functions.
template <class Model, class Team>
struct event_team_for : type_identity<Team> {};
template <class Model>
struct event_team_for<Model, thread_team<unrolled::wholly>>
    : type_identity<unrolled_team_if<exact_capacity<Model>::stops <= max_unrolled_events>> {};
template <class Model>
struct event_team_for<Model, thread_team<unrolled::by_four>>
    : event_team_for<Model, thread_team<unrolled::wholly>> {};

template <class Model>
CUBBY_HD model_dimensions solver_dimensions(const Model& model) {
  if constexpr (has_constant_dimensions<Model>) {
    constexpr model_dimensions size = constant_dimensions<Model>();
    return size;
  } else {
    model_dimensions size = dimensions_of(model);
    // `module_adapter` has every function, so only a module's `get_dims` tells whether it resets.
    if constexpr (!is_module<Model>) size.has_reset = has_reset<Model>;
    return with_declarations<Model>(size);
  }
}

}  // namespace cubby::detail::model
