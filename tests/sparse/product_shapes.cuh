// Operands that reach each method of a product, and a plain product to compare with.
#pragma once

#include "sparse/reference.cuh"

namespace test {

/// Each entry is the sum of its products in the order of A's row, so the bits must match.
template <class T>
reference<T> product_of(const reference<T>& a, const reference<T>& b) {
  reference<T> c{b.cols, decltype(c.rows)(a.rows.size())};
  for (std::size_t row = 0; row < a.rows.size(); ++row) {
    for (const auto& [middle, x] : a.rows[row]) {
      for (const auto& [column, y] : b.rows[middle]) {
        const auto [entry, is_new] = c.rows[row].emplace(column, x * y);
        if (!is_new) entry->second += x * y;
      }
    }
  }
  return c;
}

/// A row has up to `length(row)` entries, whose sums show the order that they were added in.
inline reference<double> random_matrix(std::size_t rows, std::size_t cols, u32 seed,
                                       const std::function<std::size_t(std::size_t)>& length) {
  std::mt19937_64 random(seed);
  const std::vector<double> values = inexact_values(997, seed);
  reference<double> out{cols, decltype(out.rows)(rows)};
  for (std::size_t row = 0; row < rows && cols != 0; ++row) {
    for (std::size_t k = 0, count = length(row); k < count; ++k)
      out.rows[row][static_cast<long>(count >= cols ? k % cols : random() % cols)] =
          values[random() % values.size()];
  }
  return out;
}

inline reference<double> random_matrix(std::size_t rows, std::size_t cols, u32 seed,
                                       std::size_t most) {
  return random_matrix(rows, cols, seed, [=](std::size_t row) {
    return cubby::detail::mix(u64{row + seed}) % (most + 1);
  });
}

inline reference<double> band_matrix(std::size_t size, long reach, u32 seed = 1) {
  const std::vector<double> values = inexact_values(997, seed);
  reference<double> out{size, decltype(out.rows)(size)};
  for (long row = 0; row < static_cast<long>(size); ++row) {
    for (long column = std::max(row - reach, 0L); column <= std::min<long>(row + reach, size - 1);
         ++column)
      out.rows[row][column] = values[(31 * row + column) % values.size()];
  }
  return out;
}

struct product_shape {
  const char* name;
  reference<double> a;
  reference<double> b;
};

inline constexpr u32 product_shapes = 17;

inline product_shape make_product_shape(u32 number, u32 seed) {
  const auto of = [&](std::size_t rows, std::size_t cols, const auto& lengths) {
    return random_matrix(rows, cols, ++seed, lengths);
  };
  const auto skewed = [](std::size_t longest) -> std::function<std::size_t(std::size_t)> {
    return [=](std::size_t row) { return longest / (1 + cubby::detail::mix(u64{row + 1}) % 150); };
  };
  const auto one_long = [](std::size_t length) -> std::function<std::size_t(std::size_t)> {
    return [=](std::size_t row) { return row % 1500 == 7 ? length : row % 4; };
  };
  switch (number) {
    case 0:
      return {"short rows", of(3000, 2000, 9), of(2000, 2500, 3)};
    case 1:
      return {"teams of 8", of(1000, 700, 20), of(700, 900, 14)};
    case 2:
      return {"teams of 16", of(500, 300, 9), of(300, 5000, 26)};
    case 3:
      return {"rows of B that are longer than a warp", of(200, 90, 9), of(90, 400, 170)};
    case 4:
      return {"bands", band_matrix(700, 13), band_matrix(700, 20)};
    case 5:
      return {"skewed rows", of(300, 300, skewed(200)), of(300, 9000, skewed(4000))};
    case 6:
      return {"several windows of a bitmap", of(40, 300, skewed(290)), of(300, 800'000, 400)};
    case 7:
      return {"wide rows", of(90, 200, 40), of(200, 30'000'000, 160)};
    case 8:
      return {"a dense row", of(3000, 3000, one_long(3000)), of(3000, 3000, 9)};
    case 9:
      return {"a dense row and column", of(2000, 5000, one_long(5000)),
              of(3, 5000, [](std::size_t row) { return 5000 >> 4 * row; }).transposed()};
    case 10:
      return {"too many dense rows to sort", of(12, 2000, [](std::size_t) { return 2000; }),
              of(2000, 600, 9)};
    case 11:
      return {"mostly empty rows",
              of(9000, 50, [](std::size_t row) { return row % 2999 == 1 ? 9 : 0; }), of(50, 70, 5)};
    case 12:
      return {"no products", of(50, 1, 1), of(1, 9, 0)};
    case 13:
      return {"many short rows, which are merged", band_matrix(33'000, 1), band_matrix(33'000, 2)};
    case 14:
      return {"merges of scattered rows, among longer ones", of(34'000, 3000, one_long(70)),
              of(3000, 90'000, one_long(2100))};
    case 15:
      return {"merges by several lanes", of(9000, 400, 30), of(400, 60, 2)};
    default:
      return {"no inner dimension", of(3, 0, 0), of(0, 4, 0)};
  }
}

}  // namespace test
