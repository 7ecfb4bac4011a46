#pragma once

#include <cubby/sparse/csr_plan.cuh>
#include <cubby/sparse/detail/dispatch/geam_plan.cuh>
#include <cubby/sparse/detail/scalar_argument.cuh>
#include <cubby/sparse/operand.cuh>

namespace cubby {

/// `geam` for patterns that stay fixed while values and scalars change. It analyses the patterns
/// once and keeps the sum's; each run is then one kernel that moves little but the values, and
/// gives exactly what `geam` would. It does not refer to the operands, and serves any value type.
///
/// Beside the pattern it keeps half a byte an entry, or three quarters with 64-bit offsets. It also
/// keeps an `Offset` for each entry of a transposed operand, so that a run needs no sort.
template <class Index = std::int32_t, class Space = device_space, class Offset = Index>
class geam_plan : public csr_plan<Index, Space, Offset> {
  using call = detail::call<Space>;
  template <class C>
  using scalar_for = detail::sparse::scalar_argument<detail::value_of<C>, Space>;
  using capture = detail::capture;

 public:
  /// Analyses the operands' patterns, and waits. `a`, `b` and the errors are as for `geam`.
  template <class A, class B>
  geam_plan(const A& a, const B& b, cuda::stream_ref stream = cudaStream_t{})
      : csr_plan<Index, Space, Offset>("cubby::geam_plan::view") {
    const call call("cubby::geam_plan", detail::max(detail::device_of(a), detail::device_of(b)),
                    stream);
    detail::sparse::sum_operands<A, B> operands(call, a, b);
    this->take_pattern(impl_.analyse(call, operands, detail::resource_of<Space>(a)),
                       operands.a.cols());
  }

  /// Computes the values of alpha A + beta B.
  ///
  /// @param alpha,beta Scalars as for `geam`.
  /// @param a,b Contiguous ranges with the values of A and of B, such as their `values()`. Those of
  ///     a transposed operand are in their stored order.
  /// @param c A range of `nnz()` values of the same type, which are overwritten.
  /// @throws invalid_argument If `c` overlaps `a` or `b`.
  template <class Alpha, class A, class Beta, class B, class C>
  void run(const Alpha& alpha, const A& a, const Beta& beta, const B& b, C&& c,
           cuda::stream_ref stream = cudaStream_t{}) const {
    run_batch(1, alpha, a, beta, b, c, stream);
  }

  /// The same without waiting. Can be captured.
  template <class A, class B, class C>
  void run_async(scalar_for<C> alpha, A&& a, scalar_for<C> beta, B&& b, C&& c,
                 cuda::stream_ref stream = cudaStream_t{}) const {
    run_batch_async(1, alpha, std::forward<A>(a), beta, std::forward<B>(b), std::forward<C>(c),
                    stream);
  }

  /// Does what `run` does for `members` sums, whose value arrays lie one after another.
  ///
  /// @param alpha,beta Each is one scalar for all the members, or a range with one for each.
  /// @param a,b Each holds one array of values for all the members, or one for each.
  /// @param c A range of `members * nnz()` values.
  template <class Alpha, class A, class Beta, class B, class C>
  void run_batch(std::size_t members, const Alpha& alpha, const A& a, const Beta& beta, const B& b,
                 C&& c, cuda::stream_ref stream = cudaStream_t{}) const {
    const call call("cubby::geam_plan::run", this->device(), stream);
    impl_.enqueue(call, this->checked_nnz(call), members, alpha, a, beta, b, c);
    call.wait();
  }

  /// The same without waiting. Can be captured.
  template <class A, class B, class C>
  void run_batch_async(std::size_t members, scalar_for<C> alpha, A&& a, scalar_for<C> beta, B&& b,
                       C&& c, cuda::stream_ref stream = cudaStream_t{}) const {
    detail::refuse_dangling<A>();
    detail::refuse_dangling<B>();
    const call call("cubby::geam_plan::run_async", this->device(), stream, capture::allowed);
    impl_.enqueue(call, this->checked_nnz(call), members, alpha, a, beta, b, c);
    detail::keep_temporaries<Space, A, B, C>(this->device(), stream, a, b, c);
    alpha.keep(this->device(), stream);
    beta.keep(this->device(), stream);
  }

  /// Frees on `stream` instead of on the construction stream.
  void set_stream(cuda::stream_ref stream) noexcept {
    this->set_streams_with(stream, impl_.words, impl_.a_info.sources, impl_.b_info.sources);
  }

 private:
  detail::sparse::geam_plan_impl<Space, Offset> impl_;
};

template <class A, class B>
geam_plan(const A&, const B&, cuda::stream_ref = cudaStream_t{})
    -> geam_plan<typename A::index_type, typename A::space_type, typename A::offset_type>;

}  // namespace cubby
