/// What a Matrix Market file declares, and the options for reading and writing one.
#pragma once

#include <cstddef>
#include <cstdint>

namespace cubby {

/// The words of a file's banner.
enum class market_format : std::uint8_t { coordinate, array };
enum class market_field : std::uint8_t { real, integer, complex, pattern };
enum class market_symmetry : std::uint8_t { general, symmetric, skew_symmetric, hermitian };

/// A file's banner and size line.
struct market_header {
  market_format format = market_format::coordinate;
  market_field field = market_field::real;
  market_symmetry symmetry = market_symmetry::general;
  std::size_t rows = 0;
  std::size_t cols = 0;
  /// The entries that the file lists, before symmetry is expanded.
  std::size_t entries = 0;
};

/// For `read_matrix_market` and `parse_matrix_market`.
struct market_read_options {
  /// A header that claims more is refused with `capacity_error` before anything is allocated.
  std::size_t max_dimension = std::size_t{1} << 28;
  std::size_t max_entries = std::size_t{1} << 34;
  /// 0 means one for each core.
  std::size_t threads = 0;
};

/// For `write_matrix_market`.
struct market_write_options {
  /// An array lists every element, zeros included.
  market_format format = market_format::coordinate;
  /// Anything but `general` writes one triangle, after checking that the matrix has the symmetry.
  market_symmetry symmetry = market_symmetry::general;
  /// Writes positions without values. Coordinate format only.
  bool pattern_only = false;
  /// 0 means one for each core.
  std::size_t threads = 0;
};

}  // namespace cubby
