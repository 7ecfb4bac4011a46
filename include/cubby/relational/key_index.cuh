/// `key_index`, and its views for kernels.
#pragma once

#include <vector>

#include <cubby/core/detail/runtime/temporaries.cuh>
#include <cubby/relational/detail/index/appearance.cuh>
#include <cubby/relational/detail/index/long_strings.cuh>
#include <cubby/relational/detail/keys/gathered_keys.cuh>

namespace cubby {

/// Asks `key_index::insert` for ids in the order of the keys' first rows, the same in every run.
struct first_appearance_t {
  explicit first_appearance_t() = default;
};
/// See `first_appearance_t`.
inline constexpr first_appearance_t first_appearance{};

/// Read-only access to an index, one key at a time. Nothing may change the index while it is in
/// use.
template <class K, class Space = device_space, class Id = std::int32_t>
class const_key_index_view {
 public:
  /// The key's id, or -1.
  [[nodiscard]] CUBBY_HD Id find(const K& key) const {
    detail::check_accessible<Space>();
    return table_.template find<detail::hashing::writers::none>(key);
  }

  /// The key that has this id, which is not checked.
  [[nodiscard]] CUBBY_HD const K& key(Id id) const {
    detail::check_accessible<Space>();
    return table_.keys[id];
  }

 private:
  friend struct detail::access;
  explicit const_key_index_view(const detail::id_table<K, Id, Space>& table) : table_(table) {}

  detail::id_table<K, Id, Space> table_;
};

/// Mutable access to an index, one key at a time. Any of its calls may run together. It cannot grow
/// the index.
template <class K, class Space = device_space, class Id = std::int32_t>
class key_index_view {
 public:
  /// The key's id, or -1.
  [[nodiscard]] CUBBY_HD Id find(const K& key) const {
    detail::check_accessible<Space>();
    return table_.template find<detail::hashing::writers::any>(key);
  }

  /// The key's id, which is new if the key is. Gives -1 if there is no room, which the index
  /// reports as it does after `insert_async`.
  CUBBY_HD Id insert(const K& key) const {
    static_assert(!detail::key_parts<K>::has_strings,
                  "cubby: only a plain insert can make room for strings");
    detail::check_accessible<Space>();
    return table_.template insert<detail::hashing::writers::any>(key, detail::when_full::reject);
  }

 private:
  friend struct detail::access;
  explicit key_index_view(const detail::id_table<K, Id, Space>& table) : table_(table) {}

  detail::id_table<K, Id, Space> table_;
};

/// Gives each distinct key an id from 0 to `size() - 1`, which it keeps.
///
/// In every call the keys are a contiguous range or an `iterator_range` of exactly `K`, or are
/// `strings`, `nullable` or `key_columns`. A row with a null gets -1. Const calls may run together
/// from any threads and streams. Any other call needs the index to itself.
///
/// @tparam K The keys' element type. That is `string_key` for `strings`, and a `composite_key` of
///     the columns' types for `key_columns`.
/// @tparam Id A signed integer of 32 bits, for nearly 2^30 keys, or of 64 bits.
template <class K, class Space = device_space, class Id = std::int32_t>
class key_index {
  static_assert(detail::require_copyable<K>() && detail::require_space<Space>());
  using call_type = detail::call<Space>;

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
      : key_index(call_type("cubby::key_index", detail::any_device, stream), expected_keys,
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
    return grow_and_insert<false>(keys, ids, stream);
  }

  /// The same, but the new keys get their ids in the order of their first rows.
  template <class Keys, class Ids>
  std::size_t insert(const Keys& keys, Ids&& ids, first_appearance_t,
                     cuda::stream_ref stream = cudaStream_t{}) {
    return grow_and_insert<true>(keys, ids, stream);
  }

  /// `insert` without waiting or growing, for keys without strings. A row that finds no room gets
  /// -1, and the next plain call then throws `capacity_error`, once, unless `take_rejected` or
  /// `keep_what_fits` came first. Can be captured.
  template <class Keys, class Ids>
  void insert_async(Keys&& keys, Ids&& ids, cuda::stream_ref stream = cudaStream_t{}) {
    static_assert(!detail::key_parts<K>::has_strings,
                  "cubby: only a plain insert can make room for strings");
    detail::refuse_dangling<Keys>();
    const auto call = begin({"cubby::insert_async", stream, detail::async});
    Id* out = ids_of(call, keys, ids);
    memory_.insert_in_place(call, detail::read_keys_as<K>(call, keys, resource()), out);
    detail::keep_temporaries<Space, Keys, Ids>(device(), stream, keys, ids);
  }

