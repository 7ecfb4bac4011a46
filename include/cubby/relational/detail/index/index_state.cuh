// What a `key_index` owns, and the host side of its insertions and lookups.
#pragma once

#include <vector>

#include <cubby/relational/detail/index/first_appearance.cuh>
#include <cubby/relational/detail/index/long_strings.cuh>
#include <cubby/relational/detail/index/own_strings.cuh>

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

  /// Waits, and returns the rows that have found no room, which are then no longer an error.
  std::size_t take_rejected(const call<Space>& call) {
    const id_counters now = table.counters(call);
    const std::size_t rows = max(now.rejected, now.overflow.unreported);
    if (rows == 0) return 0;
    call.fill_bytes(&counters()->rejected, 0, sizeof now.rejected);
    take_deferred_error(call, &counters()->overflow.unreported);
    return rows;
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
    auto batch = read_keys_as<K>(call, keys, table.resource(), bad_string);
    const batch_use use = site.is_async ? batch_use::lookup_async : batch_use::lookup;
    interned_strings<Space> interned;
    // A graph may run after long strings have been inserted, so it must not skip them.
    if (holds_long_strings || !call.capturing())
      interned = intern_for_table(call, table.owner(), holds_long_strings, use, batch);
    look_up_ids(call, table.owner(), batch, out);
    if (!site.is_async) checked_size(call);
  }

  template <bool InOrder, class Keys, class Ids>
  std::size_t grow_and_insert(const Keys& keys, Ids& ids, cuda::stream_ref stream) {
    const auto call = begin({"cubby::key_index::insert", stream});
    Id* out = checked_ids(call, keys, ids);
    auto batch = read_keys_as<K>(call, keys, table.resource());
    const std::size_t before = checked_size(call);
    const auto interned =
        intern_for_table(call, table.owner(), holds_long_strings, batch_use::insert, batch);
    try {
      std::size_t after = 0;
      if constexpr (InOrder) {
        after = insert_in_order(call, table, before, batch, out);
      } else {
        after = table.insert(call, before, batch, out);
      }
      if (after == before) return 0;
      if constexpr (key_parts<K>::has_strings) keep_strings(call, before, after);
      call.wait();
      holds_long_strings |= may_have_long_strings(batch);
      return after - before;
    } catch (...) {
      table.rebuild(call, before);
      call.wait();
      throw;
    }
  }

  void keep_strings(const call<Space>& call, std::size_t first, std::size_t last) {
    auto bytes = own_strings(call, table, first, last);
    call.wait();
    set_streams<Space>(table.owner().bytes().stream(), bytes);
    if (!bytes.empty()) strings.push_back(std::move(bytes));
  }

  id_table_owner<K, Id, Space> table;
  /// The bytes of the strings that are not inline, in a buffer for each insertion that added some.
  std::vector<buffer<u8, Space>> strings;
  /// False only if no key has a long string.
  bool holds_long_strings = false;
};

}  // namespace cubby::detail::relational
