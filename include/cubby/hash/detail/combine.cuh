// Interface: `atomic_combine` applies any operation to an `atomic_value` of any size, in shared or
// global memory, and `apply_op` does so to plain values. NVRTC can compile this header.
#pragma once

#include <cubby/hash/detail/combining_queue.cuh>
#include <cubby/hash/functional.cuh>

namespace cubby::detail::hashing {

/// The operation of `insert`: nothing happens to a key that is already there.
struct keep_existing {};

/// The operation of `insert_or_assign`.
struct overwrite {
  template <class V>
  CUBBY_HD V operator()(const V&, const V& incoming) const {
    return incoming;
  }
};

template <class Op>
inline constexpr bool updates = !std::is_same_v<Op, keep_existing>;

template <class Op, class V>
inline constexpr bool adds = std::is_same_v<Op, sum> || std::is_same_v<Op, cuda::std::plus<V>>;

template <class Op, class V>
inline constexpr bool minimizes = std::is_same_v<Op, minimum> || std::is_same_v<Op, minimum_of<V>>;

template <class Op, class V>
inline constexpr bool maximizes = std::is_same_v<Op, maximum> || std::is_same_v<Op, maximum_of<V>>;

/// `op(existing, incoming)`. The minimum and maximum of floats are made independent of order, since
/// CCCL's keep whichever NaN or zero comes first.
template <class Space, class V, class Op>
CUBBY_HD V apply_op([[maybe_unused]] const Op& op, const V& existing, const V& incoming) {
  if constexpr ((is_float<V> || std::is_floating_point_v<V>) &&
                (minimizes<Op, V> || maximizes<Op, V>)) {
    return float_extreme<maximizes<Op, V>>(existing, incoming);
  } else {
    return static_cast<V>(invoke_in(Space{}, op, existing, incoming));
  }
}

template <class Op, class V>
inline constexpr bool adds_integers =
    adds<Op, V> && std::is_integral_v<V> && (sizeof(V) > 1) && sizeof(V) <= 8;

template <class Op, class V>
inline constexpr bool adds_floats = adds<Op, V> && std::is_floating_point_v<V> && sizeof(V) <= 8;

/// Whether global memory has a native atomic for it, so that no compare-and-swap loop is needed.
template <class Op, class V>
inline constexpr bool has_atomic =
    adds_integers<Op, V> || adds_floats<Op, V> || (std::is_same_v<Op, overwrite> && sizeof(V) <= 8);

template <sharing Sharing, class Space, class Stored, class V, class Op>
CUBBY_HD bool try_combine(Stored& stored, const V& incoming, const Op& op) {
  const auto open = stored.template begin_update<Sharing>();
  return open.began &&
         stored.template end_update<Sharing>(open, apply_op<Space>(op, open.value.get(), incoming));
}

#ifdef __CUDACC__

/// A warp-aggregated update: lanes with the same address make one update between them. Each applies
/// its operation in turn and shuffles the value on, because a view's operation need not be
/// associative, or the same in each lane. Returns false if it gave up, after `attempts` if that is
/// not 0.
template <class Space, class Stored, class V, class Op>
__device__ bool combine_lanes_serially(Stored& stored, const V& incoming, const Op& op,
                                       u32 attempts = 0) {
  const unsigned lanes = __activemask();
  const unsigned peers = __match_any_sync(lanes, reinterpret_cast<u64>(&stored));
  const u32 earlier = peers & ((1U << lane_id()) - 1);
  const u32 own_turn = __popc(earlier);
  const u32 previous = bit_width(earlier != 0 ? earlier : peers) - 1;
  const u32 turns = __popc(peers);
  u32 most_turns = 1;
  while (__any_sync(lanes, turns > most_turns) != 0) ++most_turns;

  bool leads = own_turn == 0;
  for (random_backoff wait(1024, 1U << 17);; wait.pause()) {
    typename Stored::update open{};
    if (leads) open = stored.template begin_update<sharing::any>();
    const bool takes_part = (__ballot_sync(lanes, open.began) & peers) != 0;
    uninitialized<V> value = open.value;
    CUBBY_DETAIL_NO_UNROLL
    for (u32 turn = 0; turn < most_turns; ++turn) {
      if (takes_part && turn == own_turn)
        value = copy_bits<uninitialized<V>>(apply_op<Space>(op, value.get(), incoming));
      value = shuffle(lanes, value, turn < turns ? previous : lane_id());
    }
    if (open.began) leads = !stored.template end_update<sharing::any>(open, value.get());
    const unsigned unfinished = __ballot_sync(lanes, leads);
    if (unfinished == 0 || attempts == 1) return (unfinished & peers) == 0;
    if (attempts != 0) --attempts;
  }
}

template <class Space, class Op>
struct applier {
  Op op;

