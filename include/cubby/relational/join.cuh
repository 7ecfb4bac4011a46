/// Joins of columns whose types are known only at run time.
#pragma once

#include <cubby/relational/detail/join/any_join.cuh>

namespace cubby {

/// Matches the rows of two tables that have equal keys. It builds on the cheaper side, which does
/// not change the result.
///
/// A row with a null matches nothing. A NaN that is not a null matches any other, and -0 matches
/// +0.
///
/// A large join of up to 8 columns of numbers packs each key into as few bits as the build side's
/// values need, and ids with few gaps index an array instead of a hash table. Columns in host
/// memory go in chunks as for `group_by`, which are no smaller than the shorter side.
///
/// @tparam Row The type of row numbers: a signed integer of 32 or 64 bits.
/// @param left,right From 1 to 32 key columns each, of equal types. Both kinds of string may mix.
/// @param resource Gives the result and the scratch. Null means the default one.
/// @return The left rows as `probe_rows()`, and the right ones as `build_rows()`, which is empty
///     for a semi or an anti join. See `join_kind` for their order.
/// @throws invalid_argument For a column whose length or type does not fit, which it names.
/// @throws capacity_error If `Row` cannot count a side's rows or the pairs.
template <class Space = device_space, class Row = std::int32_t>
[[nodiscard]] row_pairs<Row, Space> join(
    const std::vector<any_column>& left, const std::vector<any_column>& right, join_kind kind,
    const detail::non_deduced<resource_ptr<Space>>& resource = nullptr,
    cuda::stream_ref stream = cudaStream_t{}) {
  return detail::relational::join_any_rows<Space, Row>(
      {left, "left column"}, {right, "right column"}, kind, resource, stream);
}

/// The same with the default resource.
template <class Space = device_space, class Row = std::int32_t>
[[nodiscard]] row_pairs<Row, Space> join(const std::vector<any_column>& left,
                                         const std::vector<any_column>& right, join_kind kind,
                                         cuda::stream_ref stream) {
  return join<Space, Row>(left, right, kind, nullptr, stream);
}

/// Tells for each row of `keys` whether a row of `wanted` matches it, as in `join`.
///
/// @param found A range of `bool` or of bytes to write to, with one for each row of `keys`.
template <class Space = device_space, class Row = std::int32_t, class Flags>
void isin(const std::vector<any_column>& keys, const std::vector<any_column>& wanted, Flags&& found,
          const detail::non_deduced<resource_ptr<Space>>& resource = nullptr,
          cuda::stream_ref stream = cudaStream_t{}) {
  detail::relational::flag_any_rows<Space, Row>({keys, "key column"}, {wanted, "wanted column"},
                                                found, resource, stream);
}

/// The same with the default resource.
template <class Space = device_space, class Row = std::int32_t, class Flags>
void isin(const std::vector<any_column>& keys, const std::vector<any_column>& wanted, Flags&& found,
          cuda::stream_ref stream) {
  isin<Space, Row>(keys, wanted, std::forward<Flags>(found), nullptr, stream);
}

}  // namespace cubby
