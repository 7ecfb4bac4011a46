// The counts that a table keeps in its own memory.
#pragma once

#include <cubby/core/detail/device/overflow.cuh>

namespace cubby::detail::hashing {

/// A table's bookkeeping, kept beside its cells. All zero for a fresh table. The counts are striped
/// over cache lines, so that atomics on them do not contend.
struct table_counters {
  struct alignas(128) stripe {
    u64 inserted;
    u64 erased;
    u64 rejected;
    u64 gate;  // See rooms.cuh.
  };
  static constexpr u32 stripe_count = 64;

  overflow_state overflow;
  stripe stripes[stripe_count];
  u64 erased_at_compaction;
  u64 rejections_taken;
  u32 compacting;
  u32 phase;  // Of the rooms. The thread that moves it on then moves the gates on.
  /// The longest probe of any key, in groups, if that is `max_local_probes` or more. Otherwise 0.
  u32 longest_probe;

  CUBBY_HD stripe& local_stripe() { return stripes[stripe_index(stripe_count)]; }

  /// Not atomic: nothing may write meanwhile.
  [[nodiscard]] CUBBY_HD stripe total() const {
    stripe sum{};
    for (const stripe& part : stripes) {
      sum.inserted += part.inserted;
      sum.erased += part.erased;
      sum.rejected += part.rejected;
    }
    return sum;
  }

  [[nodiscard]] CUBBY_HD u64 size() const {
    u64 sum = 0;
    // Unrolled, this rare path would set every inserting kernel's register count.
    CUBBY_DETAIL_NO_UNROLL
    for (const stripe& part : stripes)
      sum += atomic_load(&part.inserted) - atomic_load(&part.erased);
    // Beside insertions and erasures, the stripes that were read first may be behind.
    return static_cast<i64>(sum) < 0 ? 0 : sum;
  }
};

/// Copies the counts of rejected keys to the new table of a rehash.
struct copy_rejections {
  const table_counters* from;
  table_counters* to;

  CUBBY_HD void operator()(std::size_t) const {
    to->stripes[0].rejected = from->total().rejected;
    to->rejections_taken = from->rejections_taken;
    to->overflow = from->overflow;
  }
};

/// Empties the rooms of a table's copy, which may count threads that were reading the original.
struct empty_rooms {
  table_counters* counters;

  CUBBY_HD void operator()(std::size_t) const {
    for (auto& stripe : counters->stripes) stripe.gate = 0;
    counters->phase = 0;
  }
};

}  // namespace cubby::detail::hashing
