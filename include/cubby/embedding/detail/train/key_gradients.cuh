// The gradient of each key of a batch, from that of its output row or of its bag's.
#pragma once

#include <cubby/core/detail/parallel/sort.cuh>
#include <cubby/embedding/detail/pool/pooling.cuh>

namespace cubby::detail::embedding {

template <class T>
struct key_gradients {
  byte_rows given;
  u32 width;
  /// For each key. Both are null after a plain lookup.
  u32* bags;
  float* factors;
  /// For max pooling: each bag's maximum in each column in the high word, and in the low word the
  /// complement of its key's index, so that the first key wins a tie.
  u64* argmax;

  struct source {
    const T* row;
    const u64* argmax;
    float factor;
    u32 key;

    CUBBY_HD float operator[](u32 column) const {
      if (argmax != nullptr && ~static_cast<u32>(argmax[column]) != key) return 0;
      return rounded_product(factor, static_cast<float>(row[column]));
    }
  };

  [[nodiscard]] CUBBY_HD source of(u32 key) const {
    const u64 row = bags == nullptr ? key : bags[key];
    return {at_offset<T>(given.data, row * given.stride),
            argmax == nullptr ? nullptr : argmax + row * width, bags == nullptr ? 1 : factors[key],
            key};
  }
};

template <class Key, class T>
struct compute_key_factor {
  bag_view<Key> bags;
  /// Null unless the bags are means.
  const float* divisors;
  key_gradients<T> out;

  CUBBY_HD void operator()(std::size_t key) const {
    const std::size_t bag = bags.bag_of(key);
    const float divisor = divisors == nullptr ? 1 : divisors[bag];
    out.bags[key] = static_cast<u32>(bag);
    out.factors[key] = divisor == 0 ? 0 : bags.weight(key) / divisor;
  }
};

template <class Key, class T>
struct update_argmax {
  bag_view<Key> bags;
  key_gradients<T> gradients;
  /// Of the keys from `first` on.
  const T* rows;
  std::size_t first;

  CUBBY_HD void operator()(std::size_t element) const {
    const std::size_t key = first + element / gradients.width;
    if (!bags.includes(key)) return;
    atomic_max(
        gradients.argmax + u64{gradients.bags[key]} * gradients.width + element % gradients.width,
        u64{sort_key(static_cast<float>(rows[element]))} << 32 | ~static_cast<u32>(key));
  }
};

/// Owns what the gradients of a pooled lookup need. The offsets must have been checked.
template <class T, class Space>
class bag_gradients {
 public:
  /// `look_up` is as for `pool_in_slices`. Only max pooling calls it, to find which key gave each
  /// value.
  template <class Key, class LookUp>
  bag_gradients(const call<Space>& call, const bag_view<Key>& bags, const byte_rows& given,
                std::size_t width, std::size_t slice_keys, const resource_ptr<Space>& resource,
                const LookUp& look_up)
      : bags_(allocate<u32>(call, bags.key_count, resource)),
        factors_(allocate<float>(call, bags.key_count, resource)),
        argmax_(
            allocate<u64>(call, bags.mode == pooling_mode::max ? bags.count * width : 0, resource)),
        view_{given, static_cast<u32>(width), bags_.data(), factors_.data(), argmax_.data()} {
    if (!fits<u32>(bags.count))
      call.template fail<capacity_error>("a step takes at most ", max_value<u32>, " bags, not ",
                                         bags.count);
    auto divisors =
        allocate<float>(call, bags.mode == pooling_mode::mean ? bags.count : 0, resource);
    if (!divisors.empty()) {
      pool_slice(call, pooled_slice<Key, T>{bags,
                                            nullptr,
                                            0,
                                            bags.key_count,
                                            1,
                                            nullptr,
                                            nullptr,
                                            nullptr,
                                            {reinterpret_cast<std::byte*>(divisors.data()),
                                             bags.count, sizeof(float), sizeof(float)}});
    }
    for_each_index(call, bags.key_count, compute_key_factor<Key, T>{bags, divisors.data(), view_});
    if (argmax_.empty()) return;

    call.fill_bytes(argmax_.data(), 0, argmax_.size() * sizeof(u64));
    auto rows = allocate<T>(call, min(bags.key_count, slice_keys) * width, resource);
    for (std::size_t first = 0; first < bags.key_count; first += slice_keys) {
      const std::size_t count = min(slice_keys, bags.key_count - first);
      look_up(first, count, rows.data());
      for_each_index(call, count * width, update_argmax<Key, T>{bags, view_, rows.data(), first});
    }
  }

  [[nodiscard]] const key_gradients<T>& view() const { return view_; }

 private:
  buffer<u32, Space> bags_;
  buffer<float, Space> factors_;
  buffer<u64, Space> argmax_;
  key_gradients<T> view_;
};

}  // namespace cubby::detail::embedding
