/// Single-key calls, for users' kernels and host loops.
///
/// A view is trivially copyable and goes to kernels by value. Growth, `reserve` and `rehash`
/// invalidate it. Any calls may run together on a mutable view, and each takes effect at one
/// instant. A kernel's erasures and insertions take turns, so one that mixes them is slower. A
/// function that is given to a call must not itself use a map, except through a `const_view()`.
/// NVRTC can compile this header.
#pragma once

#include <cubby/hash/detail/container/view_impl.cuh>

namespace cubby {

/// Mutable access to a map. It cannot grow the table: an insertion that finds no room says so, and
/// the map's next plain call throws, as after an `_async` insertion.
template <class K, class V, class Space = device_space, class Hash = hash<K>,
          class Equal = equal_to<K>>
class hash_map_view {
  using impl = detail::hashing::view_impl<K, V, Space, Hash, Equal, /*Mutable=*/true>;

 public:
  /// The template arguments, and the settings that `wrap` takes.
  using key_type = K;
  using mapped_type = V;
  using space_type = Space;
  using options = hash_options<Hash, Equal>;

  /// Whether the key is there.
  [[nodiscard]] CUBBY_HD bool contains(const K& key) const { return memory_.contains(key); }

  /// The key's value, if it has one.
  [[nodiscard]] CUBBY_HD cuda::std::optional<V> find(const K& key) const {
    return memory_.find(key);
  }

  /// The number of entries. Adds up many counters, so it is not for inner loops.
  [[nodiscard]] CUBBY_HD std::size_t size() const { return memory_.size(); }

  /// Adds the key if it is new. An existing key keeps its value.
  CUBBY_HD insert_outcome insert(const K& key, const V& value) const {
    return memory_.insert(key, value);
  }

  /// Adds the key if it is new. An existing key takes the new value.
  CUBBY_HD insert_outcome insert_or_assign(const K& key, const V& value) const {
    return memory_.insert(key, value, detail::hashing::overwrite{});
  }

  /// Adds the key if it is new. An existing key's value becomes `op(existing, value)`, atomically.
  /// `cubby::sum` of most numbers is a plain atomic. For many updates of few keys, the bulk call is
  /// faster.
  ///
  /// @param op A function object from two `V` to a `V`, which need not be associative. It may be
  ///     called more than once. If it has no state, one thread may call it for many that update a
  ///     hot key, which is far faster. So it must capture whatever is its thread's or block's own.
  ///     Each such operation in the program takes 1 MiB of device memory for its queues.
  template <class Op>
  CUBBY_HD insert_outcome insert_or_apply(const K& key, const V& value, const Op& op) const {
    return memory_.insert(key, value, op);
  }

  /// Returns the key's value, after adding the key with the value `make()` if it is new.
  ///
  /// @param make A function object that returns a `V`. Only the thread that adds the key calls it.
  ///     The others with that key wait for it, and see what it wrote to memory.
  template <class Make>
  CUBBY_HD find_or_insert_result<V> find_or_insert(const K& key, const Make& make) const {
    return memory_.find_or_insert(key, make);
  }

  /// Removes the key, and returns whether it was this call that did.
  CUBBY_HD bool erase(const K& key) const { return memory_.erase(key); }

  /// Removes the key, and returns its last value if it was this call that did.
  CUBBY_HD cuda::std::optional<V> extract(const K& key) const { return memory_.extract(key); }

#ifndef __CUDACC_RTC__
  /// Returns the size of the memory that `wrap` needs for the same arguments.
  ///
  /// @throws invalid_argument If `settings.max_load` is not from 0.05 to 0.95.
  static std::size_t bytes_for(std::size_t entries, const options& settings = {}) {
    return impl::bytes_for("cubby::hash_map_view::bytes_for", entries, settings.max_load);
  }

  /// Makes a view of the caller's memory. `clear` makes a table of it, and the same arguments wrap
  /// that table again. It serves kernels and `remap`. Its bytes are not a format to store, and it
  /// has no owner to throw for it, so check the outcome of each insertion.
  ///
  /// @throws invalid_argument If `memory` is shorter than `bytes_for` gives or is not aligned to
  ///     128 bytes, or if the maximum load is out of range.
  static hash_map_view wrap(span<std::byte, Space> memory, std::size_t entries,
                            const options& settings = {}) {
    return hash_map_view(impl::wrap("cubby::hash_map_view::wrap", memory, entries, settings));
  }

  /// From the host: removes every entry. `clear_async` does not wait, and can be captured.
  void clear(cuda::stream_ref stream = cudaStream_t{}) const {
    memory_.clear({"cubby::hash_map_view::clear", stream});
  }
  void clear_async(cuda::stream_ref stream = cudaStream_t{}) const {
    memory_.clear({"cubby::hash_map_view::clear_async", stream, detail::async});
  }
#endif

