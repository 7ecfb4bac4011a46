/// Gathers a column's rows, such as those that a join gave.
#pragma once

#include <cubby/relational/detail/join/take.cuh>

namespace cubby {

/// Returns `column[row]` for each of `rows`, and `missing` for the row -1.
///
/// @tparam Space Left out, it is deduced from the two ranges, as by `group_by`.
/// @param column A contiguous range of any trivially copyable type.
/// @param rows A contiguous range of signed integers of 32 or 64 bits.
/// @return A `buffer` in `Space`.
/// @throws invalid_argument For a row below -1 or past the column's end, which it names.
template <class Space = void, class Column, class Rows,
          detail::only_if<detail::is_contiguous<const Column>> = 0>
[[nodiscard]] auto take(const Column& column, const Rows& rows,
                        const detail::value_of<const Column>& missing,
                        cuda::stream_ref stream = cudaStream_t{}) {
  return detail::relational::take_elements<detail::relational::group_by_space<Space, Column, Rows>>(
      column, rows, missing, stream);
}

/// The same for a column whose type is known only at run time. The row -1, and a null of the
/// column, give a null: NaN, NaT, 0 or an empty string, with a clear bit in the validity mask.
/// There is no mask if there is no null, or if the type has a NaN or NaT and the column has no
/// mask.
///
/// @param missing_bits If given, a null has its low bytes, or is an empty string, with no mask.
/// @param resource Gives the result and the scratch. Null means the default one.
/// @throws capacity_error If the strings need offsets of 64 bits, and the column's have 32.
template <class Space = device_space, class Rows>
[[nodiscard]] any_buffer<Space> take(
    const any_column& column, const Rows& rows, std::optional<std::uint64_t> missing_bits = {},
    const detail::non_deduced<resource_ptr<Space>>& resource = nullptr,
    cuda::stream_ref stream = cudaStream_t{}) {
  return detail::relational::take_any_rows<Space>(column, rows, missing_bits, resource, stream);
}

/// The same with the default resource.
template <class Space = device_space, class Rows>
[[nodiscard]] any_buffer<Space> take(const any_column& column, const Rows& rows,
                                     std::optional<std::uint64_t> missing_bits,
                                     cuda::stream_ref stream) {
  return take<Space>(column, rows, missing_bits, nullptr, stream);
}

}  // namespace cubby
