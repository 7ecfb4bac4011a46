/// The exceptions that cubby throws.
#pragma once

#include <stdexcept>
#include <string>
#include <string_view>

#include <cubby/core/detail/device/bits.cuh>
#include <cubby/core/detail/stream_ref.cuh>

namespace cubby {

/// The base of cubby's exceptions. A little bookkeeping comes from `operator new`, whose failure is
/// `std::bad_alloc` and also changes nothing. The library never prints.
class error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A wrong shape, length, value, memory space or stream. Nothing was changed.
class invalid_argument : public error {
 public:
  using error::error;
};

/// An allocation failed. Nothing was changed.
class out_of_memory : public error {
 public:
  using error::error;
};

/// A result does not fit the room, the index type or the limit that it was given.
///
/// A container's next plain call also throws it, once, with the number of keys or rows that a
/// kernel or an `_async` call has dropped. `clear_async` does not cancel that. A call that writes
/// the size that it needed to a range, as the joins and `retrieve_all_async` do, causes no such
/// error.
class capacity_error : public error {
 public:
  using error::error;
};

/// The call cannot be captured in a CUDA graph. The capture is still valid.
class capture_error : public error {
 public:
  using error::error;
};

/// A file could not be opened, read or written.
class io_error : public error {
 public:
  using error::error;
};

/// A file's contents are malformed or ambiguous.
class parse_error : public io_error {
 public:
  parse_error(const std::string& what, std::size_t line) : io_error(what), line_(line) {}

  /// The line at fault, counted from 1.
  [[nodiscard]] std::size_t line() const noexcept { return line_; }

 private:
  std::size_t line_;
};

/// A CUDA call or a kernel failed.
class cuda_error : public error {
 public:
  cuda_error(const std::string& what, cudaError_t code) : error(what), code_(code) {}

  /// The status that CUDA returned.
  [[nodiscard]] cudaError_t code() const noexcept { return code_; }

 private:
  cudaError_t code_;
};

/// A device-space call was made on a machine with no usable GPU or driver.
class no_device : public cuda_error {
 public:
  using cuda_error::cuda_error;
};

namespace detail {

template <class T>
void append_text(std::string& text, const T& part) {
  if constexpr (std::is_enum_v<T>) {
    text += std::to_string(static_cast<std::underlying_type_t<T>>(part));
  } else if constexpr (std::is_arithmetic_v<T>) {
    text += std::to_string(part);
  } else {
    text += std::string_view(part);
  }
}

/// Joins strings and numbers.
template <class... Parts>
std::string message(const Parts&... parts) {
  std::string text;
  (append_text(text, parts), ...);
  return text;
}

/// Clears a failure that cubby has dealt with, so that the user's next check does not see it.
inline cudaError_t clear_error(cudaError_t status) noexcept {
  if (status != cudaSuccess) static_cast<void>(cudaGetLastError());
  return status;
}

[[noreturn]] inline void throw_cuda_error(cudaError_t status, const char* what) {
  const std::string cause =
      message(cudaGetErrorString(status), " (", cudaGetErrorName(status), ")");
  switch (status) {
    case cudaErrorInsufficientDriver:
    case cudaErrorNoDevice:
    case cudaErrorStubLibrary:
      throw no_device(message("cubby: no usable GPU or driver: ", cause), status);
    case cudaErrorMemoryAllocation:
      throw out_of_memory(message("cubby: ", what, " failed: ", cause));
    default:
      throw cuda_error(message("cubby: ", what, " failed: ", cause), status);
  }
}

inline void check(cudaError_t status, const char* what) {
  if (clear_error(status) != cudaSuccess) throw_cuda_error(status, what);
}

/// `count * size`, for the size of an allocation.
inline std::size_t checked_bytes(std::size_t count, std::size_t size) {
  constexpr std::size_t limit = std::size_t{1} << 56;  // Leaves room to add and round sizes.
  if (size != 0 && count > limit / size) {
    throw out_of_memory(message("cubby: cannot allocate ", count, " items of ", size, " bytes"));
  }
  return count * size;
}

}  // namespace detail
}  // namespace cubby
