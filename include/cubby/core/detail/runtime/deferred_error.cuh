// Throws what an `_async` call or a kernel could only record in a container's memory.
#pragma once

#include <mutex>

#include <cubby/core/detail/device/overflow.cuh>
#include <cubby/core/detail/runtime/call.cuh>

namespace cubby::detail {

/// Waits, and returns `*record` after zeroing it. Const calls may run together, and only one of
/// them must throw. It takes a lock, so call it only once the record has been seen to be set.
template <class Space, class Record>
Record take_deferred_error(const call<Space>& call, Record* record) {
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  const Record taken = call.read(record);
  const Record none{};
  call.copy_bytes(record, &none, sizeof none);
  call.wait();
  return taken;
}

/// Throws if a hash table had no room for some keys. `seen` is a copy of `*state`.
template <class Space>
void throw_if_rejected(const call<Space>& call, const overflow_state& seen, overflow_state* state) {
  if (seen.unreported == 0) return;
  if (const u64 keys = take_deferred_error(call, &state->unreported); keys != 0) {
    call.template fail<capacity_error>(
        "earlier _async or in-kernel insertions left out ", keys,
        " keys that did not fit; reserve more room, or call take_rejected or keep_what_fits");
  }
}

/// Waits.
template <class Space>
void waive_overflow(const call<Space>& call, overflow_state* state) {
  const overflow_state waived{/*keeps_what_fits=*/1, /*unreported=*/0};
  call.copy_bytes(state, &waived, sizeof waived);
  call.wait();
}

}  // namespace cubby::detail
