// Checks a `bags` against a batch, and tells kernels which keys each bag has.
#pragma once

#include <cubby/embedding/bags.cuh>
#include <cubby/embedding/detail/arguments.cuh>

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

template <class Key>
struct bag_view {
  bag_bounds bounds;
  std::size_t count;
  const Key* keys;
  std::size_t key_count;
  const float* weights;
  pooling_mode mode;
  padding_key padding;
  /// Counts the bags with bad offsets. Null if the offsets have been checked.
  u64* bad_bags;

  [[nodiscard]] CUBBY_HD bool is_bad(std::size_t bag) const {
    return !bounds.lies_within(bag, key_count) || (bag == 0 && bounds.start_of(0) != 0) ||
           (bag + 1 == count && bounds.start_of(count) != key_count);
  }

  // Bad offsets are reported only later, so they must stay in bounds.
  [[nodiscard]] CUBBY_HD u64 end(std::size_t bag) const {
    return min(bounds.start_of(bag + 1), key_count);
  }
  [[nodiscard]] CUBBY_HD u64 start(std::size_t bag) const {
    return min(bounds.start_of(bag), end(bag));
  }

  /// The first bag that ends after `key`.
  [[nodiscard]] CUBBY_HD std::size_t bag_of(u64 key) const {
    if (bounds.offsets == nullptr) return key / bounds.fixed_size;
    return partition_point(std::size_t{0}, count, [&](std::size_t bag) { return end(bag) <= key; });
  }

  [[nodiscard]] CUBBY_HD bool includes(u64 key) const {
    return !padding.is_set || !padding.matches(keys[key]);
  }
  [[nodiscard]] CUBBY_HD float weight(u64 key) const {
    return weights == nullptr ? 1 : weights[key];
  }
};

/// A `bags`, checked against a batch of keys and staged where kernels can read it.
template <class Key, class Space>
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
    const auto padding = static_cast<i64>(given().padding.bits);
    if (sizeof(Key) < sizeof padding && !fits<Key>(padding) &&
        !fits<std::make_signed_t<Key>>(padding))
      call.fail("the padding key ", padding, " does not fit in the store's 32-bit keys");
    offsets_.copy_in(call);
    weights_.copy_in(call);
  }

  [[nodiscard]] std::size_t size() const {
    return given().offsets.size != 0 ? given().offsets.size - 1 : keys_ / given().fixed_size;
  }

  [[nodiscard]] padding_key padding() const { return given().padding; }

  [[nodiscard]] bag_view<Key> view(const Key* keys, u64* bad_bags = nullptr) const {
    return {{offsets_.get().data, given().offsets.element_bytes, given().fixed_size},
            size(),
            keys,
            keys_,
            weights_.template as<float>(),
            given().mode,
            given().padding,
            given().offsets.size != 0 ? bad_bags : nullptr};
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