  template <class V>
  __device__ V operator()(const V& existing, const V& incoming) const {
    return apply_op<Space>(op, existing, incoming);
  }
};

/// A warp that loses this many races for a value joins its queue.
inline constexpr u32 attempts_before_queuing = 2;

template <class Space, class Stored, class V, class Op>
__device__ void combine_or_queue(Stored& stored, const V& incoming, const Op& op) {
  using update = queued_update<Stored, V, applier<Space, Op>>;
  bool is_hot = update(stored).is_hot();
  if (!is_hot && try_combine<sharing::any, Space>(stored, incoming, op)) return;
  for (;; is_hot = false) {
    if (!is_hot && combine_lanes_serially<Space>(stored, incoming, op, attempts_before_queuing))
      return;
    if (update(stored).run(incoming, {op})) return;
  }
}

/// The same in shared memory for a bulk call's operation, which is associative, so that the lanes
/// can reduce their values first.
template <class Stored, class V, class Op>
__device__ void combine_lanes_by_reduction(Stored& stored, const V& incoming, const Op& op) {
  const unsigned lanes = __activemask();
  const unsigned peers =
      __match_any_sync(lanes, static_cast<u32>(__cvta_generic_to_shared(&stored)));
  const V total = reduce_peers(lanes, peers, incoming, [&](const V& a, const V& b) {
    return apply_op<device_space>(op, a, b);
  });
  bool leads = countr_zero(peers) == lane_id();
  while (__any_sync(lanes, leads) != 0) {
    if (leads) leads = !try_combine<sharing::block, device_space>(stored, total, op);
  }
}

/// A `float` atomic in global memory flushes subnormals to zero. An addend of this size rounds a
/// subnormal away in any case, and cannot cancel to one.
inline constexpr float min_atomic_addend = 0x1p-101F;

/// Shared memory has no 64-bit addition, and the compiler's loop for one is slow when contended.
__device__ inline void atomic_add_split(u64* word, u64 amount) {
  auto* halves = reinterpret_cast<u32*>(word);
  const auto low = static_cast<u32>(amount);
  const u32 carry = atomicAdd(halves, low) > ~low ? 1 : 0;
  const u32 high = static_cast<u32>(amount >> 32) + carry;
  if (high != 0) atomicAdd(halves + 1, high);
}

#endif

/// The slow path, after a first attempt lost a race.
template <sharing Sharing, class Space, class Stored, class V, class Op>
CUBBY_HD void combine_contended(Stored& stored, const V& incoming, const Op& op) {
#ifdef __CUDA_ARCH__
  if constexpr (Sharing == sharing::any || Sharing == sharing::view) {
    combine_lanes_serially<Space>(stored, incoming, op);
  } else if constexpr (Sharing == sharing::block) {
    // Finding the peers costs more than a second try, which is enough for two lanes.
    if (!try_combine<Sharing, Space>(stored, incoming, op))
      combine_lanes_by_reduction(stored, incoming, op);
  } else
#endif
  {
    random_backoff wait(256, 4096);
    while (!try_combine<Sharing, Space>(stored, incoming, op)) wait.pause();
  }
}

/// Atomically replaces the stored value by `op(value, incoming)`.
template <sharing Sharing, class Space, class Stored, class V, class Op>
CUBBY_HD void atomic_combine(Stored& stored, const V& incoming, const Op& op) {
  if constexpr (Sharing == sharing::none) {
    stored.set(apply_op<Space>(op, stored.template get<false>(), incoming));
  } else if constexpr (std::is_same_v<Op, overwrite> && sizeof(V) <= 8) {
    stored.set_atomically(incoming);
#ifdef __CUDA_ARCH__
  } else if constexpr (adds_integers<Op, V> && sizeof(V) == 8 && Sharing == sharing::block) {
    atomic_add_split(&stored.word, copy_bits<u64>(incoming));
  } else if constexpr (adds_floats<Op, V>) {
    if (sizeof(V) == 8 || Sharing == sharing::block || !(fabsf(incoming) < min_atomic_addend)) {
      atomicAdd(reinterpret_cast<V*>(&stored.word), incoming);
    } else if (!try_combine<Sharing, Space>(stored, incoming, op)) {
      combine_contended<Sharing, Space>(stored, incoming, op);
    }
#endif
  } else if constexpr (adds_integers<Op, V>) {
    // For a 2-byte value, the carry goes into the word's padding.
    atomic_add(&stored.word, copy_bits<decltype(stored.word)>(incoming));
  } else if constexpr (maximizes<Op, V> && std::is_unsigned_v<V> && sizeof(V) == sizeof stored) {
    atomic_max(&stored.word, incoming);
#ifdef __CUDA_ARCH__
  } else if constexpr (Sharing == sharing::view && can_queue<V, Op>) {
    combine_or_queue<Space>(stored, incoming, op);
#endif
  } else if (!try_combine<Sharing, Space>(stored, incoming, op)) {
    combine_contended<Sharing, Space>(stored, incoming, op);
  }
}

}  // namespace cubby::detail::hashing
