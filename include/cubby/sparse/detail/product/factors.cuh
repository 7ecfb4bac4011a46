// The patterns of a product's two operands, and a walk over the products that make up a row.
//
// Row i of A B is the sum of the rows of B that row i of A names. Both patterns have been checked
// before any of this runs, and B's rows are canonical.
#pragma once

#include <cubby/sparse/detail/pattern.cuh>

namespace cubby::detail::sparse {

template <class Word>
struct entry_range {
  Word first;
  Word size;
};

template <class Index, class Offset>
struct factor_patterns {
  using column_type = typename pattern<Index, Offset>::column_type;
  using word = typename pattern<Index, Offset>::offset_word;
  using range = entry_range<word>;

  pattern<Index, Offset> a;
  pattern<Index, Offset> b;

  [[nodiscard]] CUBBY_HD range row_of_a(i64 row) const { return entries_of(a, row); }

  /// The row of B that an entry of A multiplies.
  [[nodiscard]] CUBBY_HD range row_for(word entry) const { return entries_of(b, a.column(entry)); }

  /// Its entries with columns from `low` to `high`, both included.
  [[nodiscard]] CUBBY_HD range between(range row, column_type low, column_type high) const {
    const word end = row.first + row.size;
    const word first = partition_point(row.first, end, [&](word i) { return b.column(i) < low; });
    const word last = high - low < end - first ? first + static_cast<word>(high - low) + 1 : end;
    return {first,
            partition_point(first, last, [&](word i) { return b.column(i) <= high; }) - first};
  }

 private:
  static CUBBY_HD range entries_of(const pattern<Index, Offset>& matrix, u64 row) {
    const auto first = static_cast<word>(matrix.offsets[row]);
    return {first - matrix.base, static_cast<word>(matrix.offsets[row + 1]) - first};
  }
};

/// How the columns of a row of the result are found. None changes the result.
enum class row_method : u8 { small_set, merge, large_set, bitmap, sorted };

// A walk's `visitor` makes a `term_of(entry of A)`, which has the `entries` of B to take. It then
// `load`s an item for each of those, may `locate` a few items together, and `use`s each. Items are
// used in the order of A's entries.

template <class Word, class Visitor>
void walk_serially(entry_range<Word> row, const Visitor& visitor) {
  for (Word entry = row.first; entry != row.first + row.size; ++entry) {
    const auto term = visitor.term_of(entry);
    for (Word i = 0; i != term.entries.size; ++i) {
      typename Visitor::item items[] = {visitor.load(term, term.entries.first + i)};
      visitor.locate(items);
      visitor.use(items[0]);
    }
  }
}

#ifdef __CUDACC__

/// The lanes of a warp, as teams of a power of two that each have a row.
struct row_team {
  u32 lanes;

  [[nodiscard]] __device__ u32 rank() const { return threadIdx.x & (lanes - 1); }
  [[nodiscard]] __device__ u32 index() const {
    return threadIdx.x % warp_size >> countr_zero(lanes);
  }
  [[nodiscard]] __device__ u32 count() const { return warp_size >> countr_zero(lanes); }

  /// The ranks at which `predicate` holds in any team.
  [[nodiscard]] __device__ u32 ranks_with(bool predicate) const {
    const u32 bit = predicate ? 1U << rank() : 0;
#if __CUDA_ARCH__ >= 800
    return __reduce_or_sync(full_mask, bit);
#else
    return warp_reduce(bit, [](u32 x, u32 y) { return x | y; });
#endif
  }

  template <class T>
  [[nodiscard]] __device__ T from_rank(const T& value, u32 from) const {
    return shuffle(full_mask, value, (threadIdx.x & ~(lanes - 1)) + from);
  }
};

/// Takes the entries of a row of B beyond the first for each lane.
template <class Term, class Visitor>
__device__ void walk_rest(const row_team& team, const Term& term, const Visitor& visitor) {
  const auto [first, size] = term.entries;
  CUBBY_DETAIL_NO_UNROLL
  for (auto i = decltype(term.entries.size){team.lanes + team.rank()}; i < size;
       i += 2 * team.lanes) {
    typename Visitor::item items[] = {visitor.load(term, first + i),
                                      visitor.load(term, first + min(i + team.lanes, size - 1))};
    visitor.locate(items);
    visitor.use(items[0]);
    if (i + team.lanes < size) visitor.use(items[1]);
  }
}

/// The whole warp calls this. A team's lanes share each row of B, whose columns differ, so they
/// need no atomics to add to a row. Several rows of B are loaded before the first is used.
template <class Word, class Visitor>
__device__ void walk_products(const row_team& team, entry_range<Word> row, const Visitor& visitor) {
  using term_type = decltype(visitor.term_of(row.first));
  CUBBY_DETAIL_NO_UNROLL
  for (Word done = 0; __any_sync(full_mask, done < row.size) != 0; done += team.lanes) {
    const Word own = done + team.rank();
    const term_type held = own < row.size ? visitor.term_of(row.first + own) : term_type{};
    const u32 are_long = team.ranks_with(held.entries.size > team.lanes);
    CUBBY_DETAIL_NO_UNROLL
    for (u32 left = team.ranks_with(held.entries.size != 0); left != 0;) {
      typename Visitor::item items[product_rows_at_once];
      bool are_used[product_rows_at_once];
      u32 ahead = left;
      CUBBY_DETAIL_UNROLL
      for (u32 k = 0; k < product_rows_at_once; ++k, ahead &= ahead - 1) {
        const term_type term = team.from_rank(held, countr_zero(ahead));
        are_used[k] = ahead != 0 && team.rank() < term.entries.size;
        // Idle lanes load too, because conditional loads wait for each other.
        items[k] = visitor.load(term, are_used[k] ? term.entries.first + team.rank() : 0);
      }
      visitor.locate(items);
      CUBBY_DETAIL_UNROLL
      for (u32 k = 0; k < product_rows_at_once; ++k, left &= left - 1) {
        if (are_used[k]) visitor.use(items[k]);
        if ((are_long & left & (0 - left)) != 0)
          walk_rest(team, team.from_rank(held, countr_zero(left)), visitor);
        __syncwarp();
      }
    }
  }
}

#endif

}  // namespace cubby::detail::sparse
