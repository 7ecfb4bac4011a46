// The bodies of the calls of map and set views. NVRTC can compile this header.
#pragma once

#include <cuda/std/optional>

#include <cubby/hash/detail/table/rooms.cuh>
#include <cubby/hash/detail/table_ref.cuh>

#ifndef __CUDACC_RTC__
#include <cubby/hash/detail/table_layout.cuh>
#endif

namespace cubby::detail::hashing {

/// Keys and values are taken by value, so that loading them overlaps with entering a room.
template <class K, class V, class Space, class Hash, class Equal, bool Mutable>
struct view_impl {
  using table_type = table_ref<K, V, Space, Hash, Equal>;
  static constexpr concurrent_writes others =
      Mutable ? concurrent_writes::any : concurrent_writes::none;

  table_type table;

  [[nodiscard]] CUBBY_HD std::size_t size() const { return counters().size(); }

  [[nodiscard]] CUBBY_HD bool contains(K key) const {
    [[maybe_unused]] const reader_guard reading(counters());
    return locate(key).found();
  }

  [[nodiscard]] CUBBY_HD cuda::std::optional<V> find(K key) const {
    [[maybe_unused]] const reader_guard reading(counters());
    const auto where = locate(key);
    if (!where.found()) return {};
    return table.template value_at<others>(where);
  }

  template <class Op = keep_existing>
  [[nodiscard]] CUBBY_HD insert_outcome insert(K key, V value, const Op& op = {}) const {
    room_guard<room::insertion> inserting(counters());
    const auto outcome = table.template insert_or_apply<others, sharing::view>(key, value, op);
    if (table_type::packed && claims_in_one_step<typename table_type::cell> &&
        (!updates<Op> || outcome == insert_outcome::inserted)) {
      inserting.writes_are_performed();
    }
    return outcome;
  }

  template <class Make>
  [[nodiscard]] CUBBY_HD find_or_insert_result<V> find_or_insert(const K& key,
                                                                 const Make& make) const {
    auto result = find_or_insert_unordered(key, [&]() -> V { return invoke_in(Space{}, make); });
    acquire_fence(false);  // The caller may go on to read what another thread's `make` wrote.
    return result;
  }

  [[nodiscard]] CUBBY_HD bool erase(K key) const {
    room_guard<room::erasure> erasing(counters());
    if (table_type::packed) erasing.writes_are_performed();
    return table.erase(table.template find<concurrent_writes::erasures>(key));
  }

  [[nodiscard]] CUBBY_HD cuda::std::optional<V> extract(K key) const {
    room_guard<room::erasure> erasing(counters());
    if (table_type::packed) erasing.writes_are_performed();
    const auto where = table.template find<concurrent_writes::erasures>(key);
    if (!table.erase(where)) return {};
    return table.template value_at<others>(where);
  }

#ifndef __CUDACC_RTC__
  static std::size_t bytes_for(const char* name, std::size_t entries, double max_load) {
    return table_layout<table_type>(named_call(name, cudaStream_t{}), entries, max_load).bytes();
  }

  static table_type wrap(const char* name, span<std::byte, Space> memory, std::size_t entries,
                         const hash_options<Hash, Equal>& settings) {
    const named_call call(name, cudaStream_t{});
    const table_layout<table_type> layout(call, entries, settings.max_load);
    check_arena(call, memory, layout.bytes());
    return layout.over(memory.data(), settings.hash, settings.equal).without_overflow_state();
  }

  void clear(const call_site& site) const {
    const stream_call<Space> call(site.name, any_device, site.stream, site.rule());
    call.check_memory("the table", table.counters(), 1);
    table_layout<table_type>::clear_entries(call, table);
    if (!site.is_async) call.wait();
  }
#endif

 private:
  struct no_guard {
    CUBBY_HD explicit no_guard(const table_counters&) {}
  };

  static constexpr bool reads_in_one_load =
      table_type::packed && (is_device<Space> || sizeof(typename table_type::cell) <= 8);

  /// An entry must not be erased and reused between a reader's loads.
  using reader_guard =
      std::conditional_t<Mutable && !reads_in_one_load, room_guard<room::insertion>, no_guard>;

  [[nodiscard]] CUBBY_HD table_counters& counters() const {
    check_accessible<Space>();
    return *table.counters();
  }

  [[nodiscard]] CUBBY_HD auto locate(const K& key) const {
    return table.template find<others>(key);
  }

  template <class Make>
  [[nodiscard]] CUBBY_HD find_or_insert_result<V> find_or_insert_unordered(const K& key,
                                                                           const Make& make) const {
    if constexpr (table_type::packed) {
      if (const auto found = find(key)) return {*found, insert_outcome::existed};
    }
    const room_guard<room::insertion> inserting(counters());
    uninitialized<V> value{};
    const auto make_and_keep = [&] { return (value = copy_bits<uninitialized<V>>(make())).get(); };
    const auto result =
        table.template insert<others>(key, lazy_value<decltype(make_and_keep)>{make_and_keep});
    if (result.outcome != insert_outcome::existed) return {value.get(), result.outcome};
    return {table.template value_at<others>(table.at(result.slot)), result.outcome};
  }
};

}  // namespace cubby::detail::hashing
