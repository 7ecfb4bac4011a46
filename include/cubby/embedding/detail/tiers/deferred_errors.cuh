// Counts what `_async` calls could not report, for the next plain call to throw.
#pragma once

#include <array>

#include <cubby/core/buffer.cuh>
#include <cubby/core/detail/device/atomic.cuh>

namespace cubby::detail::embedding {

/// The first counts the bags of lookups, and the others count steps that were not taken.
enum class failure : u8 {
  bad_bag,
  bad_offsets,
  bad_rate,
  bad_gradients,
  unknown_keys,
  no_room,
  count
};

/// The counts are in host memory, so reading them takes no copy and no wait. Only kernels write to
/// them, since their atomics on host memory are not atomic with respect to the CPU.
class deferred_errors {
  static constexpr auto kinds = static_cast<std::size_t>(failure::count);

 public:
  static constexpr std::size_t bytes = kinds * sizeof(u64);

  deferred_errors(const call<host_space>& call, const resource_ptr<host_space>& resource)
      : counts_(allocate<u64>(call, kinds, resource)) {
    std::fill(counts_.begin(), counts_.end(), 0);
  }

  /// One for each `failure`.
  [[nodiscard]] u64* counts() { return counts_.data(); }
  void free_after(cudaStream_t stream) noexcept { counts_.set_stream(stream); }

  /// Throws for one kind that no call has reported yet.
  void report(const named_call& call) {
    if (const u64 bags = take(failure::bad_bag); bags != 0) {
      call.fail("an earlier lookup_pooled_async gave wrong rows, since the offsets of ", bags,
                " bags did not rise from 0 to the number of keys");
    }
    const auto check = [&](failure kind, auto error, const char* why) {
      const u64 steps = take(kind);
      if (steps == 0) return;
      call.fail<typename decltype(error)::type>(
          steps, " earlier _async steps were not taken, since ", why);
    };
    check(failure::bad_offsets, std::common_type<invalid_argument>{},
          "their offsets did not rise from 0 to the number of keys");
    check(failure::bad_rate, std::common_type<invalid_argument>{},
          "the learning rate was negative or not finite");
    check(failure::bad_gradients, std::common_type<invalid_argument>{},
          "their gradients or weights were not finite");
    check(failure::unknown_keys, std::common_type<invalid_argument>{},
          "they had keys with no row; insert them, or set an initializer or skip_unknown_keys");
    check(failure::no_room, std::common_type<capacity_error>{},
          "the device and the reserve were full; call flush more often, or raise reserve_bytes");
  }

 private:
  u64 take(failure kind) {
    std::atomic<u64>& reported = reported_[static_cast<std::size_t>(kind)];
    const u64 seen = atomic_load(counts_.data() + static_cast<std::size_t>(kind));
    u64 before = reported;
    while (before < seen && !reported.compare_exchange_weak(before, seen)) {
    }
    return seen - min(before, seen);
  }

  host_buffer<u64> counts_;
  std::array<std::atomic<u64>, kinds> reported_{};
};

}  // namespace cubby::detail::embedding
