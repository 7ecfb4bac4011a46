// The hash table of all the groups: a set of their keys, with the aggregates' states for each slot.
#pragma once

#include <cubby/hash/detail/bulk_calls.cuh>
#include <cubby/hash/detail/table_owner.cuh>
#include <cubby/relational/detail/group/aggregation.cuh>
#include <cubby/relational/detail/tuning.cuh>

namespace cubby::detail::relational {

/// A code is an integer that stands for a key: its bits, or else its id.
template <class Code, class Space>
using code_set = hashing::table_owner<Code, hashing::no_value, Space, hash<Code>, equal_to<Code>>;

template <class Code, class Aggregation>
struct global_table {
  using code = Code;
  using aggregation_type = Aggregation;
  using states = typename Aggregation::states;

  typename code_set<Code, typename Aggregation::space>::table_type codes;
  state_arrays<u64> totals;
  Aggregation aggregation;

  /// Returns false if there is no room for the group.
  template <hashing::sharing Sharing>
  CUBBY_HD bool add(Code group, const states& rows) const {
    const auto result = codes.template insert<hashing::concurrent_writes::inserts>(group, {});
    if (result.outcome == insert_outcome::no_room) return false;
    aggregation.template merge_into<Sharing>(totals, result.slot, rows);
    return true;
  }
};

/// The rows whose groups belong to one of `shares` threads.
template <class Codes>
struct thread_partition : Codes {
  u32 share;
  u32 shares;

  [[nodiscard]] bool has(std::size_t i) const {
    return shares == 1 || fast_range(static_cast<u32>(mix(this->key(i))), shares) == share;
  }
};

/// Each thread reads every code and takes its own groups' rows, so no two share a state.
template <class Table, class Codes>
void aggregate_rows(const call<host_space>&, const Table& table, const Codes& codes, std::size_t,
                    const resource_ptr<host_space>&) {
  const auto shares = static_cast<u32>(runs_in_parallel(codes.size()) ? available_threads() : 1);
  for_each_task(shares, [&](std::size_t share) {
    bool has_room = true;
    const auto add = [&](std::size_t row, typename Table::code code,
                         const hashing::probe_sequence&) {
      has_room = has_room && table.template add<hashing::sharing::none>(
                                 code, table.aggregation.lift(table.aggregation.read(row)));
    };
    hashing::for_each_prefetched(table.codes,
                                 thread_partition<Codes>{codes, static_cast<u32>(share), shares}, 0,
                                 codes.size(), add, [](std::size_t) {});
  });
}

}  // namespace cubby::detail::relational
