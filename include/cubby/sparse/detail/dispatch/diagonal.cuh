// Extracts a matrix's diagonal, and scales its rows or columns.
#pragma once

#include <cubby/core/detail/memory/temporaries.cuh>
#include <cubby/sparse/detail/spmv/terms.cuh>
#include <cubby/sparse/detail/validate.cuh>

namespace cubby::detail::sparse {

template <class Matrix, class Out>
void read_diagonal(const call_site& site, Matrix&& matrix, Out&& diagonal) {
  using plain = remove_cvref_t<Matrix>;
  using T = typename plain::value_type;
  using Space = typename plain::space_type;
  const call<Space> call(site.name, device_of(matrix), site.stream, site.rule());
  const auto a = checked_view(call, "the matrix", matrix);
  const std::size_t length = min(a.rows(), a.cols());
  T* out = output_of<T>(call, "diagonal", diagonal, length);
  if (overlap(diagonal, a.values())) call.fail("diagonal shares memory with the matrix");
  auto errors = make_error_report(site, call);
  sum_rows(call, pattern_of(a),
           diagonal_terms<T, typename plain::index_type>{a.values().data(), out,
                                                         static_cast<i64>(length)},
           errors.flag(), resource_of<Space>(matrix));
  if (!site.is_async)
    return throw_if_malformed(call, "the matrix", a, errors, resource_of<Space>(matrix));
  keep_temporaries<Space, Matrix, Out>(call.device(), site.stream, matrix, diagonal);
}

template <class T>
struct scale_entry {
  T* values;
  const T* factors;
  bool by_row;

  CUBBY_HD void operator()(i64 row, i64 entry, u64 column) const {
    const T factor = factors[by_row ? static_cast<u64>(row) : column];
    values[entry] = from_compute<T>(scaled(to_compute(factor), to_compute(values[entry])));
  }
};

template <class Matrix, class Factors>
void scale_entries(const call_site& site, Matrix&& matrix, Factors&& factors, bool by_row) {
  using T = typename remove_cvref_t<Matrix>::value_type;
  using Space = typename remove_cvref_t<Matrix>::space_type;
  static_assert(std::is_same_v<decltype(matrix.values().data()), T*>,
                "cubby: scaling changes the matrix, so its values must not be const");
  const call<Space> call(site.name, device_of(matrix), site.stream, site.rule());
  const auto a = checked_view(call, "the matrix", matrix);
  const std::size_t count = by_row ? a.rows() : a.cols();
  const T* in = input_of<T>(call, "factors", factors, count);
  if (overlap(factors, a.values())) call.fail("factors shares memory with the matrix");
  // Scaling cannot be undone, so a view is checked first. An owner was checked when it was made.
  constexpr bool is_view = std::is_same_v<remove_cvref_t<Matrix>, decltype(matrix.view())>;
  if (is_view && !site.is_async)
    check_contents(call, "the matrix", a, column_order::any, resource_of<Space>(matrix));
  auto errors = make_error_report(site, call);
  for_each_checked_entry(call, pattern_of(a), errors.flag(),
                         scale_entry<T>{matrix.values().data(), in, by_row});
  if (!site.is_async)
    return throw_if_malformed(call, "the matrix", a, errors, resource_of<Space>(matrix));
  keep_temporaries<Space, Matrix, Factors>(call.device(), site.stream, matrix, factors);
}

}  // namespace cubby::detail::sparse
