// The rows that a thread reads at a time, so that it branches on a column's type once for them all.
//
// A batch has a bit in `present` for each row that counts. `[i]` is a row's number, and `load`
// reads an array's elements for all of them.
#pragma once

#include <cubby/relational/detail/keys/number_format.cuh>

namespace cubby::detail::relational {

/// Calls `visit(i)` for each i below `N`, unrolled so that arrays stay in registers.
CUBBY_DETAIL_ALLOW_HOST_CALLEE
template <u32 N, class Visit>
CUBBY_HD void for_each_item(const Visit& visit) {
  CUBBY_DETAIL_UNROLL
  for (u32 i = 0; i < N; ++i) visit(i);
}

/// The same for those whose bit is set.
CUBBY_DETAIL_ALLOW_HOST_CALLEE
template <u32 N, class Visit>
CUBBY_HD void for_each_item(u32 chosen, const Visit& visit) {
  CUBBY_DETAIL_UNROLL
  for (u32 i = 0; i < N; ++i) {
    if ((chosen >> i & 1) != 0) visit(i);
  }
}

/// The same for a body so short that its test would cost more, when all are usually chosen.
template <u32 N, class Visit>
CUBBY_HD void for_most_items(u32 chosen, const Visit& visit) {
  chosen == max_value<u32> >> (32 - N) ? for_each_item<N>(visit) : for_each_item<N>(chosen, visit);
}

/// A number that the optimiser cannot see through. It would otherwise keep in registers, across a
/// loop, all that it can compute from it for each of a batch's rows.
template <class Word>
CUBBY_HD Word opaque_number(Word number) {
#ifdef __CUDA_ARCH__
  if constexpr (sizeof(Word) == 8) {
    asm volatile("" : "+l"(number));
  } else {
    asm volatile("" : "+r"(number));
  }
#endif
  return number;
}

/// The rows `first + offsets[i]`. Those that are not present must exist too.
template <u32 N>
struct row_batch {
  u64 first;
  u32 offsets[N];
  u32 present;

  [[nodiscard]] CUBBY_HD u32 offset(u32 i) const { return offsets[i]; }
  CUBBY_HD u64 operator[](u32 i) const { return first + offsets[i]; }

  template <class Word, class T>
  CUBBY_HD void load(const Word* array, T (&out)[N]) const {
    for_each_item<N>([&](u32 i) { out[i] = load_word<Word>(array + first, offsets[i]); });
  }
};

/// Rows that are `Stride` apart, so that their loads share one address.
template <u32 N, u32 Stride>
struct strided_rows {
  u64 first;
  u32 present;

  /// Those of the `rows` from `first` on that a thread takes, if its own begin at `offset`.
  static CUBBY_HD strided_rows within(u64 first, u32 rows, u32 offset) {
    const u32 count = min(ceil_div(rows - min(offset, rows), Stride), N);
    return {first + offset, static_cast<u32>((u64{1} << count) - 1)};
  }

  static CUBBY_HD u32 offset(u32 i) { return i * Stride; }
  CUBBY_HD u64 operator[](u32 i) const { return opaque_number(first) + i * Stride; }

  /// A row that is not present reads as zero.
  template <class Word, class T>
  CUBBY_HD void load(const Word* array, T (&out)[N]) const {
    const auto at = [own = array + first](u32 i) { return load_word<Word>(own, i * Stride); };
    if (present == max_value<u32> >> (32 - N))
      return for_each_item<N>([&](u32 i) { out[i] = at(i); });
    for_each_item<N>([&](u32 i) { out[i] = (present >> i & 1) != 0 ? at(i) : 0; });
  }
};

CUBBY_HD inline strided_rows<1, 1> one_row(u64 row) { return {row, 1}; }

}  // namespace cubby::detail::relational
