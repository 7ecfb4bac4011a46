// The operations that all combinable aggregates are made of.
//
// Each keeps its state in words of a group's record, and zero bytes are the state of no rows. It
// can merge a value into a state, and load a state as such a value.
#pragma once

#include <cubby/hash/detail/combine.cuh>
#include <cubby/relational/detail/group/moments.cuh>

namespace cubby::detail::relational {

using hashing::sharing;

/// Records of whole words, either one after another or as an array for each word.
struct record_array {
  std::byte* base;
  u64 record_stride;
  u64 word_stride = 8;

  template <class T>
  [[nodiscard]] CUBBY_HD T& field(u64 record, u32 offset) const {
    return *at_offset<T>(from(offset).base, record * record_stride);
  }

  /// The same records, as if they began at this offset.
  [[nodiscard]] CUBBY_HD record_array from(u32 offset) const {
    return {base + offset / 8 * word_stride + offset % 8, record_stride, word_stride};
  }

  /// A field of 4 or 8 bytes.
  [[nodiscard]] CUBBY_HD u64 number(u64 record, u32 offset, u32 bytes) const {
    return bytes == 4 ? field<u32>(record, offset) : field<u64>(record, offset);
  }
};

/// One accumulator's words, at the start of a record, and the threads that may update them.
template <sharing Sharing, class Records, class Index>
struct state_ref {
  static constexpr bool is_shared = Sharing != sharing::none;
  static constexpr bool is_in_block = Sharing == sharing::block;

  Records records;
  Index record;
  /// Whether many lanes of this warp are likely to have this state.
  bool is_clustered;

  template <class T = u64>
  [[nodiscard]] CUBBY_HD hashing::word_value<T>& at(u32 word) const {
    return records.template field<hashing::word_value<T>>(record, 8 * word);
  }

  template <class T = u64>
  [[nodiscard]] CUBBY_HD T get(u32 word) const {
    return at<T>(word).template get<false>();
  }

  template <class T, class Op>
  CUBBY_HD void combine(u32 word, T value, const Op& op) const {
#ifdef __CUDA_ARCH__
    if constexpr (is_in_block && std::is_same_v<T, double>) {
      // Shared memory adds floats by a CAS loop, in which only one of these lanes wins each round.
      if (is_clustered) return hashing::combine_lanes_by_reduction(at<T>(word), value, op);
    } else if constexpr (is_in_block && std::is_same_v<T, u32> && std::is_same_v<Op, maximum>) {
      // This one is native, and so costs less than reading the word first.
      if (!is_clustered) return static_cast<void>(atomicMax(&at<T>(word).word, value));
    }
#endif
    hashing::atomic_combine<Sharing, device_space>(at<T>(word), value, op);
  }
};

template <sharing Sharing = sharing::none, class Records, class Index>
CUBBY_HD state_ref<Sharing, Records, Index> state_at(const Records& records, Index record,
                                                     bool is_clustered = false) {
  return {records, record, is_clustered};
}

/// A sum or a maximum in one word.
template <class T, class Op>
struct word_accumulator {
  template <class State>
  static CUBBY_HD T load(const State& state) {
    return state.template get<T>(0);
  }

  template <class State>
  static CUBBY_HD void merge(const State& state, T number) {
    state.combine(0, number, Op{});
  }
};

struct moments_accumulator : moments_arithmetic {
  /// The stored origin is XORed with this NaN, so that zero means that it is not yet chosen.
  static constexpr u64 origin_mask = 0x7ff6a09e667f3bccULL;

  template <class State>
  [[nodiscard]] CUBBY_HD moments load(const State& state) const {
    return centred(stored(state));
  }

  template <class State>
  CUBBY_HD void merge(const State& state, const moments& rows) const {
    if constexpr (!State::is_shared) {
      store(state, (*this)(stored(state), rows));
    } else if (rows.count != 0) {
      u64 origin = atomic_load(&state.at(0).word);
      if (origin == 0) {
        const u64 own = max(rows.origin ^ origin_mask, 1);
        origin = atomic_cas(&state.at(0).word, 0, own);
        origin = origin == 0 ? own : origin;
      }
      const moments added = about(origin ^ origin_mask, rows);
      state.combine(1, added.count, sum{});
      state.combine(2, added.sum, sum{});
      state.combine(3, added.squares, sum{});
    }
  }

  template <class State>
  static CUBBY_HD moments stored(const State& state) {
    return {state.get(0) ^ origin_mask, state.get(1), state.template get<double>(2),
            state.template get<double>(3)};
  }

  template <class State>
  static CUBBY_HD void store(const State& state, const moments& all) {
    state.at(0).set(all.origin ^ origin_mask);
    state.at(1).set(all.count);
    state.template at<double>(2).set(all.sum);
    state.template at<double>(3).set(all.squares);
  }
};

/// The greatest pair of a rank and a row. Its rows count down, so that the first wins a tie.
struct argmax_accumulator {
  struct value {
    u64 rank;
    u64 row;
  };

  template <class State>
  static CUBBY_HD value load(const State& state) {
    return {state.get(0), state.get(1)};
  }

  template <class State>
  static CUBBY_HD bool may_win(const State& state, u64 rank) {
    return rank >= state.at(0).template get<State::is_shared>();
  }

  /// The row's top bit is a lock, which only a pair that may be the best so far has to take.
  template <class State>
  static CUBBY_HD void merge(const State& state, const value& own) {
    u64& rank = state.at(0).word;
    u64& row = state.at(1).word;
    if constexpr (!State::is_shared) {
      if (own.rank < rank || (own.rank == rank && own.row <= row)) return;
      rank = own.rank;
      row = own.row;
    } else {
      constexpr u64 locked = u64{1} << 63;
      const auto fence = [] { State::is_in_block ? block_fence() : device_fence(); };
      for (u64 best = atomic_load(&rank); own.rank >= best; best = atomic_load(&rank)) {
        fence();
        const u64 seen = atomic_load(&row);
        if (seen >= locked) continue;
        if (own.rank == best && own.row <= seen) return;
        if (atomic_cas(&row, seen, seen | locked) != seen) continue;
        fence();
        best = atomic_load(&rank);
        if (own.rank > best) atomic_store(&rank, own.rank);
        fence();
        return atomic_store(&row, own.rank > best    ? own.row
                                  : own.rank == best ? max(own.row, seen)
                                                     : seen);
      }
    }
  }
};

enum class operation : u8 {
  add32,
  add64,
  add_reals,
  max32,
  max64,
  argmax,
  real_moments,
  integer_moments,
};

constexpr u32 state_bytes(operation op) {
  if (op >= operation::argmax) return op == operation::argmax ? 16 : 32;
  return op == operation::add32 || op == operation::max32 ? 4 : 8;
}

template <class Use>
CUBBY_HD void with_accumulator(operation op, const Use& use) {
  switch (op) {
    case operation::add32:
      return use(word_accumulator<u32, sum>{});
    case operation::add64:
      return use(word_accumulator<u64, sum>{});
    case operation::add_reals:
      return use(word_accumulator<double, sum>{});
    case operation::max32:
      return use(word_accumulator<u32, maximum>{});
    case operation::max64:
      return use(word_accumulator<u64, maximum>{});
    case operation::argmax:
      return use(argmax_accumulator{});
    default:
      return use(moments_accumulator{{op == operation::integer_moments}});
  }
}

}  // namespace cubby::detail::relational
