/// Aggregates the rows that have equal keys.
#pragma once

#include <cubby/relational/detail/group/dispatch.cuh>
#include <cubby/relational/detail/group/typed.cuh>
#include <cubby/relational/groups.cuh>

namespace cubby {

/// Asks `group_by` for a result that is the same bit for bit in every run and in both spaces, with
/// the groups in the order of their first rows. Sums of floats, variances and reductions then take
/// a sort of the rows, with about 20 bytes of scratch for each.
struct reproducible_t {
  explicit reproducible_t() = default;
};
/// See `reproducible_t`.
inline constexpr reproducible_t reproducible{};

/// Makes a group of the rows with each distinct key, and computes the aggregates of each. The order
/// of the groups and the last bits of float results may differ from run to run.
///
/// One pass computes up to 15 aggregates. With over 2^21 rows and more than about 10,000 groups, it
/// first copies the keys and values into bins. That takes their size in scratch, or twice that with
/// millions of groups, and the call runs without bins if it cannot have that. Keys of more than 8
/// bytes in all are numbered first, with up to 16 bytes a row, and an `iterator_range` is copied
/// first.
///
/// @tparam Space Left out, it is the host if some key or value column is a `std::vector`, and every
///     other range's type shows host memory too. Otherwise it is the device, also for
///     `host_buffer`s alone, since they may be pinned. Name `device_space` for a vector that is
///     registered with CUDA.
/// @tparam Row The type of row numbers: a signed integer of 32 or 64 bits.
/// @param keys A contiguous range, an `iterator_range`, `strings`, `nullable` or `key_columns`. A
///     null equals any other null in its column.
/// @param wanted The `aggregates`. Each of their columns is a contiguous range or an
///     `iterator_range`, with a value for each row, and may be `nullable`.
/// @return `groups` in `Space`.
/// @throws capacity_error If `Row` cannot count the rows, or a sum of integers passes 64 bits.
/// @throws invalid_argument For bad string offsets, or a mask that is too short.
template <class Space = void, class Row = std::int32_t, class Keys, class... Each>
[[nodiscard]] auto group_by(const Keys& keys, const aggregates<Each...>& wanted,
                            cuda::stream_ref stream = cudaStream_t{}) {
  return detail::relational::group_rows<Space, Row, false>(keys, wanted, stream);
}

/// The same with a result that is identical in every run and in both spaces, and with the groups in
/// the order of their first rows.
template <class Space = void, class Row = std::int32_t, class Keys, class... Each>
[[nodiscard]] auto group_by(const Keys& keys, const aggregates<Each...>& wanted, reproducible_t,
                            cuda::stream_ref stream = cudaStream_t{}) {
  return detail::relational::group_rows<Space, Row, true>(keys, wanted, stream);
}

/// The same for columns and aggregates whose types are known only at run time.
///
/// On the device, the columns may be in host memory. Up to 512 MiB are copied whole. More go in
/// chunks of up to 256 MiB, or of the size of the groups so far if that is more, and each chunk is
/// copied while the one before is worked on.
///
/// @param keys From 1 to 32 columns of one length.
/// @param resource Gives the results and the scratch. Null means the default one.
/// @throws invalid_argument Also for a column whose length or type does not fit, which it names.
template <class Space = device_space, class Row = std::int32_t>
[[nodiscard]] any_groups<Space> group_by(
    const std::vector<any_column>& keys, const std::vector<any_aggregate>& wanted,
    const group_by_options& options = {},
    const detail::non_deduced<resource_ptr<Space>>& resource = nullptr,
    cuda::stream_ref stream = cudaStream_t{}) {
  return detail::relational::group_any_rows<Space, Row>(keys, wanted, options, resource, stream);
}

/// The same with the default resource.
template <class Space = device_space, class Row = std::int32_t>
[[nodiscard]] any_groups<Space> group_by(const std::vector<any_column>& keys,
                                         const std::vector<any_aggregate>& wanted,
                                         const group_by_options& options, cuda::stream_ref stream) {
  return group_by<Space, Row>(keys, wanted, options, nullptr, stream);
}

}  // namespace cubby
