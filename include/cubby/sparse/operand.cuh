/// Asks `geam` to use an operand's transpose.
#pragma once

#include <cubby/sparse/transpose.cuh>

namespace cubby {
namespace detail {

template <class Matrix>
struct transposed_operand {
  using value_type = typename Matrix::value_type;
  using index_type = typename Matrix::index_type;
  using offset_type = typename Matrix::offset_type;
  using space_type = typename Matrix::space_type;

  const Matrix& matrix;
  bool conjugated;
  bool is_temporary;

  template <class Visit>
  void for_each_buffer([[maybe_unused]] const Visit& visit) const {
    if constexpr (is_temporary_owner<Matrix>) {
      if (is_temporary) access::for_each_buffer(matrix, visit);
    }
  }

  [[nodiscard]] resource_ptr<space_type> resource() const {
    return resource_of<space_type>(matrix);
  }
  [[nodiscard]] int device() const { return device_of(matrix); }
};

template <class Matrix>
using matrix_like = csr_matrix<typename Matrix::value_type, typename Matrix::index_type,
                               typename Matrix::space_type, typename Matrix::offset_type>;

/// Whether any array of `x` overlaps any array of `y`.
template <class X, class Y>
bool shares_memory(const X& x, const Y& y) {
  const auto touches_y = [&](const auto& array) {
    return overlap(array, y.row_offsets()) || overlap(array, y.column_indices()) ||
           overlap(array, y.values());
  };
  return touches_y(x.row_offsets()) || touches_y(x.column_indices()) || touches_y(x.values());
}

/// One operand of a sum: checked at once, and transposed into scratch when it is first needed.
template <class Matrix>
class sum_operand {
  using Space = typename Matrix::space_type;

 public:
  sum_operand(const call<Space>& call, const char* name, const Matrix& matrix)
      : given(operand_of(call, name, matrix)) {}

  [[nodiscard]] std::size_t rows() const { return given.rows(); }
  [[nodiscard]] std::size_t cols() const { return given.cols(); }
  const_view_of<Matrix> prepare(const call<Space>&, const resource_ptr<Space>&) const {
    return given;
  }

  static constexpr bool is_transposed = false;
  const_view_of<Matrix> given;
};

template <class Matrix>
class sum_operand<transposed_operand<Matrix>> {
  using Space = typename Matrix::space_type;

 public:
  sum_operand(const call<Space>& call, const char* name, const transposed_operand<Matrix>& operand)
      : given(operand_of(call, name, operand.matrix)), conjugated_(operand.conjugated) {}

  [[nodiscard]] std::size_t rows() const { return given.cols(); }
  [[nodiscard]] std::size_t cols() const { return given.rows(); }
  const_view_of<Matrix> prepare(const call<Space>& call, const resource_ptr<Space>& resource) {
    transpose_ = queue_transpose(call, given, conjugated_, resource);
    return transpose_.view();
  }

  static constexpr bool is_transposed = true;
  const_view_of<Matrix> given;

 private:
  bool conjugated_;
  matrix_like<Matrix> transpose_;
};

/// Both operands of a sum, checked against each other.
template <class A, class B>
struct sum_operands {
  static_assert(std::is_same_v<matrix_like<A>, matrix_like<B>>,
                "cubby: the operands must have the same value, index and offset types and space");
  using Space = typename A::space_type;

  sum_operands(const call<Space>& call, const A& left, const B& right)
      : a(call, "A", left), b(call, "B", right) {
    if (a.rows() != b.rows() || a.cols() != b.cols()) {
      call.fail("cannot add a ", a.rows(), " x ", a.cols(), " matrix and a ", b.rows(), " x ",
                b.cols(), " matrix");
    }
  }

  /// After a merge has noticed a bad row, finds and names it.
  [[noreturn]] void throw_bad_row(const call<Space>& call,
                                  const resource_ptr<Space>& resource) const {
    check_contents(call, "A", a.given, column_order::ascending, resource);
    check_contents(call, "B", b.given, column_order::ascending, resource);
    call.fail("an operand changed during the call");
  }

  sum_operand<A> a;
  sum_operand<B> b;
};

}  // namespace detail

/// An operand of `geam` that stands for the transpose of `matrix`, and refers to it.
template <class Matrix>
detail::transposed_operand<Matrix> transposed(const Matrix& matrix) {
  return {matrix, false, false};
}

template <class Matrix>
detail::transposed_operand<Matrix> transposed(const Matrix&& matrix) {
  return {matrix, false, true};
}

/// `transposed` with every value conjugated.
template <class Matrix>
detail::transposed_operand<Matrix> conjugate_transposed(const Matrix& matrix) {
  return {matrix, true, false};
}

template <class Matrix>
detail::transposed_operand<Matrix> conjugate_transposed(const Matrix&& matrix) {
  return {matrix, true, true};
}

}  // namespace cubby
