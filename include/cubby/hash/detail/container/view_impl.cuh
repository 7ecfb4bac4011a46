// The bodies of the calls of map and set views. NVRTC can compile this header.
#pragma once

#include <cuda/std/optional>

#include <cubby/hash/detail/table_ref.cuh>

#ifndef __CUDACC_RTC__
#include <cubby/hash/detail/table_layout.cuh>
#endif

namespace cubby::detail::hashing {

template <class K, class V, class Space, class Hash, class Equal, bool Mutable>
struct view_impl {
  using table_type = table_ref<K, V, Space, Hash, Equal>;
  static constexpr concurrent_writes others =
      Mutable ? concurrent_writes::any : concurrent_writes::none;

  table_type table;

  [[nodiscard]] CUBBY_HD bool contains(const K& key) const { return locate(key).found(); }
  [[nodiscard]] CUBBY_HD std::size_t size() const { return checked().counters()->size(); }
  [[nodiscard]] CUBBY_HD bool erase(const K& key) const { return table.erase(locate(key)); }

  [[nodiscard]] CUBBY_HD cuda::std::optional<V> find(const K& key) const {
    const auto where = locate(key);
    if (!where.found()) return {};
    return table.template value_at<others>(where);
  }

  template <class Op = keep_existing>
  [[nodiscard]] CUBBY_HD insert_outcome insert(const K& key, const V& value,
                                               const Op& op = {}) const {
    return checked().template insert_or_apply<others>(key, value, op);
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
  [[nodiscard]] CUBBY_HD const table_type& checked() const {
    check_accessible<Space>();
    return table;
  }

  [[nodiscard]] CUBBY_HD auto locate(const K& key) const {
    return checked().template find<others>(key);
  }
};

}  // namespace cubby::detail::hashing
