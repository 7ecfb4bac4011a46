// The solver's arrays for one system: thread-local, or carved out of shared memory or scratch.
#pragma once

#include <cubby/model/detail/solve/dense_lu.cuh>
#include <cubby/model/detail/tuning.cuh>
#include <cubby/model/dimensions.cuh>

namespace cubby::detail::model {

inline constexpr u32 dynamic_length = ~u32{0};

/// The stop functions and the jump functions.
CUBBY_HD constexpr u32 event_functions(const model_dimensions& size) {
  return size.stops + size.jumps;
}

/// The data that a model may have for each jump, beyond its capacity, to hold its branches in.
inline constexpr u32 data_per_jump = 2;

/// The compile-time capacities of the thread-local arrays. `dynamic_length` puts an array on the
/// heap.
template <u32 States, u32 Stops, u32 Data>
struct capacity {
  static constexpr u32 states = States;
  static constexpr u32 stops = Stops;
  static constexpr u32 data = Data;
};

using heap_capacity = capacity<dynamic_length, dynamic_length, dynamic_length>;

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

/// One member's array among those of `Members`, whose elements alternate so that their accesses
/// coalesce.
template <class T, u32 Members>
struct interleaved {
  /// In a kernel, only the arrays of a whole warp of members are in scratch.
  static constexpr bool is_shared = Members != warp_size;

  T* first;

  CUBBY_HD T& operator[](u32 i) const { return first[std::size_t{i} * Members]; }
  CUBBY_HD interleaved operator+(u32 i) const { return {&(*this)[i]}; }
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

/// The event functions at both ends of an interval, and inside it.
template <class T>
struct event_arrays {
  T* stops_before;
  T* stops_after;
  T* stops_inside;
  event_history<T>* histories;
};

/// The work arrays of sensitivities, named as the state's own.
template <class Vector>
struct tangent_arrays {
  Vector argument;
  Vector stages;
  Vector dfdt;
  Vector dudt_stages;
  /// du/dt on one side of an event.
  Vector slope;
};

/// `Vector` is a pointer, or `interleaved`.
template <class Vector>
struct state_arrays {
  /// The model's own work array.
  Vector data;
  /// The state before and after the step.
  Vector u;
  Vector next;
  /// The state that is passed to a model function, and that function's result.
  Vector argument;
  Vector result;
  /// dF/dt.
  Vector dfdt;
  /// A vector for each stage.
  Vector stages;
  /// Only for a mass matrix that varies: du/dt, and its stages.
  Vector dudt;
  Vector dudt_stages;
  /// Only for a schedule: the rates of the infusions for everyone and of the member's own, their
  /// sum, and M times that.
  Vector shared_rates;
  Vector own_rates;
  Vector rates;
  Vector inflow;
  tangent_arrays<Vector> tangent;
  Vector matrix;
  /// Only for making a DAE's state consistent.
  Vector second_matrix;
};

/// What the lengths of the arrays depend on, beside the model.
struct method_shape {
  u32 stages;
  bool implicit;
  bool scheduled;
  bool sensitivities;
  u32 dense_terms;
};

template <class Method>
CUBBY_HD constexpr method_shape shape_of() {
  return {Method::stage_count, Method::implicit, Method::has_schedule, Method::has_sensitivities,
          Method::dense_terms};
}

CUBBY_HD constexpr u32 matrix_length(const model_dimensions& size, const method_shape& method) {
  if (!method.implicit) return 0;
  return size.factor_entries != 0 ? size.factor_entries : matrix_length(size.states);
}

/// The elements that `carve_states` takes, without those of `second_matrix`, which comes last.
CUBBY_HD constexpr u32 carved_length(const model_dimensions& size, const method_shape& method) {
  const u32 vectors =
      5 + method.stages + (size.has_mass ? 1 + method.stages : 0) + (method.scheduled ? 4 : 0);
  const u32 tangents = 2 + method.stages + (size.has_mass ? 1 + method.stages : 0);
  return size.data + (vectors + (method.sensitivities ? tangents : 0)) * size.states +
         matrix_length(size, method);
}

template <class Vector>
CUBBY_DETAIL_INLINE CUBBY_HD state_arrays<Vector> carve_states(Vector memory,
                                                               const model_dimensions& size,
                                                               const method_shape& method) {
  const u32 n = size.states;
  const u32 with_mass = size.has_mass ? n : 0;
  const u32 dosed = method.scheduled ? n : 0;
  const u32 tangents = method.sensitivities ? n : 0;
  const u32 mass_tangents = size.has_mass ? tangents : 0;
  u32 used = 0;
  const auto carve = [&](u32 length) {
    used += length;
    return memory + (used - length);
  };
  return {carve(size.data),
          carve(n),
          carve(n),
          carve(n),
          carve(n),
          carve(n),
          carve(method.stages * n),
          carve(with_mass),
          carve(method.stages * with_mass),
          carve(dosed),
          carve(dosed),
          carve(dosed),
          carve(dosed),
          {carve(tangents), carve(method.stages * tangents), carve(mass_tangents),
           carve(method.stages * mass_tangents), carve(tangents)},
          carve(matrix_length(size, method)),
          carve(0)};
}

/// The elements that `carve_events` takes.
CUBBY_HD constexpr u32 events_length(const model_dimensions& size) {
  return 6 * event_functions(size);
}

template <class T>
CUBBY_HD event_arrays<T> carve_events(T* memory, const model_dimensions& size) {
  static_assert(sizeof(event_history<T>) == 3 * sizeof(T));
  const u32 n = event_functions(size);
  return {memory, memory + n, memory + 2 * n, reinterpret_cast<event_history<T>*>(memory + 3 * n)};
}

template <class T, u32 Capacity>
struct local_events {
  CUBBY_HD explicit local_events(u32 n) : before(n), after(n), inside(n), histories(n) {}

