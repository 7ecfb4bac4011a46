// Checks the operands of a call, and materialises those that are transposed.
#pragma once

#include <cubby/core/detail/memory/temporaries.cuh>
#include <cubby/sparse/detail/merge/cursor.cuh>
#include <cubby/sparse/detail/transpose/dispatch.cuh>

namespace cubby {
template <class T, class Index, class Space, class Offset>
class csr_term;
}

namespace cubby::detail::sparse {

/// `Held` is a reference to a matrix or a view, or else a temporary one that was moved in.
template <class Held>
struct transposed_operand {
  using Matrix = remove_cvref_t<Held>;
  using value_type = typename Matrix::value_type;
  using index_type = typename Matrix::index_type;
  using offset_type = typename Matrix::offset_type;
  using space_type = typename Matrix::space_type;

  Held matrix;
  bool conjugated;

  template <class Visit>
  void for_each_buffer([[maybe_unused]] const Visit& visit) const {
    if constexpr (is_temporary_owner<Held>) access::for_each_buffer(matrix, visit);
  }

  [[nodiscard]] resource_ptr<space_type> resource() const {
    return resource_of<space_type>(matrix);
  }
  [[nodiscard]] int device() const { return device_of(matrix); }
};

template <class Given>
using transposed_of =
    transposed_operand<std::conditional_t<std::is_lvalue_reference_v<Given>,
                                          const remove_cvref_t<Given>&, remove_cvref_t<Given>>>;

template <class A, class B>
struct require_alike : std::true_type {
  static_assert(std::is_same_v<typename A::space_type, typename B::space_type>,
                "cubby: the operands are in different spaces; call to_device or to_host on one");
  static_assert(std::is_same_v<typename A::value_type, typename B::value_type>,
                "cubby: the operands have different value types");
  static_assert(std::is_same_v<typename A::index_type, typename B::index_type> &&
                    std::is_same_v<typename A::offset_type, typename B::offset_type>,
                "cubby: the operands have different index or offset types");
};

/// Whether any array of `x` overlaps any array of `y`.
template <class X, class Y>
bool shares_memory(const X& x, const Y& y) {
  const auto touches_y = [&](const auto& array) {
    return overlap(array, y.row_offsets()) || overlap(array, y.column_indices()) ||
           overlap(array, y.values());
  };
  return touches_y(x.row_offsets()) || touches_y(x.column_indices()) || touches_y(x.values());
}

template <class Matrix>
struct stored_form {
  const Matrix& matrix;
  bool is_transposed;
  bool conjugated;
};

template <class Matrix>
stored_form<Matrix> form_of(const Matrix& matrix) {
  return {matrix, false, false};
}

template <class Held>
stored_form<remove_cvref_t<Held>> form_of(const transposed_operand<Held>& operand) {
  return {operand.matrix, true, operand.conjugated};
}

template <class T, class Index, class Space, class Offset>
stored_form<csr_view<const T, Index, Space, Offset>> form_of(
    const csr_term<T, Index, Space, Offset>& term) {
  const auto& kept = access::memory(term);
  return {kept.view, kept.is_transposed, kept.conjugated};
}

/// False for a plain matrix, which saves compiling the transposition kernels.
template <class Operand>
inline constexpr bool may_be_transposed =
    !std::is_same_v<decltype(form_of(std::declval<const Operand&>())), stored_form<Operand>>;

/// What a plan keeps of an operand, to find its values again.
template <class Offset, class Space>
struct planned_operand {
  std::size_t nnz = 0;
  /// For a transposed operand, each entry's index in the stored matrix.
  buffer<Offset, Space> sources;
  bool conjugated = false;

  [[nodiscard]] value_permutation<Offset> order() const { return {sources.data(), conjugated}; }
};

/// One operand: checked at once, and transposed into scratch when it is needed.
template <class Operand>
class matrix_operand {
  using T = typename Operand::value_type;
  using Index = typename Operand::index_type;
  using Offset = typename Operand::offset_type;
  using Space = typename Operand::space_type;

 public:
  matrix_operand(const call<Space>& call, const char* name, const Operand& operand)
      : given(checked_view(call, name, form_of(operand).matrix)),
        is_transposed(form_of(operand).is_transposed),
        conjugated(form_of(operand).conjugated) {}

