// What a `bags` holds: its grouping, weights, pooling mode and padding key.
#pragma once

#include <cubby/core/detail/memory/temporaries.cuh>
#include <cubby/embedding/pooling.cuh>

namespace cubby::detail::embedding {

using pooling_mode = embedding_pooling;

struct padding_key {
  bool is_set = false;
  u64 bits = 0;
};

/// Type-erased offsets or weights.
struct bag_array {
  const void* data = nullptr;
  std::size_t size = 0;
  std::size_t element_bytes = 0;  // 0 if there is no array.
  bool on_device = false;
  /// Keeps a temporary's memory alive.
  std::shared_ptr<const host_buffer<std::byte>> kept_on_host = {};
  std::shared_ptr<const buffer<std::byte>> kept_on_device = {};
};

template <class Given>
bag_array make_bag_array(const std::remove_reference_t<Given>& range) {
  using Space = space_of<Given>;
  bag_array made{address_of(range), std::size(range), sizeof *address_of(range), is_device<Space>};
  if constexpr (is_temporary_owner<Given>) {
    auto kept = std::make_shared<const buffer<std::byte, Space>>(share(range));
    if constexpr (is_device<Space>) {
      made.kept_on_device = std::move(kept);
    } else {
      made.kept_on_host = std::move(kept);
    }
  } else if constexpr (!std::is_lvalue_reference_v<Given> && std::is_same_v<Space, host_space> &&
                       !detected<declared_space, remove_cvref_t<Given>>) {
    auto copy = std::make_shared<host_buffer<std::byte>>(made.size * made.element_bytes);
    call<host_space>::copy_bytes(copy->data(), made.data, copy->size());
    made.data = copy->data();
    made.kept_on_host = std::move(copy);
  } else {
    refuse_dangling<Given>();
  }
  return made;
}

struct bag_spec {
  std::size_t fixed_size = 0;
  bag_array offsets;
  bag_array weights;
  pooling_mode mode = pooling_mode::sum;
  padding_key padding;
};

}  // namespace cubby::detail::embedding
