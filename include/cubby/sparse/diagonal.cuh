/// Reads a matrix's diagonal, and multiplies a matrix by a diagonal one in place.
///
/// Each call takes a matrix or a view, whose rows need not be canonical. The `_async` forms do not
/// wait, and can be captured. They cannot report a malformed view, but stay within its arrays.
#pragma once

#include <cubby/core/detail/runtime/temporaries.cuh>
#include <cubby/sparse/detail/spmv/row_sums.cuh>
#include <cubby/sparse/detail/spmv/terms.cuh>
#include <cubby/sparse/validate.cuh>

namespace cubby {
namespace detail::sparse {

template <class Space>
fault_report<Space> report_for(const call_site& site, const call<Space>& call) {
  return site.is_async ? fault_report<Space>(fault_flag{}) : fault_report<Space>(call);
}

template <class Matrix, class Out>
void read_diagonal(const call_site& site, Matrix&& matrix, Out&& diagonal) {
  using plain = remove_cvref_t<Matrix>;
  using T = typename plain::value_type;
  using Space = typename plain::space_type;
  const call<Space> call(site.name, device_of(matrix), site.stream, site.rule());
  const auto a = operand_of(call, "the matrix", matrix);
  const std::size_t length = min(a.rows(), a.cols());
  T* out = output_of<T>(call, "diagonal", diagonal, length);
  if (overlap(diagonal, a.values())) call.fail("diagonal shares memory with the matrix");
  auto faults = report_for(site, call);
  sum_rows(call, a,
           diagonal_terms<T, typename plain::index_type>{a.values().data(), out,
                                                         static_cast<i64>(length)},
           faults.flag(), resource_of<Space>(matrix));
  if (!site.is_async)
    return throw_if_malformed(call, "the matrix", a, faults, resource_of<Space>(matrix));
  keep_temporaries<Space, Matrix, Out>(call.device(), site.stream, matrix, diagonal);
}

template <class T>
struct scale_entry {
  T* values;
  const T* factors;
  bool by_row;

  CUBBY_HD void operator()(i64 row, i64 entry, u64 column) const {
    const T factor = factors[by_row ? static_cast<u64>(row) : column];
    values[entry] = from_number<T>(scaled(to_number(factor), to_number(values[entry])));
  }
};

template <class Matrix, class Factors>
void scale_entries(const call_site& site, Matrix&& matrix, Factors&& factors, bool by_row) {
  using T = typename remove_cvref_t<Matrix>::value_type;
  using Space = typename remove_cvref_t<Matrix>::space_type;
  static_assert(std::is_same_v<decltype(matrix.values().data()), T*>,
                "cubby: scaling changes the matrix, so its values must not be const");
  const call<Space> call(site.name, device_of(matrix), site.stream, site.rule());
  const auto a = operand_of(call, "the matrix", matrix);
  const std::size_t count = by_row ? a.rows() : a.cols();
  const T* in = input_of<T>(call, "factors", factors, count);
  if (overlap(factors, a.values())) call.fail("factors shares memory with the matrix");
  auto faults = report_for(site, call);
  for_each_checked_entry(call, pattern_of(a), faults.flag(),
                         scale_entry<T>{matrix.values().data(), in, by_row});
  if (!site.is_async)
    return throw_if_malformed(call, "the matrix", a, faults, resource_of<Space>(matrix));
  keep_temporaries<Space, Matrix, Factors>(call.device(), site.stream, matrix, factors);
}

}  // namespace detail::sparse

/// Copies out a matrix's diagonal. An absent entry is zero, and duplicates are summed.
///
/// @param matrix A `csr_matrix` or a `csr_view`, whose rows need not be canonical.
/// @param diagonal A range of `min(rows, cols)` elements of the matrix's value type.
/// @throws invalid_matrix For bad offsets, or a column out of range.
/// @throws invalid_argument If `diagonal` overlaps the matrix's values.
template <class Matrix, class Out>
void extract_diagonal(const Matrix& matrix, Out&& diagonal,
                      cuda::stream_ref stream = cudaStream_t{}) {
  detail::sparse::read_diagonal({"cubby::extract_diagonal", stream}, matrix, diagonal);
}

/// `extract_diagonal` without waiting. Can be captured.
template <class Matrix, class Out>
void extract_diagonal_async(Matrix&& matrix, Out&& diagonal,
                            cuda::stream_ref stream = cudaStream_t{}) {
  detail::sparse::read_diagonal({"cubby::extract_diagonal_async", stream, detail::async},
                                std::forward<Matrix>(matrix), std::forward<Out>(diagonal));
}

/// Multiplies row i of `matrix` by `factors[i]`, in place.
///
/// @param matrix A `csr_matrix` or a `csr_view` whose values are not const. Its rows need not be
///     canonical.
/// @param factors A contiguous range of the matrix's value type, with an element for each row.
/// @throws invalid_matrix For bad offsets, or a column out of range. The values are then changed.
/// @throws invalid_argument If `factors` overlaps the matrix's values.
template <class Matrix, class Factors>
void scale_rows(Matrix&& matrix, const Factors& factors, cuda::stream_ref stream = cudaStream_t{}) {
  detail::sparse::scale_entries({"cubby::scale_rows", stream}, matrix, factors, /*by_row=*/true);
}

/// `scale_rows` without waiting. Can be captured.
template <class Matrix, class Factors>
void scale_rows_async(Matrix&& matrix, Factors&& factors,
                      cuda::stream_ref stream = cudaStream_t{}) {
  detail::refuse_dangling<Factors>();
  detail::sparse::scale_entries({"cubby::scale_rows_async", stream, detail::async},
                                std::forward<Matrix>(matrix), std::forward<Factors>(factors),
                                /*by_row=*/true);
}

/// Multiplies column i of `matrix` by `factors[i]`, in place. It is like `scale_rows`, with a
/// factor for each column.
template <class Matrix, class Factors>
void scale_columns(Matrix&& matrix, const Factors& factors,
                   cuda::stream_ref stream = cudaStream_t{}) {
  detail::sparse::scale_entries({"cubby::scale_columns", stream}, matrix, factors,
                                /*by_row=*/false);
}

/// `scale_columns` without waiting. Can be captured.
template <class Matrix, class Factors>
void scale_columns_async(Matrix&& matrix, Factors&& factors,
                         cuda::stream_ref stream = cudaStream_t{}) {
  detail::refuse_dangling<Factors>();
  detail::sparse::scale_entries({"cubby::scale_columns_async", stream, detail::async},
                                std::forward<Matrix>(matrix), std::forward<Factors>(factors),
                                /*by_row=*/false);
}

}  // namespace cubby