 private:
  friend struct detail::access;
  CUBBY_HD explicit hash_map_view(const typename impl::table_type& table) : memory_{table} {}

  impl memory_;
};

/// Read-only access to a map. Faster than the mutable view because it reads through the L1 cache,
/// so nothing may change the map while it is in use.
template <class K, class V, class Space = device_space, class Hash = hash<K>,
          class Equal = equal_to<K>>
class const_hash_map_view {
  using impl = detail::hashing::view_impl<K, V, Space, Hash, Equal, /*Mutable=*/false>;

 public:
  /// The template arguments.
  using key_type = K;
  using mapped_type = V;
  using space_type = Space;

  /// A mutable view converts to a read-only one.
  CUBBY_HD const_hash_map_view(const hash_map_view<K, V, Space, Hash, Equal>& view)
      : memory_{detail::access::memory(view).table} {}

  /// Whether the key is there.
  [[nodiscard]] CUBBY_HD bool contains(const K& key) const { return memory_.contains(key); }

  /// The key's value, if it has one.
  [[nodiscard]] CUBBY_HD cuda::std::optional<V> find(const K& key) const {
    return memory_.find(key);
  }

  /// The number of entries. Adds up many counters, so it is not for inner loops.
  [[nodiscard]] CUBBY_HD std::size_t size() const { return memory_.size(); }

 private:
  friend struct detail::access;
  CUBBY_HD explicit const_hash_map_view(const typename impl::table_type& table) : memory_{table} {}

  impl memory_;
};

/// Mutable access to a set, with the rules of `hash_map_view`.
template <class K, class Space = device_space, class Hash = hash<K>, class Equal = equal_to<K>>
class hash_set_view {
  using impl = detail::hashing::view_impl<K, detail::hashing::no_value, Space, Hash, Equal,
                                          /*Mutable=*/true>;

 public:
  /// The template arguments, and the settings that `wrap` takes.
  using key_type = K;
  using space_type = Space;
  using options = hash_options<Hash, Equal>;

  /// Whether the key is there.
  [[nodiscard]] CUBBY_HD bool contains(const K& key) const { return memory_.contains(key); }

  /// The number of entries. Adds up many counters, so it is not for inner loops.
  [[nodiscard]] CUBBY_HD std::size_t size() const { return memory_.size(); }

  /// Adds the key unless it is there.
  CUBBY_HD insert_outcome insert(const K& key) const { return memory_.insert(key, {}); }

  /// Removes the key, and returns whether it was this call that did.
  CUBBY_HD bool erase(const K& key) const { return memory_.erase(key); }

#ifndef __CUDACC_RTC__
  /// From the host: these lay a table in the caller's memory as those of `hash_map_view` do.
  static std::size_t bytes_for(std::size_t entries, const options& settings = {}) {
    return impl::bytes_for("cubby::hash_set_view::bytes_for", entries, settings.max_load);
  }
  static hash_set_view wrap(span<std::byte, Space> memory, std::size_t entries,
                            const options& settings = {}) {
    return hash_set_view(impl::wrap("cubby::hash_set_view::wrap", memory, entries, settings));
  }

  /// From the host: removes every entry. `clear_async` does not wait, and can be captured.
  void clear(cuda::stream_ref stream = cudaStream_t{}) const {
    memory_.clear({"cubby::hash_set_view::clear", stream});
  }
  void clear_async(cuda::stream_ref stream = cudaStream_t{}) const {
    memory_.clear({"cubby::hash_set_view::clear_async", stream, detail::async});
  }
#endif

 private:
  friend struct detail::access;
  CUBBY_HD explicit hash_set_view(const typename impl::table_type& table) : memory_{table} {}

  impl memory_;
};

/// Read-only access to a set, with the rules of `const_hash_map_view`.
template <class K, class Space = device_space, class Hash = hash<K>, class Equal = equal_to<K>>
class const_hash_set_view {
  using impl = detail::hashing::view_impl<K, detail::hashing::no_value, Space, Hash, Equal,
                                          /*Mutable=*/false>;

 public:
  /// The template arguments.
  using key_type = K;
  using space_type = Space;

  /// A mutable view converts to a read-only one.
  CUBBY_HD const_hash_set_view(const hash_set_view<K, Space, Hash, Equal>& view)
      : memory_{detail::access::memory(view).table} {}

  /// Whether the key is there.
  [[nodiscard]] CUBBY_HD bool contains(const K& key) const { return memory_.contains(key); }

  /// The number of entries. Adds up many counters, so it is not for inner loops.
  [[nodiscard]] CUBBY_HD std::size_t size() const { return memory_.size(); }

 private:
  friend struct detail::access;
  CUBBY_HD explicit const_hash_set_view(const typename impl::table_type& table) : memory_{table} {}

  impl memory_;
};

}  // namespace cubby
