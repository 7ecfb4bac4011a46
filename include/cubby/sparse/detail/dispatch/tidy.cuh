// The bodies of `canonicalize` and `prune`.
#pragma once

#include <cmath>

#include <cubby/sparse/detail/assembly/assemble.cuh>
#include <cubby/sparse/detail/validate.cuh>

namespace cubby::detail::sparse {

template <class Index>
struct write_row {
  Index* rows;
  CUBBY_HD void operator()(i64 row, i64 entry, u64 /*column*/) const {
    rows[entry] = static_cast<Index>(row);
  }
};

template <class Space, class Matrix>
auto canonical_copy(const call<Space>& call, const Matrix& matrix) {
  using Index = typename Matrix::index_type;
  const auto in = checked_view(call, "the matrix", matrix);
  const auto resource = resource_of<Space>(matrix);

  auto rows = allocate<Index>(call, in.nnz(), resource);
  error_report<Space> errors(call);
  for_each_checked_entry(call, pattern_of(in), errors.flag(), write_row<Index>{rows.data()});
  throw_if_malformed(call, "the matrix", in, errors, resource);
  const triplet_positions<Index> positions{
      rows.data(), in.column_indices().data(),  in.nnz(), in.rows(),
      in.cols(),   static_cast<u32>(in.base()), false};
  return adopt(
      assemble<typename Matrix::offset_type>(call, positions, in.values().data(), resource),
      in.rows(), in.cols());
}

template <class T>
CUBBY_HD double magnitude(const T& value) {
  if constexpr (is_complex<T>) {
    return ::hypot(double{to_compute(value).re}, double{to_compute(value).im});
  } else if constexpr (is_half<T>) {
    return ::fabs(double{to_compute(value)});
  } else {
    return ::fabs(static_cast<double>(value));
  }
}

template <class T>
struct flag_large_values {
  const T* values;
  double tolerance;

  CUBBY_HD void operator()(std::size_t i, u64* kept) const {
    *kept = magnitude(values[i]) <= tolerance ? 0 : 1;
  }
};

template <class T, class Index, class Offset>
struct keep_flagged {
  pattern<Index, Offset> matrix;
  const T* from;
  prefix_sums<> kept;
  Offset* offsets;
  Index* columns;
  T* values;
  error_flag error;

  CUBBY_HD void operator()(std::size_t index) const {
    const auto i = static_cast<i64>(index);
    if (i <= matrix.rows) offsets[i] = static_cast<Offset>(kept.before(matrix.start(i)));
    if (i < matrix.rows) error.set_unless(matrix.has_valid_offsets(i));
    if (i >= matrix.nnz) return;
    error.set_unless(matrix.column(i) < matrix.cols);
    if (!kept.is_kept(i)) return;
    columns[kept.before(i)] = static_cast<Index>(matrix.column(i));
    values[kept.before(i)] = from[i];
  }
};

template <class Matrix>
auto pruned_copy(const Matrix& matrix, double tolerance, cuda::stream_ref stream) {
  using Space = typename Matrix::space_type;
  using T = typename Matrix::value_type;
  const call<Space> call("cubby::prune", device_of(matrix), stream);
  const auto in = checked_view(call, "the matrix", matrix);
  const auto resource = resource_of<Space>(matrix);
  if (!(tolerance >= 0)) call.fail("the tolerance must be zero or more, not ", tolerance);

  auto scratch = allocate<u64>(call, prefix_sums<>::length_for(in.nnz()), resource);
  const prefix_sums<> kept{scratch.data(), in.nnz()};
  compute_prefix_sums(call, kept, flag_large_values<T>{in.values().data(), tolerance}, resource);
  auto out = allocate_arrays<arrays_of<Matrix>>(call, in.rows(), kept.total(call), resource);
  error_report<Space> errors(call);
  for_each_index(call, max(in.rows() + 1, in.nnz()),
                 keep_flagged<T, typename Matrix::index_type, typename Matrix::offset_type>{
                     pattern_of(in), in.values().data(), kept, out.row_offsets.data(),
                     out.column_indices.data(), out.values.data(), errors.flag()});
  throw_if_malformed(call, "the matrix", in, errors, resource);
  return adopt(std::move(out), in.rows(), in.cols());
}

}  // namespace cubby::detail::sparse
