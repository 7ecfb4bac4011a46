// Checks the arguments of a `group_by` whose types are known only at run time.
#pragma once

#include <cubby/relational/detail/group/streaming.cuh>

namespace cubby::detail::relational {

inline std::string name_of(const any_aggregate& wanted, std::size_t index) {
  return name_of(wanted.column, "the column of aggregate", index);
}

/// Makes the checks that need no look at the data.
inline void check_query(const named_call& call, const std::vector<any_column>& keys,
                        const std::vector<any_aggregate>& wanted) {
  if (keys.empty() || keys.size() > wide_keys::max_columns)
    call.fail("a key has 1 to ", wide_keys::max_columns, " columns, not ", keys.size());
  for (std::size_t i = 0; i < keys.size(); ++i)
    checked_format(call, name_of(keys[i], "key column", i), keys[i], keys[0].size);
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    const aggregate_kind kind = wanted[i].kind;
    if (kind > aggregate_kind::distinct_count) call.fail("aggregate ", i, " has no valid kind");
    if (!takes_column(kind)) continue;
    const std::string what = name_of(wanted[i], i);
    const bool takes_strings = kind == aggregate_kind::count || kind == aggregate_kind::first ||
                               kind == aggregate_kind::last ||
                               kind == aggregate_kind::distinct_count;
    if (checked_format(call, what, wanted[i].column, keys[0].size).is_string() && !takes_strings)
      call.fail(what, " has strings, but this aggregate takes numbers");
  }
}

/// If `chunk_bytes` is 0, no column is copied.
template <class Space, class Row>
any_groups<Space> group_any_rows(const std::vector<any_column>& keys,
                                 const std::vector<any_aggregate>& wanted,
                                 const group_by_options& options,
                                 const resource_ptr<Space>& resource, cuda::stream_ref stream,
                                 std::size_t chunk_bytes = usual_chunk_bytes<Space>) {
  const call<Space> call("cubby::group_by", any_device, stream);
  check_query(call, keys, wanted);
  check_row_count<Row>(call, keys[0].size, "rows");
  group_by_query query{{}, {}, keys[0].size, options};
  const column_checker<Space> check{call, query.rows, nullptr, resource};
  for (std::size_t i = 0; i < keys.size(); ++i)
    query.keys.push_back(checked_anywhere(check, name_of(keys[i], "key column", i), keys[i]));
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    checked_aggregate each{wanted[i].kind, {}, wanted[i].ddof, name_of(wanted[i], i), true};
    if (takes_column(each.kind)) each.column = checked_anywhere(check, each.name, wanted[i].column);
    query.wanted.push_back(std::move(each));
  }
  if (chunk_bytes == 0) return group_by_engine<Row, Space, all_stages>(call, query, resource).run();
  return streamed_group_by<Row, Space>(call, query, chunk_bytes, resource).run();
}

}  // namespace cubby::detail::relational
