// The body of `spmv` and `spmv_async`.
#pragma once

#include <cubby/sparse/detail/dispatch/operand.cuh>
#include <cubby/sparse/detail/scalar_argument.cuh>
#include <cubby/sparse/detail/spmv/terms.cuh>

namespace cubby::detail::sparse {

template <class Alpha, class Matrix, class X, class Beta, class Y>
void run_spmv(const call_site& site, const Alpha& alpha, const Matrix& matrix, const X& x,
              const Beta& beta, Y& y) {
  static_assert(require_matrix<Matrix>());
  using T = typename Matrix::value_type;
  using Space = typename Matrix::space_type;
  const call<Space> call(site.name, device_of(matrix), site.stream, site.rule());
  auto errors = make_error_report(site, call);
  matrix_operand<Matrix> operand(call, "A", matrix);
  const T* in = input_of<T>(call, "x", x, operand.cols());
  T* out = output_of<T>(call, "y", y, operand.rows());
  const auto product_factor = make_scalar<T>(call, "alpha", alpha);
  const auto y_factor = make_scalar<T>(call, "beta", beta);
  if (overlap(y, x) || overlap(y, operand.given.values()))
    call.fail("y shares memory with x or with A");

  const auto resource = resource_of<Space>(matrix);
  const auto a = operand.prepare(
      call, resource, site.is_async ? transpose_method::by_sort : transpose_method::automatic,
      errors);
  sum_rows(call, pattern_of(a),
           product_terms<T, typename Matrix::index_type>{a.values().data(), in, out, product_factor,
                                                         y_factor},
           errors.flag(), resource);
  throw_if_malformed(call, "A", operand.given, errors, resource);
}

}  // namespace cubby::detail::sparse
