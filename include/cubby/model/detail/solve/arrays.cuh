// The arrays that one system is solved in: a thread's own, or cut from shared memory.
#pragma once

#include <cubby/model/detail/solve/dense_lu.cuh>
#include <cubby/model/dimensions.cuh>

namespace cubby::detail {

inline constexpr u32 max_stages = 8;
inline constexpr u32 any_length = ~u32{0};

/// The lengths that a thread's own arrays have room for.
template <u32 States, u32 Outputs, u32 Stops, u32 Data>
struct room {
  static constexpr u32 states = States;
  static constexpr u32 outputs = Outputs;
  static constexpr u32 stops = Stops;
  static constexpr u32 data = Data;
  static constexpr u32 stages = States == any_length ? any_length : max_stages * States;
  static constexpr u32 matrix = States == any_length ? any_length : matrix_length(States);

  static CUBBY_HD constexpr bool holds(const model_dimensions& size) {
    return size.states <= States && size.outputs <= Outputs && size.stops <= Stops &&
           size.data <= Data;
  }
};

using heap_room = room<any_length, any_length, any_length, any_length>;

template <class T, u32 Room>
struct own_array {
  CUBBY_HD explicit own_array(u32 /*length*/) {}

  T items[Room + 1];  // Never empty.
};

template <class T>
struct own_array<T, any_length> {
  CUBBY_HD explicit own_array(u32 length) : items(new T[length]()) {}
  own_array(const own_array&) = delete;
  own_array& operator=(const own_array&) = delete;
  CUBBY_HD ~own_array() { delete[] items; }

  T* items;
};

template <class T>
struct solver_arrays {
  /// The model's own work array.
  T* data;
  /// The state before and after the step.
  T* u;
  T* next;
  /// What the model is given, and what it returns.
  T* argument;
  T* result;
  /// dF/dt.
  T* drift;
  /// A vector for each stage.
  T* stages;
  /// Only for a mass matrix that varies: du/dt, and its stages.
  T* rate;
  T* rate_stages;
  T* outputs;
  /// The stop functions at both ends of an interval, and inside it.
  T* stops_before;
  T* stops_after;
  T* stops_inside;
  T* matrix;
  u32* pivots;
  /// Only for making a DAE's state consistent.
  T* spare_matrix;
};

/// Calls `use(arrays)`. Each array is a variable of its own, so that one which the model indexes at
/// run time does not drag the others out of registers.
template <class T, class Room, class Use>
CUBBY_DETAIL_INLINE CUBBY_HD void with_own_arrays(const model_dimensions& size, bool implicit,
                                                  const Use& use) {
  const u32 n = size.states;
  own_array<T, Room::data> data(size.data);
  own_array<T, Room::states> u(n), next(n), argument(n), result(n), drift(n), rate(n);
  own_array<T, Room::stages> stages(max_stages * n);
  own_array<T, Room::stages> rate_stages(size.has_mass ? max_stages * n : 0);
  own_array<T, Room::outputs> outputs(size.outputs);
  own_array<T, Room::stops> before(size.stops), after(size.stops), inside(size.stops);
  own_array<T, Room::matrix> matrix(implicit ? matrix_length(n) : 0);
  own_array<T, Room::matrix> spare(size.has_mass ? matrix_length(n) : 0);
  own_array<u32, Room::states> pivots(n);
  use(solver_arrays<T>{data.items, u.items, next.items, argument.items, result.items, drift.items,
                       stages.items, rate.items, rate_stages.items, outputs.items, before.items,
                       after.items, inside.items, matrix.items, pivots.items, spare.items});
}

/// The elements that `cut_arrays` needs.
CUBBY_HD constexpr u32 shared_length(const model_dimensions& size, bool implicit) {
  return size.data + (7 + (size.has_mass ? 2 : 1) * max_stages) * size.states + size.outputs +
         3 * size.stops + (implicit ? matrix_length(size.states) : 0);
}

template <class T>
CUBBY_HD solver_arrays<T> cut_arrays(T* memory, const model_dimensions& size, bool implicit,
                                     T* spare_matrix) {
  const u32 n = size.states;
  const auto cut = [&](u32 length) { return (memory += length) - length; };
  return {cut(size.data),
          cut(n),
          cut(n),
          cut(n),
          cut(n),
          cut(n),
          cut(max_stages * n),
          cut(n),
          cut(size.has_mass ? max_stages * n : 0),
          cut(size.outputs),
          cut(size.stops),
          cut(size.stops),
          cut(size.stops),
          cut(implicit ? matrix_length(n) : 0),
          reinterpret_cast<u32*>(cut(n)),
          spare_matrix};
}

}  // namespace cubby::detail
