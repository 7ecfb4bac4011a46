// The bodies of `spgemm` and `galerkin_product`, and what their plans keep.
#pragma once

#include <cubby/sparse/detail/dispatch/operand.cuh>
#include <cubby/sparse/detail/product/layout.cuh>

namespace cubby::detail::sparse {

/// Both operands of a product, checked against each other.
template <class A, class B>
struct product_operands {
  static_assert(require_matrix<A>() && require_matrix<B>() && require_alike<A, B>());
  using Space = typename A::space_type;

  product_operands(const call<Space>& call, const A& left, const B& right,
                   const char* left_name = "A", const char* right_name = "B")
      : a(call, left_name, left),
        b(call, right_name, right),
        a_name(left_name),
        b_name(right_name) {
    if (a.cols() != b.rows()) {
      call.fail("cannot multiply a ", a.rows(), " x ", a.cols(), " matrix by a ", b.rows(), " x ",
                b.cols(), " matrix");
    }
  }

  /// Queues the result's pattern, given the operands' as they have been prepared.
  template <class Layout, class Factors>
  auto analyse(const call<Space>& call, Layout& layout, const Factors& factors,
               error_report<Space>& errors, const resource_ptr<Space>& resource) const {
    if (auto result = layout.analyse(call, factors, errors, resource)) return std::move(*result);
    check_contents(call, a_name, a.given, column_order::any, resource);
    check_contents(call, b_name, b.given, column_order::ascending, resource);
    call.fail("an operand changed during the call");
  }

  matrix_operand<A> a;
  matrix_operand<B> b;
  const char* a_name;
  const char* b_name;
};

/// Waits.
template <class Space, class A, class B>
matrix_like<A> multiply_operands(const call<Space>& call, product_operands<A, B> operands,
                                 const resource_ptr<Space>& resource) {
  using T = typename A::value_type;
  using Index = typename A::index_type;
  using Offset = typename A::offset_type;
  error_report<Space> errors(call);
  const auto a = operands.a.prepare(call, resource, transpose_method::automatic, errors);
  const auto b = operands.b.prepare(call, resource, transpose_method::automatic, errors);
  const factor_patterns<Index, Offset> factors{pattern_of(a), pattern_of(b)};
  product_layout<Index, Space, Offset> layout;
  auto result = operands.analyse(call, layout, factors, errors, resource);
  auto values = allocate<T>(call, result.columns.size(), resource);
  layout.template multiply<T>(call, factors, {a.values().data(), {}}, {b.values().data(), {}},
                              result.view(), values.data());
  call.wait();
  return adopt(
      arrays_of<A>{std::move(result.offsets), std::move(result.columns), std::move(values)},
      a.rows(), b.cols());
}

template <class A, class B>
matrix_like<A> multiply_matrices(const A& a, const B& b, cuda::stream_ref stream) {
  using Space = typename A::space_type;
  const call<Space> call("cubby::spgemm", max(device_of(a), device_of(b)), stream);
  return multiply_operands(call, product_operands<A, B>(call, a, b), resource_of<Space>(a));
}

/// The operands of A P.
template <class A, class P>
product_operands<A, P> galerkin_operands(const call<typename A::space_type>& call, const A& a,
                                         const P& p) {
  static_assert(!may_be_transposed<P>, "cubby: P must be a csr_matrix or a csr_view");
  product_operands<A, P> operands(call, a, p, "A", "P");
  if (operands.a.rows() != operands.a.cols())
    call.fail("A must be square, not ", operands.a.rows(), " x ", operands.a.cols());
  return operands;
}

template <class A, class P>
matrix_like<A> multiply_galerkin(const A& a, const P& p, cuda::stream_ref stream) {
  using Space = typename A::space_type;
  using restriction = transposed_operand<const P&>;
  const call<Space> call("cubby::galerkin_product", max(device_of(a), device_of(p)), stream);
  const auto resource = resource_of<Space>(a);
  const auto right = multiply_operands(call, galerkin_operands(call, a, p), resource);
  return multiply_operands(
      call, product_operands<restriction, matrix_like<A>>(call, {p, false}, right, "P", "A P"),
      resource);
}

/// What a plan keeps of one operand of a product.
template <class Index, class Space, class Offset>
struct planned_factor {
  owned_pattern<Index, Space, Offset> pattern;
  planned_operand<Offset, Space> stored;

  template <class Operand>
  void analyse(const call<Space>& call, matrix_operand<Operand>& operand,
               error_report<Space>& errors, const resource_ptr<Space>& resource) {
    pattern = pattern.of(call, operand.analyse(call, resource, errors, stored), resource);
    operand.free_scratch();
  }

  template <class T, class Range>
  operand_values<T, Offset> values(const call<Space>& call, const char* name,
                                   const Range& range) const {
    return {input_of<T>(call, name, range, stored.nnz), stored.order()};
  }

  void set_stream(cuda::stream_ref stream) noexcept {
    set_streams<Space>(stream, pattern.offsets, pattern.columns, stored.sources);
  }
};

template <class Index, class Space, class Offset>
struct planned_product {
  planned_factor<Index, Space, Offset> a;
  planned_factor<Index, Space, Offset> b;
  product_layout<Index, Space, Offset> layout;

  [[nodiscard]] factor_patterns<Index, Offset> factors() const {
    return {a.pattern.view(), b.pattern.view()};
  }

  /// Queues the result's pattern.
  template <class Operands>
  owned_pattern<Index, Space, Offset> analyse(const call<Space>& call, Operands operands,
                                              const resource_ptr<Space>& resource) {
    error_report<Space> errors(call);
    a.analyse(call, operands.a, errors, resource);
    b.analyse(call, operands.b, errors, resource);
    return operands.analyse(call, layout, factors(), errors, resource);
  }

  void set_stream(cuda::stream_ref stream) noexcept {
    a.set_stream(stream);
    b.set_stream(stream);
    layout.set_stream(stream);
  }
};

}  // namespace cubby::detail::sparse
