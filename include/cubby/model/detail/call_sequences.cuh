// The sequence of model calls behind each operation, for one system in either space.
//
// DiffSL's interface forbids overlapping arrays, overwrites reverse-mode seeds, and may write to
// the primal arrays of a derivative. So the model sees only the user's inputs and the workspace.
#pragma once

#include <cubby/core/error.cuh>
#include <cubby/model/detail/workspace.cuh>

namespace cubby::detail::model {

/// A model function and its four derivatives, mapped to their DiffSL names.
template <model_function Function>
struct entry_points;

#define CUBBY_DETAIL_ENTRY_POINT(alias, name)                              \
  template <class Model, class... Arguments>                               \
  static CUBBY_HD void alias(const Model& model, Arguments... arguments) { \
    model.name(arguments...);                                              \
  }

#define CUBBY_DETAIL_ENTRY_POINTS(function, name)      \
  template <>                                          \
  struct entry_points<model_function::function> {      \
    CUBBY_DETAIL_ENTRY_POINT(value, name)              \
    CUBBY_DETAIL_ENTRY_POINT(jvp, name##_grad)         \
    CUBBY_DETAIL_ENTRY_POINT(vjp, name##_rgrad)        \
    CUBBY_DETAIL_ENTRY_POINT(input_jvp, name##_sgrad)  \
    CUBBY_DETAIL_ENTRY_POINT(input_vjp, name##_srgrad) \
  };

CUBBY_DETAIL_ENTRY_POINTS(rhs, rhs)
CUBBY_DETAIL_ENTRY_POINTS(outputs, calc_out)
CUBBY_DETAIL_ENTRY_POINTS(stop, calc_stop)
CUBBY_DETAIL_ENTRY_POINTS(reset, reset)

#undef CUBBY_DETAIL_ENTRY_POINTS
#undef CUBBY_DETAIL_ENTRY_POINT

/// The lengths of `u`, `in` and `out` for one system.
struct sequence_lengths {
  u32 state;
  u32 in;
  u32 out;
};

/// One system's arguments, and the steps that sequences share.
template <class T, class Model, class Workspace>
struct evaluation {
  const Model& model;
  const model_dimensions& size;
  Workspace& work;
  T t;
  const T* u;
  const T* in;
  T* out;

  CUBBY_HD void zero(T* to, u32 count) const {
    work.each(count, [&](u32 i) { to[i] = 0; });
  }

  CUBBY_HD void copy(T* to, const T* from, u32 count) const {
    work.each(count, [&](u32 i) { to[i] = from[i]; });
  }

  /// Stale values in `ddata` would act as a tangent of the inputs.
  CUBBY_HD void clear_tangents() const {
    work.each_data(size.data, [&](u32 i) { work.ddata[i] = 0; });
    work.sync();
  }

  /// `ddata` has the layout of `data`, so `set_inputs` and `get_inputs` also copy tangents.
  CUBBY_HD void seed_input_tangent() const {
    clear_tangents();
    if (work.thread_id == 0) model.set_inputs(in, work.ddata);
    work.sync();
  }

  CUBBY_HD void collect_input_gradient() const {
    work.sync();
    if (work.thread_id == 0) model.get_inputs(work.result, work.ddata);
    write_result(work.result, size.inputs);
  }

  /// Some derivatives read intermediates from `data`, so this must precede each.
  template <model_function Function>
  CUBBY_HD void evaluate() const {
    entry_points<Function>::value(model, t, u, work.data, work.result, work.thread_id,
                                  work.thread_dim);
    work.sync();
  }

  /// The Jacobian-vector product, from `du` into `dresult`.
  template <model_function Function>
  CUBBY_HD void differentiate() const {
    clear_tangents();
    entry_points<Function>::jvp(model, t, u, work.du, work.data, work.ddata, work.result,
                                work.dresult, work.thread_id, work.thread_dim);
    work.sync();
  }

  CUBBY_HD void write_result(const T* result, u32 count) const {
    work.sync();
    copy(out, result, count);
  }
};

template <model_function Function>
CUBBY_HD bool is_identity(const model_dimensions& size) {
  return Function == model_function::outputs && !size.has_outputs;
}

/// Throws if the sequence is of `reset`, and the model has none.
template <template <model_function> class Sequence>
void check_declared(const char* name, const Sequence<model_function::reset>&,
                    const model_dimensions& size) {
  if (!size.has_reset) throw invalid_argument(message(name, ": the model has no reset"));
}

template <class Sequence>
void check_declared(const char*, const Sequence&, const model_dimensions&) {}

/// Writes `data`. Values that are derived from the inputs are refreshed only by `set_u0`.
struct load_inputs {
  static CUBBY_HD sequence_lengths lengths(const model_dimensions& size) {
    return {0, size.inputs, size.data};
  }

  template <class Evaluation>
  CUBBY_HD void operator()(const Evaluation& e) const {
    e.work.each_data(e.size.data, [&](u32 i) { e.work.data[i] = 0; });
    e.work.sync();
    if (e.work.thread_id == 0) e.model.set_inputs(e.in, e.work.data);
    e.work.sync();
    e.model.set_u0(e.work.result, e.work.data, e.work.thread_id, e.work.thread_dim);
    e.work.sync();
    e.work.each_data(e.size.data, [&](u32 i) { e.out[i] = e.work.data[i]; });
  }
};

struct initial_state {
  static CUBBY_HD sequence_lengths lengths(const model_dimensions& size) {
    return {0, 0, size.states};
  }

  template <class Evaluation>
  CUBBY_HD void operator()(const Evaluation& e) const {
    e.model.set_u0(e.work.result, e.work.data, e.work.thread_id, e.work.thread_dim);
    e.write_result(e.work.result, e.size.states);
  }
};

struct initial_state_jvp {
  static CUBBY_HD sequence_lengths lengths(const model_dimensions& size) {
    return {0, size.inputs, size.states};
  }

  template <class Evaluation>
  CUBBY_HD void operator()(const Evaluation& e) const {
    auto& work = e.work;
    e.model.set_u0(work.result, work.data, work.thread_id, work.thread_dim);
    e.zero(work.du, e.size.states);
    e.seed_input_tangent();
    e.model.set_u0_sgrad(work.result, work.du, work.data, work.ddata, work.thread_id,
                         work.thread_dim);
    e.write_result(work.du, e.size.states);
  }
};

struct initial_state_vjp {
  static CUBBY_HD sequence_lengths lengths(const model_dimensions& size) {
    return {0, size.states, size.inputs};
  }

  template <class Evaluation>
  CUBBY_HD void operator()(const Evaluation& e) const {
    auto& work = e.work;
    e.model.set_u0(work.result, work.data, work.thread_id, work.thread_dim);
    e.copy(work.du, e.in, e.size.states);
    e.clear_tangents();
    e.model.set_u0_rgrad(work.result, work.du, work.data, work.ddata, work.thread_id,
                         work.thread_dim);
    e.collect_input_gradient();
  }
};

template <model_function Function>
struct function_value {
  static CUBBY_HD sequence_lengths lengths(const model_dimensions& size) {
    return {size.states, 0, length_of(Function, size)};
  }

  template <class Evaluation>
  CUBBY_HD void operator()(const Evaluation& e) const {
    if (is_identity<Function>(e.size)) return e.write_result(e.u, e.size.states);
    e.template evaluate<Function>();
    e.copy(e.out, e.work.result, length_of(Function, e.size));
  }
};

template <model_function Function>
struct state_jvp {
  static CUBBY_HD sequence_lengths lengths(const model_dimensions& size) {
    return {size.states, size.states, length_of(Function, size)};
  }

  template <class Evaluation>
  CUBBY_HD void operator()(const Evaluation& e) const {
    if (is_identity<Function>(e.size)) return e.write_result(e.in, e.size.states);
    e.template evaluate<Function>();
    e.copy(e.work.du, e.in, e.size.states);
    e.zero(e.work.dresult, length_of(Function, e.size));
    e.template differentiate<Function>();
    e.copy(e.out, e.work.dresult, length_of(Function, e.size));
  }
};

template <model_function Function>
struct state_vjp {
  static CUBBY_HD sequence_lengths lengths(const model_dimensions& size) {
    return {size.states, length_of(Function, size), size.states};
  }

  template <class Evaluation>
  CUBBY_HD void operator()(const Evaluation& e) const {
    if (is_identity<Function>(e.size)) return e.write_result(e.in, e.size.states);
    auto& work = e.work;
    e.template evaluate<Function>();
    e.zero(work.du, e.size.states);
    e.copy(work.dresult, e.in, length_of(Function, e.size));
    e.clear_tangents();
    entry_points<Function>::vjp(e.model, e.t, e.u, work.du, work.data, work.ddata, work.result,
                                work.dresult, work.thread_id, work.thread_dim);
    e.write_result(work.du, e.size.states);
  }
};

template <model_function Function>
struct input_jvp {
  static CUBBY_HD sequence_lengths lengths(const model_dimensions& size) {
    return {size.states, size.inputs, length_of(Function, size)};
  }

  template <class Evaluation>
  CUBBY_HD void operator()(const Evaluation& e) const {
    if (is_identity<Function>(e.size)) return e.zero(e.out, e.size.states);
    auto& work = e.work;
    e.template evaluate<Function>();
    e.zero(work.dresult, length_of(Function, e.size));
    e.seed_input_tangent();
    entry_points<Function>::input_jvp(e.model, e.t, e.u, work.data, work.ddata, work.result,
                                      work.dresult, work.thread_id, work.thread_dim);
    e.write_result(work.dresult, length_of(Function, e.size));
  }
};

template <model_function Function>
struct input_vjp {
  static CUBBY_HD sequence_lengths lengths(const model_dimensions& size) {
    return {size.states, length_of(Function, size), size.inputs};
  }

  template <class Evaluation>
  CUBBY_HD void operator()(const Evaluation& e) const {
    if (is_identity<Function>(e.size)) return e.zero(e.out, e.size.inputs);
    auto& work = e.work;
    e.template evaluate<Function>();
    e.copy(work.dresult, e.in, length_of(Function, e.size));
    e.clear_tangents();
    entry_points<Function>::input_vjp(e.model, e.t, e.u, work.data, work.ddata, work.result,
                                      work.dresult, work.thread_id, work.thread_dim);
    e.collect_input_gradient();
  }
};

/// Without a mass matrix, `mass` and `mass_rgrad` write nothing.
template <class Evaluation>
CUBBY_HD void apply_mass(const Evaluation& e) {
  auto& work = e.work;
  e.work.sync();
  if (e.size.has_mass) {
    e.model.mass(e.t, work.du, work.data, work.dresult, work.thread_id, work.thread_dim);
  } else {
    e.copy(work.dresult, work.du, e.size.states);
  }
  work.sync();
}

struct mass_product {
  static CUBBY_HD sequence_lengths lengths(const model_dimensions& size) {
    return {0, size.states, size.states};
  }

  template <class Evaluation>
  CUBBY_HD void operator()(const Evaluation& e) const {
    e.copy(e.work.du, e.in, e.size.states);
    apply_mass(e);
    e.copy(e.out, e.work.dresult, e.size.states);
  }
};

struct mass_vjp : mass_product {
  template <class Evaluation>
  CUBBY_HD void operator()(const Evaluation& e) const {
    if (!e.size.has_mass) return e.write_result(e.in, e.size.states);
    auto& work = e.work;
    e.zero(work.du, e.size.states);
    apply_mass(e);
    e.copy(work.dresult, e.in, e.size.states);
    e.clear_tangents();
    e.model.mass_rgrad(e.t, e.in, work.du, work.data, work.ddata, work.result, work.dresult,
                       work.thread_id, work.thread_dim);
    e.write_result(work.du, e.size.states);
  }
};

}  // namespace cubby::detail::model
