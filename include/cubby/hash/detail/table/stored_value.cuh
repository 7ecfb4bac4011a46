// A value that many threads may read and update at once, in global or shared memory.
#pragma once

#include <cubby/core/detail/device/atomic.cuh>
#include <cubby/hash/functional.cuh>

namespace cubby::detail {

/// The value type of a set.
struct no_value {};

/// The operation of `insert`: nothing happens to a key that is already there.
struct keep_existing {};

/// The operation of `insert_or_assign`.
struct replace {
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

/// CCCL's minimum and maximum keep whichever NaN or zero comes first, and threads come in any
/// order.
template <class Space, class V, class Op>
CUBBY_HD V combined([[maybe_unused]] const Op& op, const V& existing, const V& incoming) {
  if constexpr ((is_float<V> || std::is_floating_point_v<V>) &&
                (minimizes<Op, V> || maximizes<Op, V>)) {
    return float_extreme<maximizes<Op, V>>(existing, incoming);
  } else {
    return static_cast<V>(invoke_in(Space{}, op, existing, incoming));
  }
}

/// Updates a value of up to 8 bytes that sits in the low bytes of `*word`.
template <class Space, class Word, class V, class Op>
CUBBY_HD void combine_word(Word* word, const V& incoming, const Op& op) {
  if constexpr (std::is_same_v<Op, replace>) {
    atomic_store(word, copy_bits<Word>(incoming));
  } else if constexpr (adds<Op, V> && std::is_integral_v<V> && sizeof(V) > 1) {
    atomic_add(word, copy_bits<Word>(incoming));  // A carry lands in bytes that nobody reads.
  } else {
#ifdef __CUDA_ARCH__
    if constexpr (adds<Op, V> && std::is_floating_point_v<V>) {
      atomicAdd(reinterpret_cast<V*>(word), incoming);
    } else
#endif
    {
      for (backoff wait;; wait.pause()) {
        const Word seen = atomic_load(word);
        const auto next = copy_bits<Word>(combined<Space>(op, copy_bits<V>(seen), incoming));
        if (next == seen || atomic_cas(word, seen, next) == seen) return;
      }
    }
  }
}

template <class V, bool Small = sizeof(V) <= 8>
struct stored_value {
  uint_of<greater(sizeof(V), 4)> word;

  /// For when no other thread can see the value.
  CUBBY_HD void set(const V& value) { word = copy_bits<decltype(word)>(value); }
  CUBBY_HD void set_atomically(const V& value) {
    atomic_store(&word, copy_bits<decltype(word)>(value));
  }

  /// `Live` allows for threads that are updating it.
  template <bool Live>
  [[nodiscard]] CUBBY_HD V get() const {
    return copy_bits<V>(Live ? atomic_load(&word) : word);
  }

  template <class Space, class Op>
  CUBBY_HD void combine(const V& incoming, const Op& op) {
    combine_word<Space>(&word, incoming, op);
  }
};

/// A wide value is guarded by a sequence lock: the version is odd while a writer holds it.
template <class V>
struct stored_value<V, false> {
  struct alignas(lesser(alignof(V), 16) < 4 ? 4 : lesser(alignof(V), 16)) words {
    u32 word[ceil_div(sizeof(V), 4)];
  } bits;
  u32 version;

  CUBBY_HD void set(const V& value) {
    bits = copy_bits<words>(value);
    version = 0;
  }

  CUBBY_HD void set_atomically(const V& value) {
    write_words(value);
    atomic_store(&version, 0);
  }

  template <bool Live>
  [[nodiscard]] CUBBY_HD V get() const {
    if constexpr (Live) {
      for (backoff wait;; wait.pause()) {
        const u32 before = atomic_load(&version);
        const V value = read_fenced();
        if (before % 2 == 0 && atomic_load(&version) == before) return value;
      }
    } else {
      return copy_bits<V>(bits);
    }
  }

  template <class Space, class Op>
  CUBBY_HD void combine(const V& incoming, const Op& op) {
    for (backoff wait;; wait.pause()) {
      const u32 before = atomic_load(&version);
      if (before % 2 != 0 || atomic_cas(&version, before, before + 1) != before) continue;
      write_words(combined<Space>(op, read_fenced(), incoming));
      device_fence();
      atomic_store(&version, before + 2);
      return;
    }
  }

 private:
  CUBBY_HD void write_words(const V& value) {
    const auto next = copy_bits<words>(value);
    for (std::size_t i = 0; i < ceil_div(sizeof(V), 4); ++i)
      atomic_store(&bits.word[i], next.word[i]);
  }

  [[nodiscard]] CUBBY_HD V read_fenced() const {
    words copy{};
    device_fence();
    for (std::size_t i = 0; i < ceil_div(sizeof(V), 4); ++i) {
      copy.word[i] = atomic_load(&bits.word[i]);
    }
    device_fence();
    return copy_bits<V>(copy);
  }
};

}  // namespace cubby::detail
