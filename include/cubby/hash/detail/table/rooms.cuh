// Keeps a view's erasures apart from its insertions and updates, by room synchronisation (Blelloch,
// Cheng and Gibbons): any number of threads may be in one room, and none meanwhile in the other.
//
// Without that, two threads could put one key into a fresh tombstone and into an empty slot, and an
// update could land on the next key to take an erased slot.
//
// A gate is a word with a count of threads for each room, and a copy of the phase. While the phase
// stays, a warp pays one atomic to enter and one to leave. A thread that finds the other room open
// stays counted while it waits, so that its own room cannot close again before it has been in.
#pragma once

#include <cubby/hash/detail/table/counters.cuh>

namespace cubby::detail::hashing {

enum class room : u8 { insertion, erasure };

/// Stays in a room while it lives. A thread must not be in two rooms of one table.
template <room Room>
class room_guard {
 public:
  CUBBY_HD explicit room_guard(table_counters& counters) : counters_(counters) {
    const u64 seen = count_in(counters);
    if (phase_in(seen) != open) wait_for_turn(counters, seen);
  }

  room_guard(const room_guard&) = delete;
  room_guard& operator=(const room_guard&) = delete;

  CUBBY_HD ~room_guard() {
    if (needs_fence_) device_fence();
    count_out(counters_);
  }

  /// Says that every write in the room was an atomic whose result has come back. Leaving then needs
  /// no fence, which would add a fifth to an insertion.
  CUBBY_HD void writes_are_performed() { needs_fence_ = false; }

 private:
  static constexpr u32 gate_count = warp_size;
  static constexpr u32 count_bits = 28;
  static constexpr u32 phase_shift = 62;
  static constexpr bool is_first = Room == room::insertion;
  static constexpr u64 one = u64{1} << (is_first ? 0 : count_bits);
  static constexpr u64 other_one = u64{1} << (is_first ? count_bits : 0);

  // The phases, which follow one another in a cycle.
  static constexpr u32 open = is_first ? 0 : 2;
  static constexpr u32 closing = open + 1;
  static constexpr u32 other_open = 2 - open;
  static constexpr u32 other_closing = other_open + 1;

  static CUBBY_HD u32 phase_in(u64 gate) { return static_cast<u32>(gate >> phase_shift); }
  static CUBBY_HD bool is_empty(u64 gate, u64 unit) { return gate / unit % (1 << count_bits) == 0; }

  static CUBBY_HD u64 add(u64& gate, u64 amount) {
#ifdef __CUDA_ARCH__
    return atomicAdd(&gate, amount);
#else
    return __atomic_fetch_add(&gate, amount, __ATOMIC_SEQ_CST);
#endif
  }

  static CUBBY_HD u64& gate_of(table_counters& counters) {
    return counters.stripes[stripe_index(gate_count)].gate;
  }

  /// Returns the gate as it was before.
  static CUBBY_HD u64 count_in(table_counters& counters) {
    const peer_group peers(&counters);
    return peers.from_leader([&] { return add(gate_of(counters), peers.size() * one); });
  }

  static CUBBY_HD void count_out(table_counters& counters) {
    const peer_group peers(&counters);
    if (peers.rank() == 0) add(gate_of(counters), -(peers.size() * one));
  }

  template <class Word>
  static CUBBY_HD Word read(const peer_group& peers, const Word& word) {
    return peers.from_leader([&] { return atomic_load(&word); });
  }

  static CUBBY_DETAIL_NO_INLINE CUBBY_HD void wait_for_turn(table_counters& counters, u64 seen) {
    while (phase_in(seen) == closing) {
      count_out(counters);
      for (backoff wait(128, 2048); phase_in(atomic_load(&gate_of(counters))) == closing;)
        wait.pause();
      seen = count_in(counters);
    }
    const peer_group peers(&counters);
    // At first only each gate's first waiter tries, because atomics on one word queue up.
    const auto try_close = [&] { return atomic_cas(&counters.phase, other_open, other_closing); };
    bool closes =
        peers.from_leader([&] { return phase_in(seen) == other_open && is_empty(seen, one); });
    for (backoff wait(128, 1024);; wait.pause()) {
      if (closes && peers.from_leader(try_close) == other_open) return take_over(counters, peers);
      const u32 now = phase_in(read(peers, gate_of(counters)));
      if (now == open || now == closing) break;
      closes = now == other_open && read(peers, counters.phase) == other_open;
    }
    device_fence();
  }

  /// Closes the other room, waits until it is empty, and opens this one.
  static CUBBY_HD void take_over(table_counters& counters, const peer_group& peers) {
    set_gates(counters, peers, other_closing);
    CUBBY_DETAIL_NO_UNROLL
    for (u32 i = peers.rank(); i < gate_count; i += peers.size()) {
      for (backoff wait(64, 512); !is_empty(atomic_load(&counters.stripes[i].gate), other_one);)
        wait.pause();
    }
    peers.sync();
    set_gates(counters, peers, open);
    device_fence();
    peers.sync();
    if (peers.rank() == 0) atomic_store(&counters.phase, open);
  }

  /// Moves every gate on to the next phase, which is `phase`.
  static CUBBY_HD void set_gates(table_counters& counters, const peer_group& peers,
                                 [[maybe_unused]] u32 phase) {
    CUBBY_DETAIL_NO_UNROLL
    for (u32 i = peers.rank(); i < gate_count; i += peers.size()) {
#ifdef __CUDA_ARCH__
      add(counters.stripes[i].gate, u64{1} << phase_shift);
#else
      // A store to the top byte, since a CPU's atomic additions would take ten times as long.
      atomic_store(reinterpret_cast<u8*>(&counters.stripes[i].gate) + 7, phase << phase_shift % 8);
#endif
    }
#ifndef __CUDA_ARCH__
    add(counters.stripes[0].gate, 0);  // A full barrier.
#endif
  }

  table_counters& counters_;
  bool needs_fence_ = true;
};

}  // namespace cubby::detail::hashing
