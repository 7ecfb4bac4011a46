// Computes a `reduction_of`, whose operation is the user's, from each row's group.
#pragma once

#include <cubby/hash/detail/bulk_calls.cuh>
#include <cubby/relational/detail/group/fold.cuh>

namespace cubby::detail::relational {

/// A user's operation has no identity, so its state says whether it has a value.
template <class Reader, class Op, class Space>
struct user_reducer {
  using T = typename Reader::value_type;
  struct state {
    in_words<T> value;
    typename in_words<T>::word is_set;
  };
  Reader column;
  Op op;
  T* out;

  [[nodiscard]] CUBBY_HD state lift(u64 row) const {
    return column.has(row) ? state{copy_bits<in_words<T>>(column[row]), 1} : state{};
  }

  [[nodiscard]] CUBBY_HD state merged(state a, const state& b) const {
    if (a.is_set == 0 || b.is_set == 0) return a.is_set == 0 ? b : a;
    a.value.set(hashing::apply_op<Space>(op, a.value.get(), b.value.get()));
    return a;
  }

  CUBBY_HD void store(std::size_t group, const state& total) const {
    out[group] = total.value.get();
  }
};

/// A batch of each row's group and value.
template <class Reader, class Row>
struct grouped_values {
  static constexpr bool is_masked = Reader::is_masked;
  Reader column;
  const Row* row_groups;
  std::size_t count;

  [[nodiscard]] CUBBY_HD std::size_t size() const { return count; }
  [[nodiscard]] CUBBY_HD bool has(std::size_t row) const { return column.has(row); }
  [[nodiscard]] CUBBY_HD Row key(std::size_t row) const { return row_groups[row]; }
  [[nodiscard]] CUBBY_HD auto value(std::size_t row) const { return column[row]; }
};

template <class Table>
struct store_entry {
  hashing::table_batch<Table> entries;
  typename Table::mapped_type* out;

  CUBBY_HD void operator()(std::size_t slot) const {
    if (entries.has(slot)) out[entries.key(slot)] = entries.value(slot);
  }
};

/// A group with no values gets zero bytes. Out of order, this is a map's `insert_or_apply`.
template <bool InOrder, class Space, class Reader, class Op, class Row>
auto reduce_groups(const call<Space>& call, const Reader& column, const Op& op,
                   const buffer<Row, Space>& row_groups, std::size_t groups,
                   const resource_ptr<Space>& resource) {
  using T = typename Reader::value_type;
  auto out = allocate<T>(call, groups, resource);
  if constexpr (InOrder) {
    group_folder<Row, Space>(call, row_groups, groups, resource)
        .fold(user_reducer<Reader, Op, Space>{column, op, out.data()});
  } else {
    using Owner = hashing::table_owner<Row, T, Space, hash<Row>, equal_to<Row>>;
    Owner totals(call, groups, 0.5, {}, {}, resource);
    const grouped_values<Reader, Row> rows{column, row_groups.data(), row_groups.size()};
    hashing::bulk_insert(call, totals.get(), rows, op, totals.workspace());
    if constexpr (Reader::is_masked) zero_bytes(call, out.data(), groups * sizeof(T));
    for_each_index(call, totals.get().slot_count(),
                   store_entry<typename Owner::table_type>{{totals.get()}, out.data()});
  }
  return out;
}

}  // namespace cubby::detail::relational
