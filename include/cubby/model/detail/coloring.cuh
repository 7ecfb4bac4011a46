// Sparsity patterns: column colouring for compressed Jacobians, and detection from products.
#pragma once

#include <algorithm>
#include <limits>
#include <vector>

#include <cubby/core/detail/device/floats.cuh>
#include <cubby/core/detail/parallel/host_partition.cuh>
#include <cubby/core/error.cuh>
#include <cubby/model/detail/matrix_values.cuh>

namespace cubby::detail::model {

/// A CSR pattern on the host, with ascending columns in each row.
struct csr_pattern {
  std::vector<std::int32_t> offsets{0};
  std::vector<std::int32_t> columns;

  [[nodiscard]] std::size_t rows() const { return offsets.size() - 1; }

  void end_row() {
    if (columns.size() > max_value<std::int32_t>) {
      throw capacity_error("cubby: a model's matrix has more than 2^31 - 1 entries");
    }
    offsets.push_back(static_cast<std::int32_t>(columns.size()));
  }

  /// Calls `visit(row, position)`.
  template <class Visit>
  void for_each_entry(const Visit& visit) const {
    for (u32 row = 0; row < rows(); ++row) {
      for (auto k = offsets[row]; k < offsets[row + 1]; ++k) visit(row, static_cast<u32>(k));
    }
  }
};

/// A pattern's entries in the order of `group_of(column)`, and of their rows within a group.
struct grouped_entries {
  template <class GroupOf>
  grouped_entries(const csr_pattern& pattern, std::size_t groups, const GroupOf& group_of)
      : starts(groups + 1), entries(pattern.columns.size()) {
    const auto each_entry = [&](const auto& visit) {
      pattern.for_each_entry([&](u32 row, u32 k) {
        visit(group_of(pattern.columns[k]), colored_entries::entry{row, k});
      });
    };
    partition_serially(starts.data() + 1, groups, 0, each_entry,
                       [&](colored_entries::entry entry, u32 to) { entries[to] = entry; });
  }

  std::vector<u32> starts;
  std::vector<colored_entries::entry> entries;
};

/// Greedy distance-2 colouring: each column takes the lowest colour that no earlier column sharing
/// a row with it has. With m such columns its colour is at most m, which is 6 in a 5-point stencil.
inline std::vector<u32> color_columns(const csr_pattern& pattern, std::size_t columns) {
  const grouped_entries by_column(pattern, columns, [](std::int32_t column) { return column; });
  std::vector<u32> colors(columns);
  std::vector<u32> forbidden_for(columns + 1, max_value<u32>);
  for (u32 column = 0; column < columns; ++column) {
    for (u32 i = by_column.starts[column]; i < by_column.starts[column + 1]; ++i) {
      const auto [row, position] = by_column.entries[i];
      for (auto k = static_cast<u32>(pattern.offsets[row]); k < position; ++k) {
        forbidden_for[colors[pattern.columns[k]]] = column;
      }
    }
    while (forbidden_for[colors[column]] == column) ++colors[column];
  }
  return colors;
}

struct colored_pattern {
  colored_pattern(csr_pattern given, std::size_t columns)
      : csr(std::move(given)),
        column_colors(color_columns(csr, columns)),
        colors(*std::max_element(column_colors.begin(), column_colors.end()) + 1),
        by_color(csr, colors, [&](std::int32_t column) { return column_colors[column]; }) {}

  [[nodiscard]] colored_entries view() const {
    return {column_colors.data(),
            by_color.starts.data(),
            by_color.entries.data(),
            csr.offsets.data(),
            csr.columns.data(),
            colors,
            static_cast<u32>(csr.columns.size())};
  }

