// Cooperative row copies: each thread handles one key, and the group moves its threads' rows
// together. A group is a warp on the device and a single thread on the host.
#pragma once

#ifdef __CUDACC__
#include <cuda_pipeline_primitives.h>
#endif

#include <cubby/core/detail/runtime/launch.cuh>
#include <cubby/embedding/detail/rows/row_lanes.cuh>

namespace cubby::detail::embedding {

/// Every thread of a group makes each of these calls, whether or not it has a key.
struct warp_group {
  /// Only the lanes below this may have a key.
  u32 active_lanes = 1;

  static CUBBY_HD bool any(bool predicate) {
#ifdef __CUDA_ARCH__
    return __any_sync(full_mask, predicate ? 1 : 0) != 0;
#else
    return predicate;
#endif
  }

  /// True in the lowest lane for which `predicate` is.
  static CUBBY_HD bool elect(bool predicate) {
#ifdef __CUDA_ARCH__
    return (__ballot_sync(full_mask, predicate ? 1 : 0) & lanemask_lt()) == 0 && predicate;
#else
    return predicate;
#endif
  }

  /// Returns `compute()`. Lanes with the same `key` and `tag` may share the result of the lowest.
  template <class Compute>
  static CUBBY_HD u32 once_per_key([[maybe_unused]] u64 key, [[maybe_unused]] u32 tag,
                                   const Compute& compute) {
#ifdef __CUDA_ARCH__
    const u32 first = countr_zero(__match_any_sync(full_mask, key));
    const u32 source = shuffle(full_mask, tag, first) == tag ? first : lane_id();
    const u32 result = source == lane_id() ? compute() : 0;
    return shuffle(full_mask, result, source);
#else
    return compute();
#endif
  }

  /// Lets each lane read what the others have written.
  static CUBBY_HD void sync() {
#ifdef __CUDA_ARCH__
    __syncwarp();
#endif
  }

  /// A device-wide fence for the whole group's reads and writes. It is for the CPU too if any lane
  /// `wrote_host_row`.
  static CUBBY_HD void fence([[maybe_unused]] bool wrote_host_row = false) {
#ifdef __CUDA_ARCH__
    __syncwarp();
    any(wrote_host_row) ? __threadfence_system() : device_fence();
    __syncwarp();
#endif
  }

  /// The same for its reads only.
  static CUBBY_HD void acquire([[maybe_unused]] bool of_cpu_writes = false) {
#ifdef __CUDA_ARCH__
    __syncwarp();
    acquire_fence(of_cpu_writes);
    __syncwarp();
#endif
  }

  /// Copies the `bytes` of each lane's row, which are at most the shape's, unless its `from` is
  /// null.
  CUBBY_HD void copy_rows(const row_shape& shape, u32 bytes, const std::byte* from,
                          std::byte* to) const {
#ifdef __CUDA_ARCH__
    with_word(shape, [&](auto word) {
      copy_words<decltype(word)>(shape, from == nullptr ? 0 : bytes / sizeof word, from, to);
    });
#else
    if (from != nullptr) copy_row(shape.word_bytes, bytes, from, to);
#endif
  }

  /// Copies the row of each lane that is `valid`. The others' must be readable, and all are in
  /// device memory. The targets lie `stride` apart. Reads through L1, so it must follow an
  /// `acquire`.
  CUBBY_HD void copy_device_rows(const row_shape& shape, bool valid, const std::byte* from,
                                 std::byte* to, [[maybe_unused]] std::size_t stride) const {
#ifdef __CUDA_ARCH__
    with_word(shape, [&](auto word) {
      copy_strided<decltype(word)>(shape, __ballot_sync(full_mask, valid), from,
                                   to - lane_id() * stride, stride);
    });
#else
    if (valid) copy_row(shape.word_bytes, shape.bytes(), from, to);
#endif
  }

  /// Packs the stored rows of `count` lanes from `first_lane` on into `tile`, but for those whose
  /// `from` is null. `row_lanes` lanes copy each. Shared memory is filled without registers, so all
  /// the rows are in flight at once.
  static CUBBY_HD void stage_rows([[maybe_unused]] u32 first_lane, [[maybe_unused]] u32 count,
                                  [[maybe_unused]] u32 row_lanes, u32 bytes, const std::byte* from,
                                  std::byte* tile) {
#ifdef __CUDA_ARCH__
    const u32 own = lane_id() & (row_lanes - 1);
    const u32 at_once = warp_size >> countr_zero(row_lanes);
    const u32 words = bytes / vector_bytes;
    const auto copy_with = [&](const auto& copy) {
      CUBBY_DETAIL_NO_UNROLL
      for (u32 word = own; word - own < words; word += row_lanes) {
        u32 row = lane_id() >> countr_zero(row_lanes);
        const u32 end = word < words ? count : 0;
        CUBBY_DETAIL_UNROLL_4
        for (u32 first = 0; first < count; first += at_once, row += at_once) {
          const auto* source =
              shuffle(full_mask, reinterpret_cast<const uint4*>(from), first_lane + row);
          if (row < end && source != nullptr)
            copy(reinterpret_cast<uint4*>(tile) + (row * words + word), source + word);
        }
      }
    };
    if (__isShared(tile) != 0) {
      copy_with(
          [](uint4* to, const uint4* word) { __pipeline_memcpy_async(to, word, vector_bytes); });
    } else {
      copy_with([](uint4* to, const uint4* word) { *to = load_volatile(word); });
    }
    __pipeline_commit();
    __pipeline_wait_prior(0);
#else
    if (from != nullptr) copy_row(vector_bytes, bytes, from, tile);
#endif
  }

