/// `key_index`, and its views for kernels.
#pragma once

#include <cubby/core/detail/memory/temporaries.cuh>
#include <cubby/relational/detail/index/index_state.cuh>
#include <cubby/relational/detail/keys/output_columns.cuh>
#include <cubby/relational/groups.cuh>

namespace cubby {

/// Asks `key_index::insert` for ids in the order of the keys' first rows, the same in every run.
struct first_appearance_t {
  explicit first_appearance_t() = default;
};
/// See `first_appearance_t`.
inline constexpr first_appearance_t first_appearance{};

/// Read-only access to an index, one key at a time. It is faster than a `key_index_view`, but
/// nothing may change the index while it is in use.
template <class K, class Space = device_space, class Id = std::int32_t>
class const_key_index_view {
 public:
  /// The key's id, or -1.
  [[nodiscard]] CUBBY_HD Id find(const K& key) const {
    detail::check_accessible<Space>();
    return table_.template find<detail::hashing::concurrent_writes::none>(key);
  }

  /// The key that has this id, which is not checked.
  [[nodiscard]] CUBBY_HD const K& key(Id id) const {
    detail::check_accessible<Space>();
    return table_.keys[id];
  }

 private:
  friend struct detail::access;
  explicit const_key_index_view(const detail::relational::id_table_ref<K, Id, Space>& table)
      : table_(table) {}

  detail::relational::id_table_ref<K, Id, Space> table_;
};

/// Mutable access to an index, one key at a time. Any of its calls may run together. It cannot grow
/// the index.
template <class K, class Space = device_space, class Id = std::int32_t>
class key_index_view {
 public:
  /// The key's id, or -1.
  [[nodiscard]] CUBBY_HD Id find(const K& key) const {
    detail::check_accessible<Space>();
    return table_.template find<detail::hashing::concurrent_writes::any>(key);
  }

  /// The key's id, which is new if the key is. Gives -1 if there is no room, which the index
  /// reports as it does after `insert_async`.
  CUBBY_HD Id insert(const K& key) const {
    static_assert(!detail::relational::key_parts<K>::has_strings,
                  "cubby: only a plain insert can make room for strings");
    detail::check_accessible<Space>();
    return table_.template insert<detail::hashing::concurrent_writes::any>(
        key, detail::relational::when_full::reject);
  }

 private:
  friend struct detail::access;
  explicit key_index_view(const detail::relational::id_table_ref<K, Id, Space>& table)
      : table_(table) {}

  detail::relational::id_table_ref<K, Id, Space> table_;
};

/// Gives each distinct key an id from 0 to `size() - 1`, which it keeps.
///
/// In every call the keys are a contiguous range or an `iterator_range` of exactly `K`, or are
/// `strings`, `nullable` or `key_columns`. A row with a null gets -1. Const calls may run together
/// from any threads and streams. Any other call needs the index to itself.
///
/// It keeps two copies of each key, and takes about 24 bytes for a 4-byte key. For a key type with
/// its own hash or equality, specialise `cubby::hash` and `cubby::equal_to`.
///
/// @tparam K The keys' element type. That is `string_key` for `strings`, and a `composite_key` of
///     the columns' types for `key_columns`.
/// @tparam Id A signed integer of 32 bits, for nearly 2^30 keys, or of 64 bits.
template <class K, class Space = device_space, class Id = std::int32_t>
class key_index {
  static_assert(detail::require_copyable<K>() && detail::require_space<Space>());

 public:
  /// The template arguments, and what `view` and `const_view` return.
  using key_type = K;
  using space_type = Space;
  using id_type = Id;
  using view_type = key_index_view<K, Space, Id>;
  using const_view_type = const_key_index_view<K, Space, Id>;

  /// Makes an empty index that takes `expected_keys` without growing, and waits until it is ready.
  ///
  /// @throws capacity_error If that is more keys than `Id` allows.
  explicit key_index(std::size_t expected_keys, cuda::stream_ref stream = cudaStream_t{})
      : key_index(expected_keys, resource_ptr<Space>{}, stream) {}

