// Finds the stable order of a container's live rows by some of its columns.
#pragma once

#include <cubby/soa/detail/order/by_digits.cuh>
#include <cubby/soa/detail/order/by_runs.cuh>
#include <cubby/soa/detail/order/sort_keys.cuh>

namespace cubby::detail {

/// The scratch that `order_rows` needs.
template <class Space, class... Keys>
std::size_t order_scratch_words(std::size_t room) {
  using word = uint_of<(key_bytes<Keys...> > 4 ? 8 : 4)>;
  if (!is_device<Space>) return 0;
  return room <= most_rows_in_runs ? sorted_runs<word>::scratch_words(room)
                                   : digit_pass<word>::scratch_words(room);
}

template <class Keys>
void order_by(const call<device_space>& call, const Keys& keys, u64* order, u64* scratch,
              const resource_ptr<device_space>&) {
  if (keys.source.rows <= most_rows_in_runs) return order_by_runs(call, keys, order, scratch);
  order_by_digits(call, keys, order, scratch);
}

template <class Keys>
void order_by(const call<host_space>& call, const Keys& keys, u64* order, u64* /*scratch*/,
              const resource_ptr<host_space>& resource) {
  auto words = allocate<typename Keys::word>(call, keys.source.size(), resource);
  auto rows = allocate<u64>(call, words.size(), resource);
  for_each_index(call, words.size(),
                 [&](std::size_t i) { words[i] = keys.of(rows[i] = keys.row_at(i)); });
  sort_pairs(call, words, rows, 8 * Keys::bytes);
  call.copy_bytes(order, rows.data(), rows.size() * sizeof(u64));
}

/// Keys that do not fit one word take several rounds, from the last key to the first.
template <class Key, class... Later, class Space, class Layout>
void order_rows(const call<Space>& call, const soa_storage<Layout>& source, u64* order,
                u64* scratch, const resource_ptr<Space>& resource) {
  if constexpr (sizeof...(Later) == 0 || key_bytes<Key, Later...> <= 8) {
    order_by(call, sort_keys<Layout, Key, Later...>{source, nullptr}, order, scratch, resource);
  } else {
    order_rows<Later...>(call, source, order, scratch, resource);
    order_by(call, sort_keys<Layout, Key>{source, order}, order, scratch, resource);
  }
}

}  // namespace cubby::detail