  /// Calls `work(item, lanes)` for each lane that has an item, on `lanes_per_row` lanes, which is a
  /// power of two.
  template <class Item, class Work>
  static CUBBY_HD void for_each_row([[maybe_unused]] u32 lanes_per_row, bool has_item,
                                    const Item& item, const Work& work) {
#ifdef __CUDA_ARCH__
    const u32 shift = countr_zero(lanes_per_row);
    const row_lanes lanes{lane_id() & (lanes_per_row - 1), lanes_per_row};
    for (u32 left = __ballot_sync(full_mask, has_item); left != 0;) {
      u32 own = 0;
      CUBBY_DETAIL_NO_UNROLL
      for (u32 row = 0; row < warp_size >> shift; ++row, left &= left - 1)
        own = row == lane_id() >> shift ? left : own;
      const Item taken = shuffle(full_mask, item, __ffs(static_cast<int>(own)) - 1);
      if (own != 0) work(taken, lanes);
    }
#else
    if (has_item) work(item, row_lanes{});
#endif
  }

#ifdef __CUDACC__
 private:
  static constexpr u32 in_flight = 4;

  template <class Use>
  static __device__ void with_word(const row_shape& shape, const Use& use) {
    shape.word_bytes == 16 ? use(uint4{}) : shape.word_bytes == 4 ? use(u32{}) : use(u16{});
  }

  /// Each row gets a power-of-two number of lanes, which takes far fewer registers than
  /// `copy_words`. The stores are streaming, so that they do not evict stored rows from L2.
  template <class Word>
  __device__ void copy_strided(const row_shape& shape, u32 valid_lanes, const std::byte* from,
                               std::byte* to, std::size_t stride) const {
    const u32 shift = min(32 - __clz(static_cast<int>(shape.words - 1)), 5);
    const u32 rows_at_once = warp_size >> shift;
#pragma unroll 1
    for (u32 done = 0; done < shape.words; done += warp_size) {
      const u32 column = done + (lane_id() & ((1U << shift) - 1));
      std::byte* target = to + (lane_id() >> shift) * stride + column * sizeof(Word);
      const u32 end = column < shape.words ? active_lanes : 0;
#pragma unroll 1
      for (u32 first = 0; first < active_lanes; first += in_flight * rows_at_once) {
        Word loaded[in_flight];
        bool valid[in_flight];
        CUBBY_DETAIL_UNROLL
        for (u32 i = 0, row = first + (lane_id() >> shift); i < in_flight;
             ++i, row += rows_at_once) {
          const auto* source = shuffle(full_mask, reinterpret_cast<const Word*>(from), row);
          valid[i] = row < end && (valid_lanes >> row % warp_size & 1) != 0;
          // Idle lanes read too, because nvcc makes conditional loads wait for each other.
          loaded[i] = opaque(source)[min(column, shape.words - 1)];
        }
        CUBBY_DETAIL_UNROLL
        for (u32 i = 0; i < in_flight; ++i, target += rows_at_once * stride) {
          if (valid[i]) store_streaming(reinterpret_cast<Word*>(target), loaded[i]);
        }
      }
    }
  }

  /// Bypasses the GPU caches, which do not see the CPU's writes.
  template <class Word>
  static __device__ Word load_volatile(const Word* word) {
    if constexpr (sizeof(Word) == 16) {
      Word loaded;
      asm volatile("ld.volatile.v4.u32 {%0, %1, %2, %3}, [%4];"
                   : "=r"(loaded.x), "=r"(loaded.y), "=r"(loaded.z), "=r"(loaded.w)
                   : "l"(word));
      return loaded;
    } else {
      return atomic_load(word);
    }
  }

  /// Treats the rows as one run of words, so that rows of any width fill the warp.
  template <class Word>
  __device__ void copy_words(const row_shape& shape, u32 words, const std::byte* from,
                             std::byte* to) const {
    const u32 total = active_lanes * shape.words;
    for (u32 first = 0; first < total; first += in_flight * warp_size) {
      Word loaded[in_flight] = {};
      Word* target[in_flight];
      CUBBY_DETAIL_UNROLL
      for (u32 i = 0; i < in_flight; ++i) {
        const u32 word = first + i * warp_size + lane_id();
        const auto row = static_cast<u32>(word * shape.reciprocal >> 44);
        const u32 column = word - row * shape.words;
        const auto* source = shuffle(full_mask, reinterpret_cast<const Word*>(from), row);
        auto* destination = shuffle(full_mask, reinterpret_cast<Word*>(to), row);
        const u32 length = shuffle(full_mask, words, row);
        target[i] = word < total && column < length ? destination + column : nullptr;
        if (target[i] != nullptr) loaded[i] = load_volatile(source + column);
      }
      CUBBY_DETAIL_UNROLL
      for (u32 i = 0; i < in_flight; ++i) {
        if (target[i] != nullptr) *opaque(target[i]) = loaded[i];
      }
    }
  }
#endif
};

}  // namespace cubby::detail::embedding
