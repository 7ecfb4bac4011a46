// What a `key_index` owns, and the host side of its insertions and lookups.
#pragma once

#include <vector>

#include <cubby/relational/detail/index/first_appearance.cuh>
#include <cubby/relational/detail/index/long_strings.cuh>

namespace cubby::detail::relational {

template <class K, class Id, class Space>
struct index_state {
  index_state(const call<Space>& call, std::size_t expected_keys,
              const resource_ptr<Space>& resource)
      : table(call, expected_keys, resource) {
    call.wait();
  }

  [[nodiscard]] uninterruptible_call<Space> begin(const call_site& site) const {
    return begin_call<uninterruptible_call<Space>>(site, table.owner(), "index");
  }

  [[nodiscard]] id_counters* counters() const { return table.view().counters; }

  /// Waits, and throws what `_async` calls and kernels could not.
  std::size_t checked_size(const call<Space>& call) const {  // NOLINT(modernize-use-nodiscard)
    const id_counters now = table.counters(call);
    throw_if_rejected(call, now.overflow, &counters()->overflow);
    throw_if_bad_string(call, now.bad_string, &counters()->bad_string);
    return now.size;
  }

  template <class Keys, class Ids>
  static Id* checked_ids(const call<Space>& call, const Keys& keys, Ids& ids) {
    Id* out = output_of<Id>(call, "ids", ids, std::size(keys));
    for_each_range(keys, [&](const auto& range) {
      if constexpr (is_contiguous<std::remove_reference_t<decltype(range)>>) {
        if (overlap(range, ids)) call.fail("keys and ids overlap");
      }
    });
    return out;
  }

  template <class Keys, class Ids>
  void look_up(const call_site& site, const Keys& keys, Ids& ids) const {
    const auto call = begin(site);
    Id* out = checked_ids(call, keys, ids);
    auto* bad_string = site.is_async ? &counters()->bad_string : nullptr;
    look_up_ids(call, table.owner(), read_keys_as<K>(call, keys, table.resource(), bad_string),
                out);
    if (!site.is_async) checked_size(call);
  }

  template <bool InOrder, class Keys, class Ids>
  std::size_t grow_and_insert(const Keys& keys, Ids& ids, cuda::stream_ref stream) {
    const auto call = begin({"cubby::key_index::insert", stream});
    Id* out = checked_ids(call, keys, ids);
    const auto batch = read_keys_as<K>(call, keys, table.resource());
    const std::size_t before = checked_size(call);
    try {
      std::size_t after = 0;
      if constexpr (InOrder) {
        after = insert_in_order(call, table, before, batch, out);
      } else {
        after = table.insert(call, before, batch, out);
      }
      if (after == before) return 0;
      if constexpr (key_parts<K>::has_strings) keep_long_strings(call, before, after);
      call.wait();
      return after - before;
    } catch (...) {
      table.rebuild(call, before);
      call.wait();
      throw;
    }
  }

  void keep_long_strings(const call<Space>& call, std::size_t first, std::size_t last) {
    auto bytes = copy_long_strings(call, table, first, last);
    call.wait();
    set_streams<Space>(table.owner().bytes().stream(), bytes);
    if (!bytes.empty()) long_strings.push_back(std::move(bytes));
  }

  id_table_owner<K, Id, Space> table;
  /// The bytes of the keys' long strings, in one buffer for each insertion that added some.
  std::vector<buffer<u8, Space>> long_strings;
};

}  // namespace cubby::detail::relational
