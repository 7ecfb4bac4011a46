/// The file handling behind the Matrix Market calls, for a program's files of other formats.
#pragma once

#include <cubby/core/detail/io/file.cuh>

namespace cubby {

/// Writes a file as `write_matrix_market` does. A regular file appears, or replaces an earlier one,
/// only on `commit`. A pipe, a device or a descriptor such as /dev/stdout is written directly.
class output_file {
 public:
  /// @throws io_error If `path` cannot be written, or is the name of a compressed file.
  explicit output_file(const std::string& path) : writer_(path) {}

  /// Appends `count` bytes, or throws `io_error`.
  void write(const void* bytes, std::size_t count) {
    writer_.write({static_cast<const char*>(bytes), count});
  }

  /// Syncs the file to the disk and closes it, or throws `io_error`. No call may follow.
  void commit() { writer_.commit(); }

 private:
  detail::file_writer writer_;
};

/// Returns a text file's `bytes` without a byte order mark or a DOS end-of-file byte. If the mark
/// says UTF-16, they are first converted to UTF-8.
///
/// @throws parse_error For invalid UTF-16. The message calls the file `name`.
[[nodiscard]] inline std::string decode_text(std::string_view name, std::string_view bytes) {
  std::string storage;
  return std::string(detail::to_utf8(name, bytes, storage));
}

}  // namespace cubby
