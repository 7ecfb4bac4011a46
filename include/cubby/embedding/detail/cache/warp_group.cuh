// Cooperative row copies: each thread handles one key, and the group moves its threads' rows
// together. A group is a warp on the device and a single thread on the host.
#pragma once

#include <cubby/core/detail/runtime/launch.cuh>
#include <cubby/embedding/detail/cache/row_copy.cuh>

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

  /// A device-wide fence for the whole group's reads and writes.
  static CUBBY_HD void fence() {
#ifdef __CUDA_ARCH__
    __syncwarp();
    device_fence();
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

  /// Copies each lane's row, unless its `from` is null.
  CUBBY_HD void copy_rows(const row_shape& shape, const std::byte* from, std::byte* to) const {
#ifdef __CUDA_ARCH__
    with_word(shape, [&](auto word) { copy_words<decltype(word)>(shape, from, to); });
#else
    if (from != nullptr) copy_row(shape, from, to);
#endif
  }

  /// Copies row `index` of the device array `rows` for each lane, unless that is `max_value<u32>`.
  /// The lanes' targets lie `stride` apart. Reads through L1, so it must follow an `acquire`.
  CUBBY_HD void copy_indexed_rows(const row_shape& shape, const std::byte* rows, u32 row_bytes,
                                  u32 index, std::byte* to,
                                  [[maybe_unused]] std::size_t stride) const {
#ifdef __CUDA_ARCH__
    with_word(shape, [&](auto word) {
      copy_indexed<decltype(word)>(shape, rows, row_bytes / sizeof word, index,
                                   to - lane_id() * stride, stride);
    });
#else
    if (index != max_value<u32>) copy_row(shape, rows + u64{index} * row_bytes, to);
#endif
  }

  /// The whole group calls `work(item, first, step)` for each lane that has an item. A thread takes
  /// the columns from `first` on, in steps of `step`.
  template <class Item, class Work>
  static CUBBY_HD void for_each_item(bool has_item, const Item& item, const Work& work) {
#ifdef __CUDA_ARCH__
    for (u32 lanes = __ballot_sync(full_mask, has_item); lanes != 0; lanes &= lanes - 1)
      work(shuffle(full_mask, item, countr_zero(lanes)), lane_id(), warp_size);
#else
    if (has_item) work(item, 0U, 1U);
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
  /// `copy_words`. The stores are streaming, so that they do not evict cached rows from L2.
  template <class Word>
  __device__ void copy_indexed(const row_shape& shape, const std::byte* rows, u32 row_words,
                               u32 index, std::byte* to, std::size_t stride) const {
    const u32 shift = min(32 - __clz(static_cast<int>(shape.words - 1)), 5);
    const u32 rows_at_once = warp_size >> shift;
#pragma unroll 1
    for (u32 done = 0; done < shape.words; done += warp_size) {
      const u32 column = done + (lane_id() & ((1U << shift) - 1));
      const Word* from = reinterpret_cast<const Word*>(rows) + min(column, shape.words - 1);
      std::byte* target = to + (lane_id() >> shift) * stride + column * sizeof(Word);
      const u32 end = column < shape.words ? active_lanes : 0;
#pragma unroll 1
      for (u32 first = 0; first < active_lanes; first += in_flight * rows_at_once) {
        Word loaded[in_flight];
        bool valid[in_flight];
        CUBBY_DETAIL_UNROLL
        for (u32 i = 0, row = first + (lane_id() >> shift); i < in_flight;
             ++i, row += rows_at_once) {
          const u32 source_row = __shfl_sync(full_mask, index, static_cast<int>(row));
          valid[i] = source_row != max_value<u32> && row < end;
          // Idle lanes read row 0, because nvcc makes conditional loads wait for each other.
          loaded[i] = opaque(from)[u64{valid[i] ? source_row : 0} * row_words];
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
  __device__ void copy_words(const row_shape& shape, const std::byte* from, std::byte* to) const {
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
        target[i] = word < total && source != nullptr ? destination + column : nullptr;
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
