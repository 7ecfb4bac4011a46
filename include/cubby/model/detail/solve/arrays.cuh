// The solver's arrays for one system: thread-local, or carved out of shared memory.
#pragma once

#include <cubby/model/detail/solve/dense_lu.cuh>
#include <cubby/model/dimensions.cuh>

namespace cubby::detail::model {

inline constexpr u32 max_stages = 8;
inline constexpr u32 dynamic_length = ~u32{0};

/// The stop functions and the jump functions.
CUBBY_HD constexpr u32 event_functions(const model_dimensions& size) {
  return size.stops + size.jumps;
}

/// The data that a model may have for each jump, beyond its capacity, to hold its branches in.
inline constexpr u32 data_per_jump = 2;

/// The compile-time capacities of the thread-local arrays. `dynamic_length` puts an array on the
/// heap.
template <u32 States, u32 Outputs, u32 Stops, u32 Data>
struct capacity {
  static constexpr u32 states = States;
  static constexpr u32 outputs = Outputs;
  static constexpr u32 stops = Stops;
  static constexpr u32 data = Data;
  static constexpr u32 stages = States == dynamic_length ? dynamic_length : max_stages * States;
  static constexpr u32 matrix = States == dynamic_length ? dynamic_length : matrix_length(States);

  static CUBBY_HD constexpr bool fits(const model_dimensions& size) {
    return size.states <= States && size.outputs <= Outputs && size.stops <= Stops &&
           size.data <= Data + data_per_jump * size.jumps;
  }
};

using heap_capacity = capacity<dynamic_length, dynamic_length, dynamic_length, dynamic_length>;

template <class T, u32 Capacity>
struct local_array {
  CUBBY_HD explicit local_array(u32 /*length*/) {}

  T items[Capacity + 1];  // Never empty.
};

template <class T>
struct local_array<T, dynamic_length> {
  CUBBY_HD explicit local_array(u32 length) : items(new T[length]()) {}
  local_array(const local_array&) = delete;
  local_array& operator=(const local_array&) = delete;
  CUBBY_HD ~local_array() { delete[] items; }

  T* items;
};

/// What `event_finder` remembers of one function.
template <class T>
struct event_history {
  /// Its largest magnitude so far, which gives the size of its rounding errors.
  T largest;
  /// While it is masked: how far from zero it must get, and for a stop the side that it came from.
  T band;
  std::int8_t origin;
  /// Whether it fired at the last event, and whether it turned back when it last left its band.
  bool fired;
  bool bounced;
};

template <class T>
struct solver_arrays {
  /// The model's own work array.
  T* data;
  /// The state before and after the step.
  T* u;
  T* next;
  /// The state that is passed to a model function, and that function's result.
  T* argument;
  T* result;
  /// dF/dt.
  T* dfdt;
  /// A vector for each stage.
  T* stages;
  /// Only for a mass matrix that varies: du/dt, and its stages.
  T* dudt;
  T* dudt_stages;
  T* outputs;
  /// The event functions at both ends of an interval, and inside it.
  T* stops_before;
  T* stops_after;
  T* stops_inside;
  event_history<T>* histories;
  /// Only for a schedule: the rates of the infusions for everyone and of the member's own, their
  /// sum, and M times that.
  T* shared_rates;
  T* own_rates;
  T* rates;
  T* inflow;
  T* matrix;
  u32* pivots;
  /// Only for making a DAE's state consistent.
  T* scratch_matrix;
};

/// Calls `use(arrays)`. Each array is a separate variable, so that one which the model indexes at
/// run time does not spill the others to local memory.
template <class T, class Capacity, class Use>
CUBBY_DETAIL_INLINE CUBBY_HD void with_local_arrays(const model_dimensions& size, bool implicit,
                                                    const Use& use) {
  const u32 n = size.states;
  local_array<T, Capacity::data> data(size.data);
  local_array<T, Capacity::states> u(n), next(n), argument(n), result(n), dfdt(n), dudt(n);
  local_array<T, Capacity::stages> stages(max_stages * n);
  local_array<T, Capacity::stages> dudt_stages(size.has_mass ? max_stages * n : 0);
  local_array<T, Capacity::outputs> outputs(size.outputs);
  const u32 events = event_functions(size);
  local_array<T, Capacity::stops> before(events), after(events), inside(events);
  local_array<event_history<T>, Capacity::stops> histories(events);
  local_array<T, Capacity::states> shared_rates(n), own_rates(n), rates(n), inflow(n);
  local_array<T, Capacity::matrix> matrix(implicit ? matrix_length(n) : 0);
  local_array<T, Capacity::matrix> scratch(size.has_mass ? matrix_length(n) : 0);
  local_array<u32, Capacity::states> pivots(n);
  use(solver_arrays<T>{data.items,        u.items,         next.items,         argument.items,
                       result.items,      dfdt.items,      stages.items,       dudt.items,
                       dudt_stages.items, outputs.items,   before.items,       after.items,
                       inside.items,      histories.items, shared_rates.items, own_rates.items,
                       rates.items,       inflow.items,    matrix.items,       pivots.items,
                       scratch.items});
}

/// The elements of shared memory that an `event_history` takes.
inline constexpr u32 history_length = 3;

/// The elements of shared memory that `carve_arrays` needs.
CUBBY_HD constexpr u32 shared_length(const model_dimensions& size, bool implicit, bool scheduled) {
  return size.data + (7 + (size.has_mass ? 2 : 1) * max_stages) * size.states + size.outputs +
         (3 + history_length) * event_functions(size) + (scheduled ? 4 * size.states : 0) +
         (implicit ? matrix_length(size.states) : 0);
}

template <class T>
CUBBY_HD solver_arrays<T> carve_arrays(T* memory, const model_dimensions& size, bool implicit,
                                       bool scheduled, T* scratch_matrix) {
  static_assert(sizeof(event_history<T>) == history_length * sizeof(T));
  const u32 n = size.states;
  const u32 events = event_functions(size);
  const u32 dosed = scheduled ? n : 0;
  const auto carve = [&](u32 length) { return (memory += length) - length; };
  return {carve(size.data),
          carve(n),
          carve(n),
          carve(n),
          carve(n),
          carve(n),
          carve(max_stages * n),
          carve(n),
          carve(size.has_mass ? max_stages * n : 0),
          carve(size.outputs),
          carve(events),
          carve(events),
          carve(events),
          reinterpret_cast<event_history<T>*>(carve(history_length * events)),
          carve(dosed),
          carve(dosed),
          carve(dosed),
          carve(dosed),
          carve(implicit ? matrix_length(n) : 0),
          reinterpret_cast<u32*>(carve(n)),
          scratch_matrix};
}

}  // namespace cubby::detail::model
