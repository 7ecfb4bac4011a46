// A value that many threads may read and update at once, in global or shared memory.
#pragma once

#include <cubby/core/detail/device/atomic.cuh>

namespace cubby::detail::hashing {

/// The value type of a set.
struct no_value {};

/// The threads that may update a value at the same time.
enum class sharing : u8 {
  none,
  block,          ///< Those of one block, in shared memory.
  one_per_block,  ///< At most one of each block.
  any,
  view,  ///< Any, and no bulk call has combined a hot key's updates beforehand.
};

/// An update between `begin_update` and `end_update`.
template <class V, class Word>
struct pending_update {
  uninitialized<V> value;
  Word seen;
  bool began;
};

/// A value of up to 8 bytes, in the low bytes of a word.
template <class V, class Word = uint_of<max(sizeof(V), 4)>>
struct word_value {
  using update = pending_update<V, Word>;

  Word word;

  /// Not atomic: no other thread may see the value yet.
  CUBBY_HD void set(const V& value) { word = copy_bits<Word>(value); }
  CUBBY_HD void set_atomically(const V& value) { atomic_store(&word, copy_bits<Word>(value)); }

  /// `Coherent` allows for concurrent updates.
  template <bool Coherent>
  [[nodiscard]] CUBBY_HD V get() const {
    return copy_bits<V>(Coherent ? atomic_load(&word) : word);
  }

  template <sharing>
  [[nodiscard]] CUBBY_HD update begin_update() const {
    const Word seen = atomic_load(&word);
    return {copy_bits<uninitialized<V>>(seen), seen, true};
  }

  /// A compare-and-swap: returns false, having changed nothing, if another update came between.
  template <sharing>
  CUBBY_HD bool end_update(const update& open, const V& value) {
    const auto next = copy_bits<Word>(value);
    return next == open.seen || atomic_cas(&word, open.seen, next) == open.seen;
  }
};

/// A wider value is guarded by a seqlock: the version is odd while a writer holds it.
template <class V>
struct seqlock_value {
  using update = pending_update<V, u32>;

  struct alignas(min(alignof(V), 16) < 4 ? 4 : min(alignof(V), 16)) words {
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

  template <bool Coherent>
  [[nodiscard]] CUBBY_HD V get() const {
    if constexpr (Coherent) {
      for (backoff wait;; wait.pause()) {
        const u32 before = atomic_load(&version);
        device_fence();
        const uninitialized<V> value = read_words();
        device_fence();
        if (before % 2 == 0 && atomic_load(&version) == before) return value.get();
      }
    } else {
      return copy_bits<V>(bits);
    }
  }

  /// A try-lock: fails while another writer holds the lock.
  template <sharing Sharing>
  [[nodiscard]] CUBBY_HD update begin_update() {
    const u32 before = atomic_or(&version, 1);
    if (before % 2 != 0) return {};
    // Readers need no fence before the words change: the lock has been taken by then.
    Sharing == sharing::block ? block_fence() : acquire_fence(false);
    return {read_words(), before, true};
  }

  template <sharing Sharing>
  CUBBY_HD bool end_update(const update& open, const V& value) {
    write_words(value);
    Sharing == sharing::block ? block_fence() : device_fence();
    atomic_store(&version, open.seen + 2);
    return true;
  }

 private:
  CUBBY_HD void write_words(const V& value) {
    const auto next = copy_bits<words>(value);
    for (std::size_t i = 0; i < ceil_div(sizeof(V), 4); ++i)
      atomic_store(&bits.word[i], next.word[i]);
  }

  [[nodiscard]] CUBBY_HD uninitialized<V> read_words() const {
    words copy{};
    for (std::size_t i = 0; i < ceil_div(sizeof(V), 4); ++i) {
      copy.word[i] = atomic_load(&bits.word[i]);
    }
    return copy_bits<uninitialized<V>>(copy);
  }
};

template <class V>
using atomic_value = std::conditional_t<sizeof(V) <= 8, word_value<V>, seqlock_value<V>>;

}  // namespace cubby::detail::hashing
