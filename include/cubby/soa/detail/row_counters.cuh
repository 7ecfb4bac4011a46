// A container's counts of live and dropped rows, and the deferred error for dropped ones.
#pragma once

#include <cubby/core/detail/device/warp_aggregated.cuh>

#ifndef __CUDACC_RTC__
#include <cubby/core/detail/runtime/deferred_error.cuh>
#endif

namespace cubby::detail::columnar {

/// Dropped rows that have not been reported to the host yet.
struct unreported_rows {
  /// Survives `clear_async`, and moves to the first container that is filled from this one.
  u64 ever;
  /// Those that are missing from the current contents.
  u64 since_clear;

  [[nodiscard]] CUBBY_HD u64 count() const { return max(ever, since_clear); }
};

/// Clearing zeroes everything from `unreported.since_clear` on.
struct row_counters {
  u64 keeps_what_fits;
  unreported_rows unreported;
  u64 dropped;
  /// Runs past the capacity on overflow, so readers clamp it.
  u64 appended;

  /// Any threads may call it at once.
  CUBBY_HD void drop_one() {
    increment(dropped);
    if (keeps_what_fits != 0) return;
    increment(unreported.ever);
    increment(unreported.since_clear);
  }

  /// From one thread.
  CUBBY_HD void drop(u64 rows) {
    dropped += rows;
    report(rows, {});
  }

  /// Sets the counters of a container that is filled from `source`, less `lost` rows that did not
  /// fit. If `is_new`, they are uninitialised so far.
  CUBBY_HD void inherit(const row_counters& source, u64 lost, bool is_new) {
    if (is_new) {
      keeps_what_fits = source.keeps_what_fits;
      unreported.ever = 0;
    }
    unreported.since_clear = 0;
    dropped = source.dropped + lost;
    report(lost, source.unreported);
  }

 private:
  /// Avoids reading the counters where it can, since a kernel may be reaching them over PCIe.
  CUBBY_HD void report(u64 rows, const unreported_rows& inherited) {
    if (rows + inherited.count() == 0 || keeps_what_fits != 0) return;
    unreported.ever += rows + inherited.ever;
    unreported.since_clear += rows + inherited.since_clear;
  }
};

#ifndef __CUDACC_RTC__

/// Waits, and throws if any dropped rows are unreported.
///
/// @param discards The call replaces the contents, so rows that are only missing from them are no
/// error.
template <class Space>
row_counters checked_counters(const call<Space>& call, row_counters* counters,
                              bool discards = false) {
  const row_counters seen = call.read(counters);
  if ((discards ? seen.unreported.ever : seen.unreported.count()) == 0) return seen;
  const u64 rows = take_deferred_error(call, &counters->unreported).count();
  if (rows == 0) return seen;
  call.template fail<capacity_error>(
      "earlier kernels or _async calls dropped ", rows,
      " rows that did not fit; make more room, or call dropped or keep_what_fits");
}

/// Waits, and returns the number of rows missing from the contents, which then count as reported.
template <class Space>
u64 take_dropped(const call<Space>& call, row_counters* counters) {
  const row_counters seen = call.read(counters);
  const auto [ever, since_clear] = seen.unreported;
  if (since_clear != 0) {
    const unreported_rows earlier{ever - min(ever, since_clear), 0};
    call.copy_bytes(&counters->unreported, &earlier, sizeof earlier);
    call.wait();
  }
  return seen.dropped;
}

/// Implements `keep_what_fits`. Waits.
template <class Space>
void accept_dropped_rows(const call<Space>& call, row_counters* counters) {
  const row_counters accepting{/*keeps_what_fits=*/1, {}, 0, 0};
  call.copy_bytes(counters, &accepting, offsetof(row_counters, dropped));
  call.wait();
}

#endif

}  // namespace cubby::detail::columnar
