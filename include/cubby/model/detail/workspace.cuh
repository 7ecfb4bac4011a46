// The work arrays for one evaluation of one system, and the loops over them.
#pragma once

#include <cubby/model/detail/traits.cuh>

namespace cubby::detail::model {

/// Thread-local arrays. In kernels every loop over them unrolls, so with constant dimensions the
/// used elements become registers, and the rest vanish.
template <class T>
struct small_workspace {
  static constexpr u32 max_vector = 16;
  static constexpr u32 max_data = 64;
  static constexpr u32 thread_id = 0;
  static constexpr u32 thread_dim = 1;

  static CUBBY_HD bool fits(const model_dimensions& size) {
    return longest_vector(size) <= max_vector && size.data <= max_data;
  }

  template <class Visit>
  static CUBBY_HD void each(u32 count, const Visit& visit) {
    up_to<max_vector>(count, visit);
  }

  template <class Visit>
  static CUBBY_HD void each_data(u32 count, const Visit& visit) {
    up_to<max_data>(count, visit);
  }

  /// One more than the last index at which `test` is true, or 0.
  template <class Predicate>
  static CUBBY_HD u32 find_last(u32 count, const Predicate& test) {
    u32 found = 0;
    each(count, [&](u32 i) { found = test(i) ? i + 1 : found; });
    return found;
  }

  static CUBBY_HD void sync() {}

  T data[max_data];
  T ddata[max_data];
  T du[max_vector];
  T result[max_vector];
  T dresult[max_vector];

 private:
  template <u32 Limit, class Visit>
  static CUBBY_HD void up_to(u32 count, const Visit& visit) {
#ifdef __CUDA_ARCH__
#pragma unroll
    for (u32 i = 0; i < Limit; ++i) {
      if (i < count) visit(i);
    }
#else
    for (u32 i = 0; i < count; ++i) visit(i);
#endif
  }
};

/// Arrays in memory, shared by a block or used by one CPU thread.
template <class T>
struct large_workspace {
  static CUBBY_HD std::size_t scratch_length(const model_dimensions& size) {
    return size.data + std::size_t{3} * longest_vector(size);
  }

  CUBBY_HD large_workspace(const model_dimensions& size, T* data, T* scratch, u32 thread_id = 0,
                           u32 thread_dim = 1)
      : data(data),
        ddata(scratch),
        du(ddata + size.data),
        result(du + longest_vector(size)),
        dresult(result + longest_vector(size)),
        thread_id(thread_id),
        thread_dim(thread_dim) {}

  /// A thread gets the same indices each time, so two such loops need no `sync` between them.
  template <class Visit>
  CUBBY_HD void each(u32 count, const Visit& visit) const {
    for (std::size_t i = thread_id; i < count; i += thread_dim) visit(static_cast<u32>(i));
  }

  template <class Visit>
  CUBBY_HD void each_data(u32 count, const Visit& visit) const {
    each(count, visit);
  }

  /// As for `small_workspace`. Every thread of the block gets the result.
  template <class Predicate>
  [[nodiscard]] CUBBY_HD u32 find_last(u32 count, const Predicate& test) const {
    u32 found = 0;
    each(count, [&](u32 i) { found = test(i) ? i + 1 : found; });
#ifdef __CUDA_ARCH__
    __shared__ u32 in_block;
    if (thread_dim == 1) return found;
    if (thread_id == 0) in_block = 0;
    if (__syncthreads_or(found != 0) == 0) return 0;
    atomicMax(&in_block, found);
    sync();
    found = in_block;
    sync();
#endif
    return found;
  }

  CUBBY_HD void sync() const { model_barrier(thread_dim); }

  T* data;
  T* ddata;
  T* du;
  T* result;
  T* dresult;
  u32 thread_id;
  u32 thread_dim;
};

}  // namespace cubby::detail::model
