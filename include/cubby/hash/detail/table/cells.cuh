// The cell is what a probe reads of a slot. Its tag is a small key itself, a wide key's
// fingerprint, or one of three sentinels. A small value sits beside its key.
#pragma once

#include <cubby/hash/detail/table/atomic_value.cuh>
#include <cubby/hash/detail/table/probe.cuh>

namespace cubby::detail::hashing {

/// The empty sentinel: the slot was never used, so no probe has passed its bucket. A bucket's empty
/// cells come last.
template <class Word>
inline constexpr Word empty_tag = max_value<Word>;
/// The tombstone: the slot is free again, but probes may have passed it.
template <class Word>
inline constexpr Word tombstone_tag = max_value<Word> - 1;
/// Claimed by a thread that is about to publish an entry.
template <class Word>
inline constexpr Word busy_tag = max_value<Word> - 2;

template <class Word>
CUBBY_HD bool is_free(Word tag) {
  return tag >= tombstone_tag<Word>;
}

template <class Word>
CUBBY_HD bool is_sentinel(Word tag) {
  return tag >= busy_tag<Word>;
}

template <class Word>
struct tag_cell {
  using word = Word;
  Word tag;
};

template <class Word>
struct alignas(2 * sizeof(Word)) pair_cell {
  using word = Word;
  Word tag;
  Word value;
};

template <class Cell>
CUBBY_HD Cell empty_cell() {
  struct ones {
    u64 low = max_value<u64>, high = max_value<u64>;
  };
  return copy_bits<Cell>(ones{});
}

template <class Cell>
struct alignas(16) bucket {
  static constexpr u32 size = bucket_bytes / sizeof(Cell);
  Cell cell[size];
};

template <class Cell>
CUBBY_HD Cell load_cell(const Cell* cell) {
  if constexpr (sizeof(Cell) <= 8) {
    return copy_bits<Cell>(atomic_load(reinterpret_cast<const uint_of<sizeof(Cell)>*>(cell)));
  } else {
    Cell loaded{};
#ifdef __CUDA_ARCH__
    asm volatile("{ .reg .b128 both; ld.relaxed.sys.b128 both, [%2]; mov.b128 {%0, %1}, both; }"
                 : "=l"(loaded.tag), "=l"(loaded.value)
                 : "l"(cell)
                 : "memory");
#else
    loaded.tag = atomic_load(&cell->tag);
    loaded.value = atomic_load(&cell->value);
#endif
    return loaded;
  }
}

/// Unless `Coherent`, the device may answer from a stale line of L1.
template <bool Coherent, class Cell>
CUBBY_HD bucket<Cell> load_bucket(const Cell* first) {
  bucket<Cell> loaded;
#ifdef __CUDA_ARCH__
  using quad = pair_cell<u64>;
  const auto* quads = reinterpret_cast<const quad*>(first);
  if constexpr (Coherent) {
    loaded = copy_bits<bucket<Cell>>(bucket<quad>{{load_cell(quads), load_cell(quads + 1)}});
  } else {
    loaded = *reinterpret_cast<const bucket<Cell>*>(first);
  }
#else
  for (u32 i = 0; i < bucket<Cell>::size; ++i) loaded.cell[i] = load_cell(first + i);
#endif
  return loaded;
}

/// A coherent load for a search. Each half is a request to L2, so the second is left empty if the
/// first settles the search.
template <class Cell>
CUBBY_HD bucket<Cell> load_bucket_for(const Cell* first, [[maybe_unused]] typename Cell::word tag) {
#ifdef __CUDA_ARCH__
  using quad = pair_cell<u64>;
  const auto* quads = reinterpret_cast<const quad*>(first);
  bucket<quad> both{{load_cell(quads), empty_cell<quad>()}};
  const auto front = copy_bits<bucket<Cell>>(both);
  bool suffices = front.cell[bucket<Cell>::size / 2 - 1].tag == empty_tag<typename Cell::word>;
  CUBBY_DETAIL_UNROLL
  for (u32 i = 0; i < bucket<Cell>::size / 2; ++i) suffices |= front.cell[i].tag == tag;
  if (!suffices) both.cell[1] = load_cell(quads + 1);
  return copy_bits<bucket<Cell>>(both);
#else
  return load_bucket<true>(first);
#endif
}

template <class Word>
struct claim_result {
  bool won;
  Word observed;  // The tag that was there instead.
};

/// Whether one compare-and-swap can replace a whole cell in global memory.
template <class Cell>
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
inline constexpr bool claims_in_one_step = true;
#else
inline constexpr bool claims_in_one_step = sizeof(Cell) <= 8;
#endif

/// Takes the free cell `seen` for an entry that is not written yet.
template <class Cell>
CUBBY_HD claim_result<typename Cell::word> reserve_cell(Cell* cell, const Cell& seen) {
  const auto found = atomic_cas(&cell->tag, seen.tag, busy_tag<typename Cell::word>);
  return {found == seen.tag, found};
}

/// Writes a reserved cell, publishing key and value atomically.
template <class Cell>
CUBBY_HD void publish_cell(Cell* cell, const Cell& entry) {
  if constexpr (sizeof(Cell) <= 8) {
    using bits = uint_of<sizeof(Cell)>;
    atomic_store(reinterpret_cast<bits*>(cell), copy_bits<bits>(entry));
  } else {
#ifdef __CUDA_ARCH__
    if (!__isShared(cell)) {
      asm volatile("{ .reg .b128 both; mov.b128 both, {%1, %2}; st.relaxed.gpu.b128 [%0], both; }"
                   :
                   : "l"(cell), "l"(entry.tag), "l"(entry.value)
                   : "memory");
      return;
    }
#endif
    atomic_store(&cell->value, entry.value);
    block_fence();
    atomic_store(&cell->tag, entry.tag);
  }
}

/// Replaces the free cell `seen` by `entry`, publishing key and value atomically. `Exclusive` means
/// that no other thread uses the table.
template <bool Exclusive, class Cell>
CUBBY_HD claim_result<typename Cell::word> claim_cell(Cell* cell, const Cell& seen,
                                                      const Cell& entry) {
  if constexpr (Exclusive) {
    *cell = entry;
    return {true, seen.tag};
  } else if constexpr (sizeof(Cell) <= 8) {
    using bits = uint_of<sizeof(Cell)>;
    const auto expected = copy_bits<bits>(seen);
    const bits found = atomic_cas(reinterpret_cast<bits*>(cell), expected, copy_bits<bits>(entry));
    return {found == expected, copy_bits<Cell>(found).tag};
  } else {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
    // It may run beside the two steps below, since both begin by replacing the free tag.
    if (!__isShared(cell)) {
      const Cell found = atomicCAS(cell, seen, entry);
      return {found.tag == seen.tag && found.value == seen.value, found.tag};
    }
#endif
    const auto result = reserve_cell(cell, seen);
    if (result.won) publish_cell(cell, entry);
    return result;
  }
}

}  // namespace cubby::detail::hashing
