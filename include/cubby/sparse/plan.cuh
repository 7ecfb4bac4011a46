#pragma once

#include <cubby/sparse/detail/merge/plan.cuh>
#include <cubby/sparse/detail/merge/run.cuh>
#include <cubby/sparse/detail/planned_pattern.cuh>
#include <cubby/sparse/detail/scalar_argument.cuh>
#include <cubby/sparse/operand.cuh>

namespace cubby {

/// `geam` for patterns that stay fixed while values and scalars change. It analyses the patterns
/// once and keeps the sum's; each run is then one kernel that moves little but the values, and
/// gives exactly what `geam` would. It does not refer to the operands, and serves any value type.
template <class Index = std::int32_t, class Space = device_space, class Offset = Index>
class geam_plan : public detail::sparse::planned_pattern<Index, Space, Offset> {
  using base = detail::sparse::planned_pattern<Index, Space, Offset>;
  using call = detail::call<Space>;
  template <class C>
  using scalar_for = detail::sparse::scalar_argument<detail::value_of<C>, Space>;
  using capture = detail::capture;

 public:
  /// Analyses the operands' patterns, and waits. `a`, `b` and the errors are as for `geam`.
  template <class A, class B>
  geam_plan(const A& a, const B& b, cuda::stream_ref stream = cudaStream_t{})
      : base("cubby::geam_plan::view") {
    using namespace detail;
    using namespace detail::sparse;
    const call call("cubby::geam_plan", max(device_of(a), device_of(b)), stream);
    sum_operands<A, B> operands(call, a, b);
    const auto resource = resource_of<Space>(a);
    fault_report<Space> faults(call);
    const auto left = operands.a.analyse(call, resource, faults, a_);
    const auto right = operands.b.analyse(call, resource, faults, b_);
    auto merged = merge_pair(call, left, right, source_flags{}, resource);
    if (!merged || faults.has_fault()) operands.throw_bad_row(call, resource);
    words_ = pack_plan<Offset>(call, merged->values, resource);
    this->take_pattern(*merged, operands.a.cols());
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
    queue(call, members, alpha, a, beta, b, c);
    call.wait();
  }

  /// The same without waiting. Can be captured.
  template <class A, class B, class C>
  void run_batch_async(std::size_t members, scalar_for<C> alpha, A&& a, scalar_for<C> beta, B&& b,
                       C&& c, cuda::stream_ref stream = cudaStream_t{}) const {
    detail::refuse_dangling<A>();
    detail::refuse_dangling<B>();
    queue(call("cubby::geam_plan::run_async", this->device(), stream, capture::allowed), members,
          alpha, a, beta, b, c);
    detail::keep_temporaries<Space, A, B, C>(this->device(), stream, a, b, c);
    alpha.keep(this->device(), stream);
    beta.keep(this->device(), stream);
  }

  /// Frees on `stream` instead of on the construction stream.
  void set_stream(cuda::stream_ref stream) noexcept {
    this->set_streams_with(stream, words_, a_.sources, b_.sources);
  }

 private:
  using word = detail::sparse::plan_word<Offset>;

  template <class Alpha, class A, class Beta, class B, class C>
  void queue(const call& call, std::size_t members, const Alpha& alpha, const A& a,
             const Beta& beta, const B& b, C& c) const {
    using namespace detail;
    using namespace detail::sparse;
    using T = value_of<C>;
    this->check_usable(call);
    if (overlap(c, a) || overlap(c, b)) call.fail("c shares memory with an operand");
    const std::size_t a_stride = std::size(a) == a_.nnz ? 0 : a_.nnz;
    const std::size_t b_stride = std::size(b) == b_.nnz ? 0 : b_.nnz;
    T* out = output_of<T>(call, "c", c, checked_bytes(members, this->nnz()));
    const scaled_values<T> values{
        make_scalar<T>(call, "alpha", alpha, members), make_scalar<T>(call, "beta", beta, members),
        input_of<T>(call, "a", a, a_stride == 0 ? a_.nnz : members * a_.nnz),
        input_of<T>(call, "b", b, b_stride == 0 ? b_.nnz : members * b_.nnz)};
    run_plan(call, planned_sum<T, Offset>{words_.data(), this->nnz(), members, values, a_stride,
                                          b_stride, out, a_.order(), b_.order()});
  }

  buffer<word, Space> words_;
  detail::sparse::planned_operand<Offset, Space> a_;
  detail::sparse::planned_operand<Offset, Space> b_;
};

template <class A, class B>
geam_plan(const A&, const B&, cuda::stream_ref = cudaStream_t{})
    -> geam_plan<typename A::index_type, typename A::space_type, typename A::offset_type>;

}  // namespace cubby
