/// One loop for both spaces, and a way to interrupt the loops that run on the CPU.
#pragma once

#include <cubby/core/detail/runtime/launch.cuh>

namespace cubby {

/// Calls `function(i)` for each `std::size_t` i below `count`, in parallel, without waiting. That
/// is a kernel in the device space, and the CPU threads in the host space. Can be captured.
template <class Space, class Function>
void for_each_index_async(std::size_t count, const Function& function,
                          cuda::stream_ref stream = cudaStream_t{}) {
  const detail::call<Space> call("cubby::for_each_index_async", detail::any_device, stream,
                                 detail::capture::allowed);
  detail::for_each_index(call, count, function);
}

/// The same, and waits.
template <class Space, class Function>
void for_each_index(std::size_t count, const Function& function,
                    cuda::stream_ref stream = cudaStream_t{}) {
  const detail::call<Space> call("cubby::for_each_index", detail::any_device, stream);
  detail::for_each_index(call, count, function);
  call.wait();
}

/// While it lives, this thread's loops on the CPU call a function between their tasks, which may
/// throw to end the call. Its outputs are then partly written. The calls of a map, a set or a
/// `key_index`, and a store's writes, run to their end.
class interrupt_scope {
 public:
  /// A null `check` suspends an outer scope's.
  explicit interrupt_scope(void (*check)())
      : outer_(std::exchange(detail::interrupt_check, check)) {}
  interrupt_scope(const interrupt_scope&) = delete;
  interrupt_scope& operator=(const interrupt_scope&) = delete;
  ~interrupt_scope() { detail::interrupt_check = outer_; }

 private:
  void (*outer_)();
};

}  // namespace cubby
