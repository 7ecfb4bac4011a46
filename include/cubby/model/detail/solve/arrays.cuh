// The solver's arrays for one system: thread-local, or carved out of shared memory.
#pragma once

#include <cubby/model/detail/solve/dense_lu.cuh>
#include <cubby/model/dimensions.cuh>

namespace cubby::detail::model {

inline constexpr u32 max_stages = 8;
inline constexpr u32 dynamic_length = ~u32{0};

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
           size.data <= Data;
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
  /// The stop functions at both ends of an interval, and inside it.
  T* stops_before;
  T* stops_after;
  T* stops_inside;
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
  local_array<T, Capacity::stops> before(size.stops), after(size.stops), inside(size.stops);
  local_array<T, Capacity::matrix> matrix(implicit ? matrix_length(n) : 0);
  local_array<T, Capacity::matrix> scratch(size.has_mass ? matrix_length(n) : 0);
  local_array<u32, Capacity::states> pivots(n);
  use(solver_arrays<T>{data.items, u.items, next.items, argument.items, result.items, dfdt.items,
                       stages.items, dudt.items, dudt_stages.items, outputs.items, before.items,
                       after.items, inside.items, matrix.items, pivots.items, scratch.items});
}

/// The elements of shared memory that `carve_arrays` needs.
CUBBY_HD constexpr u32 shared_length(const model_dimensions& size, bool implicit) {
  return size.data + (7 + (size.has_mass ? 2 : 1) * max_stages) * size.states + size.outputs +
         3 * size.stops + (implicit ? matrix_length(size.states) : 0);
}

template <class T>
CUBBY_HD solver_arrays<T> carve_arrays(T* memory, const model_dimensions& size, bool implicit,
                                       T* scratch_matrix) {
  const u32 n = size.states;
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
          carve(size.stops),
          carve(size.stops),
          carve(size.stops),
          carve(implicit ? matrix_length(n) : 0),
          reinterpret_cast<u32*>(carve(n)),
          scratch_matrix};
}

}  // namespace cubby::detail::model
