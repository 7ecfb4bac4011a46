// NumPy's .npy format, as far as arrays of labels need it.
#pragma once

#include "dtype.hpp"
#include "files.hpp"

/// Reads a file's labels in order, as integers in this machine's byte order.
class npy_reader {
 public:
  explicit npy_reader(const std::string& path);

  /// Booleans are read as uint8, and floats, which must be whole, as int64.
  [[nodiscard]] dtype type() const { return stored_.kind == 'f' ? dtype{'i', 8} : stored_; }
  [[nodiscard]] std::size_t size() const { return size_; }
  void read(void* labels, std::size_t count);

  /// The start of a file with this one's shape and order.
  [[nodiscard]] std::string header_for(dtype type) const;

 private:
  [[noreturn]] void fail(const std::string& why) const;
  std::string read_header();
  void read_stored(void* elements, std::size_t count);
  template <class Real>
  void read_floats(std::int64_t* labels, std::size_t count);

  example::input_file file_;
  dtype stored_{};
  bool big_endian_ = false;
  std::string order_;
  std::string shape_;
  std::size_t size_ = 0;
  std::size_t done_ = 0;
};
