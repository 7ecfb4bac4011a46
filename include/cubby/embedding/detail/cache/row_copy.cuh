// How a CPU thread copies one row.
#pragma once

#if defined(__SSE2__) && !defined(__SANITIZE_THREAD__)
#include <emmintrin.h>
#define CUBBY_DETAIL_STREAMING_STORES
#endif

#include <cubby/core/detail/device/atomic.cuh>

namespace cubby::detail {

inline constexpr std::size_t max_row_width = 1 << 16;

/// A row as a number of equal words.
struct row_shape {
  u32 word_bytes;
  u32 words;
  u64 reciprocal;  // 2^40 / words, which is exact enough for 32 rows of the greatest width.

  /// Takes the widest word that divides `bytes` and `addresses`, the OR of addresses and strides.
  static row_shape of(std::size_t bytes, std::uintptr_t addresses = 0) {
    const std::size_t bits = bytes | addresses;
    const u32 word = bits % 16 == 0 ? 16 : bits % 4 == 0 ? 4 : 2;
    const auto words = static_cast<u32>(bytes / word);
    return {word, words, ceil_div(u64{1} << 40, words)};
  }

  [[nodiscard]] CUBBY_HD u32 bytes() const { return word_bytes * words; }
};

/// Copies with atomic accesses, because a writer may be reusing either side. The caller finds out
/// afterwards whether one did.
inline void copy_row(const row_shape& shape, const std::byte* from, std::byte* to) {
  const auto copy_as = [&](auto word) {
    using word_type = decltype(word);
    for (u32 i = 0, count = shape.bytes() / sizeof word; i < count; ++i) {
      atomic_store(reinterpret_cast<word_type*>(to) + i,
                   atomic_load(reinterpret_cast<const word_type*>(from) + i));
    }
  };
  shape.word_bytes == 16 ? copy_as(u64{}) : shape.word_bytes == 4 ? copy_as(u32{}) : copy_as(u16{});
}

/// `copy_row` past the CPU's caches, which spares it reading `to`. `end_streaming` must follow.
inline void stream_row(const row_shape& shape, const std::byte* from, std::byte* to) {
#ifdef CUBBY_DETAIL_STREAMING_STORES
  if (shape.word_bytes == 16) {
    for (u32 i = 0, count = shape.words; i < count; ++i) {
      _mm_stream_si128(reinterpret_cast<__m128i*>(to) + i,
                       _mm_load_si128(reinterpret_cast<const __m128i*>(from) + i));
    }
    return;
  }
#endif
  copy_row(shape, from, to);
}

inline void end_streaming() {
#ifdef CUBBY_DETAIL_STREAMING_STORES
  _mm_sfence();
#endif
}

}  // namespace cubby::detail
