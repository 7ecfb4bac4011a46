// Builds and runs a `geam_plan`.
#pragma once

#include <cubby/sparse/detail/dispatch/operand.cuh>
#include <cubby/sparse/detail/merge/pair_merge.cuh>
#include <cubby/sparse/detail/merge/plan.cuh>

namespace cubby::detail::sparse {

template <class Space, class Offset>
struct geam_plan_impl {
  buffer<plan_word<Offset>, Space> words;
  planned_operand<Offset, Space> a_info;
  planned_operand<Offset, Space> b_info;

  /// Waits, and returns the sum's pattern.
  template <class Operands>
  auto analyse(const call<Space>& call, Operands& operands, const resource_ptr<Space>& resource) {
    error_report<Space> errors(call);
    const auto left = operands.a.analyse(call, resource, errors, a_info);
    const auto right = operands.b.analyse(call, resource, errors, b_info);
    auto merged = merge_pair(call, left, right, source_flags{}, resource);
    if (!merged || errors.has_error()) operands.throw_bad_row(call, resource);
    words = pack_plan<Offset>(call, merged->values, resource);
    return std::move(*merged);
  }

  template <class Alpha, class A, class Beta, class B, class C>
  void enqueue(const call<Space>& call, std::size_t nnz, std::size_t members, const Alpha& alpha,
               const A& a, const Beta& beta, const B& b, C& c) const {
    using T = value_of<C>;
    if (overlap(c, a) || overlap(c, b)) call.fail("c shares memory with an operand");
    const std::size_t a_stride = std::size(a) == a_info.nnz ? 0 : a_info.nnz;
    const std::size_t b_stride = std::size(b) == b_info.nnz ? 0 : b_info.nnz;
    T* out = output_of<T>(call, "c", c, checked_bytes(members, nnz));
    const scaled_values<T> values{
        make_scalar<T>(call, "alpha", alpha, members), make_scalar<T>(call, "beta", beta, members),
        input_of<T>(call, "a", a, a_stride == 0 ? a_info.nnz : members * a_info.nnz),
        input_of<T>(call, "b", b, b_stride == 0 ? b_info.nnz : members * b_info.nnz)};
    run_plan(call, planned_sum<T, Offset>{words.data(), nnz, members, values, a_stride, b_stride,
                                          out, a_info.order(), b_info.order()});
  }
};

}  // namespace cubby::detail::sparse
