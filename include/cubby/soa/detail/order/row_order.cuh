// Makes the plan that puts a container's live rows in the stable order of some of its columns.
#pragma once

#include <cubby/soa/detail/order/by_digits.cuh>
#include <cubby/soa/detail/order/by_runs.cuh>
#include <cubby/soa/detail/order/sort_keys.cuh>
#include <cubby/soa/detail/reorder/passes.cuh>

namespace cubby::detail {

template <class Space>
bool sorts_by_runs(std::size_t room) {
  return is_device<Space> && room <= most_rows_in_runs;
}

/// Narrower row numbers are quicker to sort.
inline bool has_narrow_rows(std::size_t room) { return fits<std::int32_t>(room); }

/// The scratch that `plan_order` needs.
template <class Space, class... Keys>
std::size_t order_scratch_words(std::size_t room) {
  using word = uint_of<max(key_bytes<Keys...>, 4)>;
  if (!is_device<Space>) return 0;
  if (sorts_by_runs<Space>(room)) return sorted_runs<word>::scratch_words(room);
  return has_narrow_rows(room) ? digit_pass<word, u32>::scratch_words(room)
                               : digit_pass<word, u64>::scratch_words(room);
}

template <class Keys, class Layout>
void order_by(const call<device_space>& call, const Keys& keys, const row_plan<Layout>& plan,
              u64* scratch, const resource_ptr<device_space>&) {
  if (sorts_by_runs<device_space>(plan.room)) return order_by_runs(call, keys, plan, scratch);
  if (has_narrow_rows(plan.room)) return order_by_digits(call, keys, u32{}, plan.rows, scratch);
  order_by_digits(call, keys, u64{}, plan.rows, scratch);
}

template <class Keys, class Layout>
void order_by(const call<host_space>& call, const Keys& keys, const row_plan<Layout>& plan,
              u64* /*scratch*/, const resource_ptr<host_space>& resource) {
  auto words = allocate<typename Keys::word>(call, plan.room, resource);
  auto rows = allocate<u64>(call, plan.room, resource);
  for_each_index(call, plan.room,
                 [&](std::size_t i) { words[i] = keys.of(rows[i] = keys.row_at(i)); });
  sort_pairs(call, words, rows, 8 * Keys::bytes);
  call.copy_bytes(plan.rows, rows.data(), plan.room * sizeof(u64));
}

/// Keys that do not fit one word take several rounds, from the last key to the first.
template <class Key, class... Later, class Space, class Layout>
void order_rows(const call<Space>& call, const row_plan<Layout>& plan, u64* scratch,
                const resource_ptr<Space>& resource) {
  if constexpr (sizeof...(Later) == 0 || key_bytes<Key, Later...> <= 8) {
    order_by(call, sort_keys<Layout, Key, Later...>{plan.source, nullptr}, plan, scratch, resource);
  } else {
    order_rows<Later...>(call, plan, scratch, resource);
    order_by(call, sort_keys<Layout, Key>{plan.source, plan.rows}, plan, scratch, resource);
  }
}

template <class... Keys, class Space, class Layout>
void plan_order(const call<Space>& call, const row_plan<Layout>& plan, u64* scratch,
                const resource_ptr<Space>& resource) {
  order_rows<Keys...>(call, plan, scratch, resource);
  if (!sorts_by_runs<Space>(plan.room)) choose_rows(call, plan, already_chosen{});
}

}  // namespace cubby::detail
