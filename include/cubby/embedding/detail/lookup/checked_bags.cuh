// Checks a `bags` against a batch, and tells kernels which keys each bag has.
#pragma once

#include <cubby/core/detail/device/warp_aggregated.cuh>
#include <cubby/core/detail/runtime/launch.cuh>
#include <cubby/embedding/bags.cuh>
#include <cubby/embedding/detail/arguments.cuh>
#include <cubby/embedding/detail/rows/row_lanes.cuh>
#include <cubby/embedding/detail/tiers/table.cuh>

namespace cubby::detail::embedding {

struct bag_bounds {
  const void* offsets;  // Null for fixed bags.
  std::size_t offset_bytes;
  std::size_t fixed_size;

  /// Negative offsets wrap around, and so fail the bounds checks.
  [[nodiscard]] CUBBY_HD u64 start_of(std::size_t bag) const {
    if (offsets == nullptr) return bag * fixed_size;
    return offset_bytes == 4 ? static_cast<const u32*>(offsets)[bag]
                             : static_cast<const std::uint64_t*>(offsets)[bag];
  }

  [[nodiscard]] CUBBY_HD bool lies_within(std::size_t bag, std::size_t keys) const {
    return start_of(bag) <= start_of(bag + 1) && start_of(bag + 1) <= keys;
  }
};

/// The bags are those of the first feature for each sample, and then those of the next.
struct bag_view {
  bag_bounds bounds;
  std::size_t count;
  std::size_t samples;
  std::size_t key_count;
  const float* weights;
  /// Null if there is `only_feature`.
  const feature_info* features;
  feature_info only_feature;
  /// Counts the bags with bad offsets. It may be null.
  u64* bad_bags;

  [[nodiscard]] CUBBY_HD bool is_bad(std::size_t bag) const {
    return !bounds.lies_within(bag, key_count) || (bag == 0 && bounds.start_of(0) != 0) ||
           (bag + 1 == count && bounds.start_of(count) != key_count);
  }

  [[nodiscard]] CUBBY_HD feature_info feature(std::size_t index) const {
    return features == nullptr ? only_feature : features[index];
  }

  /// Some bag, even if the offsets are bad.
  [[nodiscard]] CUBBY_HD u32 bag_of(u32 key) const {
    if (bounds.offsets == nullptr) return key / static_cast<u32>(bounds.fixed_size);
    // This saves the search where all bags have one length.
    const auto guess = static_cast<u32>(
        min(key / max(static_cast<u32>(key_count) / static_cast<u32>(count), 1U), count - 1));
    if (bounds.start_of(guess) <= key && key < bounds.start_of(guess + 1)) return guess;
    return partition_point(0U, static_cast<u32>(count - 1),
                           [&](u32 bag) { return bounds.start_of(bag + 1) <= key; });
  }

  [[nodiscard]] CUBBY_HD float weight(u64 key) const {
    return weights == nullptr ? 1 : weights[key];
  }
};

/// A row for each sample, with the columns of each feature in turn. It also serves for a row for
/// each key.
template <class T>
struct bag_rows {
  /// `width_bits` is the OR of the features' widths.
  static bag_rows of(const byte_rows& rows, u32 width_bits) {
    const std::size_t stride = rows.stride / sizeof(T);
    return {reinterpret_cast<T*>(rows.data), stride,
            embedding::holds_quads<T>(rows.data, stride | width_bits)};
  }

  T* data;
  u64 stride;
  bool holds_quads;
};

struct find_member {
  bag_view bags;
  u32* key_bags;
  u16* key_tables;

  CUBBY_HD void operator()(std::size_t key) const {
    const u32 bag = bags.bag_of(static_cast<u32>(key));
    if (key_bags != nullptr) key_bags[key] = bag;
    if (key_tables != nullptr)
      key_tables[key] = static_cast<u16>(bags.feature(bag / static_cast<u32>(bags.samples)).table);
  }
};

/// Each key's table, and its bag if that is wanted and takes a search.
template <class Space>
class bag_members {
 public:
  bag_members(const call<Space>& call, const bag_view& bags, const key_batch& keys, bool wants_bags,
              const resource_ptr<Space>& resource)
      : keys_(keys) {
    if (wants_bags && bags.bounds.offsets != nullptr)
      bags_ = allocate<u32>(call, keys.count, resource);
    if (bags.features != nullptr) tables_ = allocate<u16>(call, keys.count, resource);
    keys_.tables = tables_.data();
    if (!bags_.empty() || !tables_.empty())
      for_each_index(call, keys.count, find_member{bags, bags_.data(), tables_.data()});
  }

  [[nodiscard]] const key_batch& keys() const { return keys_; }
  [[nodiscard]] const u32* bags() const { return bags_.data(); }

 private:
  key_batch keys_;
  buffer<u32, Space> bags_;
  buffer<u16, Space> tables_;
};

/// A `bags`, checked against a batch of keys and staged where kernels can read it.
template <class Space>
class checked_bags {
 public:
  checked_bags(const call<Space>& call, const bags& grouping, std::size_t keys,
               std::size_t key_bytes, bool plain, const resource_ptr<Space>& resource)
      : given_(grouping),
        keys_(keys),
        offsets_(call, "offsets", bytes_in(call, given().offsets), plain, resource),
        weights_(call, "weights", bytes_in(call, given().weights), plain, resource) {
    if (given().weights.element_bytes != 0)
      call.check_length("weights", given().weights.size, keys);
    if (given().weights.element_bytes != 0 && given().mode == pooling_mode::max)
      call.fail("max pooling takes no weights");
    if (given().offsets.element_bytes == 0) {
      if (given().fixed_size == 0 || keys % given().fixed_size != 0) {
        call.fail(keys, " keys do not make whole bags of ", given().fixed_size);
      }
    } else if (given().offsets.size == 0) {
      call.fail("offsets is empty, but needs one more element than there are bags");
    } else if (plain) {
      check_offsets(call);
    } else if (size() == 0 && keys != 0) {
      call.fail("offsets has no bag for the ", keys, " keys");
    }
    if (size() >= max_value<u32>)
      call.template fail<capacity_error>("a batch has fewer than ", max_value<u32>, " bags, not ",
                                         size());
    const auto padding = static_cast<i64>(given().padding.bits);
    if (key_bytes == 4 && !fits<u32>(padding) && !fits<int>(padding))
      call.fail("the padding key ", padding, " does not fit in the store's 32-bit keys");
    offsets_.copy_in(call);
    weights_.copy_in(call);
  }

  [[nodiscard]] std::size_t size() const {
    return given().offsets.size != 0 ? given().offsets.size - 1 : keys_ / given().fixed_size;
  }

  [[nodiscard]] padding_key padding() const { return given().padding; }

  [[nodiscard]] pooling_mode mode() const { return given().mode; }

  /// As the bags of one feature.
  [[nodiscard]] bag_view view(u32 table) const {
    return {{offsets_.get().data, given().offsets.element_bytes, given().fixed_size},
            size(),
            size(),
            keys_,
            weights_.template as<float>(),
            nullptr,
            {table, 0, given().mode},
            nullptr};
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
      if (!bounds.lies_within(bag, keys_)) {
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

}  // namespace cubby::detail::embedding
