// A plain sparse matrix to compare with, and awkward patterns to fill it.
#pragma once

#include <array>
#include <map>

#include <cubby/sparse/geam.cuh>

#include "support/test.cuh"

namespace test {

template <class T>
struct reference {
  std::size_t cols;
  std::vector<std::map<long, T>> rows;

  [[nodiscard]] reference transposed() const {
    reference result{rows.size(), std::vector<std::map<long, T>>(cols)};
    for (std::size_t row = 0; row < rows.size(); ++row) {
      for (const auto& [column, value] : rows[row])
        result.rows[column][static_cast<long>(row)] = value;
    }
    return result;
  }

  friend bool operator==(const reference& a, const reference& b) {
    return a.cols == b.cols && a.rows == b.rows;
  }
};

template <class T>
reference<T> scaled_sum(T alpha, const reference<T>& a, T beta, const reference<T>& b) {
  reference<T> sum = a;
  for (std::size_t row = 0; row < a.rows.size(); ++row) {
    for (auto& entry : sum.rows[row]) entry.second = alpha * entry.second;
    for (const auto& [column, value] : b.rows[row]) sum.rows[row][column] += beta * value;
  }
  return sum;
}

/// `convert` turns a reference value into a `Matrix`'s.
template <class Matrix, class Space, class T, class Convert>
Matrix upload(const context<Space>& on, const reference<T>& source, const Convert& convert) {
  std::vector<typename Matrix::offset_type> offsets{0};
  std::vector<typename Matrix::index_type> columns;
  std::vector<typename Matrix::value_type> values;
  for (const auto& row : source.rows) {
    for (const auto& [column, value] : row) {
      columns.push_back(column);
      values.push_back(convert(value));
    }
    offsets.push_back(columns.size());
  }
  return Matrix(source.rows.size(), source.cols, offsets, columns, values, on.stream);
}

template <class Space, class T>
cubby::csr_matrix<T, int, Space> upload(const context<Space>& on, const reference<T>& source) {
  return upload<cubby::csr_matrix<T, int, Space>>(on, source, [](const T& value) { return value; });
}

/// Compares all three arrays, so the order within rows counts too.
template <class Space, class Matrix, class Expected>
comparison same_matrix(const context<Space>& on, const Matrix& actual, const Expected& expected) {
  return equal(actual.rows(), expected.rows()).in("rows") &&
         equal(actual.cols(), expected.cols()).in("cols") &&
         equal(on.get(actual.row_offsets()), on.get(expected.row_offsets())).in("row_offsets") &&
         equal(on.get(actual.column_indices()), on.get(expected.column_indices()))
             .in("column_indices") &&
         same(on.get(actual.values()), on.get(expected.values())).in("values");
}

template <class Space, class Matrix, class T>
comparison matches(const context<Space>& on, const Matrix& actual, const reference<T>& expected) {
  return same_matrix(on, actual, upload(on, expected));
}

/// Two matrices of one shape. Values are small positive whole numbers, so arithmetic is exact.
template <class T = double>
std::pair<reference<T>, reference<T>> awkward_pair(u32 seed) {
  std::mt19937 random(seed);
  const std::size_t rows = std::array{1, 7, 900, 9000}[seed % 4] + random() % 3;
  const std::size_t cols = std::array{20'000, 50, 3000}[seed % 3];
  const u32 shared_percent = std::array{0, 100, 50, 97, 10}[seed % 5];
  const std::size_t huge_row = random() % rows;
  reference<T> a{cols, std::vector<std::map<long, T>>(rows)};
  reference<T> b = a;
  const auto value = [&] { return static_cast<T>(1 + random() % 9); };
  for (std::size_t row = 0; row < rows; ++row) {
    if (random() % 3000 == 0) row = std::min(row + random() % 7000, rows - 1);  // A long empty run.
    for (std::size_t k = row == huge_row ? cols : random() % 12; k > 0; --k) {
      const auto column = static_cast<long>(random() % cols);
      const bool shared = random() % 100 < shared_percent;
      const bool left = seed % 7 == 6 || random() % 2 == 0;
      if (shared || left) a.rows[row][column] = value();
      if (shared || !left) b.rows[row][column] = value();
    }
  }
  return {a, b};
}

/// A pair whose rows are nearly all empty.
inline std::pair<reference<double>, reference<double>> hollow_pair(u32 seed) {
  std::mt19937 random(seed);
  reference<double> a{40, std::vector<std::map<long, double>>(12'000)};
  reference<double> b = a;
  for (std::size_t row = 0; row < a.rows.size(); row += 1 + random() % (20 << seed % 4)) {
    for (std::size_t k = random() % 12; k > 0; --k)
      (random() % 2 == 0 ? a : b).rows[row][static_cast<long>(random() % 12)] =
          1.0 + static_cast<double>(random() % 9);
  }
  return {a, b};
}

/// Values of very different sizes, whose sums show the order that they were added in.
inline std::vector<double> inexact_values(std::size_t count, u32 seed) {
  std::mt19937 random(seed);
  std::vector<double> values(count);
  for (double& value : values)
    value = (random() % 2 == 0 ? 1.0 : -1.0) / (1 + static_cast<double>(random() >> random() % 32));
  return values;
}

}  // namespace test
