// A deterministic reduce-by-key of the gradients: the order of each sum depends on the batch alone.
//
// The batch is sorted by key, and cut into equal chunks. A second pass fixes up the keys whose runs
// cross chunks.
#pragma once

#include <cubby/core/detail/parallel/selection.cuh>
#include <cubby/embedding/detail/train/key_gradients.cuh>

namespace cubby::detail::embedding {

template <class Key>
struct init_sort_pairs {
  const Key* keys;
  Key* sorted;
  u32* order;

  CUBBY_HD void operator()(std::size_t i) const {
    sorted[i] = keys[i];
    order[i] = static_cast<u32>(i);
  }
};

template <class Key>
struct is_run_head {
  const Key* sorted;

  CUBBY_HD bool operator()(std::size_t i) const { return i == 0 || sorted[i] != sorted[i - 1]; }
};

template <class Key>
struct write_distinct_key {
  const Key* sorted;
  selection_view heads;
  Key* keys;

  CUBBY_HD void operator()(std::size_t i) const {
    if (heads.has(i)) keys[heads.place(i)] = sorted[i];
  }
};

/// A thread takes one column of one chunk.
template <class Key, class T>
struct gradient_sums {
  key_gradients<T> gradients;
  const Key* sorted;
  const u32* order;
  selection_view heads;
  std::size_t count;
  u32 stride;
  float* sums;
  /// Each chunk's partial sum of a run that began in an earlier chunk.
  float* carries;
};

template <class Sums>
struct sum_chunk_column : Sums {
  CUBBY_HD void operator()(std::size_t i) const {
    constexpr u32 at_once = 8;
    const auto column = static_cast<u32>(i % this->gradients.width);
    const std::size_t first = i / this->gradients.width * gradient_chunk;
    const std::size_t last = min(first + gradient_chunk, this->count);
    u64 next_key = this->heads.place(first);
    float* target = this->carries + i;
    float sum = 0;
    for (std::size_t batch = first; batch < last; batch += at_once) {
      float terms[at_once];
      CUBBY_DETAIL_UNROLL
      for (u32 k = 0; k < at_once; ++k)
        terms[k] = this->gradients.of(this->order[min(batch + k, last - 1)])[column];
      CUBBY_DETAIL_UNROLL
      for (u32 k = 0; k < at_once; ++k) {
        if (batch + k >= last) break;
        if (this->heads.has(batch + k)) {
          *target = sum;
          sum = 0;
          target = this->sums + next_key++ * this->stride + column;
        }
        sum += terms[k];
      }
    }
    *target = sum;
  }
};

/// The chunk in which a run begins adds the later parts.
template <class Sums>
struct fix_up_chunk_column : Sums {
  CUBBY_HD void operator()(std::size_t i) const {
    const u32 width = this->gradients.width;
    const std::size_t next = i / width + 1;
    const std::size_t cut = next * gradient_chunk;
    if (cut >= this->count || this->heads.has(cut) ||
        this->heads.place(cut) == this->heads.place(cut - gradient_chunk))
      return;
    const std::size_t end =
        partition_point(next + 1, ceil_div(this->count, gradient_chunk), [&](std::size_t chunk) {
          return this->sorted[chunk * gradient_chunk] == this->sorted[cut];
        });
    float& sum = this->sums[(this->heads.place(cut) - 1) * this->stride + i % width];
    float total = sum;
    CUBBY_DETAIL_UNROLL_4
    for (std::size_t chunk = next; chunk < end; ++chunk)
      total += this->carries[chunk * width + i % width];
    sum = total;
  }
};

struct append_mean_square {
  float* sums;
  u32 width;

  CUBBY_HD void operator()(std::size_t key) const {
    float* row = sums + key * (width + 1);
    float total = 0;
    for (u32 j = 0; j < width; ++j) total += rounded_product(row[j], row[j]);
    row[width] = total / static_cast<float>(width);
  }
};

template <class Key, class Space>
struct summed_gradients {
  /// Waits once. With a `stride` of one more than the width, each sum is followed by the mean of
  /// its squares.
  template <class T>
  summed_gradients(const call<Space>& call, const Key* batch, std::size_t count,
                   const key_gradients<T>& gradients, u32 stride,
                   const resource_ptr<Space>& resource) {
    auto sorted = allocate<Key>(call, count, resource);
    auto order = allocate<u32>(call, count, resource);
    for_each_index(call, count, init_sort_pairs<Key>{batch, sorted.data(), order.data()});
    sort_pairs(call, sorted, order, 8 * sizeof(Key));
    selection<Space> heads(call, count, is_run_head<Key>{sorted.data()}, resource);
    auto carries =
        allocate<float>(call, ceil_div(count, gradient_chunk) * gradients.width, resource);
    keys = allocate<Key>(call, heads.size(call), resource);
    sums = allocate<float>(call, keys.size() * stride, resource);

    using work = gradient_sums<Key, T>;
    const work all{gradients, sorted.data(), order.data(), heads.view(),
                   count,     stride,        sums.data(),  carries.data()};
    for_each_index(call, count, write_distinct_key<Key>{sorted.data(), heads.view(), keys.data()});
    for_each_index(call, carries.size(), sum_chunk_column<work>{all});
    for_each_index(call, carries.size(), fix_up_chunk_column<work>{all});
    if (stride != gradients.width)
      for_each_index(call, keys.size(), append_mean_square{sums.data(), gradients.width});
  }

  buffer<Key, Space> keys;
  buffer<float, Space> sums;
};

}  // namespace cubby::detail::embedding
