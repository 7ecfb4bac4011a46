// What a model declares: its dimensions, its optional functions, and whether it is threaded.
#pragma once

#include <cubby/core/detail/device/traits.cuh>
#include <cubby/model/dimensions.cuh>

namespace cubby::detail::model {

CUBBY_HD constexpr model_dimensions make_dimensions(u32 states, u32 inputs, u32 outputs, u32 data,
                                                    u32 stops, u32 has_mass, u32 has_reset) {
  return {states,        inputs,        outputs != 0 ? outputs : states, stops, data, outputs != 0,
          has_mass != 0, has_reset != 0};
}

CUBBY_HD inline u32 length_of(model_function function, const model_dimensions& size) {
  if (function == model_function::outputs) return size.outputs;
  return function == model_function::stop ? size.stops : size.states;
}

CUBBY_HD inline u32 longest_vector(const model_dimensions& size) {
  return max(max(size.states, size.inputs), max(size.outputs, size.stops));
}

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
CUBBY_DETAIL_HAS_FUNCTION(calc_jump)
CUBBY_DETAIL_HAS_FUNCTION(reset)
CUBBY_DETAIL_HAS_MEMBER(hold_branches, std::declval<T>(), std::declval<const T*>(),
                        std::declval<T*>())
CUBBY_DETAIL_HAS_MEMBER(set_u0, std::declval<T*>(), std::declval<T*>(), 0U, 1U)
CUBBY_DETAIL_HAS_MEMBER(release_branches, std::declval<T*>())
CUBBY_DETAIL_HAS_MEMBER(rhs_grad, std::declval<T>(), std::declval<const T*>(), std::declval<T*>(),
                        std::declval<T*>(), std::declval<T*>(), std::declval<T*>(),
                        std::declval<T*>(), 0U, 1U)
CUBBY_DETAIL_HAS_MEMBER(set_model_index, 0U, std::declval<T*>())
CUBBY_DETAIL_HAS_MEMBER(set_constants, 0U, 1U)

#undef CUBBY_DETAIL_HAS_FUNCTION
#undef CUBBY_DETAIL_HAS_MEMBER

template <class Model>
CUBBY_HD model_dimensions dimensions_of(const Model& model) {
  u32 n[6] = {};
  model.get_dims(n, n + 1, n + 2, n + 3, n + 4, n + 5);
  return make_dimensions(n[0], n[1], n[2], n[3], n[4], n[5], 0);
}

template <class Model>
using threaded_flag = std::enable_if_t<Model::threaded>;

/// A model that ignores `thread_id` would race with itself in a block, so threading is opt-in.
template <class Model>
inline constexpr bool is_threaded = detected<threaded_flag, Model>;

template <class Model>
struct set_constants_op {
  Model model;

  CUBBY_HD void operator()(std::size_t) const { model.set_constants(0, 1); }
};

}  // namespace cubby::detail::model
