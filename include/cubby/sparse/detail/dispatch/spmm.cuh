// The body of `spmm` and `spmm_async`.
#pragma once

#include <cubby/sparse/detail/dispatch/operand.cuh>
#include <cubby/sparse/detail/scalar_argument.cuh>
#include <cubby/sparse/detail/spmv/columns.cuh>

namespace cubby::detail::sparse {

/// The elements from a dense matrix's first to its last.
template <class Space, class Dense>
auto extent_of(const call<Space>& call, const char* name, const Dense& dense, std::size_t rows) {
  static_assert(Dense::rank() == 2 && Dense::is_always_strided(),
                "cubby: a dense matrix must be a two-dimensional mdspan with strides");
  using element = typename Dense::element_type;
  if (static_cast<std::size_t>(dense.extent(0)) != rows)
    call.fail(name, " has ", dense.extent(0), " rows, but must have ", rows);
  const auto size = static_cast<std::size_t>(dense.mapping().required_span_size());
  return span<element, Space>(
      call.device_address(name, static_cast<element*>(dense.data_handle()), size), size);
}

template <class T, class Dense>
dense_view<T> strided(T* data, const Dense& dense) {
  return {data, static_cast<i64>(dense.stride(0)), static_cast<i64>(dense.stride(1))};
}

template <class Alpha, class Matrix, class X, class Beta, class Y>
void run_spmm(const call_site& site, const Alpha& alpha, const Matrix& matrix, const X& x,
              const Beta& beta, const Y& y) {
  static_assert(require_matrix<Matrix>());
  using T = typename Matrix::value_type;
  using Space = typename Matrix::space_type;
  static_assert(
      std::is_same_v<typename X::value_type, T> && std::is_same_v<typename Y::element_type, T>,
      "cubby: x and y must have the matrix's value type, and y must not be const");
  const call<Space> call(site.name, device_of(matrix), site.stream, site.rule());
  auto errors = make_error_report(site, call);
  matrix_operand<Matrix> operand(call, "A", matrix);
  const auto in = extent_of(call, "x", x, operand.cols());
  const auto out = extent_of(call, "y", y, operand.rows());
  const auto width = static_cast<u64>(x.extent(1));
  if (static_cast<u64>(y.extent(1)) != width)
    call.fail("x has ", width, " columns, but y has ", y.extent(1));
  const auto product_factor = make_scalar<T>(call, "alpha", alpha);
  const auto y_factor = make_scalar<T>(call, "beta", beta);
  if (overlap(out, in) || overlap(out, operand.given.values()))
    call.fail("y shares memory with x or with A");

  const auto resource = resource_of<Space>(matrix);
  const auto a = operand.prepare(
      call, resource, site.is_async ? transpose_method::by_sort : transpose_method::automatic,
      errors);
  multiply_columns(
      call,
      spmm_job<T, typename Matrix::index_type, typename Matrix::offset_type>{
          pattern_of(a), a.values().data(), strided<const T>(in.data(), x), strided(out.data(), y),
          width, product_factor, y_factor, errors.flag(), 0, nullptr},
      resource);
  throw_if_malformed(call, "A", operand.given, errors, resource);
}

}  // namespace cubby::detail::sparse
