// Calls a struct's functions on dual numbers, whose parts lie in separate arrays.
#pragma once

#include <cubby/model/detail/solve/solver_traits.cuh>

namespace cubby::detail::model {

/// The functions of (t, u) that sensitivities go through. For `mass`, u is the vector that M
/// multiplies.
enum class equation : u8 { rhs, mass, outputs, stops, jumps, reset };

template <equation Which>
CUBBY_HD constexpr u32 length_of(const model_dimensions& size) {
  return Which == equation::outputs ? size.outputs
         : Which == equation::stops ? size.stops
         : Which == equation::jumps ? size.jumps
                                    : size.states;
}

/// An array of values and one of their tangents, as one of duals.
template <class T, class Values, class Tangents>
struct dual_array {
  Values values;
  Tangents tangents;

  CUBBY_HD dual<T> operator[](u32 i) const { return {values[i], tangents[i]}; }
};

/// The same in which the values also move along `inner`, for a mixed second derivative.
template <class T, class Values, class Tangents, class Inner>
struct nested_array {
  Values values;
  Tangents tangents;
  Inner inner;

  CUBBY_HD dual<dual<T>> operator[](u32 i) const {
    if constexpr (std::is_null_pointer_v<Inner>) {
      return {dual<T>(values[i]), dual<T>(tangents[i])};
    } else {
      return {dual<T>(values[i], inner[i]), dual<T>(tangents[i])};
    }
  }
};

template <class T>
CUBBY_HD T innermost_tangent(const dual<T>& x) {
  return x.tangent;
}
template <class T>
CUBBY_HD T innermost_tangent(const dual<dual<T>>& x) {
  return x.tangent.tangent;
}

/// An array that keeps only the derivatives of what is assigned to it.
template <class Vector>
struct tangent_sink {
  struct element {
    Vector tangents;
    u32 i;

    template <class Dual>
    CUBBY_HD void operator=(const Dual& x) const {  // NOLINT(*-assign*): it is a proxy
      tangents[i] = innermost_tangent(x);
    }
  };

  Vector tangents;

  CUBBY_HD element operator[](u32 i) const { return {tangents, i}; }
};

/// Every `stride`th element.
template <class T>
struct strided {
  T* first;
  u32 stride;

  CUBBY_HD T& operator[](u32 i) const { return first[std::size_t{i} * stride]; }
};

template <equation Which, class Model>
inline constexpr bool has_equation =
    Which == equation::rhs || (Which == equation::mass && has_mass<Model>) ||
    (Which == equation::outputs && has_calc_out<Model>) ||
    (Which == equation::stops && has_calc_stop<Model>) ||
    (Which == equation::jumps && has_calc_jump<Model>) ||
    (Which == equation::reset && has_reset<Model>);

template <equation Which, class Model, class... Arguments>
CUBBY_DETAIL_INLINE CUBBY_HD void call_equation(const Model& model, Arguments... arguments) {
  if constexpr (Which == equation::rhs) model.rhs(arguments..., 0U, 1U);
  if constexpr (Which == equation::mass) model.mass(arguments..., 0U, 1U);
  if constexpr (Which == equation::outputs) model.calc_out(arguments..., 0U, 1U);
  if constexpr (Which == equation::stops) model.calc_stop(arguments..., 0U, 1U);
  if constexpr (Which == equation::jumps) model.calc_jump(arguments..., 0U, 1U);
  if constexpr (Which == equation::reset) model.reset(arguments..., 0U, 1U);
}

/// Writes a function's derivative to `out`, in one thread. A translated model takes the arrays as
/// they are. Any other needs copies, and `scratch` for results whose number has no capacity.
/// Only where all is inlined does a constant's tangent cost nothing.
template <equation Which, class Capacity, class Model, class Dual, class States, class Data,
          class Out, class Scratch>
CUBBY_DETAIL_FLATTEN CUBBY_DETAIL_INLINE CUBBY_HD void differentiate_on_duals(
    const Model& model, Dual t, States u, Data data, Out out, [[maybe_unused]] Scratch scratch) {
  const auto& on_duals = with_duals<Dual>(model);
  if constexpr (is_translated<Model>) {
    call_equation<Which>(on_duals, t, u, data, tangent_sink<Out>{out});
  } else {
    using loops = thread_team_for<Model>;
    const model_dimensions size = solver_dimensions(model);
    local_array<Dual, Capacity::states> own_u(size.states), own_result(size.states);
    local_array<Dual, Capacity::data> own_data(size.data);
    loops::loop(0, size.states, [&](u32 i) { own_u.items[i] = u[i]; });
    loops::loop(0, size.data, [&](u32 i) { own_data.items[i] = data[i]; });
    Dual* result = own_result.items;
    if constexpr (Which == equation::outputs || Which == equation::stops ||
                  Which == equation::jumps)
      result = scratch;
    call_equation<Which>(on_duals, t, static_cast<const Dual*>(own_u.items), +own_data.items,
                         result);
    loops::loop(0, length_of<Which>(size), [&](u32 i) { out[i] = innermost_tangent(result[i]); });
    if constexpr (Which == equation::reset) {
      // A reset may leave something in the data for the other functions.
      loops::loop(0, size.data, [&](u32 i) { data.tangents[i] = own_data.items[i].tangent; });
    }
  }
}

}  // namespace cubby::detail::model
