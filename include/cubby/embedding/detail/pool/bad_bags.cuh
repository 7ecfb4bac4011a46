// A deferred error: counts the bags with bad offsets in `_async` lookups, for a plain call to
// report.
#pragma once

#include <cubby/core/buffer.cuh>
#include <cubby/core/detail/device/atomic.cuh>

namespace cubby::detail::embedding {

/// The count is in host memory, so reading it takes no copy and no wait. Only kernels write to it,
/// since their atomics on host memory are not atomic with respect to the CPU.
class bad_bag_count {
 public:
  static constexpr std::size_t bytes = sizeof(u64);

  bad_bag_count(const call<host_space>& call, const resource_ptr<host_space>& host_resource)
      : count_(allocate_zeroed<u64>(call, host_resource)) {}

  [[nodiscard]] u64* counter() { return count_.data(); }
  void free_after(cudaStream_t stream) noexcept { count_.set_stream(stream); }

  /// Throws for those that no call has reported yet.
  void report(const named_call& call) {
    u64 before = reported_;
    for (u64 seen = atomic_load(count_.data()); before < seen;) {
      if (!reported_.compare_exchange_weak(before, seen)) continue;
      call.fail("an earlier lookup_pooled_async gave wrong rows, since the offsets of ",
                seen - before, " bags did not rise from 0 to the number of keys");
    }
  }

 private:
  host_buffer<u64> count_;
  std::atomic<u64> reported_{0};
};

}  // namespace cubby::detail::embedding
