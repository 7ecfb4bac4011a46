#pragma once

#include <cubby/sparse/csr_plan.cuh>
#include <cubby/sparse/detail/plan_scratch.cuh>
#include <cubby/sparse/spgemm.cuh>

namespace cubby {

/// `galerkin_product` for patterns that stay fixed while values change. A run allocates nothing,
/// and gives exactly what `galerkin_product` would. It does not refer to the operands.
///
/// The plan has room for the values of A P, so its runs take turns. Do not replay a captured run
/// beside another run of the same plan.
template <class T, class Index = std::int32_t, class Space = device_space, class Offset = Index>
class galerkin_plan : public csr_plan<Index, Space, Offset> {
  using call = detail::call<Space>;

 public:
  /// The first template argument.
  using value_type = T;

  /// Analyses the operands' patterns, and waits. They and the errors are as for `galerkin_product`.
  template <class A, class P>
  galerkin_plan(const A& a, const P& p, cuda::stream_ref stream = cudaStream_t{})
      : csr_plan<Index, Space, Offset>("cubby::galerkin_plan::view") {
    namespace sparse = detail::sparse;
    using restriction = sparse::transposed_operand<const P&>;
    const call call("cubby::galerkin_plan", detail::max(detail::device_of(a), detail::device_of(p)),
                    stream);
    const auto resource = detail::resource_of<Space>(a);
    middle_ = right_.analyse(call, sparse::galerkin_operands(call, a, p), resource);
    scratch_ = {call, middle_.columns.size(), resource};

    sparse::error_report<Space> errors(call);
    sparse::matrix_operand<restriction> transpose(call, "P", {p, false});
    restriction_.analyse(call, transpose, errors, resource);
    auto result = left_.analyse(call, left_factors(), errors, resource);
    if (!result) call.fail("P changed during the call");
    this->take_pattern(std::move(*result));
    call.wait();
  }

  /// Computes the values of P' A P.
  ///
  /// @param a,p Contiguous ranges with the values of A and of P, in their stored order.
  /// @param c A range of `nnz()` values, which are overwritten.
  /// @throws invalid_argument If `c` overlaps `a` or `p`.
  template <class A, class P, class C>
  void run(const A& a, const P& p, C&& c, cuda::stream_ref stream = cudaStream_t{}) const {
    const call call("cubby::galerkin_plan::run", this->device(), stream);
    enqueue(call, a, p, c);
    call.wait();
  }

  /// The same without waiting. Can be captured.
  template <class A, class P, class C>
  void run_async(A&& a, P&& p, C&& c, cuda::stream_ref stream = cudaStream_t{}) const {
    detail::refuse_dangling<A>();
    detail::refuse_dangling<P>();
    enqueue(
        call("cubby::galerkin_plan::run_async", this->device(), stream, detail::capture::allowed),
        a, p, c);
    detail::keep_temporaries<Space, A, P, C>(this->device(), stream, a, p, c);
  }

  /// Frees on `stream` instead of on the construction stream.
  void set_stream(cuda::stream_ref stream) noexcept {
    this->set_streams_with(stream, middle_.offsets, middle_.columns);
    right_.set_stream(stream);
    scratch_.set_stream(stream);
    restriction_.set_stream(stream);
    left_.set_stream(stream);
  }

 private:
  [[nodiscard]] detail::sparse::factor_patterns<Index, Offset> left_factors() const {
    return {restriction_.pattern.view(), middle_.view()};
  }

  template <class A, class P, class C>
  void enqueue(const call& call, const A& a, const P& p, C& c) const {
    const auto result = this->checked_pattern(call);
    if (detail::overlap(c, a) || detail::overlap(c, p))
      call.fail("c shares memory with an operand");
    const auto of_a = right_.a.template values<T>(call, "a", a);
    const auto of_p = right_.b.template values<T>(call, "p", p);
    T* out = detail::output_of<T>(call, "c", c, this->nnz());
    scratch_.use(call, [&](T* middle) {
      right_.layout.multiply(call, right_.factors(), of_a, of_p, middle_.view(), middle);
      left_.template multiply<T>(call, left_factors(), {of_p.values, restriction_.stored.order()},
                                 {middle, {}}, result, out);
    });
  }

  /// A P, and then P' times that.
  detail::sparse::planned_product<Index, Space, Offset> right_;
  detail::sparse::owned_pattern<Index, Space, Offset> middle_;
  detail::sparse::plan_scratch<T, Space> scratch_;
  detail::sparse::planned_factor<Index, Space, Offset> restriction_;
  detail::sparse::product_layout<Index, Space, Offset> left_;
};

template <class A, class P>
galerkin_plan(const A&, const P&, cuda::stream_ref = cudaStream_t{})
    -> galerkin_plan<typename A::value_type, typename A::index_type, typename A::space_type,
                     typename A::offset_type>;

}  // namespace cubby
