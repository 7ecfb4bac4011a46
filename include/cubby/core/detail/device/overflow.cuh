// What a container has dropped for lack of room, and must still report to the host.
#pragma once

#include <cubby/core/detail/device/warp_aggregated.cuh>

namespace cubby::detail {

/// It lies in the container's memory, so that views and graphs see it. `clear_async` leaves it
/// alone, or a loop that clears for each event would hide every overflow but the last.
struct overflow_state {
  u64 keeps_what_fits;
  u64 unreported;

  CUBBY_HD void record_one() {
    if (keeps_what_fits == 0) increment(unreported);
  }
};

}  // namespace cubby::detail
