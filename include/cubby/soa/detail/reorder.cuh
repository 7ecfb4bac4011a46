// Copies chosen rows of one container into another, in a chosen order, with no count on the host.
//
// A `Choice` maps each of `count` candidates to a source row, or to `no_row`. One scan then gives
// each chosen row its place, and the place of its elements in each jagged column.
#pragma once

#include <cubby/core/detail/parallel/running_totals.cuh>
#include <cubby/soa/detail/storage.cuh>

namespace cubby::detail {

inline constexpr u64 no_row = largest<u64>;

template <class Layout>
struct row_plan {
  static constexpr std::size_t measures = 1 + Layout::jagged_columns;

  soa_storage<Layout> source;
  u64* rows;  // For each candidate.
  /// Of rows, and then of each jagged column's elements.
  running_totals<measures> totals;
};

template <class Layout, class Choice>
struct measure_rows {
  row_plan<Layout> plan;
  Choice choice;

  CUBBY_HD void operator()(std::size_t i, u64* amounts) const {
    const u64 row = plan.rows[i] = choice(i, plan.source.size());
    if (row == no_row) return;
    *amounts = 1;
    plan.source.for_each_field([&](auto field, [[maybe_unused]] const auto& part) {
      if constexpr (is_jagged<decltype(field)>) *++amounts = part.extents[row].size;
    });
  }
};

template <class Layout>
struct move_rows {
  row_plan<Layout> plan;
  soa_storage<Layout> target;
  bool unchosen_are_dropped;

  CUBBY_HD void operator()(std::size_t i) const {
    if (!all_fit_before(i)) return;
    if (i == plan.totals.count || !all_fit_before(i + 1)) return finish(i);
    const u64 from = plan.rows[i];
    if (from == no_row) return;
    const u64 to = plan.totals.before(i);
    std::size_t measure = 0;
    plan.source.for_each_field([&](auto field, const auto& source) {
      using Field = decltype(field);
      const auto& part = target.template of<Field>();
      if constexpr (is_jagged<Field>) {
        const extent old = source.extents[from];
        const auto begin = static_cast<u32>(plan.totals.before(i, ++measure));
        part.extents[to] = {begin, old.size};
        for (u32 k = 0; k < old.size; ++k) part.data[begin + k] = source.data[old.begin + k];
      } else if constexpr (!is_scalar_field<Field>) {
        part.data[to] = source.data[from];
      }
    });
  }

  [[nodiscard]] CUBBY_HD bool all_fit_before(std::size_t i) const {
    bool fit = plan.totals.before(i) <= target.rows;
    std::size_t measure = 0;
    target.for_each_field([&](auto field, [[maybe_unused]] const auto& part) {
      if constexpr (is_jagged<decltype(field)>)
        fit &= plan.totals.before(i, ++measure) <= part.room;
    });
    return fit;
  }

  /// Run by the one candidate at which the kept rows end.
  CUBBY_HD void finish(std::size_t i) const {
    const u64 wanted =
        unchosen_are_dropped ? plan.totals.count : plan.totals.before(plan.totals.count);
    *target.counters = {plan.totals.before(i),
                        plan.source.counters->dropped + wanted - plan.totals.before(i)};
    std::size_t measure = 0;
    target.for_each_field([&](auto field, [[maybe_unused]] const auto& part) {
      using Field = decltype(field);
      if constexpr (is_jagged<Field>) *part.used = plan.totals.before(i, ++measure);
      if constexpr (is_scalar_field<Field>) *part.data = *plan.source.template of<Field>().data;
    });
  }
};

template <class Layout, class Space>
class row_mover {
 public:
  template <class Choice>
  row_mover(const call<Space>& call, const soa_storage<Layout>& source, std::size_t count,
            const Choice& choice, const resource_ptr<Space>& resource)
      : call_(call),
        scratch_(allocate<u64>(call, count + decltype(plan_.totals)::length_for(count), resource)),
        plan_{source, scratch_.data(), {scratch_.data() + count, count}} {
    compute_totals(call, plan_.totals, measure_rows<Layout, Choice>{plan_, choice}, resource);
  }

  /// Exactly the room that the chosen rows take. Waits.
  [[nodiscard]] soa_capacity<Layout> needed() const {
    const auto total = [&](std::size_t measure) { return plan_.totals.total(call_, measure); };
    std::size_t measure = 0;
    return access::make<soa_capacity<Layout>>(std::in_place, total(0), [&](auto field) {
      return is_jagged<decltype(field)> ? total(++measure) : 0;
    });
  }

  void move_into(const soa_storage<Layout>& target, bool unchosen_are_dropped) const {
    for_each_index(call_, plan_.totals.count + 1,
                   move_rows<Layout>{plan_, target, unchosen_are_dropped});
  }

 private:
  const call<Space>& call_;
  buffer<u64, Space> scratch_;
  row_plan<Layout> plan_;
};

}  // namespace cubby::detail
