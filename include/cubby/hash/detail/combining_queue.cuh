// Flat combining for a hot key of a view. NVRTC can compile this header.
//
// A compare-and-swap lets one warp update a value in each round trip to L2. So the threads that
// keep losing take tickets in a queue instead. The first in line admits a round of those behind it,
// they hand in their values, and its warp applies all of them with one compare-and-swap. It applies
// them one after another, because a view's operation need not be associative.
#pragma once

#include <cubby/core/detail/device/warp_aggregated.cuh>
#include <cubby/hash/detail/table/atomic_value.cuh>

namespace cubby::detail::hashing {

/// Only an operation without state means the same in another thread.
template <class V, class Op>
inline constexpr bool can_queue = std::is_empty_v<Op> && sizeof(V) <= 256;

#ifdef __CUDACC__

/// One thread's update. The queues belong to the types rather than to a table, so that those who
/// share one have the same operation.
template <class Stored, class V, class Apply>
class queued_update {
 public:
  __device__ explicit queued_update(Stored& stored)
      : stored_(stored),
        index_(fast_range(mix(static_cast<u32>(reinterpret_cast<u64>(&stored))), queue_count)) {}

  /// Whether others are queuing for this value, whose rounds a direct update would make start over.
  /// The answer may be stale.
  [[nodiscard]] __device__ bool is_hot() const {
    bool is_target = false;
    for (u32 way = 0; way < ways; ++way) is_target |= all().targets[index_ ^ way] == &stored_;
    return is_target;
  }

  /// Returns false, having done nothing, if this thread's round was for another value.
  __device__ bool run(const V& incoming, const Apply& apply) {
    const unsigned lanes = __activemask();
    choose_queue();
    ticket_ = static_cast<u32>(fetch_increment(&queue().tickets));
    while (__any_sync(lanes, stage_ < stage::applied) != 0) {
      const u32 rest = advance(incoming);
      for (unsigned ready = __ballot_sync(lanes, stage_ == stage::ready); ready != 0;
           ready &= ready - 1) {
        apply_round(lanes, countr_zero(ready), incoming, apply);
      }
      // Polling must leave the queue's cache lines to the threads that have work.
      for (u32 slept = 0;
           __all_sync(lanes, slept < rest) != 0 && __any_sync(lanes, stage_ < stage::applied) != 0;
           ++slept)
        __nanosleep(1000);
    }
    return stage_ == stage::applied;
  }

 private:
  // The benchmark `view_update/` set these. The queues take 1 MiB in all.
  static constexpr u32 queue_count = 128;
  /// A value may use any of this many queues.
  static constexpr u32 ways = 4;
  static constexpr u32 round_size = 8192 / sizeof(in_words<V>);
  static constexpr u32 rest_per_round = 3;  // Microseconds.

  /// What a lane loads at a time.
  struct alignas(16) chunk {
    static constexpr u32 size = max(16 / sizeof(in_words<V>), 1);
    in_words<V> values[size];
  };

  /// The tickets before `served` are done with, and those before `admitted` are in this round.
  struct alignas(8) progress {
    u32 served;
    u32 admitted;
  };

  /// Each word that many threads use has a cache line of its own.
  struct queue_type {
    alignas(128) u64 tickets;
    alignas(128) u64 progress_bits;
    alignas(128) u64 filled;
    alignas(128) u64 answered;
    chunk chunks[ceil_div(round_size, chunk::size)];
  };

  struct queues {
    alignas(32) Stored* targets[queue_count];
    queue_type of[queue_count];
  };

  enum class stage : u8 { queued, handed_in, collecting, ready, applied, refused };

  static __device__ queues& all() {
    static __device__ queues instance;
    return instance;
  }
  [[nodiscard]] __device__ queue_type& queue() const { return all().of[index_]; }

  /// The queue that last served this value, or else an unused one, or else any.
  __device__ void choose_queue() {
    const u32 home = index_;
    u32 best = 0;
    for (u32 way = 0; way < ways; ++way) {
      const Stored* target = atomic_load(&all().targets[home ^ way]);
      const u32 merit = target == &stored_ ? 2 : target == nullptr ? 1 : 0;
      if (merit > best) index_ = home ^ way;
      best = max(best, merit);
    }
  }

