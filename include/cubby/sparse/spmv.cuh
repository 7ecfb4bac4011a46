/// y = alpha A x + beta y.
///
/// Work is balanced over entries, whatever the row lengths are, and the result is the same in every
/// run. Rows need not be canonical. The scalars are as for `geam`. With a zero beta, `y` is not
/// read.
#pragma once

#include <cubby/core/detail/runtime/temporaries.cuh>
#include <cubby/sparse/detail/scalar_argument.cuh>
#include <cubby/sparse/detail/spmv/kernels.cuh>

namespace cubby {
namespace detail {

template <class Space, class Alpha, class Matrix, class X, class Beta, class Y>
void queue_spmv(const call<Space>& call, const Alpha& alpha, const Matrix& matrix, const X& x,
                const Beta& beta, Y& y) {
  using T = typename Matrix::value_type;
  using work_type = product<T, typename Matrix::index_type, typename Matrix::offset_type>;
  const auto a = operand_of(call, "A", matrix);
  work_type work{pattern_of(a),
                 a.values().data(),
                 input_of<T>(call, "x", x, a.cols()),
                 output_of<T>(call, "y", y, a.rows()),
                 make_scalar<T>(call, "alpha", alpha),
                 make_scalar<T>(call, "beta", beta),
                 ceil_div(a.rows() + a.nnz(), spmv_tile),
                 nullptr,
                 nullptr};
  if (overlap(y, x) || overlap(y, a.values())) call.fail("y shares memory with x or with A");
  if (a.rows() == 0) return;

  arena_layout arena;
  arena.add<i64>(work.tiles + 1);
  const std::size_t partials = arena.add<partial_sums<number_of<T>>>(work.tiles);
  const auto scratch = allocate<std::byte>(call, arena.bytes(), resource_of<Space>(matrix));
  work.first_rows = at_offset<i64>(scratch.data(), 0);
  work.partials = at_offset<partial_sums<number_of<T>>>(scratch.data(), partials);
  for_each_index(call, work.tiles + 1, cut_product<work_type>{work});
  multiply_tiles(call, work);
}

}  // namespace detail

/// `a` is a matrix or a view, and `y` must not overlap `x`.
template <class Alpha, class Matrix, class X, class Beta, class Y>
void spmv(const Alpha& alpha, const Matrix& a, const X& x, const Beta& beta, Y&& y,
          cuda::stream_ref stream = cudaStream_t{}) {
  const detail::call<typename Matrix::space_type> call("cubby::spmv", detail::device_of(a), stream);
  detail::queue_spmv(call, alpha, a, x, beta, y);
  call.wait();
}

/// The same without waiting. Can be captured.
template <class Matrix, class X, class Y>
void spmv_async(detail::scalar_for<Matrix> alpha, Matrix&& a, X&& x,
                detail::scalar_for<Matrix> beta, Y&& y, cuda::stream_ref stream = cudaStream_t{}) {
  using namespace detail;
  using Space = typename remove_cvref_t<Matrix>::space_type;
  refuse_dangling<X>();
  const call<Space> call("cubby::spmv_async", device_of(a), stream, capture::allowed);
  queue_spmv(call, alpha, a, x, beta, y);
  keep_temporaries<Space, Matrix, X, Y>(device_of(a), stream, a, x, y);
  alpha.keep(device_of(a), stream);
  beta.keep(device_of(a), stream);
}

}  // namespace cubby
