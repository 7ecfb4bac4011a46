#pragma once

#include <cubby/sparse/csr_plan.cuh>
#include <cubby/sparse/spgemm.cuh>

namespace cubby {

/// `spgemm` for patterns that stay fixed while values change. It keeps the operands' patterns and
/// the product's. A run allocates nothing, and gives exactly what `spgemm` would. It does not refer
/// to the operands, and serves any value type.
template <class Index = std::int32_t, class Space = device_space, class Offset = Index>
class spgemm_plan : public csr_plan<Index, Space, Offset> {
  using call = detail::call<Space>;

 public:
  /// Analyses the operands' patterns, and waits. `a`, `b` and the errors are as for `spgemm`.
  template <class A, class B>
  spgemm_plan(const A& a, const B& b, cuda::stream_ref stream = cudaStream_t{})
      : csr_plan<Index, Space, Offset>("cubby::spgemm_plan::view") {
    const call call("cubby::spgemm_plan", detail::max(detail::device_of(a), detail::device_of(b)),
                    stream);
    this->take_pattern(product_.analyse(call, detail::sparse::product_operands<A, B>(call, a, b),
                                        detail::resource_of<Space>(a)));
    call.wait();
  }

  /// Computes the values of A B.
  ///
  /// @param a,b Contiguous ranges with the values of A and of B, such as their `values()`. Those of
  ///     a transposed operand are in their stored order.
  /// @param c A range of `nnz()` values of the same type, which are overwritten.
  /// @throws invalid_argument If `c` overlaps `a` or `b`.
  template <class A, class B, class C>
  void run(const A& a, const B& b, C&& c, cuda::stream_ref stream = cudaStream_t{}) const {
    const call call("cubby::spgemm_plan::run", this->device(), stream);
    enqueue(call, a, b, c);
    call.wait();
  }

  /// The same without waiting. Can be captured.
  template <class A, class B, class C>
  void run_async(A&& a, B&& b, C&& c, cuda::stream_ref stream = cudaStream_t{}) const {
    detail::refuse_dangling<A>();
    detail::refuse_dangling<B>();
    enqueue(call("cubby::spgemm_plan::run_async", this->device(), stream, detail::capture::allowed),
            a, b, c);
    detail::keep_temporaries<Space, A, B, C>(this->device(), stream, a, b, c);
  }

  /// Frees on `stream` instead of on the construction stream.
  void set_stream(cuda::stream_ref stream) noexcept {
    this->set_streams_with(stream);
    product_.set_stream(stream);
  }

 private:
  template <class A, class B, class C>
  void enqueue(const call& call, const A& a, const B& b, C& c) const {
    using T = detail::value_of<C>;
    const auto result = this->checked_pattern(call);
    if (detail::overlap(c, a) || detail::overlap(c, b))
      call.fail("c shares memory with an operand");
    product_.layout.multiply(call, product_.factors(), product_.a.template values<T>(call, "a", a),
                             product_.b.template values<T>(call, "b", b), result,
                             detail::output_of<T>(call, "c", c, this->nnz()));
  }

  detail::sparse::planned_product<Index, Space, Offset> product_;
};

template <class A, class B>
spgemm_plan(const A&, const B&, cuda::stream_ref = cudaStream_t{})
    -> spgemm_plan<typename A::index_type, typename A::space_type, typename A::offset_type>;

}  // namespace cubby
