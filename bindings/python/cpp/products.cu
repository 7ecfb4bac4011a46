// Products of sparse matrices. All types share this file, and so the kernels that find a pattern.
#include <cubby/sparse/galerkin_plan.cuh>
#include <cubby/sparse/spgemm_plan.cuh>

#include "plans.cuh"

namespace binding {
namespace {

template <class Use>
auto with_value(const std::string& dtype, const Use& use) {
  if (dtype[0] == 'i') return with_width<std::int32_t, std::int64_t>(dtype, use);
  return with_inexact(dtype, use);
}

template <class Multiply>
csr_arrays product_of(const matrix& a, const matrix& b, const context& ctx,
                      const Multiply& multiply) {
  return with_layout(a, ctx, [&](auto space, auto index) {
    return with_value(dtype_of(a), [&](auto value) {
      return with_canonical<decltype(value), decltype(index), decltype(space)>(
          {a, b}, stream_of(ctx),
          [&](const auto& views) { return arrays_of(multiply(views[0], views[1]), a, ctx); });
    });
  });
}

template <class T, class Plan>
void run_product(const Plan& plan, const run_arguments& given) {
  plan.run(flat<const T>(given.values.at(0)), flat<const T>(given.values.at(1)), flat<T>(given.out),
           given.stream);
}

}  // namespace

csr_arrays spgemm(const matrix& a, const matrix& b, const context& ctx) {
  return product_of(
      a, b, ctx, [&](auto left, auto right) { return cubby::spgemm(left, right, stream_of(ctx)); });
}

csr_arrays galerkin_product(const matrix& a, const matrix& p, const context& ctx) {
  return product_of(a, p, ctx, [&](auto left, auto right) {
    return cubby::galerkin_product(left, right, stream_of(ctx));
  });
}

std::unique_ptr<sparse_plan> sparse_plan::for_product(const matrix& a, const matrix& b,
                                                      const context& ctx) {
  return with_layout(a, ctx, [&](auto space, auto index) {
    using Index = decltype(index);
    using Space = decltype(space);
    // A plan reads no values, so any type will do for them.
    auto made = with_operand<float, Index, Space>(a, [&](const auto& left) {
      return with_operand<float, Index, Space>(
          b, [&](const auto& right) { return cubby::spgemm_plan(left, right, stream_of(ctx)); });
    });
    return boxed(std::move(made), [](const auto& plan, const run_arguments& given) {
      with_value(given.out.dtype, [&](auto value) { run_product<decltype(value)>(plan, given); });
    });
  });
}

std::unique_ptr<sparse_plan> sparse_plan::for_galerkin(const matrix& a, const matrix& p,
                                                       const context& ctx) {
  if (p.is_transposed) throw cubby::invalid_argument("cubby: the P of a plan must be CSR, not CSC");
  return with_layout(a, ctx, [&](auto space, auto index) {
    return with_value(dtype_of(a), [&](auto value) {
      using T = decltype(value);
      using Index = decltype(index);
      using Space = decltype(space);
      auto made = with_operand<T, Index, Space>(a, [&](const auto& square) {
        return cubby::galerkin_plan(square, matrix_view<T, Index, Space>(p), stream_of(ctx));
      });
      return boxed(std::move(made), run_product<T, decltype(made)>);
    });
  });
}

}  // namespace binding
