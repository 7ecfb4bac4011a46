// Reads a string eight bytes at a time, at any alignment and never past its bounds.
#pragma once

#include <cubby/core/detail/device/bits.cuh>

namespace cubby::detail::relational {

struct string_access;

struct byte_range {
  const u8* first;
  const u8* last;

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
    return word_at(first + offset, static_cast<std::size_t>(last - first) - offset);
  }
};

}  // namespace cubby::detail::relational
