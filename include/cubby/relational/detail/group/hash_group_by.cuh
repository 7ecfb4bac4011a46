// The default group-by, which aggregates the rows into a hash table in any order.
#pragma once

#include <cubby/core/detail/parallel/selection.cuh>
#include <cubby/hash/detail/cardinality.cuh>
#include <cubby/relational/detail/group/device_aggregate.cuh>
#include <cubby/relational/detail/index/id_table_owner.cuh>

namespace cubby::detail::relational {

/// The keys of a group-by's result, and its aggregates.
template <class K, class Aggregation>
struct group_by_output {
  buffer<K, typename Aggregation::space> keys;
  typename Aggregation::result_buffers results;
};

/// Keys of up to 8 bytes that compare bitwise are their own codes.
template <class Batch>
struct bits_as_codes {
  using K = typename Batch::key_type;
  Batch batch;

  [[nodiscard]] CUBBY_HD std::size_t size() const { return batch.size(); }
  [[nodiscard]] static CUBBY_HD bool has(std::size_t) { return true; }
  [[nodiscard]] CUBBY_HD auto key(std::size_t i) const { return hashing::key_bits(batch.key(i)); }
  static CUBBY_HD K decode(sort_word<K> code) { return copy_bits<K>(code); }
};

template <class Key, class Id>
struct ids_as_codes {
  using K = Key;
  const Id* ids;
  std::size_t count;
  const K* keys;

  [[nodiscard]] CUBBY_HD std::size_t size() const { return count; }
  [[nodiscard]] static CUBBY_HD bool has(std::size_t) { return true; }
  [[nodiscard]] CUBBY_HD sort_word<Id> key(std::size_t i) const { return ids[i]; }
  [[nodiscard]] CUBBY_HD K decode(sort_word<Id> code) const { return keys[code]; }
};

/// One row from every `stride`.
template <class Codes>
struct sampled_codes : Codes {
  u32 stride;

  [[nodiscard]] CUBBY_HD std::size_t size() const { return Codes::size() / stride; }
  [[nodiscard]] CUBBY_HD auto key(std::size_t i) const {
    return Codes::key(i * stride + fast_range(mix(static_cast<u32>(i)), stride));
  }
};

/// Slightly overestimates the number of groups. Unless `scans_all_rows`, it may trust a sample, and
/// so miss rare groups.
template <class Space, class Codes>
std::size_t estimate_groups(const call<Space>& call, const Codes& codes, bool scans_all_rows,
                            const resource_ptr<Space>& resource) {
  using table_type = typename code_set<decltype(codes.key(0)), Space>::table_type;
  const auto count = [&](std::size_t stride) {
    return hashing::sketch_cardinality(call, table_type{}, true,
                                       sampled_codes<Codes>{codes, static_cast<u32>(stride)},
                                       resource)
        .distinct()
        .upper;
  };
  if (codes.size() <= min_table_groups) return codes.size();
  if (!scans_all_rows && codes.size() >= 2 * sampled_rows) {
    const std::size_t seen = count(codes.size() / sampled_rows);
    if (seen * trusted_rows_per_group <= sampled_rows) return seen;
  }
  return count(1);
}

template <class Set>
struct is_occupied_slot {
  Set codes;

  CUBBY_HD bool operator()(std::size_t slot) const { return codes.is_occupied(slot); }
};

template <class Table, class Codes>
struct finish_group {
  Table table;
  Codes codes;
  selection_view groups;
  typename Codes::K* keys;
  typename Table::aggregation_type::result_pointers results;

  CUBBY_HD void operator()(std::size_t slot) const {
    if (!groups.has(slot)) return;
    const u64 group = groups.place(slot);
    keys[group] = codes.decode(table.codes.key_at(table.codes.at_readonly(slot)));
    table.aggregation.finish(results, group, table.aggregation.load(table.totals, u64{slot}));
  }
};

template <class Set, class Codes, class Row>
struct find_row_group {
  Set set;
  Codes codes;
  selection_view groups;
  Row* out;

  CUBBY_HD void operator()(std::size_t row) const {
    out[row] = static_cast<Row>(
        groups.place(set.template find<hashing::concurrent_writes::none>(codes.key(row)).slot));
  }
};

/// `groups` is an estimate. If the table that is sized by it overflows, starts again with a larger
/// one.
template <class Space, class Codes, class Aggregation>
group_by_output<typename Codes::K, Aggregation> aggregate_codes(
    const call<Space>& call, const Codes& codes, const Aggregation& aggregation, std::size_t groups,
    const resource_ptr<Space>& resource) {
  using Code = decltype(codes.key(0));
  using Table = global_table<Code, Aggregation>;
  using Set = typename code_set<Code, Space>::table_type;
  for (std::size_t capacity = max(groups, min(codes.size(), min_table_groups));;
       capacity = max(groups, 2 * capacity)) {
    const code_set<Code, Space> set(call, capacity, 0.6, {}, {}, resource);
    const std::size_t slots = set.get().slot_count();
    auto totals =
        allocate<std::byte>(call, checked_bytes(slots, Aggregation::state_bytes), resource);
    call.fill_bytes(totals.data(), 0, totals.size());
    const Table table{set.get(), {totals.data(), slots}, aggregation};
    aggregate_rows(call, table, codes, groups, resource);
    selection<Space> occupied(call, slots, is_occupied_slot<Set>{set.get()}, resource);
    const hashing::table_counters::stripe counts = set.counters(call).total();
    if (counts.rejected != 0) {
      groups = estimate_groups(call, codes, true, resource);
      continue;
    }

    group_by_output<typename Codes::K, Aggregation> out{
        allocate<typename Codes::K>(call, counts.inserted, resource),
        Aggregation::allocate_results(call, counts.inserted, codes.size(), resource)};
    for_each_index(call, slots,
                   finish_group<Table, Codes>{table, codes, occupied.view(), out.keys.data(),
                                              Aggregation::pointers_to(out.results)});
    Aggregation::for_each_row_result(out.results, [&](auto* rows) {
      for_each_index(call, codes.size(),
                     find_row_group<Set, Codes, remove_cvref_t<decltype(*rows)>>{
                         set.get(), codes, occupied.view(), rows});
    });
    return out;
  }
}

template <class Row, class Space, class Batch, class Aggregation>
auto hash_group_by(const call<Space>& call, const Batch& batch, const Aggregation& aggregation,
                   const resource_ptr<Space>& resource) {
  using K = typename Batch::key_type;
  if constexpr (hashing::is_bitwise_comparable<K> && sizeof(K) <= 8) {
    const bits_as_codes<Batch> codes{batch};
    return aggregate_codes(call, codes, aggregation, estimate_groups(call, codes, false, resource),
                           resource);
  } else {
    id_table_owner<K, Row, Space> index(call, min(batch.size(), min_table_groups), resource,
                                        scratch_index_growth);
    auto ids = allocate<Row>(call, batch.size(), resource);
    const std::size_t groups = index.insert(call, 0, batch, ids.data());
    return aggregate_codes(call, ids_as_codes<K, Row>{ids.data(), ids.size(), index.view().keys},
                           aggregation, groups, resource);
  }
}

}  // namespace cubby::detail::relational
