// The pattern of a model's sparse LU factors, and loops over it that may unroll into constants.
#pragma once

#include <cubby/core/detail/device/traits.cuh>

namespace cubby::detail::model {

template <u32 Value>
struct constant {
  static constexpr u32 value = Value;
  CUBBY_HD constexpr operator u32() const { return Value; }
};

/// The translator plans L and U for M / (h gamma) - J, with its rows and columns reordered. They
/// share one CSR matrix, whose columns ascend. Row k has the entries from `first[k]` up to
/// `first[k + 1]`, with its pivot at `diagonal[k]`. It is the equation `equations[k]`, and its
/// pivot is in the column of `states[k]`.
template <class Model>
inline constexpr auto pattern_of = Model::factor_pattern();

/// With `Unrolls`, each index is a `constant`, so that no table is read and an array can be
/// registers. A visitor that looks an index up must then be a template, and so a struct, since
/// NVRTC takes no generic lambda.
template <class Model, bool Unrolls>
class factor_pattern {
 public:
  static constexpr u32 size = sizeof(pattern_of<Model>.diagonal) / sizeof(u32);

#define CUBBY_DETAIL_LOOK_UP(name, array, shift, plus)                             \
  template <class Index>                                                           \
  static CUBBY_DETAIL_INLINE CUBBY_HD auto name([[maybe_unused]] Index i) {        \
    if constexpr (Unrolls) {                                                       \
      return constant<pattern_of<Model>.array[Index::value + (shift)] + (plus)>{}; \
    } else {                                                                       \
      return u32{tables().array[i + (shift)] + (plus)};                            \
    }                                                                              \
  }
  CUBBY_DETAIL_LOOK_UP(equation, equations, 0, 0U)
  CUBBY_DETAIL_LOOK_UP(state, states, 0, 0U)
  CUBBY_DETAIL_LOOK_UP(column, columns, 0, 0U)
  CUBBY_DETAIL_LOOK_UP(first, first, 0, 0U)
  CUBBY_DETAIL_LOOK_UP(diagonal, diagonal, 0, 0U)
  CUBBY_DETAIL_LOOK_UP(first_upper, diagonal, 0, 1U)
  CUBBY_DETAIL_LOOK_UP(end, first, 1, 0U)
#undef CUBBY_DETAIL_LOOK_UP

  /// Calls `visit(row)` for each, from the first or from the last.
  template <bool Backwards = false, class Visit>
  static CUBBY_DETAIL_INLINE CUBBY_HD void each_row(const Visit& visit) {
    if constexpr (Unrolls) {
      visit_rows<Backwards>(visit, std::make_integer_sequence<u32, size>{});
    } else {
      CUBBY_DETAIL_NO_UNROLL
      for (u32 i = 0; i < size; ++i) visit(Backwards ? size - 1 - i : i);
    }
  }

  /// Calls `visit(entry, column)` for the entries from `from` up to `to`.
  template <class From, class To, class Visit>
  static CUBBY_DETAIL_INLINE CUBBY_HD void each([[maybe_unused]] From from, [[maybe_unused]] To to,
                                                const Visit& visit) {
    if constexpr (Unrolls) {
      visit_entries<From::value>(visit, std::make_integer_sequence<u32, To::value - From::value>{});
    } else {
      CUBBY_DETAIL_UNROLL_4
      for (u32 entry = from; entry < to; ++entry) visit(entry, column(entry));
    }
  }

  /// Calls `visit(equation, state, entry)` for all.
  template <class Visit>
  static CUBBY_DETAIL_INLINE CUBBY_HD void each_entry(const Visit& visit) {
    each_row(row_visitor<Visit>{visit});
  }

 private:
  template <class Visit>
  struct entry_visitor {
    const Visit& visit;
    u32 equation;

    template <class Column>
    CUBBY_DETAIL_INLINE CUBBY_HD void operator()(u32 entry, Column j) const {
      visit(equation, state(j), entry);
    }
  };

  template <class Visit>
  struct row_visitor {
    const Visit& visit;

    template <class Row>
    CUBBY_DETAIL_INLINE CUBBY_HD void operator()(Row i) const {
      each(first(i), end(i), entry_visitor<Visit>{visit, equation(i)});
    }
  };

  /// A kernel can index only a copy of its own.
  static CUBBY_HD const auto& tables() {
    static constexpr auto copy = Model::factor_pattern();
    return copy;
  }

  /// A list in braces is evaluated in order, and may be longer than clang lets a fold expression
  /// be.
  template <std::size_t Count>
  static CUBBY_DETAIL_INLINE CUBBY_HD void in_order(const bool (&)[Count]) {}

  template <bool Backwards, class Visit, u32... Rows>
  static CUBBY_DETAIL_INLINE CUBBY_HD void visit_rows(const Visit& visit,
                                                      std::integer_sequence<u32, Rows...>) {
    in_order({true, (visit(constant<(Backwards ? size - 1 - Rows : Rows)>{}), true)...});
  }

  template <u32 From, class Visit, u32... Steps>
  static CUBBY_DETAIL_INLINE CUBBY_HD void visit_entries([[maybe_unused]] const Visit& visit,
                                                         std::integer_sequence<u32, Steps...>) {
    in_order({true, (visit(constant<From + Steps>{}, column(constant<From + Steps>{})), true)...});
  }
};

}  // namespace cubby::detail::model
