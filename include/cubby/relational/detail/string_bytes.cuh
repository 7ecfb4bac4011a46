// Reads a string eight bytes at a time, at any alignment and never past its bounds.
#pragma once

#include <cubby/core/detail/device/bits.cuh>
#include <cubby/core/detail/device/math.cuh>

namespace cubby::detail::relational {

struct string_access;

/// A string with more bytes is long, and bulk calls give each piece of it this many. A thread that
/// reads them takes about as long as a launch. The benchmarks are strings_long/.
inline constexpr u32 string_piece_bytes = 256;

struct byte_range {
  const u8* first;
  const u8* last;

  [[nodiscard]] CUBBY_HD std::size_t size() const { return static_cast<std::size_t>(last - first); }

  /// Up to eight of the `count` bytes at `from`, which lie in this range, padded with zeros.
  [[nodiscard]] CUBBY_HD u64 word_at(const u8* from, std::size_t count) const {
    u64 word = 0;
#ifdef __CUDA_ARCH__
    const u32 misalignment = reinterpret_cast<std::uintptr_t>(from) % 8;
    if (from - first >= misalignment && last - from >= 16 - misalignment) {
      const auto* aligned = reinterpret_cast<const u64*>(from - misalignment);
      word = aligned[0] >> (8 * misalignment) | aligned[1] << (63 - 8 * misalignment) << 1;
#else
    if (last - from >= 8) {
      memcpy(&word, from, 8);
#endif
      return count < 8 ? word & ((u64{1} << (8 * count)) - 1) : word;
    }
    CUBBY_DETAIL_NO_UNROLL
    for (u32 i = 0; i < min(count, 8); ++i) word |= u64{from[i]} << (8 * i);
    return word;
  }

  [[nodiscard]] CUBBY_HD u64 word_at(std::size_t offset) const {
    return word_at(first + offset, size() - offset);
  }

  /// A hash of the words that start in [from, to). It is a sum, so the digests of pieces add up.
  [[nodiscard]] CUBBY_HD u64 digest(std::size_t from, std::size_t to) const {
    u64 sum = 0;
    for (std::size_t i = from; i < to; i += 8) sum += mix(word_at(i) + i * 0x9e3779b97f4a7c15ULL);
    return sum;
  }

  /// Compares those words with the same of another string of this size.
  [[nodiscard]] CUBBY_HD bool equals(const u8* other, std::size_t from, std::size_t to) const {
    for (std::size_t i = from; i < to; i += 8) {
      if (word_at(i) != byte_range{other, other + size()}.word_at(i)) return false;
    }
    return true;
  }

  CUBBY_HD void copy_to(u8* out) const {
#ifdef __CUDA_ARCH__
    // The device's memcpy goes byte by byte, since it does not know the alignment.
    const u8* from = first;
    while (from != last) {
      if (last - from >= 16 && reinterpret_cast<std::uintptr_t>(out) % 8 == 0) {
        for (; last - from >= 8; from += 8, out += 8)
          *reinterpret_cast<u64*>(out) = word_at(from, 8);
      } else {
        *out++ = *from++;
      }
    }
#else
    memcpy(out, first, size());
#endif
  }
};

}  // namespace cubby::detail::relational
