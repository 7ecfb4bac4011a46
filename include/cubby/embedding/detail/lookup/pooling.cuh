// Combines the rows of each bag, in float and in the order of the keys.
#pragma once

#include <cubby/core/detail/device/floats.cuh>
#include <cubby/core/detail/runtime/launch.cuh>
#include <cubby/embedding/bags.cuh>
#include <cubby/embedding/detail/arguments.cuh>

namespace cubby::detail {

struct bag_bounds {
  const void* offsets;  // Null for fixed bags.
  std::size_t offset_bytes;
  std::size_t fixed_size;

  /// Negative offsets come out too large.
  [[nodiscard]] CUBBY_HD u64 start_of(std::size_t bag) const {
    if (offsets == nullptr) return bag * fixed_size;
    return offset_bytes == 4 ? static_cast<const u32*>(offsets)[bag]
                             : static_cast<const std::uint64_t*>(offsets)[bag];
  }
};

template <class T>
struct pool_columns {
  static constexpr u32 columns = 4;

  const T* rows;
  std::size_t keys;
  u32 width;
  bag_bounds bounds;
  const float* weights;
  bool mean;
  byte_rows out;

  CUBBY_HD void operator()(std::size_t i) const {
    const u32 threads_per_bag = ceil_div(width, columns);
    const std::size_t bag = i / threads_per_bag;
    const auto first = static_cast<u32>(i % threads_per_bag) * columns;
    float sums[columns] = {};
    float total_weight = 0;
    // An _async call cannot report bad offsets, so they must at least stay in bounds.
    const u64 end = lesser(bounds.start_of(bag + 1), keys);
    const u64 start = lesser(bounds.start_of(bag), end);
    for (u64 key = start; key < end; ++key) {
      const float weight = weights == nullptr ? 1 : weights[key];
      total_weight += weight;
      CUBBY_DETAIL_UNROLL
      for (u32 j = 0; j < columns; ++j) {
        if (first + j < width)
          sums[j] += rounded_product(weight, static_cast<float>(rows[key * width + first + j]));
      }
    }
    if (weights == nullptr) total_weight = static_cast<float>(end - start);
    T* result = reinterpret_cast<T*>(out.data + bag * out.stride) + first;
    CUBBY_DETAIL_UNROLL
    for (u32 j = 0; j < columns; ++j) {
      const float mean_value = total_weight == 0 ? 0 : sums[j] / total_weight;
      if (first + j < width) result[j] = static_cast<T>(mean ? mean_value : sums[j]);
    }
  }
};

/// A `bags`, checked against a batch of keys and within a kernel's reach.
template <class Space>
class checked_bags {
 public:
  checked_bags(const call<Space>& call, const bags& grouping, std::size_t keys, bool plain,
               const resource_ptr<Space>& resource)
      : given_(grouping),
        keys_(keys),
        offsets_(call, "offsets", bytes_in(call, given().offsets), plain, resource),
        weights_(call, "weights", bytes_in(call, given().weights), plain, resource) {
    if (given().weights.element_bytes != 0)
      call.check_length("weights", given().weights.size, keys);
    if (given().offsets.element_bytes == 0) {
      if (given().fixed_size == 0 || keys % given().fixed_size != 0) {
        call.fail(keys, " keys do not make whole bags of ", given().fixed_size);
      }
    } else if (given().offsets.size == 0) {
      call.fail("offsets is empty, but needs one more element than there are bags");
    } else if (plain) {
      check_offsets(call);
    }
    offsets_.bring_in(call);
    weights_.bring_in(call);
  }

  [[nodiscard]] std::size_t size() const {
    return given().offsets.size != 0 ? given().offsets.size - 1 : keys_ / given().fixed_size;
  }

  template <class T>
  void queue(const call<Space>& call, const T* rows, std::size_t width,
             const byte_rows& out) const {
    const bag_bounds bounds{offsets_.get().data, given().offsets.element_bytes, given().fixed_size};
    for_each_index(call, size() * ceil_div(width, pool_columns<T>::columns),
                   pool_columns<T>{rows, keys_, static_cast<u32>(width), bounds,
                                   weights_.template as<float>(), given().mean, out});
  }

 private:
  [[nodiscard]] const auto& given() const { return access::memory(given_); }

  template <class Array>
  static byte_rows bytes_in(const call<Space>& call, const Array& array) {
    if (!is_device<Space> && array.on_device) {
      call.fail("a host-space call cannot take device memory; call to_host first");
    }
    return byte_rows::flat(array.data, array.size * array.element_bytes);
  }

  void check_offsets(const call<Space>& call) const {
    const host_staged offsets(call, "offsets", bytes_in(call, given().offsets));
    call.wait();
    const bag_bounds bounds{offsets.row<std::byte>(), given().offsets.element_bytes, 0};
    for (std::size_t bag = 0; bag < size(); ++bag) {
      if (bounds.start_of(bag + 1) < bounds.start_of(bag) || bounds.start_of(bag + 1) > keys_) {
        call.fail("the offsets of bag ", bag, " go backwards or pass the ", keys_, " keys");
      }
    }
    if (bounds.start_of(0) != 0 || bounds.start_of(size()) != keys_) {
      call.fail("offsets must run from 0 to the number of keys, ", keys_, ", not from ",
                bounds.start_of(0), " to ", bounds.start_of(size()));
    }
  }

  bags given_;
  std::size_t keys_;
  device_staged<Space> offsets_;
  device_staged<Space> weights_;
};

}  // namespace cubby::detail