  [[nodiscard]] std::size_t rows() const { return is_transposed ? given.cols() : given.rows(); }
  [[nodiscard]] std::size_t cols() const { return is_transposed ? given.rows() : given.cols(); }

  /// Returns the operand as a plain matrix, transposing it if necessary. A transpose is always
  /// well-formed, so only `errors` tells whether its source was.
  const_view_of<Operand> prepare([[maybe_unused]] const call<Space>& call,
                                 [[maybe_unused]] const resource_ptr<Space>& resource,
                                 [[maybe_unused]] transpose_method method,
                                 [[maybe_unused]] error_report<Space>& errors) {
    if constexpr (may_be_transposed<Operand>) {
      if (is_transposed) {
        transpose_ =
            transposed_arrays(call, given, stored_values<T>{given.values().data(), conjugated},
                              method, errors, resource);
        return transposed_view();
      }
    }
    return given;
  }

  /// `prepare` for a plan: returns only the pattern, and fills in `planned`.
  pattern<Index, Offset> analyse([[maybe_unused]] const call<Space>& call,
                                 [[maybe_unused]] const resource_ptr<Space>& resource,
                                 [[maybe_unused]] error_report<Space>& errors,
                                 planned_operand<Offset, Space>& planned) {
    planned = {given.nnz(), {}, conjugated};
    if constexpr (may_be_transposed<Operand>) {
      if (is_transposed) {
        auto arrays = transposed_arrays(call, given, entry_indices<Offset>{},
                                        transpose_method::automatic, errors, resource);
        planned.sources = std::move(arrays.values);
        transpose_ = {std::move(arrays.row_offsets), std::move(arrays.column_indices), {}};
        return pattern_of(transposed_view());
      }
    }
    return pattern_of(given);
  }

  void free_scratch() { transpose_ = {}; }

  const_view_of<Operand> given;
  bool is_transposed;
  bool conjugated;

 private:
  [[nodiscard]] const_view_of<Operand> transposed_view() const {
    return {rows(),
            cols(),
            given.nnz(),
            transpose_.row_offsets.data(),
            transpose_.column_indices.data(),
            transpose_.values.data()};
  }

  arrays_of<Operand> transpose_;
};

/// Both operands of a sum, checked against each other.
template <class A, class B>
struct sum_operands {
  static_assert(require_matrix<B>() && require_alike<A, B>());
  using Space = typename A::space_type;

  sum_operands(const call<Space>& call, const A& left, const B& right, const char* verb = "add")
      : a(call, "A", left), b(call, "B", right) {
    if (a.rows() != b.rows() || a.cols() != b.cols()) {
      call.fail("cannot ", verb, " a ", a.rows(), " x ", a.cols(), " matrix and a ", b.rows(),
                " x ", b.cols(), " matrix");
    }
  }

  /// Prepares both operands, points `values` at theirs, and returns their patterns.
  template <class Values>
  auto prepare(const call<Space>& call, const resource_ptr<Space>& resource,
               transpose_method method, error_report<Space>& errors, Values& values) {
    const auto left = a.prepare(call, resource, method, errors);
    const auto right = b.prepare(call, resource, method, errors);
    values.a = left.values().data();
    values.b = right.values().data();
    return pattern_pair<typename A::index_type, typename A::offset_type>{pattern_of(left),
                                                                         pattern_of(right)};
  }

  /// Whether any array of `matrix` overlaps an operand's.
  template <class Matrix>
  [[nodiscard]] bool overlaps(const Matrix& matrix) const {
    return shares_memory(matrix, a.given) || shares_memory(matrix, b.given);
  }

  /// After a kernel has detected a bad row, finds it and throws.
  [[noreturn]] void throw_bad_row(const call<Space>& call,
                                  const resource_ptr<Space>& resource) const {
    check_contents(call, "A", a.given, column_order::ascending, resource);
    check_contents(call, "B", b.given, column_order::ascending, resource);
    call.fail("an operand changed during the call");
  }

  matrix_operand<A> a;
  matrix_operand<B> b;
};

}  // namespace cubby::detail::sparse
