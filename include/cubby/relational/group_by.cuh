/// `group_by` and its result.
#pragma once

#include <cubby/relational/detail/group/ordered.cuh>
#include <cubby/relational/detail/group/sum_overflow.cuh>
#include <cubby/relational/detail/keys/gathered_keys.cuh>

namespace cubby {

/// Asks `group_by` for a result that is the same bit for bit in every run and in both spaces, with
/// the groups in the order of their first rows. That takes a sort.
struct reproducible_t {
  explicit reproducible_t() = default;
};
/// See `reproducible_t`.
inline constexpr reproducible_t reproducible{};

/// The result of `group_by`, which owns its memory. It has `size()`, `keys<I>()` and
/// `validity<I>()` for each key column, and `get<I>()` for each aggregate. All are in one order.
template <class Keys, class Results>
class groups : public Keys {
 public:
  /// Returns aggregate `I`, counted from 0, as a span with a value for each group. That of
  /// `group_of_row` has one for each row. A temporary gives up a `buffer` instead.
  template <std::size_t I>
  [[nodiscard]] auto get() const& {
    return std::get<I>(results_).view();
  }
  template <std::size_t I>
  [[nodiscard]] auto get() && {
    return std::move(std::get<I>(results_));
  }

  /// Frees on `stream` instead of on the stream of the `group_by`.
  void set_stream(cuda::stream_ref stream) noexcept {
    Keys::set_stream(stream);
    std::apply(
        [&](auto&... each) {
          (detail::set_streams<typename detail::remove_cvref_t<decltype(each)>::space_type>(stream,
                                                                                            each),
           ...);
        },
        results_);
  }

 private:
  friend struct detail::access;
  groups(Keys&& keys, Results&& results) : Keys(std::move(keys)), results_(std::move(results)) {}

  Results results_;
};

namespace detail {

template <class Space, class Row, bool InOrder, class Keys, class Aggregates>
auto group_rows(const Keys& keys, const Aggregates& wanted, cuda::stream_ref stream) {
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
      return aggregate_in_order<Row>(call, batch, aggregation, resource);
    } else {
      return aggregate_hashed<Row>(call, batch, aggregation, resource);
    }
  }();
  using Columns = typename gathered_as<remove_cvref_t<decltype(batch)>, Space>::type;
  Columns columns(call, out.keys.data(), out.keys.size(), resource);
  sums.finish(batch, aggregation);
  return access::make<groups<Columns, decltype(out.results)>>(std::move(columns),
                                                              std::move(out.results));
}

}  // namespace detail

/// Makes a group of the rows with each distinct key, and computes the aggregates of each. The order
/// of the groups and the last bits of float results may differ from run to run.
///
/// @tparam Row The type of row numbers: a signed integer of 32 or 64 bits.
/// @param keys A contiguous range, an `iterator_range`, `strings`, `nullable` or `key_columns`. A
///     null equals any other null in its column.
/// @param wanted The `aggregates`. Each of their columns is a contiguous range or an
///     `iterator_range`, with a value for each row.
/// @return `groups` in `Space`.
/// @throws capacity_error If `Row` cannot count the rows, or a sum of integers passes 64 bits.
/// @throws invalid_argument For bad string offsets, or a mask that is too short.
template <class Space = device_space, class Row = std::int32_t, class Keys, class... Each>
[[nodiscard]] auto group_by(const Keys& keys, const aggregates<Each...>& wanted,
                            cuda::stream_ref stream = cudaStream_t{}) {
  return detail::group_rows<Space, Row, false>(keys, wanted, stream);
}

/// The same with a result that is identical in every run and in both spaces, and with the groups in
/// the order of their first rows.
template <class Space = device_space, class Row = std::int32_t, class Keys, class... Each>
[[nodiscard]] auto group_by(const Keys& keys, const aggregates<Each...>& wanted, reproducible_t,
                            cuda::stream_ref stream = cudaStream_t{}) {
  return detail::group_rows<Space, Row, true>(keys, wanted, stream);
}

}  // namespace cubby
