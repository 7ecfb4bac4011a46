// The host side of `group_by`: checks its arguments, and runs the hash or the sort group-by.
#pragma once

#include <cubby/relational/detail/group/deduce_space.cuh>
#include <cubby/relational/detail/group/sort_group_by.cuh>
#include <cubby/relational/detail/group/sum_overflow.cuh>
#include <cubby/relational/detail/keys/output_columns.cuh>

namespace cubby {
template <class Keys, class Results>
class groups;
}  // namespace cubby

namespace cubby::detail::relational {

template <class Given, class Row, bool InOrder, class Keys, class Aggregates>
auto group_rows(const Keys& keys, const Aggregates& wanted, cuda::stream_ref stream) {
  using Space = group_by_space<Given, Keys, Aggregates>;
  int device = any_device;
  resource_ptr<Space> resource;
  for_each_range(keys, [&](const auto& range) {
    if (device == any_device) device = device_of(range);
    if (!resource) resource = resource_of<Space>(range);
  });
  const call<Space> call("cubby::group_by", device, stream);
  check_row_count<Row>(call, std::size(keys), "rows");
  const column_checker<Space> check{call, std::size(keys), nullptr, resource};
  auto aggregation = read_aggregates<Row>(check, wanted);
  const auto batch = read_keys<null_rows::kept>(check, keys);
  sum_overflow_check<Row, Space> sums(call, aggregation, batch.size(), resource);

  auto out = [&] {
    if constexpr (InOrder) {
      return sort_group_by<Row>(call, batch, aggregation, resource);
    } else {
      return hash_group_by<Row>(call, batch, aggregation, resource);
    }
  }();
  using Columns = typename output_columns_for<remove_cvref_t<decltype(batch)>, Space>::type;
  Columns columns(call, out.keys.data(), out.keys.size(), resource);
  sums.finish(batch, aggregation);
  return access::make<groups<Columns, decltype(out.results)>>(std::move(columns),
                                                              std::move(out.results));
}

}  // namespace cubby::detail::relational
