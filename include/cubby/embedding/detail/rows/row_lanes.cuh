// The lanes that work on one row, each on four columns at a time. On the host there is one.
#pragma once

#include <cubby/core/detail/device/floats.cuh>
#include <cubby/core/detail/device/warp.cuh>
#include <cubby/embedding/detail/rows/format.cuh>

namespace cubby::detail::embedding {

/// Four neighbouring columns.
struct quad {
  static constexpr u32 size = 4;
  float at[size];

  template <class Visit>
  static CUBBY_HD void for_each(const Visit& visit) {
    CUBBY_DETAIL_UNROLL
    for (u32 j = 0; j < size; ++j) visit(j);
  }

  CUBBY_HD void add(float factor, const quad& other) {
    for_each([&](u32 j) { at[j] += rounded_product(factor, other.at[j]); });
  }

  /// Reads `count` columns, and gives zeros for the others. If `is_aligned`, it reads all four.
  template <class T>
  static CUBBY_HD quad load(const T* from, u32 count, [[maybe_unused]] bool is_aligned) {
    quad out{};
#ifdef __CUDA_ARCH__
    if (is_aligned) {
      const auto words = *reinterpret_cast<const vector_of<T>*>(from);
      for_each([&](u32 j) { out.at[j] = static_cast<float>(copy_bits<T>(words.at[j])); });
      return out;
    }
#endif
    for_each([&](u32 j) { out.at[j] = j < count ? static_cast<float>(from[j]) : 0; });
    return out;
  }

  /// Writes `count` columns, each as `round(j)`. If `is_aligned`, it writes all four.
  template <class T, class Round>
  static CUBBY_HD void store(T* to, u32 count, [[maybe_unused]] bool is_aligned,
                             const Round& round) {
#ifdef __CUDA_ARCH__
    if (is_aligned) {
      vector_of<T> words;
      for_each([&](u32 j) { words.at[j] = copy_bits<uint_of<sizeof(T)>>(round(j)); });
      *reinterpret_cast<vector_of<T>*>(to) = words;
      return;
    }
#endif
    for_each([&](u32 j) {
      if (j < count) store_element(to + j, round(j));
    });
  }

  template <class T>
  CUBBY_HD void store(T* to, u32 count, bool is_aligned) const {
    store(to, count, is_aligned, [&](u32 j) { return static_cast<T>(at[j]); });
  }

 private:
  template <class T>
  struct alignas(size * sizeof(T)) vector_of {
    uint_of<sizeof(T)> at[size];
  };
};

/// Whether rows of `T` can be read as quads. `elements` is the OR of their widths and strides.
template <class T>
bool holds_quads(const void* rows, std::size_t elements) {
  return (reinterpret_cast<std::uintptr_t>(rows) | elements * sizeof(T)) %
             (quad::size * sizeof(T)) ==
         0;
}

/// The least power of two of lanes that covers a row of `width` at once, or else a warp.
CUBBY_HD inline u32 lanes_for(std::size_t width) {
  u32 lanes = 1;
  while (lanes < warp_size && std::size_t{lanes} * quad::size < width) lanes *= 2;
  return lanes;
}

/// For a lane whose row will be worked on after those of the lanes before it.
CUBBY_HD inline void prefetch_row(const std::byte* row, [[maybe_unused]] u32 bytes) {
#ifdef __CUDA_ARCH__
  CUBBY_DETAIL_NO_UNROLL
  for (u32 at = 0; at < min(bytes, 2048); at += 64) prefetch_to_l2(row + at);
#else
  __builtin_prefetch(row);
#endif
}

struct row_lanes {
  u32 rank = 0;
  u32 count = 1;

  [[nodiscard]] CUBBY_HD u32 first_column() const { return rank * quad::size; }
  [[nodiscard]] CUBBY_HD u32 columns_at_once() const { return count * quad::size; }

  /// Copies between device and host memory in either direction. `word_bytes` is as in `row_shape`.
  CUBBY_HD void copy(u32 word_bytes, u32 bytes, const std::byte* from, std::byte* to) const {
#ifdef __CUDA_ARCH__
    const auto copy_as = [&](auto word) {
      using Word = decltype(word);
      CUBBY_DETAIL_NO_UNROLL
      for (u32 i = rank; i < bytes / sizeof word; i += count)
        reinterpret_cast<Word*>(to)[i] = reinterpret_cast<const Word*>(from)[i];
    };
    word_bytes == 16 ? copy_as(uint4{}) : word_bytes == 4 ? copy_as(u32{}) : copy_as(u16{});
#else
    copy_row(word_bytes, bytes, from, to);
#endif
  }
};

/// A sum over a row's quads, in an order that does not depend on the number of lanes.
template <class Real>
class row_sum {
 public:
  CUBBY_HD void add([[maybe_unused]] u32 column, Real term) {
#ifdef __CUDA_ARCH__
    totals_[0] += term;
#else
    totals_[column / quad::size % warp_size] += term;
#endif
  }

  /// Each of the row's lanes calls this, once.
  CUBBY_HD Real total([[maybe_unused]] const row_lanes& lanes) {
#ifdef __CUDA_ARCH__
    const u32 mask = full_mask >> (warp_size - lanes.count) << (lane_id() - lanes.rank);
    for (u32 distance = lanes.count / 2; distance != 0; distance /= 2)
      totals_[0] += __shfl_xor_sync(mask, totals_[0], static_cast<int>(distance));
#else
    for (u32 distance = warp_size / 2; distance != 0; distance /= 2) {
      for (u32 lane = 0; lane < distance; ++lane) totals_[lane] += totals_[lane + distance];
    }
#endif
    return totals_[0];
  }

 private:
#ifdef __CUDA_ARCH__
  Real totals_[1] = {};
#else
  Real totals_[warp_size] = {};
#endif
};

}  // namespace cubby::detail::embedding
