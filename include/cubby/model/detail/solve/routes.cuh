// How a model is solved: by which threads, and with its arrays where.
#pragma once

#include <cubby/model/detail/solve/solver_traits.cuh>

namespace cubby::detail::model {

enum class solver_route : std::uint8_t {
  thread,       ///< A thread for each member, with arrays of its own.
  interleaved,  ///< As `members_per_warp` says, with their arrays in scratch or shared memory.
  warp,         ///< A warp for each member, with its arrays in shared memory.
};

/// The largest models of each route on the device. The number of outputs has no limit.
inline constexpr u32 max_device_stops = 64;
using thread_capacity = capacity<16, max_device_stops, 64>;
using warp_capacity = capacity<64, max_device_stops, 256>;
inline constexpr u32 max_interleaved_states = 1024;
/// With so many jumps, a warp's arrays still fit in 64 KiB.
inline constexpr u32 max_warp_jumps = 128;

/// Whether the translator has written all that the method needs, with no dense matrix.
CUBBY_HD constexpr bool is_planned(const model_dimensions& size, bool implicit) {
  return size.translated && (!implicit || size.factor_entries != 0);
}

CUBBY_HD constexpr solver_route route_of(const model_dimensions& size, bool implicit) {
  const bool has_few_data = size.data <= thread_capacity::data + data_per_jump * size.jumps;
  if (is_planned(size, implicit)) {
    return size.states <= max_register_states && has_few_data ? solver_route::thread
                                                              : solver_route::interleaved;
  }
  return size.states <= thread_capacity::states && has_few_data ? solver_route::thread
                                                                : solver_route::warp;
}

/// Whether a model of this type can take the route.
template <class Model, class Method>
CUBBY_HD constexpr bool may_take(solver_route route) {
  if constexpr (has_constant_dimensions<Model>) {
    constexpr model_dimensions size = constant_dimensions<Model>();
    return route_of(size, Method::implicit) == route &&
           (route != solver_route::warp || size.states <= warp_capacity::states);
  } else {
    return route != solver_route::interleaved;
  }
}

template <class Model, class Otherwise, bool = has_constant_dimensions<Model>>
struct capacity_for : type_identity<capacity<Otherwise::states, Otherwise::stops + jumps_of<Model>,
                                             Otherwise::data + data_per_jump * jumps_of<Model>>> {};
template <class Model, class Otherwise>
struct capacity_for<Model, Otherwise, true> : type_identity<exact_capacity<Model>> {};

/// The elements that a member of the interleaved route takes.
CUBBY_HD constexpr u32 interleaved_length(const model_dimensions& size,
                                          const method_shape& method) {
  return carved_length(size, method) + (size.has_mass ? matrix_length(size, method) : 0);
}

/// On the interleaved route, a thread for each member waits for the GPU's memory. Shared memory
/// holds only a few members, whose lanes share the sums of vectors, but leave F and the factors to
/// one. So it is for models in which those are a small part of a step.
CUBBY_HD constexpr u32 members_per_warp(const model_dimensions& size, const method_shape& method) {
  const u32 fitting = shared_elements_per_warp / interleaved_length(size, method);
  const u64 serial = size.rhs_operations + u64{operations_per_entry} * matrix_length(size, method);
  if (fitting < 2 || serial > u64{max_serial_operations} * size.states) return warp_size;
  u32 members = 2;
  while (2 * members <= min(fitting, max_shared_members)) members *= 2;
  return members;
}

/// The elements of shared memory that a warp takes. The last are its pivots.
CUBBY_HD constexpr u32 shared_length(const model_dimensions& size, const method_shape& method) {
  return carved_length(size, method) + events_length(size) + size.states;
}

}  // namespace cubby::detail::model
