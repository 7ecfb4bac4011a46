// Formats a matrix in parallel pieces, with the fewest digits that read back exactly.
#pragma once

#include <cubby/core/detail/io/file.cuh>
#include <cubby/core/detail/runtime/executor.cuh>
#include <cubby/sparse/detail/market/header.cuh>
#include <cubby/sparse/detail/validate.cuh>

namespace cubby::detail::sparse::market {

template <class T, class Index, class Offset>
class writer {
  static constexpr std::size_t piece_lines = 1 << 16;

 public:
  writer(const call<host_space>& call, const csr_view<const T, Index, host_space, Offset>& matrix,
         const market_write_options& options)
      : call_(call),
        matrix_(pattern_of(matrix)),
        values_(matrix.values().data()),
        cols_(matrix.cols()),
        options_(options) {
    if (options.pattern_only && is_array()) call.fail("an array cannot be a pattern");
    const bool searches = is_array() || has_symmetry();
    check_contents(call, "the matrix", matrix,
                   searches ? column_order::ascending : column_order::any, nullptr);
    if (has_symmetry()) check_symmetry();
  }

  void write(const std::string& path) const {
    const std::size_t items = is_array()
                                  ? checked_bytes(static_cast<std::size_t>(matrix_.rows), cols_)
                                  : static_cast<std::size_t>(matrix_.nnz);
    executor workers(options_.threads == 0 ? available_threads() : options_.threads);
    file_writer file(path);
    file.write(header_text());
    std::vector<std::string> texts(4 * workers.threads());
    for (std::size_t done = 0; done < items; done += texts.size() * piece_lines) {
      const std::size_t pieces = min(ceil_div(items - done, piece_lines), texts.size());
      workers.for_each_task(pieces, [&](std::size_t piece, std::size_t) {
        const std::size_t first = done + piece * piece_lines;
        const auto last = static_cast<i64>(min(first + piece_lines, items));
        texts[piece] = is_array() ? array_text(static_cast<i64>(first), last)
                                  : coordinate_text(static_cast<i64>(first), last);
      });
      for (std::size_t piece = 0; piece < pieces; ++piece) file.write(texts[piece]);
    }
    file.commit();
  }

 private:
  [[nodiscard]] bool is_array() const { return options_.format == market_format::array; }
  [[nodiscard]] bool has_symmetry() const { return options_.symmetry != market_symmetry::general; }
  [[nodiscard]] i64 column(i64 entry) const { return static_cast<i64>(matrix_.column(entry)); }
  [[nodiscard]] bool is_listed(i64 row, i64 col) const { return !has_symmetry() || row >= col; }

  [[nodiscard]] const T* find(i64 row, i64 col) const {
    const Index* end = matrix_.columns + matrix_.start(row + 1);
    const Index* at =
        std::lower_bound(matrix_.columns + matrix_.start(row), end, col + matrix_.base);
    return at != end && *at == col + matrix_.base ? values_ + (at - matrix_.columns) : nullptr;
  }

  static bool same(const T& a, const T& b) {
    const auto equal = [](auto x, auto y) { return x == y || (x != x && y != y); };
    if constexpr (is_complex<T>) {
      return equal(to_compute(a).re, to_compute(b).re) && equal(to_compute(a).im, to_compute(b).im);
    } else {
      return equal(to_compute(a), to_compute(b));
    }
  }

  void check_symmetry() const {
    const char* name = symmetry_names[static_cast<int>(options_.symmetry)];
    if (static_cast<std::size_t>(matrix_.rows) != cols_)
      call_.fail("a ", name, " matrix must be square");
    const bool is_skew = options_.symmetry == market_symmetry::skew_symmetric;
    for_each_entry(call_, matrix_, [&](i64 row, i64 entry) {
      const T* mirror = find(column(entry), row);
      const T value = options_.pattern_only ? one<T>() : values_[entry];
      const bool matches =
          mirror != nullptr && (!is_skew || can_negate(value)) &&
          same(options_.pattern_only ? value : *mirror, mirrored(value, options_.symmetry));
      if (!matches) call_.fail("the matrix is not ", name, " at (", row, ", ", column(entry), ")");
    });
  }

  [[nodiscard]] std::string header_text() const {
    const market_field field = options_.pattern_only   ? market_field::pattern
                               : is_complex<T>         ? market_field::complex
                               : std::is_integral_v<T> ? market_field::integer
                                                       : market_field::real;
    std::string text = message(
        "%%MatrixMarket matrix ", format_names[static_cast<int>(options_.format)], " ",
        field_names[static_cast<int>(field)], " ",
        symmetry_names[static_cast<int>(options_.symmetry)], "\n", matrix_.rows, " ", cols_);
    if (is_array()) return text + "\n";
    i64 listed = has_symmetry() ? 0 : matrix_.nnz;
    for (i64 row = 0; has_symmetry() && row < matrix_.rows; ++row) {
      for (i64 i = matrix_.start(row); i < matrix_.start(row + 1); ++i)
        listed += is_listed(row, column(i)) ? 1 : 0;
    }
    return message(text, " ", listed, "\n");
  }

  template <class Number>
  static void put(std::string& text, Number number) {
    char digits[40];
    text.append(digits, std::to_chars(digits, digits + sizeof digits, number).ptr) += ' ';
  }

  void put_value(std::string& text, const T& value) const {
    if constexpr (is_complex<T>) {
      put(text, to_compute(value).re);
      put(text, to_compute(value).im);
    } else if constexpr (is_half<T>) {
      put(text, to_compute(value));
    } else {
      put(text, value);
    }
  }

  [[nodiscard]] std::string coordinate_text(i64 first, i64 last) const {
    std::string text;
    for (i64 entry = first, row = matrix_.row_of(first, 0, matrix_.rows - 1); entry < last;
         ++entry) {
      while (matrix_.start(row + 1) <= entry) ++row;
      if (!is_listed(row, column(entry))) continue;
      put(text, row + 1);
      put(text, column(entry) + 1);
      if (!options_.pattern_only) put_value(text, values_[entry]);
      text.back() = '\n';
    }
    return text;
  }

  /// Positions count down the columns.
  [[nodiscard]] std::string array_text(i64 first, i64 last) const {
    std::string text;
    for (i64 position = first; position < last; ++position) {
      const i64 row = position % matrix_.rows;
      const i64 col = position / matrix_.rows;
      if (!is_listed(row, col) ||
          (row == col && options_.symmetry == market_symmetry::skew_symmetric))
        continue;
      const T* value = find(row, col);
      put_value(text, value != nullptr ? *value : from_compute<T>({}));
      text.back() = '\n';
    }
    return text;
  }

  const call<host_space>& call_;
  pattern<Index, Offset> matrix_;
  const T* values_;
  std::size_t cols_;
  market_write_options options_;
};

}  // namespace cubby::detail::sparse::market