  CUBBY_HD event_arrays<T> arrays() {
    return {before.items, after.items, inside.items, histories.items};
  }

  local_array<T, Capacity> before, after, inside;
  local_array<event_history<T>, Capacity> histories;
};

/// Room in shared memory for this thread's stages, or else `local`. An implicit method reads them
/// again for each sensitivity, and in registers they would make its own stages spill.
template <class T, u64 Length>
CUBBY_DETAIL_INLINE CUBBY_HD T* shared_stages([[maybe_unused]] T* local) {
#ifdef __CUDA_ARCH__
  if constexpr (Length != 0 && Length * sizeof(T) <= max_shared_stage_bytes) {
    __shared__ T stages[solver_block_size][Length | 1];  // An odd stride avoids bank conflicts.
    return stages[threadIdx.x];
  }
#endif
  return local;
}

/// Calls `use(states, pivots)`. `Entries` is the most that a matrix has. Each array is a separate
/// variable, so that one which the model indexes at run time does not spill the others.
template <class T, class Capacity, u32 Stages, u32 Entries, bool Sensitivities, class Use>
CUBBY_DETAIL_INLINE CUBBY_HD void with_local_states(const model_dimensions& size,
                                                    const method_shape& method, const Use& use) {
  constexpr bool on_heap = Capacity::states == dynamic_length;
  const u32 n = size.states;
  local_array<T, Capacity::data> data(size.data);
  local_array<T, Capacity::states> u(n), next(n), argument(n), result(n), dfdt(n), dudt(n);
  local_array<T, on_heap ? dynamic_length : Stages * Capacity::states> stages(Stages * n),
      dudt_stages(size.has_mass ? Stages * n : 0);
  local_array<T, Capacity::states> shared_rates(n), own_rates(n), rates(n), inflow(n);
  const u32 tangents = method.sensitivities ? n : 0;
  constexpr u32 room = Sensitivities ? Capacity::states : 0;
  local_array<T, room> tangent_argument(tangents), tangent_dfdt(tangents), slope(tangents);
  local_array<T, room == dynamic_length ? room : Stages * room> tangent_stages(Stages * tangents),
      tangent_dudt_stages(size.has_mass ? Stages * tangents : 0);
  const u32 entries = matrix_length(size, method);
  local_array<T, Entries> matrix(entries), second_matrix(size.has_mass ? entries : 0);
  local_array<u32, Capacity::states> pivots(n);
  T *const own_stages = shared_stages < T,
           Sensitivities && Entries != 0 ? Stages * u64{room} : 0 > (stages.items);
  use(state_arrays<T*>{data.items,
                       u.items,
                       next.items,
                       argument.items,
                       result.items,
                       dfdt.items,
                       own_stages,
                       dudt.items,
                       dudt_stages.items,
                       shared_rates.items,
                       own_rates.items,
                       rates.items,
                       inflow.items,
                       {tangent_argument.items, tangent_stages.items, tangent_dfdt.items,
                        tangent_dudt_stages.items, slope.items},
                       matrix.items,
                       second_matrix.items},
      pivots.items);
}

}  // namespace cubby::detail::model
