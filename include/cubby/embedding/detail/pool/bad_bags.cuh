// Counts the bags with bad offsets that `_async` lookups meet, for a plain call to report.
#pragma once

#include <cubby/core/buffer.cuh>
#include <cubby/core/detail/device/atomic.cuh>

namespace cubby::detail {

/// The count is in host memory, so reading it takes no copy and no wait. Only kernels write to it,
/// since their atomics there do not exclude the CPU's.
class bad_bag_count {
 public:
  static constexpr std::size_t bytes = sizeof(u64);

  bad_bag_count(const call<host_space>& call, const resource_ptr<host_space>& reachable)
      : met_(allocate_zeroed<u64>(call, reachable)) {}

  [[nodiscard]] u64* counter() { return met_.data(); }
  void free_after(cudaStream_t stream) noexcept { met_.set_stream(stream); }

  /// Throws for those that no call has reported yet.
  void report(const named_call& call) {
    u64 before = reported_;
    for (u64 met = atomic_load(met_.data()); before < met;) {
      if (!reported_.compare_exchange_weak(before, met)) continue;
      call.fail("an earlier lookup_pooled_async gave wrong rows, since the offsets of ",
                met - before, " bags did not rise from 0 to the number of keys");
    }
  }

 private:
  host_buffer<u64> met_;
  std::atomic<u64> reported_{0};
};

}  // namespace cubby::detail