  /// The same with memory from `resource`.
  key_index(std::size_t expected_keys, const resource_ptr<Space>& resource,
            cuda::stream_ref stream = cudaStream_t{})
      : memory_(detail::call<Space>("cubby::key_index", detail::any_device, stream), expected_keys,
                resource) {}

  /// Adds the keys that are new, with their ids in any order, and sets `ids[i]` to the id of row
  /// i's key. Grows if it must.
  ///
  /// @param keys A key for each row, in any form that the class takes.
  /// @param ids A range with an `Id` for each row.
  /// @return The number of keys added.
  /// @throws capacity_error If the index would have more keys than `Id` allows. None is added then.
  /// @throws invalid_argument If `ids` overlaps the keys.
  template <class Keys, class Ids>
  std::size_t insert(const Keys& keys, Ids&& ids, cuda::stream_ref stream = cudaStream_t{}) {
    return memory_.template grow_and_insert<false>(keys, ids, stream);
  }

  /// The same, but the new keys get their ids in the order of their first rows.
  template <class Keys, class Ids>
  std::size_t insert(const Keys& keys, Ids&& ids, first_appearance_t,
                     cuda::stream_ref stream = cudaStream_t{}) {
    return memory_.template grow_and_insert<true>(keys, ids, stream);
  }

  /// `insert` without waiting or growing, for keys without strings. A row that finds no room gets
  /// -1, and the next plain call then throws `capacity_error`, once, unless `take_rejected` or
  /// `keep_what_fits` came first. Can be captured.
  template <class Keys, class Ids>
  void insert_async(Keys&& keys, Ids&& ids, cuda::stream_ref stream = cudaStream_t{}) {
    static_assert(!detail::relational::key_parts<K>::has_strings,
                  "cubby: only a plain insert can make room for strings");
    detail::refuse_dangling<Keys>();
    const auto call = memory_.begin({"cubby::key_index::insert_async", stream, detail::async});
    Id* out = memory_.checked_ids(call, keys, ids);
    memory_.table.insert_without_growth(
        call, detail::relational::read_keys_as<K>(call, keys, resource()), out);
    detail::keep_temporaries<Space, Keys, Ids>(device(), stream, keys, ids);
  }

  /// Sets `ids[i]` to the id of row i's key, or to -1 if it has none. The arguments are as for
  /// `insert`.
  template <class Keys, class Ids>
  void lookup(const Keys& keys, Ids&& ids, cuda::stream_ref stream = cudaStream_t{}) const {
    memory_.look_up({"cubby::key_index::lookup", stream}, keys, ids);
  }

  /// The same without waiting. Can be captured.
  template <class Keys, class Ids>
  void lookup_async(Keys&& keys, Ids&& ids, cuda::stream_ref stream = cudaStream_t{}) const {
    detail::refuse_dangling<Keys>();
    memory_.look_up({"cubby::key_index::lookup_async", stream, detail::async}, keys, ids);
    detail::keep_temporaries<Space, Keys, Ids>(device(), stream, keys, ids);
  }

  /// Waits for the stream, and returns the keys in the order of their ids.
  ///
  /// @return A span of `K`, which growth invalidates, or from a temporary a `buffer`. For strings
  ///     and several columns it is a copy instead, as `groups` with no aggregates.
  [[nodiscard]] auto keys(cuda::stream_ref stream = cudaStream_t{}) const& {
    const auto call = memory_.begin({"cubby::key_index::keys", stream});
    const span<const K, Space> by_id(memory_.table.view().keys, memory_.checked_size(call));
    if constexpr (has_plain_keys) {
      return by_id;
    } else {
      using Columns = typename detail::relational::output_columns_for<K, Space>::type;
      Columns columns(call, by_id.data(), by_id.size(), resource());
      call.wait();
      return detail::access::make<groups<Columns, std::tuple<>>>(std::move(columns),
                                                                 std::tuple<>{});
    }
  }
  [[nodiscard]] auto keys(cuda::stream_ref stream = cudaStream_t{}) && {
    if constexpr (has_plain_keys) {
      const auto by_id = keys(stream);
      key_index taken = std::move(*this);
      return detail::keep(taken.memory_.table.take_keys(), by_id);
    } else {
      return keys(stream);
    }
  }

