// Which rows of one container go where in another.
//
// A `Choice` maps each of its candidates to a source row, or to `no_row`. One pass totals the room
// that each share of the candidates takes, and a second places and copies their rows.
#pragma once

#include <cubby/soa/detail/shares.cuh>
#include <cubby/soa/detail/storage.cuh>

namespace cubby::detail {

inline constexpr u64 no_row = max_value<u64>;

/// The choice of the rows that are in the plan already.
struct already_chosen {};

/// A number of rows, and then of each jagged column's elements.
template <std::size_t Measures>
struct amounts {
  u64 of[Measures];

  friend CUBBY_HD amounts operator+(amounts a, const amounts& b) {
    for (std::size_t k = 0; k < Measures; ++k) a.of[k] += b.of[k];
    return a;
  }
};

template <class Layout>
struct row_plan {
  using sizes = amounts<1 + Layout::jagged_columns>;

  soa_storage<Layout> source;
  /// The most candidates that there can be, and whether they are as many as the live rows.
  std::size_t room;
  bool follows_source;
  u32 share_count;
  u64* rows;      // For each candidate.
  sizes* totals;  // For each share.

  [[nodiscard]] CUBBY_HD shares dealt(std::size_t tile) const {
    return {follows_source ? source.size() : room, share_count, tile};
  }

  [[nodiscard]] CUBBY_HD sizes measure(u64 row) const {
    sizes taken{};
    if (row == no_row) return taken;
    u64* next = taken.of;
    *next = 1;
    source.for_each_field([&](auto field, [[maybe_unused]] const auto& part) {
      if constexpr (is_jagged<decltype(field)>) *++next = part.extents[row].size;
    });
    return taken;
  }

  template <class Choice>
  [[nodiscard]] CUBBY_HD sizes choose(const Choice& choice, std::size_t i, std::size_t live) const {
    return measure(rows[i] = choice(i, live));
  }

  [[nodiscard]] CUBBY_HD sizes choose(already_chosen, std::size_t i, std::size_t /*live*/) const {
    return measure(Layout::jagged_columns == 0 ? 0 : rows[i]);
  }
};

template <class Layout>
struct row_copy : row_plan<Layout> {
  using typename row_plan<Layout>::sizes;

  soa_storage<Layout> target;
  bool unchosen_are_dropped;
  /// A plain call's result, whose source reports for itself.
  bool is_new;

  [[nodiscard]] CUBBY_HD bool fits(const sizes& taken) const {
    const u64* next = taken.of;
    bool fit = *next <= target.rows;
    target.for_each_field([&](auto field, [[maybe_unused]] const auto& part) {
      if constexpr (is_jagged<decltype(field)>) fit &= *++next <= part.room;
    });
    return fit;
  }

  /// Copies the candidate that is `row` to its place after `before`, if it fits. The first that
  /// does not finishes the target. `elements(from, extent, to, begin)` is called for each jagged
  /// column even so.
  template <class Elements>
  CUBBY_HD void place(u64 row, const sizes& before, const sizes& own, u64 wanted,
                      const Elements& elements) const {
    const bool is_kept = row != no_row && fits(before + own);
    if (row != no_row && !is_kept && fits(before)) finish(before, wanted);
    if (is_kept) copy_columns(row, before.of[0]);
    const u64* next = before.of;
    this->source.for_each_field([&](auto field, [[maybe_unused]] const auto& from) {
      if constexpr (is_jagged<decltype(field)>) {
        const auto& to = target.template of<decltype(field)>();
        const extent old = is_kept ? from.extents[row] : extent{};
        const auto begin = static_cast<u32>(*++next);
        if (is_kept) to.extents[before.of[0]] = {begin, old.size};
        elements(from.data, old, to.data, begin);
      }
    });
  }

  CUBBY_HD void copy_columns(u64 row, u64 place) const {
    this->source.for_each_field([&](auto field, [[maybe_unused]] const auto& from) {
      using Field = decltype(field);
      if constexpr (Field::kind == field_kind::column) {
#ifdef __CUDA_ARCH__
        target.template of<Field>().data[place] = load_read_only(from.data + row);
#else
        target.template of<Field>().data[place] = from.data[row];
#endif
      }
    });
  }

  CUBBY_HD void finish(const sizes& kept, u64 wanted) const {
    const u64* next = kept.of;
    row_counters source = *this->source.counters;
    if (is_new) {
      source.unreported = {};
    } else {
      source.unreported.ever = atomic_take(&this->source.counters->unreported.ever);
    }
    target.counters->inherit(source, wanted - *next, is_new);
    target.counters->appended = *next;
    target.for_each_field([&](auto field, [[maybe_unused]] const auto& part) {
      using Field = decltype(field);
      if constexpr (is_jagged<Field>) *part.used = *++next;
      if constexpr (is_scalar_field<Field>) *part.data = *this->source.template of<Field>().data;
    });
  }

  [[nodiscard]] CUBBY_HD u64 wanted(const sizes& all) const {
    return unchosen_are_dropped ? this->room : all.of[0];
  }
};

}  // namespace cubby::detail
