// The order of calls for each thing that can be asked of a model, for one system in any space.
//
// The interface forbids overlapping arrays, destroys reverse seeds, and may store to the primal
// arrays of a derivative. So the model sees only the user's inputs and the workspace.
#pragma once

#include <cubby/model/detail/workspace.cuh>

namespace cubby::detail {

/// A function's five forms, under the names that the interface gives them.
template <model_function Function>
struct forms;

#define CUBBY_DETAIL_FORM(form, name)                                     \
  template <class Model, class... Arguments>                              \
  static CUBBY_HD void form(const Model& model, Arguments... arguments) { \
    model.name(arguments...);                                             \
  }

#define CUBBY_DETAIL_FORMS(function, name)          \
  template <>                                       \
  struct forms<model_function::function> {          \
    CUBBY_DETAIL_FORM(value, name)                  \
    CUBBY_DETAIL_FORM(forward, name##_grad)         \
    CUBBY_DETAIL_FORM(reverse, name##_rgrad)        \
    CUBBY_DETAIL_FORM(input_forward, name##_sgrad)  \
    CUBBY_DETAIL_FORM(input_reverse, name##_srgrad) \
  };

CUBBY_DETAIL_FORMS(rhs, rhs)
CUBBY_DETAIL_FORMS(outputs, calc_out)
CUBBY_DETAIL_FORMS(stop, calc_stop)
CUBBY_DETAIL_FORMS(reset, reset)

#undef CUBBY_DETAIL_FORMS
#undef CUBBY_DETAIL_FORM

/// The elements that a recipe reads and writes for each system.
struct recipe_lengths {
  u32 state;
  u32 in;
  u32 out;
};

/// One system's arguments, and the steps that recipes share.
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

  /// Leftovers in `ddata` would act as a direction in the inputs.
  CUBBY_HD void clear_tangents() const {
    work.each_datum(size.data, [&](u32 i) { work.ddata[i] = 0; });
    work.sync();
  }

  /// `ddata` mirrors `data`, so the functions that copy inputs also copy their tangents.
  CUBBY_HD void plant_input_direction() const {
    clear_tangents();
    if (work.thread_id == 0) model.set_inputs(in, work.ddata);
    work.sync();
  }

  CUBBY_HD void collect_input_gradient() const {
    work.sync();
    if (work.thread_id == 0) model.get_inputs(work.result, work.ddata);
    finish(work.result, size.inputs);
  }

  /// Some derivatives take their intermediates from `data`, so this comes before each.
  template <model_function Function>
  CUBBY_HD void evaluate() const {
    forms<Function>::value(model, t, u, work.data, work.result, work.thread_id, work.thread_dim);
    work.sync();
  }

  /// From `du` into `dresult`.
  template <model_function Function>
  CUBBY_HD void differentiate() const {
    clear_tangents();
    forms<Function>::forward(model, t, u, work.du, work.data, work.ddata, work.result, work.dresult,
                             work.thread_id, work.thread_dim);
    work.sync();
  }

  CUBBY_HD void finish(const T* result, u32 count) const {
    work.sync();
    copy(out, result, count);
  }
};

template <model_function Function>
CUBBY_HD bool is_identity(const model_dimensions& size) {
  return Function == model_function::outputs && !size.has_outputs;
}

/// Writes `data`. Values that are derived from the inputs are refreshed only by `set_u0`.
struct take_inputs {
  static CUBBY_HD recipe_lengths lengths(const model_dimensions& size) {
    return {0, size.inputs, size.data};
  }

  template <class Evaluation>
  CUBBY_HD void operator()(const Evaluation& e) const {
    e.work.each_datum(e.size.data, [&](u32 i) { e.work.data[i] = 0; });
    e.work.sync();
    if (e.work.thread_id == 0) e.model.set_inputs(e.in, e.work.data);
    e.work.sync();
    e.model.set_u0(e.work.result, e.work.data, e.work.thread_id, e.work.thread_dim);
    e.work.sync();
    e.work.each_datum(e.size.data, [&](u32 i) { e.out[i] = e.work.data[i]; });
  }
};

struct initial_value {
  static CUBBY_HD recipe_lengths lengths(const model_dimensions& size) {
    return {0, 0, size.states};
  }

  template <class Evaluation>
  CUBBY_HD void operator()(const Evaluation& e) const {
    e.model.set_u0(e.work.result, e.work.data, e.work.thread_id, e.work.thread_dim);
    e.finish(e.work.result, e.size.states);
  }
};

struct initial_forward {
  static CUBBY_HD recipe_lengths lengths(const model_dimensions& size) {
    return {0, size.inputs, size.states};
  }

  template <class Evaluation>
  CUBBY_HD void operator()(const Evaluation& e) const {
    auto& work = e.work;
    e.model.set_u0(work.result, work.data, work.thread_id, work.thread_dim);
    e.zero(work.du, e.size.states);
    e.plant_input_direction();
    e.model.set_u0_sgrad(work.result, work.du, work.data, work.ddata, work.thread_id,
                         work.thread_dim);
    e.finish(work.du, e.size.states);
  }
};

struct initial_reverse {
  static CUBBY_HD recipe_lengths lengths(const model_dimensions& size) {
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
  static CUBBY_HD recipe_lengths lengths(const model_dimensions& size) {
    return {size.states, 0, length_of(Function, size)};
  }

  template <class Evaluation>
  CUBBY_HD void operator()(const Evaluation& e) const {
    if (is_identity<Function>(e.size)) return e.finish(e.u, e.size.states);
    e.template evaluate<Function>();
    e.copy(e.out, e.work.result, length_of(Function, e.size));
  }
};

template <model_function Function>
struct state_forward {
  static CUBBY_HD recipe_lengths lengths(const model_dimensions& size) {
    return {size.states, size.states, length_of(Function, size)};
  }

  template <class Evaluation>
  CUBBY_HD void operator()(const Evaluation& e) const {
    if (is_identity<Function>(e.size)) return e.finish(e.in, e.size.states);
    e.template evaluate<Function>();
    e.copy(e.work.du, e.in, e.size.states);
    e.zero(e.work.dresult, length_of(Function, e.size));
    e.template differentiate<Function>();
    e.copy(e.out, e.work.dresult, length_of(Function, e.size));
  }
};

template <model_function Function>
struct state_reverse {
  static CUBBY_HD recipe_lengths lengths(const model_dimensions& size) {
    return {size.states, length_of(Function, size), size.states};
  }

  template <class Evaluation>
  CUBBY_HD void operator()(const Evaluation& e) const {
    if (is_identity<Function>(e.size)) return e.finish(e.in, e.size.states);
    auto& work = e.work;
    e.template evaluate<Function>();
    e.zero(work.du, e.size.states);
    e.copy(work.dresult, e.in, length_of(Function, e.size));
    e.clear_tangents();
    forms<Function>::reverse(e.model, e.t, e.u, work.du, work.data, work.ddata, work.result,
                             work.dresult, work.thread_id, work.thread_dim);
    e.finish(work.du, e.size.states);
  }
};

template <model_function Function>
struct input_forward {
  static CUBBY_HD recipe_lengths lengths(const model_dimensions& size) {
    return {size.states, size.inputs, length_of(Function, size)};
  }

  template <class Evaluation>
  CUBBY_HD void operator()(const Evaluation& e) const {
    if (is_identity<Function>(e.size)) return e.zero(e.out, e.size.states);
    auto& work = e.work;
    e.template evaluate<Function>();
    e.zero(work.dresult, length_of(Function, e.size));
    e.plant_input_direction();
    forms<Function>::input_forward(e.model, e.t, e.u, work.data, work.ddata, work.result,
                                   work.dresult, work.thread_id, work.thread_dim);
    e.finish(work.dresult, length_of(Function, e.size));
  }
};

template <model_function Function>
struct input_reverse {
  static CUBBY_HD recipe_lengths lengths(const model_dimensions& size) {
    return {size.states, length_of(Function, size), size.inputs};
  }

  template <class Evaluation>
  CUBBY_HD void operator()(const Evaluation& e) const {
    if (is_identity<Function>(e.size)) return e.zero(e.out, e.size.inputs);
    auto& work = e.work;
    e.template evaluate<Function>();
    e.copy(work.dresult, e.in, length_of(Function, e.size));
    e.clear_tangents();
    forms<Function>::input_reverse(e.model, e.t, e.u, work.data, work.ddata, work.result,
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

struct mass_forward {
  static CUBBY_HD recipe_lengths lengths(const model_dimensions& size) {
    return {0, size.states, size.states};
  }

  template <class Evaluation>
  CUBBY_HD void operator()(const Evaluation& e) const {
    e.copy(e.work.du, e.in, e.size.states);
    apply_mass(e);
    e.copy(e.out, e.work.dresult, e.size.states);
  }
};

struct mass_reverse : mass_forward {
  template <class Evaluation>
  CUBBY_HD void operator()(const Evaluation& e) const {
    if (!e.size.has_mass) return e.finish(e.in, e.size.states);
    auto& work = e.work;
    e.zero(work.du, e.size.states);
    apply_mass(e);
    e.copy(work.dresult, e.in, e.size.states);
    e.clear_tangents();
    e.model.mass_rgrad(e.t, e.in, work.du, work.data, work.ddata, work.result, work.dresult,
                       work.thread_id, work.thread_dim);
    e.finish(work.du, e.size.states);
  }
};

}  // namespace cubby::detail
