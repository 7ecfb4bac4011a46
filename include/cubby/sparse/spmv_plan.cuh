#pragma once

#include <cubby/sparse/detail/dispatch/spmv_plan.cuh>
#include <cubby/sparse/detail/scalar_argument.cuh>
#include <cubby/sparse/operand.cuh>

namespace cubby {

/// `spmv` for a pattern that stays fixed. It keeps a copy of the pattern, with 16 bits for a column
/// if neighbouring rows have few ranges of them. A run allocates nothing, at any size.
///
/// If a row has over 64 entries, the plan may have room for partial sums, and its runs then take
/// turns. Do not replay a captured run beside another run of the same plan.
template <class T, class Index = std::int32_t, class Space = device_space, class Offset = Index>
class spmv_plan {
  using call = detail::call<Space>;
  using scalar = detail::sparse::scalar_argument<T, Space>;

 public:
  /// The template arguments.
  using value_type = T;
  using index_type = Index;
  using offset_type = Offset;
  using space_type = Space;

  /// Analyses the pattern of `a`, which is as for `spmv`, and waits.
  ///
  /// @throws invalid_matrix For bad offsets, or a column out of range.
  template <class A, detail::only_if<!std::is_same_v<A, spmv_plan>> = 0>
  explicit spmv_plan(const A& a, cuda::stream_ref stream = cudaStream_t{})
      : impl_(call("cubby::spmv_plan", detail::device_of(a), stream), a) {}

  /// The operand's shape, and its number of entries.
  [[nodiscard]] std::size_t rows() const {
    return static_cast<std::size_t>(impl_.shape().view().rows);
  }
  [[nodiscard]] std::size_t cols() const { return impl_.shape().cols; }
  [[nodiscard]] std::size_t nnz() const { return impl_.nnz(); }

  /// Computes y = alpha A x + beta y, with the same result in every run.
  ///
  /// @param values A contiguous range with the values of A, in their stored order.
  /// @param alpha,x,beta,y As for `spmv`.
  /// @throws invalid_argument If `y` overlaps `x` or `values`.
  template <class Alpha, class Values, class X, class Beta, class Y>
  void run(const Alpha& alpha, const Values& values, const X& x, const Beta& beta, Y&& y,
           cuda::stream_ref stream = cudaStream_t{}) const {
    const call call("cubby::spmv_plan::run", device(), stream);
    impl_.enqueue(call, alpha, values, x, beta, y);
    call.wait();
  }

  /// The same without waiting. Can be captured.
  template <class Values, class X, class Y>
  void run_async(scalar alpha, Values&& values, X&& x, scalar beta, Y&& y,
                 cuda::stream_ref stream = cudaStream_t{}) const {
    detail::refuse_dangling<Values>();
    detail::refuse_dangling<X>();
    impl_.enqueue(call("cubby::spmv_plan::run_async", device(), stream, detail::capture::allowed),
                  alpha, values, x, beta, y);
    detail::keep_temporaries<Space, Values, X, Y>(device(), stream, values, x, y);
    alpha.keep(device(), stream);
    beta.keep(device(), stream);
  }

  /// The resource that the memory came from, and its device; -1 in the host space.
  [[nodiscard]] resource_ptr<Space> resource() const { return impl_.shape().offsets.resource(); }
  [[nodiscard]] int device() const { return impl_.shape().offsets.device(); }

  /// Frees on `stream` instead of on the construction stream.
  void set_stream(cuda::stream_ref stream) noexcept { impl_.set_stream(stream); }

 private:
  detail::sparse::planned_spmv<T, Index, Space, Offset> impl_;
};

template <class A>
spmv_plan(const A&, cuda::stream_ref = cudaStream_t{})
    -> spmv_plan<typename A::value_type, typename A::index_type, typename A::space_type,
                 typename A::offset_type>;

}  // namespace cubby
