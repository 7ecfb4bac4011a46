// The call sequence that evaluates J or M from coloured products, and detects an entry outside the
// pattern.
#pragma once

#include <cubby/core/detail/device/atomic.cuh>
#include <cubby/core/error.cuh>
#include <cubby/model/detail/call_sequences.cuh>

namespace cubby::detail::model {

/// A sparse matrix's entries, grouped by the colour of their columns, and by row within that.
struct colored_entries {
  struct entry {
    u32 row;
    u32 position;  // In the matrix's values.
  };

  const u32* column_colors;
  const u32* color_starts;
  const entry* entries;
  const std::int32_t* offsets;  // The pattern again, by row.
  const std::int32_t* columns;
  u32 colors;
  u32 nnz;
};

/// Columns of one colour share no row, so one product with their sum gives all their entries.
template <bool Jacobian>
struct matrix_values {
  colored_entries matrix;
  /// Optional: set to 1 + the index of a row that has an entry outside the pattern.
  u32* bad_row;

  [[nodiscard]] CUBBY_HD sequence_lengths lengths(const model_dimensions& size) const {
    return {Jacobian ? size.states : 0, 0, matrix.nnz};
  }

  template <class Evaluation>
  CUBBY_HD void operator()(const Evaluation& e) const {
    if constexpr (Jacobian) e.template evaluate<model_function::rhs>();
    // With a colour for each column, an entry outside the pattern shows in the products below.
    bool may_lack_entry = matrix.colors < e.size.states;
    for (u32 color = 0; color < matrix.colors; ++color) {
      multiply(e, [&](u32 i) { return matrix.column_colors[i] == color ? 1.0F : 0.0F; });
      const u32 first = matrix.color_starts[color];
      may_lack_entry |= scatter(e.work, e.size, matrix.entries + first,
                                matrix.color_starts[color + 1] - first, e.out);
    }
    const bool dense = matrix.nnz == u64{e.size.states} * e.size.states;
    if (bad_row != nullptr && may_lack_entry && !dense && (Jacobian || e.size.has_mass)) check(e);
  }

 private:
  template <class Evaluation, class Direction>
  static CUBBY_HD void multiply(const Evaluation& e, const Direction& direction) {
    e.work.each(e.size.states, [&](u32 i) { e.work.du[i] = direction(i); });
    if constexpr (Jacobian) {
      e.template differentiate<model_function::rhs>();
    } else {
      apply_mass(e);
    }
  }

  /// A pseudo-random weight in [1, 2), so that the columns of one colour cannot mask each other.
  static CUBBY_HD float weight(u32 column) {
    return copy_bits<float>(0x3f800000U | (column * 0x9e3779b9U) >> 9);
  }

  /// Compares a product with a random vector against what the values predict. Cancellation can also
  /// cause a mismatch, so each suspect row is confirmed by a product with only the columns outside
  /// its pattern.
  template <class Evaluation>
  CUBBY_HD void check(const Evaluation& e) const {
    constexpr int max_suspects = 4;
    u32 rows = e.size.states;
    // Unrolled, this would set the kernel's register count.
    CUBBY_DETAIL_NO_UNROLL
    for (int tried = 0; tried < max_suspects; ++tried) {
      multiply(e, [](u32 i) { return weight(i); });
      const u32 found = e.work.find_last(
          e.size.states, [&](u32 i) { return i < rows && differs(i, e.out, e.work.dresult[i]); });
      if (found == 0) return;
      const u32 row = rows = found - 1;
      multiply(e, [&](u32 i) { return has_entry(row, i) ? 0.0F : weight(i); });
      const auto is_reached = [&](u32 i) { return i == row && magnitude(e.work.dresult[i]) > 0; };
      if (e.work.find_last(e.size.states, is_reached) != 0) return atomic_store(bad_row, found);
    }
  }

  template <class T>
  static CUBBY_HD T magnitude(T value) {
    return value < 0 ? -value : value;
  }

  /// Whether `product` differs from this row's prediction. False if anything is not finite.
  template <class T>
  CUBBY_HD bool differs(u32 row, const T* values, T product) const {
    constexpr auto tolerance = static_cast<T>(sizeof(T) == 4 ? 1e-4 : 1e-10);
    T scale = magnitude(product);
    CUBBY_DETAIL_NO_UNROLL
    for (auto k = matrix.offsets[row]; k < matrix.offsets[row + 1]; ++k) {
      const T term = values[k] * weight(matrix.columns[k]);
      product -= term;
      scale += magnitude(term);
    }
    return magnitude(product) > tolerance * scale;
  }

  [[nodiscard]] CUBBY_HD bool has_entry(u32 row, u32 column) const {
    const auto wanted = static_cast<std::int32_t>(column);
    const auto end = matrix.offsets[row + 1];
    const auto k = partition_point(matrix.offsets[row], end,
                                   [&](auto i) { return matrix.columns[i] < wanted; });
    return k != end && matrix.columns[k] == wanted;
  }

  /// Stores one colour's entries. Returns whether a row with no entry of that colour may be
  /// nonzero.
  template <class T>
  static CUBBY_HD bool scatter(const large_workspace<T>& work, const model_dimensions&,
                               const colored_entries::entry* entries, u32 count, T* out) {
    work.each(count, [&](u32 i) { out[entries[i].position] = work.dresult[entries[i].row]; });
    return true;
  }

  /// Loops over the rows, because registers cannot be indexed at run time.
  template <class T>
  static CUBBY_HD bool scatter(const small_workspace<T>& work, const model_dimensions& size,
                               const colored_entries::entry* entries, u32 count, T* out) {
    u32 next = 0;
    bool has_extra = false;
    work.each(size.states, [&](u32 row) {
      if (next < count && entries[next].row == row) {
        out[entries[next++].position] = work.dresult[row];
      } else {
        has_extra |= work.dresult[row] != 0;
      }
    });
    return has_extra;
  }
};

/// Throws if a `matrix_values` has set `bad_row`, and clears it.
inline void check_pattern(const char* call, const char* matrix, u32& bad_row) {
  const u32 found = atomic_load(&bad_row);
  if (found == 0) return;
  atomic_store(&bad_row, 0);
  throw invalid_argument(message(call, ": row ", found - 1, " of ", matrix,
                                 " has an entry outside its pattern; list every entry that can be "
                                 "nonzero, including those in branches that detect did not take"));
}

}  // namespace cubby::detail::model
