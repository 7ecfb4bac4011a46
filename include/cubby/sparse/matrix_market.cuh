/// Matrix Market files.
#pragma once

#include <cubby/sparse/detail/dispatch/matrix_market.cuh>
#include <cubby/sparse/detail/market/writer.cuh>
#include <cubby/sparse/matrix.cuh>

namespace cubby {

/// Reads a file or a pipe into a canonical host matrix. Symmetry is expanded, duplicates are
/// summed, a pattern's entries are 1, an array's zeros are left out, and a vector is one column.
///
/// An array's -0 is kept. The fields `float` and `double` are read as `real`, and
/// `unsigned-integer` as `integer`. Under any locale, a file may have a BOM, UTF-16, any line ends,
/// either letter case, blank lines, tabs, comments, and numbers such as `1.5D+03`.
///
/// @throws io_error If it cannot be opened or read.
/// @throws parse_error If it is malformed or compressed, or has a value or a sum of duplicates that
///     `T` cannot hold, such as a complex value or a fraction. Also if a symmetric file has both
///     (i, j) and (j, i), or a skew-symmetric one has a non-zero diagonal. Also for over 2^20 rows,
///     no entries and no line end after the size line, since that file may have been cut short. The
///     error has the line and the cause.
/// @throws capacity_error If the matrix passes a limit in `options`, or does not fit `Index` or
///     `Offset`.
template <class T, class Index = std::int32_t, class Offset = Index>
[[nodiscard]] host_csr_matrix<T, Index, Offset> read_matrix_market(
    const std::string& path, const market_read_options& options = {}) {
  return detail::sparse::parse_market<T, Index, Offset>(path, detail::file_contents(path).bytes(),
                                                        options);
}

/// `read_matrix_market` for a file's contents that are already in memory.
template <class T, class Index = std::int32_t, class Offset = Index>
[[nodiscard]] host_csr_matrix<T, Index, Offset> parse_matrix_market(
    std::string_view text, const market_read_options& options = {}) {
  return detail::sparse::parse_market<T, Index, Offset>("the text", text, options);
}

/// Reads only what a file declares, for instance to choose a value type. This uses up a pipe, so
/// read one into memory and call `parse_matrix_market_header` instead.
///
/// @throws io_error If it cannot be opened or read.
/// @throws parse_error If its banner or its size line is malformed.
[[nodiscard]] inline market_header read_matrix_market_header(const std::string& path) {
  return detail::sparse::parse_market_header(path, detail::file_contents(path).bytes());
}

/// `read_matrix_market_header` for a file's contents that are already in memory.
[[nodiscard]] inline market_header parse_matrix_market_header(std::string_view text) {
  return detail::sparse::parse_market_header("the text", text);
}

/// Writes a matrix with the fewest digits that read back exactly, NaN payloads aside. An existing
/// file is replaced only once the new one is complete, and symbolic links to it stay. The file and
/// its folder are synced to the disk before the call returns. A pipe, a device or a descriptor such
/// as /dev/stdout is written directly.
///
/// @param matrix A `csr_matrix` or a `csr_view` in the host space.
/// @throws io_error If the file cannot be written, or has the name of a compressed one, such as
///     c.mtx.gz.
/// @throws invalid_matrix If the matrix is malformed. To write an array or one triangle, it must
///     also be canonical.
/// @throws invalid_argument If it lacks the symmetry in `options`, or they ask for an array that is
///     a pattern.
template <class Matrix>
void write_matrix_market(const std::string& path, const Matrix& matrix,
                         const market_write_options& options = {}) {
  static_assert(!detail::is_device<typename Matrix::space_type>,
                "cubby: write_matrix_market takes a host matrix; call to_host first");
  const detail::call<host_space> call("cubby::write_matrix_market", detail::any_device,
                                      cudaStream_t{});
  detail::sparse::market::writer(call, detail::sparse::checked_view(call, "the matrix", matrix),
                                 options)
      .write(path);
}

}  // namespace cubby
