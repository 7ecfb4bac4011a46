/// The C interface of a model compiled by DiffSL.
#pragma once

#include <cstdint>
#include <map>
#include <string>

namespace cubby {

/// Function addresses by symbol name.
using symbol_table = std::map<std::string, void*, std::less<>>;

/// A module's functions, with their exact types; null where it has none. Nothing checks a call
/// through them, so `model_instance` is the usual way to use a model.
template <class T>
struct model_functions {
  using count = std::uint32_t;

  /// Each ends in `thread_id` and `thread_dim`.
  using value_function = void(T t, const T* u, T* data, T* result, count, count);
  using forward_function = void(T t, const T* u, const T* du, const T* data, T* ddata,
                                const T* result, T* dresult, count, count);
  using reverse_function = void(T t, const T* u, T* du, const T* data, T* ddata, const T* result,
                                T* dresult, count, count);
  using input_function = void(T t, const T* u, const T* data, T* ddata, const T* result, T* dresult,
                              count, count);
  using initial_function = void(const T* u, T* du, const T* data, T* ddata, count, count);

  /// Initialisation and queries.
  void (*barrier_init)();
  void (*set_constants)(count, count);
  void (*get_inputs)(T* inputs, const T* data);
  void (*set_id)(T* id);

  /// The initial state, and its forward, reverse and input derivatives.
  void (*set_u0)(T* u, T* data, count, count);
  initial_function *set_u0_grad, *set_u0_rgrad, *set_u0_sgrad;

  /// The functions, then their forward and reverse derivatives in the state, then in the inputs.
  value_function *rhs, *calc_out, *calc_stop, *reset, *mass;
  forward_function *rhs_grad, *calc_out_grad, *calc_stop_grad, *reset_grad;
  reverse_function *rhs_rgrad, *calc_out_rgrad, *calc_stop_rgrad, *reset_rgrad, *mass_rgrad;
  input_function *rhs_sgrad, *calc_out_sgrad, *calc_stop_sgrad, *reset_sgrad;
  input_function *rhs_srgrad, *calc_out_srgrad, *calc_stop_srgrad, *reset_srgrad;

  /// The 25-symbol form of the four symbols whose signatures changed in DiffSL 0.10.
  void (*get_dims)(count* states, count* inputs, count* outputs, count* data, count* stop,
                   count* has_mass);
  void (*set_inputs)(const T* inputs, T* data);
  void (*set_inputs_grad)(const T* inputs, const T* dinputs, const T* data, T* ddata);
  void (*set_inputs_rgrad)(const T* inputs, T* dinputs, const T* data, T* ddata);

  /// The later forms of those four. A module has one group, and the other is null.
  void (*get_dims_with_reset)(count* states, count* inputs, count* outputs, count* data,
                              count* stop, count* has_mass, count* has_reset);
  void (*set_inputs_indexed)(const T* inputs, T* data, count model_index);
  void (*set_inputs_grad_indexed)(const T* inputs, const T* dinputs, const T* data, T* ddata,
                                  count model_index);
  void (*set_inputs_rgrad_indexed)(const T* inputs, T* dinputs, const T* data, T* ddata,
                                   count model_index);
};

}  // namespace cubby
