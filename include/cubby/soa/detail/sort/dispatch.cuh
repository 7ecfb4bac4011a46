// Fills a gather's plan with the live rows in stable key order. On the device, their number decides
// which of two sorts does the work, and the other's kernels end at once.
#pragma once

#include <cubby/soa/detail/gather/kernels.cuh>
#include <cubby/soa/detail/sort/merge_sort.cuh>
#include <cubby/soa/detail/sort/radix_sort.cuh>
#include <cubby/soa/detail/sort/sort_keys.cuh>

namespace cubby::detail::columnar {

/// 32-bit row numbers are quicker to sort.
inline bool has_32_bit_rows(std::size_t capacity) { return fits<std::int32_t>(capacity); }

/// The scratch that `select_sorted` needs.
template <class Space, class... Keys>
std::size_t sort_scratch_words(std::size_t capacity) {
  using word = uint_of<max(key_bytes<Keys...>, 4)>;
  if (!is_device<Space>) return 0;
  if (capacity <= max_merge_sort_rows) return sorted_runs<word>::scratch_words(max(capacity, 1));
  return has_32_bit_rows(capacity) ? radix_scratch<word, u32>::words(capacity)
                                   : radix_scratch<word, u64>::words(capacity);
}

template <class Keys, class Layout>
void sort_round(const call<device_space>& call, const Keys& keys, const gather_plan<Layout>& plan,
                u64* scratch, const resource_ptr<device_space>&) {
  merge_sort_rows(call, keys, plan, scratch);
  if (plan.capacity <= max_merge_sort_rows) return;
  if (has_32_bit_rows(plan.capacity)) return radix_sort_rows(call, keys, u32{}, plan, scratch);
  radix_sort_rows(call, keys, u64{}, plan, scratch);
}

template <class Keys, class Layout>
void sort_round(const call<host_space>& call, const Keys& keys, const gather_plan<Layout>& plan,
                u64* /*scratch*/, const resource_ptr<host_space>& resource) {
  auto words = allocate<typename Keys::word>(call, plan.capacity, resource);
  auto rows = allocate<u64>(call, plan.capacity, resource);
  for_each_index(call, plan.capacity,
                 [&](std::size_t i) { words[i] = keys.key_of(rows[i] = keys.row_at(i)); });
  sort_pairs(call, words, rows, 8 * Keys::bytes);
  call.copy_bytes(plan.rows, rows.data(), plan.capacity * sizeof(u64));
}

/// Keys that do not fit one word take several rounds, from the last key to the first.
template <class Key, class... Later, class Space, class Layout>
void sort_rounds(const call<Space>& call, const gather_plan<Layout>& plan, u64* scratch,
                 const resource_ptr<Space>& resource) {
  if constexpr (sizeof...(Later) == 0 || key_bytes<Key, Later...> <= 8) {
    sort_round(call, sort_keys<Layout, Key, Later...>{plan.source, nullptr}, plan, scratch,
               resource);
  } else {
    sort_rounds<Later...>(call, plan, scratch, resource);
    sort_round(call, sort_keys<Layout, Key>{plan.source, plan.rows}, plan, scratch, resource);
  }
}

template <class... Keys, class Space, class Layout>
void select_sorted(const call<Space>& call, const gather_plan<Layout>& plan, u64* scratch,
                   const resource_ptr<Space>& resource) {
  sort_rounds<Keys...>(call, plan, scratch, resource);
  if constexpr (!is_device<Space>) select_rows(call, plan, preselected{});
}

}  // namespace cubby::detail::columnar