  csr_pattern csr;
  std::vector<u32> column_colors;
  u32 colors;
  grouped_entries by_color;
};

/// Detects the sparsity pattern of the square matrix that `multiply(v, out)` applies, by NaN
/// propagation: a NaN in v reaches every row that uses it, even through a factor that happens to be
/// zero.
///
/// Starts from one block of all the columns, and halves the blocks until they are single columns.
/// Blocks of one colour are probed together, so a sparse matrix takes O(colours log n) products.
template <class T, class Multiply>
csr_pattern detect_pattern(std::size_t size, const Multiply& multiply) {
  csr_pattern blocks;
  for (std::size_t row = 0; row < size; ++row) {
    blocks.columns.push_back(0);
    blocks.end_row();
  }
  std::vector<T> v(size);
  std::vector<T> product(size);
  for (int shift = max(bit_width(size - 1), 1); shift > 0; --shift) {
    const colored_pattern coarse(std::move(blocks), ((size - 1) >> shift) + 1);
    std::vector<u8> halves(coarse.csr.columns.size());
    for (u32 probe = 0; probe < 2 * coarse.colors; ++probe) {
      const u32 color = probe / 2;
      const u32 half = probe % 2;
      for (std::size_t j = 0; j < size; ++j) {
        const bool probed =
            coarse.column_colors[j >> shift] == color && (j >> (shift - 1)) % 2 == half;
        v[j] = probed ? std::numeric_limits<T>::quiet_NaN() : 0;
      }
      multiply(v, product);
      for (u32 i = coarse.by_color.starts[color]; i < coarse.by_color.starts[color + 1]; ++i) {
        const auto [row, position] = coarse.by_color.entries[i];
        if (is_nan(product[row])) halves[position] |= 1 << half;
      }
    }
    blocks = {};
    for (std::size_t row = 0; row < size; ++row) {
      for (auto k = coarse.csr.offsets[row]; k < coarse.csr.offsets[row + 1]; ++k) {
        for (int half = 0; half < 2; ++half) {
          if ((halves[k] >> half) % 2 == 1)
            blocks.columns.push_back(2 * coarse.csr.columns[k] + half);
        }
      }
      blocks.end_row();
    }
  }
  return blocks;
}

/// `detect_pattern`, after making sure that the matrix itself gives no NaN.
template <class T, class Multiply>
csr_pattern checked_pattern(const char* matrix, std::size_t size, const Multiply& multiply) {
  std::vector<T> product(size);
  multiply(std::vector<T>(size), product);
  const auto bad = std::find_if(product.begin(), product.end(), is_nan<T>);
  if (bad == product.end()) return detect_pattern<T>(size, multiply);
  throw invalid_argument(message("cubby: row ", bad - product.begin(), " of ", matrix,
                                 " is not finite here, so its pattern cannot be detected"));
}

/// What a `model_sparsity` holds.
struct model_patterns {
  colored_pattern jacobian;
  colored_pattern mass;
};

using coordinates = std::vector<std::pair<std::size_t, std::size_t>>;

template <class... Parts>
[[noreturn]] void fail_sparsity(const Parts&... parts) {
  throw invalid_argument(message("cubby::model_sparsity: ", parts...));
}

inline coordinates mass_or_identity(const model_dimensions& size, const coordinates& given) {
  if (size.has_mass && given.empty())
    fail_sparsity("the model has a mass matrix, but mass is empty");
  if (size.has_mass) return given;
  coordinates diagonal;
  for (std::size_t i = 0; i < size.states; ++i) diagonal.emplace_back(i, i);
  return diagonal;
}

inline csr_pattern to_csr_pattern(const char* what, std::size_t states, coordinates sorted) {
  if (states == 0 || states > max_value<std::int32_t>) {
    fail_sparsity("the states must number from 1 to 2^31 - 1, not ", states);
  }
  for (const auto& [row, column] : sorted) {
    if (row < states && column < states) continue;
    fail_sparsity(what, " has the entry (", row, ", ", column, "), but there are ", states,
                  " states");
  }
  std::sort(sorted.begin(), sorted.end());
  sorted.erase(std::unique(sorted.begin(), sorted.end()), sorted.end());
  csr_pattern csr;
  for (auto entry = sorted.begin(); csr.rows() < states; csr.end_row()) {
    for (; entry != sorted.end() && entry->first == csr.rows(); ++entry) {
      csr.columns.push_back(static_cast<std::int32_t>(entry->second));
    }
  }
  return csr;
}

}  // namespace cubby::detail::model