  /// Sets `ids[i]` to the id of row i's key, or to -1 if it has none. The arguments are as for
  /// `insert`.
  template <class Keys, class Ids>
  void lookup(const Keys& keys, Ids&& ids, cuda::stream_ref stream = cudaStream_t{}) const {
    look_up({"cubby::lookup", stream}, keys, ids);
  }

  /// The same without waiting. Can be captured.
  template <class Keys, class Ids>
  void lookup_async(Keys&& keys, Ids&& ids, cuda::stream_ref stream = cudaStream_t{}) const {
    detail::refuse_dangling<Keys>();
    look_up({"cubby::lookup_async", stream, detail::async}, keys, ids);
    detail::keep_temporaries<Space, Keys, Ids>(device(), stream, keys, ids);
  }

  /// Waits for the stream, and returns the keys in the order of their ids.
  ///
  /// @return A span of `K`, which growth invalidates, or from a temporary a `buffer`. For strings
  ///     and several columns it is a copy instead, with the `keys<I>()` of a `group_by` result.
  [[nodiscard]] auto keys(cuda::stream_ref stream = cudaStream_t{}) const& {
    const auto call = begin({"cubby::keys", stream});
    const span<const K, Space> by_id(memory_.view().keys, checked_size(call));
    if constexpr (has_plain_keys) {
      return by_id;
    } else {
      typename detail::gathered_as<K, Space>::type columns(call, by_id.data(), by_id.size(),
                                                           resource());
      call.wait();
      return columns;
    }
  }
  [[nodiscard]] auto keys(cuda::stream_ref stream = cudaStream_t{}) && {
    if constexpr (has_plain_keys) {
      const auto by_id = keys(stream);
      key_index taken = std::move(*this);
      return detail::keep(taken.memory_.take_keys(), by_id);
    } else {
      return keys(stream);
    }
  }

  /// Waits for the stream, and returns the number of keys.
  [[nodiscard]] std::size_t size(cuda::stream_ref stream = cudaStream_t{}) const {
    return checked_size(begin({"cubby::size", stream}));
  }

  /// Writes the number of keys to a range of one `std::size_t`. Can be captured.
  template <class Size>
  void size_async(Size&& size, cuda::stream_ref stream = cudaStream_t{}) const {
    const auto call = begin({"cubby::size_async", stream, detail::async});
    call.copy_bytes(detail::output_of<std::size_t>(call, "size", size, 1), memory_.view().counters,
                    sizeof(std::size_t));
    detail::keep_temporaries<Space, Size>(device(), stream, size);
  }

  /// The number of rows that `_async` and in-kernel insertions have found no room for since the
  /// last call, or since `clear`. Plain calls then do not throw for them. `clear_async` forgets
  /// only rows that have been reported.
  std::size_t take_rejected(cuda::stream_ref stream = cudaStream_t{}) {
    const auto call = begin({"cubby::take_rejected", stream});
    const detail::id_counters now = memory_.counters(call);
    const std::size_t rows = detail::max(now.rejected, now.overflow.unreported);
    if (rows == 0) return 0;
    call.fill_bytes(&counters()->rejected, 0, sizeof now.rejected);
    detail::take_record(call, &counters()->overflow.unreported);
    return rows;
  }

  /// Accepts from now on that insertions leave rows out, so that plain calls do not throw for them.
  /// `take_rejected` still counts them.
  void keep_what_fits(cuda::stream_ref stream = cudaStream_t{}) {
    const auto call = begin({"cubby::keep_what_fits", stream});
    detail::waive_overflow(call, &counters()->overflow);
  }

  /// Grows, if need be, to a capacity of `keys`. Growth invalidates views.
  ///
  /// @throws capacity_error If that is more keys than `Id` allows.
  void reserve(std::size_t keys, cuda::stream_ref stream = cudaStream_t{}) {
    const auto call = begin({"cubby::reserve", stream});
    const std::size_t size = checked_size(call);
    memory_.reserve(call, size, keys <= capacity() ? keys : detail::max(keys, size));
  }

  /// Removes every key, and keeps the table's memory.
  void clear(cuda::stream_ref stream = cudaStream_t{}) {
    const auto call = begin({"cubby::clear", stream});
    checked_size(call);
    memory_.clear(call);
    call.wait();
    long_strings_.clear();
  }

  /// The same without waiting. Can be captured.
  void clear_async(cuda::stream_ref stream = cudaStream_t{}) {
    memory_.clear(begin({"cubby::clear_async", stream, detail::async}));
  }

