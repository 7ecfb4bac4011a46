// How the group-by's kernels divide their rows and their groups among blocks.
#pragma once

#ifdef __CUDACC__

#include <cubby/relational/detail/group/aggregation.cuh>

namespace cubby::detail::relational {

/// Independent bits of a code's hash, for each of their uses.
struct code_hash {
  template <class Code>
  __device__ explicit code_hash(Code code) {
    const Code mixed = mix(static_cast<Code>(code ^ 0x6a09e667f3bcc908ULL));
    high = static_cast<u32>(mixed >> (8 * sizeof(Code) - 32));
    low = static_cast<u32>(mixed);
  }

  /// One of `2^bits`, where `bits` is from 1 to 16.
  [[nodiscard]] __device__ u32 bin(u32 bits) const { return high >> (32 - bits); }
  [[nodiscard]] __device__ u32 pass(u32 passes) const { return (high & 0xffff) * passes >> 16; }
  /// No two 32-bit codes have the same tag.
  [[nodiscard]] __device__ u32 tag() const { return low * 0x9e3779b1U; }

  u32 high;
  u32 low;
};

/// The rows that one block reads.
struct segment {
  u64 first;
  u32 count;
  /// When partitioning, the lowest bin that these rows can go to.
  u16 first_bin;
  /// When aggregating, whether no other segment has any of these rows' groups.
  bool owns_groups;
};

/// A list in device memory, or else equal shares of the rows.
struct segments {
  const segment* list;
  u64 rows;
  u32 share;

  [[nodiscard]] __device__ segment operator[](u32 index) const {
    if (list != nullptr) return list[index];
    const u64 first = u64{index} * share;
    return {first, static_cast<u32>(min(rows - first, share)), 0, false};
  }
};

/// This thread's rows of the tile at `offset`. Each warp has a run of its own, so that in a short
/// tile the last warps have nothing to do.
template <u32 N>
__device__ strided_rows<N, warp_size> thread_rows(const segment& rows, u32 offset) {
  const u32 own = threadIdx.x / warp_size * warp_size * N + threadIdx.x % warp_size;
  return strided_rows<N, warp_size>::within(rows.first, rows.count, offset + own);
}

/// Asks L2 for up to `count` elements of a segment, from `offset` on.
template <u32 Threads>
__device__ void prefetch_rows(const void* column, u32 bytes, const segment& rows, u32 offset,
                              u32 count) {
  if (offset >= rows.count) return;
  prefetch_block<Threads>(static_cast<const char*>(column) + (rows.first + offset) * bytes,
                          min(rows.count - offset, count) * bytes);
}

template <u32 Threads>
__device__ void prefetch_keys(const packed_keys& keys, const segment& rows, u32 offset, u32 count) {
  CUBBY_DETAIL_NO_UNROLL
  for (u32 k = 0; k < keys.count; ++k)
    prefetch_rows<Threads>(keys.columns[k].data, keys.columns[k].format.bytes, rows, offset, count);
}

}  // namespace cubby::detail::relational

#endif
