/// Columns whose types are known only at run time, such as a dataframe's.
#pragma once

#include <cubby/core/buffer.cuh>

namespace cubby {

/// The type of a column's elements.
enum class data_type : std::uint8_t {
  boolean,  ///< A byte that is 0 or 1.
  int8,
  int16,
  int32,
  int64,
  uint8,
  uint16,
  uint32,
  uint64,
  float8_e4m3,
  float8_e5m2,
  float16,
  bfloat16,
  float32,
  float64,
  time,          ///< An `int64` that counts any unit. Its lowest value is NaT, as in NumPy.
  string,        ///< Bytes, with offsets of 32 bits.
  large_string,  ///< Bytes, with offsets of 64 bits.
};

/// The values that count as nulls, beside those that a validity mask clears.
enum class null_marker : std::uint8_t {
  none,
  nan,       ///< NaN among floats and NaT among times, as in pandas.
  negative,  ///< Any negative integer, as among a dictionary's codes.
};

/// A column in Arrow's layout, in memory that someone else owns.
struct any_column {
  /// The elements' type, their address, and the number of rows. A string's elements are its bytes.
  data_type type{};
  const void* data = nullptr;
  std::size_t size = 0;

  /// Row i is null if bit `first_bit + i` of `validity` is clear. Without a mask, no bit is.
  const std::uint8_t* validity = nullptr;
  std::size_t first_bit = 0;
  /// The values that are nulls too.
  null_marker nulls = null_marker::none;

  /// For strings: the `size + 1` offsets, and the number of bytes at `data`.
  const void* offsets = nullptr;
  std::size_t bytes = 0;

  /// What errors call the column. Without a name they give its position.
  const char* name = nullptr;
};

/// A column that owns its memory.
template <class Space = device_space>
struct any_buffer {
  /// As for `any_column`.
  data_type type{};
  std::size_t size = 0;
  /// The elements, the offsets of strings, and the validity mask. The last two may be empty.
  buffer<std::byte, Space> data{};
  buffer<std::byte, Space> offsets{};
  buffer<std::uint8_t, Space> validity{};

  /// The column, for another call. A temporary has no view.
  [[nodiscard]] any_column view() const& {
    const auto* mask = validity.empty() ? nullptr : validity.data();
    return {type, data.data(), size, mask, 0, null_marker::none, offsets.data(), data.size()};
  }
  void view() const&& = delete;

  /// Frees on `stream` instead of on the stream of the call that made it.
  void set_stream(cuda::stream_ref stream) noexcept {
    detail::set_streams<Space>(stream, data, offsets, validity);
  }
};

}  // namespace cubby
