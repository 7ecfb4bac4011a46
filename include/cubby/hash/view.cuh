/// Single-key calls, for users' kernels and host loops.
///
/// A view is trivially copyable and goes to kernels by value. Growth, `reserve` and `rehash`
/// invalidate it. Any calls may run together on a mutable view, except that `erase` must not run
/// together with an insertion. A reader never sees a key without its value, or half of a value.
/// NVRTC can compile this header.
#pragma once

#include <cuda/std/optional>

#include <cubby/hash/detail/table_ref.cuh>

#ifndef __CUDACC_RTC__
#include <cubby/hash/detail/table_layout.cuh>
#endif

namespace cubby {
namespace detail::hashing {

template <class Table, writers Writers>
class reading_view {
  using K = typename Table::key_type;
  using V = typename Table::mapped_type;

 public:
  /// The table's types.
  using key_type = K;
  using mapped_type = V;
  using space_type = typename Table::space;

  CUBBY_HD explicit reading_view(const Table& table) : memory_(table) {}

  /// A mutable view converts to a read-only one.
  template <writers Other, class = std::enable_if_t<(Other > Writers)>>
  CUBBY_HD reading_view(const reading_view<Table, Other>& other) : memory_(access::memory(other)) {}

  /// Whether the key is there.
  [[nodiscard]] CUBBY_HD bool contains(const K& key) const { return locate(key).found(); }

  /// The key's value, if it has one. Only a map's views can call it.
  [[nodiscard]] CUBBY_HD cuda::std::optional<V> find(const K& key) const {
    static_assert(Table::has_values, "cubby: a set has no values; use contains");
    const auto where = locate(key);
    if (!where.found()) return {};
    return memory_.template value_at<Writers>(where);
  }

  /// The number of entries. Adds up many counters, so it is not for inner loops.
  [[nodiscard]] CUBBY_HD std::size_t size() const { return table().counters()->size(); }

 protected:
  [[nodiscard]] CUBBY_HD const Table& table() const {
    check_accessible<space_type>();
    return memory_;
  }

  [[nodiscard]] CUBBY_HD auto locate(const K& key) const {
    return table().template find<Writers>(key);
  }

 private:
  friend struct detail::access;
  Table memory_;
};

template <class View, class Table>
// NOLINTNEXTLINE(bugprone-crtp-constructor-accessibility): the views inherit these constructors.
class writing_view : public reading_view<Table, writers::any> {
  using Space = typename Table::space;

 public:
  /// The settings that `wrap` takes.
  using options = hash_options<typename Table::hasher, typename Table::key_equal>;
  using writing_view::reading_view::reading_view;

  /// Removes the key, and returns whether it was this call that did. It must not run together with
  /// an insertion.
  CUBBY_HD bool erase(const typename Table::key_type& key) const {
    return this->table().erase(this->locate(key));
  }

#ifndef __CUDACC_RTC__
  /// Returns the size of the memory that `wrap` needs for the same arguments.
  ///
  /// @throws invalid_argument If `settings.max_load` is not from 0.05 to 0.95.
  static std::size_t bytes_for(std::size_t entries, const options& settings = {}) {
    return layout(named_call("cubby::bytes_for", cudaStream_t{}), entries, settings.max_load)
        .bytes();
  }

  /// Makes a view of the caller's memory. `clear` makes a table of it, and the same arguments wrap
  /// that table again.
  ///
  /// @throws invalid_argument If `memory` is shorter than `bytes_for` gives or is not aligned to
  ///     128 bytes, or if the maximum load is out of range.
  static View wrap(span<std::byte, Space> memory, std::size_t entries,
                   const options& settings = {}) {
    const named_call call("cubby::wrap", cudaStream_t{});
    const layout parts(call, entries, settings.max_load);
    check_arena(call, memory, parts.bytes());
    return View(parts.over(memory.data(), settings.hash, settings.equal).without_overflow_state());
  }

  /// From the host: removes every entry.
  void clear(cuda::stream_ref stream = cudaStream_t{}) const {
    const stream_call<Space> call("cubby::clear", any_device, stream);
    queue_clear(call);
    call.wait();
  }

  /// The same without waiting. Can be captured.
  void clear_async(cuda::stream_ref stream = cudaStream_t{}) const {
    queue_clear({"cubby::clear_async", any_device, stream, capture::allowed});
  }

 private:
  using layout = table_layout<Table>;

  void queue_clear(const stream_call<Space>& call) const {
    const Table& table =
        access::memory(static_cast<const reading_view<Table, writers::any>&>(*this));
    call.check_memory("the table", table.counters(), 1);
    layout::clear_entries(call, table);
  }
#endif
};

}  // namespace detail::hashing

/// Read-only access to a map: `find`, `contains` and `size`. Faster than the mutable view because
/// it reads through the L1 cache, so nothing may change the map while it is in use.
template <class K, class V, class Space = device_space, class Hash = hash<K>,
          class Equal = equal_to<K>>
class const_hash_map_view
    : public detail::hashing::reading_view<detail::hashing::table_ref<K, V, Space, Hash, Equal>,
                                           detail::hashing::writers::none> {
 public:
  using const_hash_map_view::reading_view::reading_view;
};

/// Mutable access to a map. It cannot grow the table: an insertion that finds no room says so, and
/// the map's next plain call throws, as after an `_async` insertion.
template <class K, class V, class Space = device_space, class Hash = hash<K>,
          class Equal = equal_to<K>>
class hash_map_view
    : public detail::hashing::writing_view<hash_map_view<K, V, Space, Hash, Equal>,
                                           detail::hashing::table_ref<K, V, Space, Hash, Equal>> {
 public:
  using hash_map_view::writing_view::writing_view;

  /// Adds the key if it is new. An existing key keeps its value.
  CUBBY_HD insert_outcome insert(const K& key, const V& value) const {
    return insert_or_apply(key, value, detail::hashing::keep_existing{});
  }

  /// Adds the key if it is new. An existing key takes the new value.
  CUBBY_HD insert_outcome insert_or_assign(const K& key, const V& value) const {
    return insert_or_apply(key, value, detail::hashing::overwrite{});
  }

  /// Adds the key if it is new. An existing key's value becomes `op(existing, value)`, atomically.
  ///
  /// @param op A function object from two `V` to a `V`. It may be called more than once.
  template <class Op>
  CUBBY_HD insert_outcome insert_or_apply(const K& key, const V& value, const Op& op) const {
    return this->table().template insert_or_apply<detail::hashing::writers::any>(key, value, op);
  }
};

/// Read-only access to a set: `contains` and `size`.
template <class K, class Space = device_space, class Hash = hash<K>, class Equal = equal_to<K>>
class const_hash_set_view
    : public detail::hashing::reading_view<
          detail::hashing::table_ref<K, detail::hashing::no_value, Space, Hash, Equal>,
          detail::hashing::writers::none> {
 public:
  using const_hash_set_view::reading_view::reading_view;
};

/// Mutable access to a set, with the rules of `hash_map_view`.
template <class K, class Space = device_space, class Hash = hash<K>, class Equal = equal_to<K>>
class hash_set_view
    : public detail::hashing::writing_view<
          hash_set_view<K, Space, Hash, Equal>,
          detail::hashing::table_ref<K, detail::hashing::no_value, Space, Hash, Equal>> {
 public:
  using hash_set_view::writing_view::writing_view;

  /// Adds the key unless it is there.
  CUBBY_HD insert_outcome insert(const K& key) const {
    return this->table().template insert<detail::hashing::writers::any>(key, {}).outcome;
  }
};

}  // namespace cubby
