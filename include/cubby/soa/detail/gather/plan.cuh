// The per-row logic of a gather, which copies selected rows of one container into another.
//
// It is a reduce-then-scan. A `Selector` maps each candidate index to a source row, or to `no_row`.
// The first pass records those rows, and sums their sizes over each block's share of the
// candidates. The second scans the sums to find each row's place in the target, and copies it.
#pragma once

#include <cubby/soa/detail/even_share.cuh>
#include <cubby/soa/detail/storage.cuh>

namespace cubby::detail::columnar {

inline constexpr u64 no_row = max_value<u64>;

/// The selector for when a sort has already written `gather_plan::rows`.
struct preselected {};

/// `of[0]` counts rows, and `of[k]` the elements of the k-th jagged column.
template <std::size_t Count>
struct row_sizes {
  u64 of[Count];

  friend CUBBY_HD row_sizes operator+(row_sizes a, const row_sizes& b) {
    for (std::size_t k = 0; k < Count; ++k) a.of[k] += b.of[k];
    return a;
  }
};

template <class Layout>
struct gather_plan {
  using sizes = row_sizes<1 + Layout::jagged_columns>;

  soa_storage<Layout> source;
  /// The number of candidates. With `uses_live_count` it is only an upper bound, and there is one
  /// for each live row of the source.
  std::size_t capacity;
  bool uses_live_count;
  u32 share_count;
  u64* rows;      // For each candidate.
  sizes* totals;  // For each share.

  [[nodiscard]] CUBBY_HD even_share split(std::size_t tile) const {
    return {uses_live_count ? source.size() : capacity, share_count, tile};
  }

  [[nodiscard]] CUBBY_HD sizes sizes_of(u64 row) const {
    sizes taken{};
    if (row == no_row) return taken;
    u64* next = taken.of;
    *next = 1;
    source.for_each_field([&](auto field, [[maybe_unused]] const auto& column) {
      if constexpr (is_jagged<decltype(field)>) *++next = column.extents[row].size;
    });
    return taken;
  }

  template <class Selector>
  [[nodiscard]] CUBBY_HD sizes select(const Selector& selector, std::size_t i,
                                      std::size_t live) const {
    return sizes_of(rows[i] = selector(i, live));
  }

  [[nodiscard]] CUBBY_HD sizes select(preselected, std::size_t i, std::size_t /*live*/) const {
    return sizes_of(Layout::jagged_columns == 0 ? 0 : rows[i]);
  }
};

/// The arguments of the second pass.
template <class Layout>
struct gather_copy : gather_plan<Layout> {
  using typename gather_plan<Layout>::sizes;

  soa_storage<Layout> target;
  /// Whether a candidate that maps to `no_row` counts as a dropped row of the target.
  bool unselected_are_dropped;
  /// The target is the new result of a synchronous call, so the source keeps its count of
  /// unreported dropped rows.
  bool is_new;

  [[nodiscard]] CUBBY_HD bool fits(const sizes& taken) const {
    const u64* next = taken.of;
    bool fit = *next <= target.max_rows;
    target.for_each_field([&](auto field, [[maybe_unused]] const auto& column) {
      if constexpr (is_jagged<decltype(field)>) fit &= *++next <= column.capacity;
    });
    return fit;
  }

  /// Copies `row` to the offsets `before` in the target, if it fits. The first row that does not
  /// fit writes the target's counters. `elements(from, extent, to, begin)` is called for each
  /// jagged column in any case, since a whole warp must take part.
  template <class Elements>
  CUBBY_HD void copy_row(u64 row, const sizes& before, const sizes& own, u64 requested,
                         const Elements& elements) const {
    const bool is_kept = row != no_row && fits(before + own);
    if (row != no_row && !is_kept && fits(before)) write_counters(before, requested);
    if (is_kept) copy_columns(row, before.of[0]);
    const u64* next = before.of;
    this->source.for_each_field([&](auto field, [[maybe_unused]] const auto& from) {
      if constexpr (is_jagged<decltype(field)>) {
        const auto& to = target.template get<decltype(field)>();
        const extent old = is_kept ? from.extents[row] : extent{};
        const auto begin = static_cast<u32>(*++next);
        if (is_kept) to.extents[before.of[0]] = {begin, old.size};
        elements(from.data, old, to.data, begin);
      }
    });
  }

  CUBBY_HD void copy_columns(u64 row, u64 target_row) const {
    this->source.for_each_field([&](auto field, [[maybe_unused]] const auto& from) {
      using Field = decltype(field);
      if constexpr (Field::kind == field_kind::column) {
#ifdef __CUDA_ARCH__
        target.template get<Field>().data[target_row] = load_read_only(from.data + row);
#else
        target.template get<Field>().data[target_row] = from.data[row];
#endif
      }
    });
  }

  /// Sets the target's sizes to `kept`, counts the rest of the `requested` rows as dropped, and
  /// copies the scalar fields. One thread calls it.
  CUBBY_HD void write_counters(const sizes& kept, u64 requested) const {
    const u64* next = kept.of;
    row_counters source = *this->source.counters;
    if (is_new) {
      source.unreported = {};
    } else {
      source.unreported.ever = atomic_take(&this->source.counters->unreported.ever);
    }
    target.counters->inherit(source, requested - *next, is_new);
    target.counters->appended = *next;
    target.for_each_field([&](auto field, [[maybe_unused]] const auto& column) {
      using Field = decltype(field);
      if constexpr (is_jagged<Field>) *column.used = *++next;
      if constexpr (is_scalar_field<Field>) *column.data = *this->source.template get<Field>().data;
    });
  }

  [[nodiscard]] CUBBY_HD u64 requested(const sizes& all) const {
    return unselected_are_dropped ? this->capacity : all.of[0];
  }
};

}  // namespace cubby::detail::columnar