  /// A const temporary cannot give up its memory.
  void keys(cuda::stream_ref = cudaStream_t{}) const&& = delete;

  /// Waits for the stream, and returns the number of keys.
  [[nodiscard]] std::size_t size(cuda::stream_ref stream = cudaStream_t{}) const {
    return memory_.checked_size(memory_.begin({"cubby::key_index::size", stream}));
  }

  /// Writes the number of keys to a range of one `std::size_t`. Can be captured.
  template <class Size>
  void size_async(Size&& size, cuda::stream_ref stream = cudaStream_t{}) const {
    const auto call = memory_.begin({"cubby::key_index::size_async", stream, detail::async});
    call.copy_bytes(detail::output_of<std::size_t>(call, "size", size, 1),
                    memory_.table.view().counters, sizeof(std::size_t));
    detail::keep_temporaries<Space, Size>(device(), stream, size);
  }

  /// The number of rows that `_async` and in-kernel insertions have found no room for since the
  /// last call, or since `clear`. Plain calls then do not throw for them. `clear_async` forgets
  /// only rows that have been reported.
  std::size_t take_rejected(cuda::stream_ref stream = cudaStream_t{}) {
    return memory_.take_rejected(memory_.begin({"cubby::key_index::take_rejected", stream}));
  }

  /// Accepts from now on that insertions leave rows out, so that plain calls do not throw for them.
  /// `take_rejected` still counts them.
  void keep_what_fits(cuda::stream_ref stream = cudaStream_t{}) {
    const auto call = memory_.begin({"cubby::key_index::keep_what_fits", stream});
    detail::waive_overflow(call, &memory_.counters()->overflow);
  }

  /// Grows, if need be, to a capacity of `keys`. Growth invalidates views.
  ///
  /// @throws capacity_error If that is more keys than `Id` allows.
  void reserve(std::size_t keys, cuda::stream_ref stream = cudaStream_t{}) {
    const auto call = memory_.begin({"cubby::key_index::reserve", stream});
    const std::size_t size = memory_.checked_size(call);
    memory_.table.reserve(call, size, keys <= capacity() ? keys : detail::max(keys, size));
  }

  /// Removes every key, and keeps the table's memory.
  void clear(cuda::stream_ref stream = cudaStream_t{}) {
    const auto call = memory_.begin({"cubby::key_index::clear", stream});
    memory_.checked_size(call);
    memory_.table.clear(call);
    call.wait();
    memory_.strings.clear();
    memory_.holds_long_strings = false;
  }

  /// The same without waiting. Can be captured.
  void clear_async(cuda::stream_ref stream = cudaStream_t{}) {
    memory_.table.clear(memory_.begin({"cubby::key_index::clear_async", stream, detail::async}));
  }

  /// For single-key calls in a user's kernel. Growth invalidates a view, and a temporary has none.
  [[nodiscard]] view_type view() & { return detail::access::make<view_type>(memory_.table.view()); }
  [[nodiscard]] const_view_type view() const& { return const_view(); }
  [[nodiscard]] const_view_type const_view() const& {
    return detail::access::make<const_view_type>(memory_.table.view());
  }
  void view() const&& = delete;
  void const_view() const&& = delete;

  /// The number of keys that are sure to fit without growth.
  [[nodiscard]] std::size_t capacity() const { return memory_.table.owner().capacity(); }
  /// The resource that the memory came from, and its device; -1 in the host space.
  [[nodiscard]] resource_ptr<Space> resource() const { return memory_.table.resource(); }
  [[nodiscard]] int device() const { return memory_.table.owner().bytes().device(); }

  /// Frees on `stream` instead of on the construction stream.
  void set_stream(cuda::stream_ref stream) noexcept {
    memory_.table.set_stream(stream);
    for (auto& bytes : memory_.strings) detail::set_streams<Space>(stream, bytes);
  }

 private:
  static constexpr bool has_plain_keys = detail::relational::key_parts<K>::count == 1 &&
                                         !detail::relational::key_parts<K>::has_strings;

  detail::relational::index_state<K, Id, Space> memory_;
};

}  // namespace cubby
