// The layout of a stored row, and how a CPU thread copies one.
#pragma once

#if defined(__SSE2__) && !defined(__SANITIZE_THREAD__)
#include <emmintrin.h>
#define CUBBY_DETAIL_VECTOR_STORES
#endif

#include <cubby/core/detail/device/atomic.cuh>

namespace cubby::detail::embedding {

inline constexpr std::size_t max_row_width = 1 << 16;

/// Stored rows and their state begin at multiples of this, so that they move in whole vectors.
inline constexpr u32 vector_bytes = 16;

/// A row as a number of equal words.
struct row_shape {
  u32 word_bytes;
  u32 words;
  u64 reciprocal;  // 2^44 / words, which is exact enough for 32 rows of the greatest width.

  /// Takes the widest word that divides `bytes` and `addresses`, the OR of addresses and strides.
  static row_shape of(std::size_t bytes, std::uintptr_t addresses = 0) {
    const std::size_t bits = bytes | addresses;
    const u32 word = bits % 16 == 0 ? 16 : bits % 4 == 0 ? 4 : 2;
    const auto words = static_cast<u32>(bytes / word);
    return {word, words, words == 0 ? 0 : ceil_div(u64{1} << 44, words)};
  }

  [[nodiscard]] CUBBY_HD u32 bytes() const { return word_bytes * words; }
};

/// A stored row has its weights, and then its optimiser's state.
struct row_format {
  u32 weight_bytes;
  u32 state_floats;
  u32 state_offset;
  u32 bytes;

  static row_format of(std::size_t weight_bytes, std::size_t state_floats) {
    const std::size_t offset = round_up(weight_bytes, vector_bytes);
    return {static_cast<u32>(weight_bytes), static_cast<u32>(state_floats),
            static_cast<u32>(offset),
            static_cast<u32>(round_up(offset + state_floats * sizeof(float), vector_bytes))};
  }

  [[nodiscard]] CUBBY_HD float* state_of(const std::byte* row) const {
    return at_offset<float>(row, state_offset);
  }
};

/// Stores one element of a row that a stale reader may be copying.
template <class T>
CUBBY_HD void store_element(T* element, T value) {
#ifdef __CUDA_ARCH__
  *element = value;
#else
  atomic_store(reinterpret_cast<uint_of<sizeof(T)>*>(element),
               copy_bits<uint_of<sizeof(T)> >(value));
#endif
}

/// Copies with atomic accesses, because a writer may be changing either side. The caller finds out
/// afterwards whether one did.
inline void copy_row(u32 word_bytes, u32 bytes, const std::byte* from, std::byte* to) {
  const auto copy_as = [&](auto word) {
    using word_type = decltype(word);
    for (u32 i = 0, count = bytes / sizeof word; i < count; ++i) {
      atomic_store(reinterpret_cast<word_type*>(to) + i,
                   atomic_load(reinterpret_cast<const word_type*>(from) + i));
    }
  };
  word_bytes == 16 ? copy_as(u64{}) : word_bytes == 4 ? copy_as(u32{}) : copy_as(u16{});
}

/// Copies whole vectors with non-temporal stores, which do not read `to` first. `end_streaming`
/// must follow.
inline void stream_row(u32 bytes, const std::byte* from, std::byte* to) {
#ifdef CUBBY_DETAIL_VECTOR_STORES
  for (u32 i = 0; i < bytes / vector_bytes; ++i) {
    _mm_stream_si128(reinterpret_cast<__m128i*>(to) + i,
                     _mm_load_si128(reinterpret_cast<const __m128i*>(from) + i));
  }
#else
  copy_row(vector_bytes, bytes, from, to);
#endif
}

inline void end_streaming() {
#ifdef CUBBY_DETAIL_VECTOR_STORES
  _mm_sfence();
#endif
}

}  // namespace cubby::detail::embedding
