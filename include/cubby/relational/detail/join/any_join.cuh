// Checks the arguments of a join whose types are known only at run time.
#pragma once

#include <cubby/relational/detail/join/streaming.cuh>

namespace cubby::detail::relational {

/// One side's columns as the user gave them, and what errors call one that has no name.
struct given_keys {
  const std::vector<any_column>& columns;
  const char* role;

  [[nodiscard]] std::string name(std::size_t i) const { return name_of(columns[i], role, i); }
};

/// Makes the checks that need no look at the data.
template <class Row>
void check_sides(const named_call& call, const given_keys& left, const given_keys& right) {
  const std::size_t count = left.columns.size();
  if (count != right.columns.size())
    call.fail("one side has ", count, " key columns, and the other has ", right.columns.size());
  if (count == 0 || count > wide_keys::max_columns)
    call.fail("a key has 1 to ", wide_keys::max_columns, " columns, not ", count);
  for (std::size_t i = 0; i < count; ++i) {
    const auto format_in = [&](const given_keys& side) {
      return checked_format(call, side.name(i), side.columns[i], side.columns[0].size);
    };
    const number_format a = format_in(left);
    const number_format b = format_in(right);
    if (a.type != b.type && !(a.is_string() && b.is_string()))
      call.fail(left.name(i), " and ", right.name(i), " have different types");
  }
  check_row_count<Row>(call, max(left.columns[0].size, right.columns[0].size), "rows");
}

template <class Space>
table_keys checked_keys(const call<Space>& call, const given_keys& given,
                        const resource_ptr<Space>& resource) {
  table_keys keys{{}, given.columns[0].size};
  const column_checker<Space> check{call, keys.rows, nullptr, resource};
  for (std::size_t i = 0; i < given.columns.size(); ++i)
    keys.columns.push_back(checked_anywhere(check, given.name(i), given.columns[i]));
  return keys;
}

/// If `chunk_bytes` is 0, no column is copied.
template <class Space, class Row>
row_pairs<Row, Space> join_any_rows(const given_keys& left, const given_keys& right, join_kind kind,
                                    const resource_ptr<Space>& resource, cuda::stream_ref stream,
                                    std::size_t chunk_bytes = usual_chunk_bytes<Space>) {
  const call<Space> call("cubby::join", any_device, stream);
  if (kind > join_kind::anti) call.fail("the join_kind is not valid");
  check_sides<Row>(call, left, right);
  const bool swaps = kind == join_kind::right;
  const table_keys first = checked_keys(call, swaps ? right : left, resource);
  const table_keys second = checked_keys(call, swaps ? left : right, resource);
  if (swaps) kind = join_kind::left;
  pair_buffers<Row, Space> pairs =
      chunk_bytes == 0
          ? column_join<Row, Space>(call, first, second, resource).join(kind)
          : streamed_join<Row, Space>(call, first, second, chunk_bytes, resource).join(kind);
  if (swaps) pairs.probe.swap(pairs.build);
  call.wait();
  return access::make<row_pairs<Row, Space>>(std::move(pairs.probe), std::move(pairs.build));
}

template <class Space, class Row, class Flags>
void flag_any_rows(const given_keys& keys, const given_keys& wanted, Flags& found,
                   const resource_ptr<Space>& resource, cuda::stream_ref stream,
                   std::size_t chunk_bytes = usual_chunk_bytes<Space>) {
  const call<Space> call("cubby::isin", any_device, stream);
  check_sides<Row>(call, keys, wanted);
  u8* flags = flags_of(call, found, keys.columns[0].size);
  const table_keys first = checked_keys(call, keys, resource);
  const table_keys second = checked_keys(call, wanted, resource);
  chunk_bytes == 0
      ? column_join<Row, Space>(call, first, second, resource).find_matches({nullptr, flags})
      : streamed_join<Row, Space>(call, first, second, chunk_bytes, resource).find_matches(flags);
  call.wait();
}

}  // namespace cubby::detail::relational