  /// For single-key calls in a user's kernel. Growth invalidates a view, and a temporary has none.
  [[nodiscard]] view_type view() & { return detail::access::make<view_type>(memory_.view()); }
  [[nodiscard]] const_view_type view() const& { return const_view(); }
  [[nodiscard]] const_view_type const_view() const& {
    return detail::access::make<const_view_type>(memory_.view());
  }
  void view() const&& = delete;
  void const_view() const&& = delete;

  /// The number of keys that are sure to fit without growth.
  [[nodiscard]] std::size_t capacity() const { return memory_.owner().capacity(); }
  /// The resource that the memory came from, and its device; -1 in the host space.
  [[nodiscard]] resource_ptr<Space> resource() const { return memory_.resource(); }
  [[nodiscard]] int device() const { return memory_.owner().bytes().device(); }

  /// Frees on `stream` instead of on the construction stream.
  void set_stream(cuda::stream_ref stream) noexcept {
    memory_.set_stream(stream);
    for (auto& bytes : long_strings_) detail::set_streams<Space>(stream, bytes);
  }

 private:
  friend struct detail::access;
  static constexpr bool has_plain_keys =
      detail::key_parts<K>::count == 1 && !detail::key_parts<K>::has_strings;

  key_index(const call_type& call, std::size_t expected_keys, const resource_ptr<Space>& resource)
      : memory_(call, expected_keys, resource) {
    call.wait();
  }

  [[nodiscard]] call_type begin(const detail::call_site& site) const {
    if (memory_.owner().bytes().empty())
      throw invalid_argument(detail::message(site.name, ": the index was moved from"));
    return {site.name, device(), site.stream, site.rule()};
  }

  [[nodiscard]] detail::id_counters* counters() const { return memory_.view().counters; }

  /// Waits, and throws what `_async` calls and kernels could not.
  std::size_t checked_size(const call_type& call) const {  // NOLINT(modernize-use-nodiscard)
    const detail::id_counters now = memory_.counters(call);
    detail::throw_if_rejected(call, now.overflow, &counters()->overflow);
    detail::throw_if_bad_string(call, now.bad_string, &counters()->bad_string);
    return now.size;
  }

  template <class Keys, class Ids>
  static Id* ids_of(const call_type& call, const Keys& keys, Ids& ids) {
    Id* out = detail::output_of<Id>(call, "ids", ids, std::size(keys));
    detail::for_each_range(keys, [&](const auto& range) {
      if constexpr (detail::is_contiguous<std::remove_reference_t<decltype(range)>>) {
        if (detail::overlap(range, ids)) call.fail("keys and ids overlap");
      }
    });
    return out;
  }

  template <class Keys, class Ids>
  void look_up(const detail::call_site& site, const Keys& keys, Ids& ids) const {
    const auto call = begin(site);
    Id* out = ids_of(call, keys, ids);
    auto* bad_string = site.is_async ? &counters()->bad_string : nullptr;
    detail::look_up_ids(call, memory_.owner(),
                        detail::read_keys_as<K>(call, keys, resource(), bad_string), out);
    if (!site.is_async) checked_size(call);
  }

  template <bool InOrder, class Keys, class Ids>
  std::size_t grow_and_insert(const Keys& keys, Ids& ids, cuda::stream_ref stream) {
    const auto call = begin({"cubby::insert", stream});
    Id* out = ids_of(call, keys, ids);
    const auto batch = detail::read_keys_as<K>(call, keys, resource());
    const std::size_t before = checked_size(call);
    try {
      std::size_t after = 0;
      if constexpr (InOrder) {
        after = detail::insert_in_order(call, memory_, before, batch, out);
      } else {
        after = memory_.insert(call, before, batch, out);
      }
      if (after == before) return 0;
      if constexpr (detail::key_parts<K>::has_strings) keep_long_strings(call, before, after);
      call.wait();
      return after - before;
    } catch (...) {
      memory_.rebuild(call, before);
      call.wait();
      throw;
    }
  }

  void keep_long_strings(const call_type& call, std::size_t first, std::size_t last) {
    auto bytes = detail::copy_long_strings(call, memory_, first, last);
    call.wait();
    detail::set_streams<Space>(memory_.owner().bytes().stream(), bytes);
    if (!bytes.empty()) long_strings_.push_back(std::move(bytes));
  }

  detail::numbering<K, Id, Space> memory_;
  std::vector<buffer<detail::u8, Space>> long_strings_;
};

}  // namespace cubby