  /// Takes at most one step, so that a warp's lanes never wait for one another. Returns the
  /// microseconds for which this thread will have nothing to do.
  __device__ u32 advance(const V& incoming) {
    if (stage_ == stage::collecting) {
      if (atomic_load(&queue().answered) == admitted_ - ticket_ - 1) stage_ = stage::ready;
      return 0;
    }
    if (stage_ >= stage::applied) return max_value<u32>;
    const auto now = copy_bits<progress>(atomic_load(&queue().progress_bits));
    const auto ahead = static_cast<int>(ticket_ - now.served);
    if (stage_ == stage::handed_in) {
      if (ahead < 0) stage_ = stage::applied;
    } else if (ahead == 0) {
      open_round();
    } else if (static_cast<int>(ticket_ - now.admitted) < 0) {
      hand_in(incoming);
    }
    if (stage_ == stage::collecting || stage_ >= stage::applied) return 0;
    if (stage_ == stage::handed_in) return rest_per_round;
    return ticket_ == now.admitted ? 0
                                   : 1 + rest_per_round * ((ticket_ - now.admitted) / round_size);
  }

  __device__ void open_round() {
    const u32 behind = static_cast<u32>(atomic_load(&queue().tickets)) - ticket_ - 1;
    admitted_ = ticket_ + 1 + min(behind, round_size);
    atomic_store(&all().targets[index_], &stored_);
    atomic_store(&queue().filled, 0);
    atomic_store(&queue().answered, 0);
    device_fence();
    atomic_store(&queue().progress_bits, copy_bits<u64>(progress{ticket_, admitted_}));
    stage_ = stage::collecting;
  }

  __device__ void hand_in(const V& incoming) {
    acquire_fence(false);
    stage_ = atomic_load(&all().targets[index_]) == &stored_ ? stage::handed_in : stage::refused;
    if (stage_ == stage::handed_in) {
      const auto place = static_cast<u32>(fetch_increment(&queue().filled));
      queue().chunks[place / chunk::size].values[place % chunk::size].set(incoming);
      device_fence();
    }
    increment(queue().answered);
  }

  /// All `lanes` fetch the values for the one that leads the round. If a direct update comes
  /// between, that lane stays ready.
  __device__ void apply_round(unsigned lanes, unsigned leader, const V& incoming,
                              const Apply& apply) {
    const bool leads = lane_id() == leader;
    queue_type& round = all().of[shuffle(lanes, index_, leader)];
    acquire_fence(false);
    const auto count = static_cast<u32>(atomic_load(&round.filled));
    const u32 rank = __popc(lanes & lanemask_lt());
    const auto fetch = [&](u32 first) {
      return first + rank * chunk::size < count ? round.chunks[first / chunk::size + rank]
                                                : chunk{};
    };
    chunk next = fetch(0);
    typename Stored::update open{};
    if (leads) open = stored_.template begin_update<sharing::any>();
    if (__any_sync(lanes, open.began) != 0) {
      in_words<V> value{};
      if (leads) value.set(apply(open.value.get(), incoming));
      value = shuffle(lanes, value, leader);
      const auto apply_chunk = [&](const chunk& some, u32 length) {
        CUBBY_DETAIL_UNROLL
        for (u32 i = 0; i < chunk::size; ++i) {
          if (i < length) value.set(apply(value.get(), some.values[i].get()));
        }
      };
      const u32 tile = __popc(lanes) * chunk::size;
      for (u32 first = 0; first < count; first += tile) {
        const chunk own = next;
        next = fetch(first + tile);
        if (lanes == full_mask && first + tile <= count) {
          // With a constant mask, the shuffles run ahead of the operation.
          CUBBY_DETAIL_UNROLL_8
          for (u32 lane = 0; lane < warp_size; ++lane)
            apply_chunk(shuffle(full_mask, own, lane), chunk::size);
          continue;
        }
        for (u32 rest = lanes, i = first; rest != 0 && i < count;
             rest &= rest - 1, i += chunk::size)
          apply_chunk(shuffle(lanes, own, countr_zero(rest)), count - i);
      }
      if (leads && stored_.template end_update<sharing::any>(open, value.get())) {
        if (count == 0) atomic_store(&all().targets[index_], nullptr);  // It is no longer hot.
        device_fence();
        atomic_store(&round.progress_bits, copy_bits<u64>(progress{admitted_, admitted_}));
        stage_ = stage::applied;
      }
    }
    if (leads && stage_ != stage::applied) stage_ = stage::collecting;
  }

  Stored& stored_;
  u32 index_;
  u32 ticket_ = 0;
  u32 admitted_ = 0;
  stage stage_ = stage::queued;
};

#endif

}  // namespace cubby::detail::hashing
