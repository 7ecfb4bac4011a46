/// The hash map.
#pragma once

#include <cubby/hash/container.cuh>
#include <cubby/hash/view.cuh>

namespace cubby {

/// Asks `insert` to keep the first value of a key that a batch repeats.
struct first_wins_t {
  explicit first_wins_t() = default;
};
inline constexpr first_wins_t first_wins{};

/// Asks `insert_or_assign` to keep the last value of a key that a batch repeats.
struct last_wins_t {
  explicit last_wins_t() = default;
};
inline constexpr last_wins_t last_wins{};

/// A map's entries, in no particular order: `values[i]` belongs to `keys[i]`.
template <class K, class V, class Space = device_space>
struct hash_entries {
  buffer<K, Space> keys;
  buffer<V, Space> values;
};

/// A hash map with bulk calls, in which every bit pattern is a legal key and a legal value.
///
/// In every call, `keys` is a range of `K`, and `values` has a `V` for each key. Either input may
/// instead be an `iterator_range`, whose numbers may have another type and are compared by value. A
/// key that `K` cannot hold exactly is missing.
///
/// Plain insertions grow the table, which invalidates views and captured graphs. `_async` ones
/// cannot: they leave out the keys that find no room, and pairs that the map's types cannot hold.
/// The next plain call then throws `capacity_error`, once, unless the insertion was given
/// `outcomes`, or `take_rejected` or `keep_what_fits` came first. When a batch repeats a key, any
/// one of its values may be the first or the last to arrive.
///
/// Const calls may run together from any threads and streams. Any other call needs the map to
/// itself. The constructors, and the calls that `hash_set` shares, are declared in `container.cuh`.
///
/// @tparam K,V Trivially copyable types.
/// @tparam Hash,Equal Function objects that run in `Space`. A hash returns any integer, and need
///     not mix its bits.
template <class K, class V, class Space = device_space, class Hash = hash<K>,
          class Equal = equal_to<K>>
class hash_map : public detail::hashing::hash_container<K, V, Space, Hash, Equal> {
  using base = detail::hashing::hash_container<K, V, Space, Hash, Equal>;
  using base::memory_;
  using none = detail::none;

 public:
  /// The values, and what `view` and `const_view` return.
  using mapped_type = V;
  using view_type = hash_map_view<K, V, Space, Hash, Equal>;
  using const_view_type = const_hash_map_view<K, V, Space, Hash, Equal>;
  using base::base;

  /// For single-key calls in a user's kernel. Growth invalidates a view, and a temporary has none.
  [[nodiscard]] view_type view() & { return view_type(memory_.expose()); }
  [[nodiscard]] const_view_type view() const& { return const_view(); }
  [[nodiscard]] const_view_type const_view() const& { return const_view_type(memory_.get()); }
  void view() const&& = delete;
  void const_view() const&& = delete;

  /// Adds the keys that are new. An existing key keeps its value.
  ///
  /// @param keys,values Ranges of `K` and of `V`, or `iterator_range`s, of one length.
  /// @return The number of keys added.
  /// @throws invalid_argument If an iterator gives a key, or an integer value, that the map's type
  ///     would change. Nothing is inserted then.
  template <class Keys, class Values>
  std::size_t insert(const Keys& keys, const Values& values,
                     cuda::stream_ref stream = cudaStream_t{}) {
    return memory_.insert({"cubby::insert", stream}, keys, values,
                          detail::hashing::keep_existing{});
  }

  /// The same with the result of inserting the pairs one by one, in order. Uses a scratch map of
  /// the batch's distinct keys.
  template <class Keys, class Values>
  std::size_t insert(const Keys& keys, const Values& values, first_wins_t,
                     cuda::stream_ref stream = cudaStream_t{}) {
    return memory_.template insert_chosen<minimum>({"cubby::insert", stream}, keys, values,
                                                   detail::hashing::keep_existing{});
  }

  /// `insert` without waiting or growing. Can be captured.
  template <class Keys, class Values>
  void insert_async(Keys&& keys, Values&& values, cuda::stream_ref stream = cudaStream_t{}) {
    memory_.template insert_async<Keys, Values, none>(
        "cubby::insert_async", keys, values, detail::hashing::keep_existing{}, nullptr, stream);
  }

  /// The same, and tells what became of each key.
  ///
  /// @param outcomes A range with an `insert_outcome` for each key.
  template <class Keys, class Values, class Outcomes, detail::if_range<Outcomes> = 0>
  void insert_async(Keys&& keys, Values&& values, Outcomes&& outcomes,
                    cuda::stream_ref stream = cudaStream_t{}) {
    memory_.template insert_async<Keys, Values, Outcomes>(
        "cubby::insert_async", keys, values, detail::hashing::keep_existing{}, outcomes, stream);
  }

  /// Adds the keys that are new, and gives an existing key the new value. The arguments and errors
  /// are those of `insert`.
  ///
  /// @return The number of keys added.
  template <class Keys, class Values>
  std::size_t insert_or_assign(const Keys& keys, const Values& values,
                               cuda::stream_ref stream = cudaStream_t{}) {
    return memory_.insert({"cubby::insert_or_assign", stream}, keys, values,
                          detail::hashing::overwrite{});
  }

  /// The same with the result of assigning the pairs one by one, in order. Uses a scratch map of
  /// the batch's distinct keys.
  template <class Keys, class Values>
  std::size_t insert_or_assign(const Keys& keys, const Values& values, last_wins_t,
                               cuda::stream_ref stream = cudaStream_t{}) {
    return memory_.template insert_chosen<maximum>({"cubby::insert_or_assign", stream}, keys,
                                                   values, detail::hashing::overwrite{});
  }

  /// `insert_or_assign` without waiting or growing. Can be captured.
  template <class Keys, class Values>
  void insert_or_assign_async(Keys&& keys, Values&& values,
                              cuda::stream_ref stream = cudaStream_t{}) {
    memory_.template insert_async<Keys, Values, none>("cubby::insert_or_assign_async", keys, values,
                                                      detail::hashing::overwrite{}, nullptr,
                                                      stream);
  }

  /// The same, and writes an `insert_outcome` for each key to the range `outcomes`.
  template <class Keys, class Values, class Outcomes, detail::if_range<Outcomes> = 0>
  void insert_or_assign_async(Keys&& keys, Values&& values, Outcomes&& outcomes,
                              cuda::stream_ref stream = cudaStream_t{}) {
    memory_.template insert_async<Keys, Values, Outcomes>("cubby::insert_or_assign_async", keys,
                                                          values, detail::hashing::overwrite{},
                                                          outcomes, stream);
  }

  /// Adds the keys that are new, and makes an existing key's value `op(existing, value)`. The other
  /// arguments and the errors are those of `insert`.
  ///
  /// @param op `cubby::sum`, `minimum`, `maximum`, or your own function object from two `V` to a
  ///     `V`, which runs in `Space`. It must be associative and commutative, because one key's
  ///     values are combined in any order and grouping.
  /// @return The number of keys added.
  template <class Keys, class Values, class Op>
  std::size_t insert_or_apply(const Keys& keys, const Values& values, const Op& op,
                              cuda::stream_ref stream = cudaStream_t{}) {
    return memory_.insert({"cubby::insert_or_apply", stream}, keys, values, op);
  }

  /// `insert_or_apply` without waiting or growing. Can be captured.
  template <class Keys, class Values, class Op>
  void insert_or_apply_async(Keys&& keys, Values&& values, const Op& op,
                             cuda::stream_ref stream = cudaStream_t{}) {
    memory_.template insert_async<Keys, Values, none>("cubby::insert_or_apply_async", keys, values,
                                                      op, nullptr, stream);
  }

  /// The same, and writes an `insert_outcome` for each key to the range `outcomes`.
  template <class Keys, class Values, class Op, class Outcomes, detail::if_range<Outcomes> = 0>
  void insert_or_apply_async(Keys&& keys, Values&& values, const Op& op, Outcomes&& outcomes,
                             cuda::stream_ref stream = cudaStream_t{}) {
    memory_.template insert_async<Keys, Values, Outcomes>("cubby::insert_or_apply_async", keys,
                                                          values, op, outcomes, stream);
  }

  /// Sets `out[i]` to the value of `keys[i]`, or to `missing` if the map lacks that key.
  ///
  /// @param keys A range of `K`, or an `iterator_range`.
  /// @param out A range with a `V` for each key.
  template <class Keys, class Out>
  void lookup(const Keys& keys, Out&& out, const V& missing,
              cuda::stream_ref stream = cudaStream_t{}) const {
    memory_.template lookup<const Keys&, Out&, none>({"cubby::lookup", stream}, keys, out, nullptr,
                                                     &missing);
  }

  /// The same, but leaves `out[i]` alone where the key is missing.
  ///
  /// @param found A range with a `bool` or a one-byte integer for each key, which is set to whether
  ///     the key is present.
  template <class Keys, class Out, class Found, detail::if_flags<Found, V> = 0>
  void lookup(const Keys& keys, Out&& out, Found&& found,
              cuda::stream_ref stream = cudaStream_t{}) const {
    memory_.template lookup<const Keys&, Out&, Found&>({"cubby::lookup", stream}, keys, out, found,
                                                       nullptr);
  }

  /// The same with both: it sets `found`, and writes `missing` where the key is missing.
  template <class Keys, class Out, class Found, detail::if_flags<Found, V> = 0>
  void lookup(const Keys& keys, Out&& out, Found&& found, const V& missing,
              cuda::stream_ref stream = cudaStream_t{}) const {
    memory_.template lookup<const Keys&, Out&, Found&>({"cubby::lookup", stream}, keys, out, found,
                                                       &missing);
  }

  /// `lookup` without waiting. Can be captured.
  template <class Keys, class Out>
  void lookup_async(Keys&& keys, Out&& out, const V& missing,
                    cuda::stream_ref stream = cudaStream_t{}) const {
    memory_.template lookup<Keys, Out, none>({"cubby::lookup_async", stream, detail::async}, keys,
                                             out, nullptr, &missing);
  }

  /// The same with `found`.
  template <class Keys, class Out, class Found, detail::if_flags<Found, V> = 0>
  void lookup_async(Keys&& keys, Out&& out, Found&& found,
                    cuda::stream_ref stream = cudaStream_t{}) const {
    memory_.template lookup<Keys, Out, Found>({"cubby::lookup_async", stream, detail::async}, keys,
                                              out, found, nullptr);
  }

  /// The same with `found` and `missing`.
  template <class Keys, class Out, class Found, detail::if_flags<Found, V> = 0>
  void lookup_async(Keys&& keys, Out&& out, Found&& found, const V& missing,
                    cuda::stream_ref stream = cudaStream_t{}) const {
    memory_.template lookup<Keys, Out, Found>({"cubby::lookup_async", stream, detail::async}, keys,
                                              out, found, &missing);
  }

  /// Copies every entry into new buffers in `Space`, in no particular order.
  [[nodiscard]] hash_entries<K, V, Space> retrieve_all(
      cuda::stream_ref stream = cudaStream_t{}) const {
    hash_entries<K, V, Space> entries;
    memory_.retrieve_all(entries.keys, &entries.values, stream);
    return entries;
  }

  /// Copies out as many entries as there is room for, without waiting. Can be captured.
  ///
  /// @param keys,values Ranges of `K` and of `V` to write to, of one length.
  /// @param count A range of one `std::size_t`, which receives the map's size. If that is more than
  ///     their length, the other entries were left out.
  template <class Keys, class Values, class Count>
  void retrieve_all_async(Keys&& keys, Values&& values, Count&& count,
                          cuda::stream_ref stream = cudaStream_t{}) const {
    memory_.template retrieve_all_async<Keys, Values, Count>(keys, values, count, stream);
  }

 private:
  friend struct detail::access;

  explicit hash_map(typename base::owner_type&& copy) : base(std::move(copy)) {}
};

/// A map in device memory.
template <class K, class V, class Hash = hash<K>, class Equal = equal_to<K>>
using gpu_hash_map = hash_map<K, V, device_space, Hash, Equal>;

/// A map that needs no GPU.
template <class K, class V, class Hash = hash<K>, class Equal = equal_to<K>>
using host_hash_map = hash_map<K, V, host_space, Hash, Equal>;

namespace detail::hashing {

template <class K, class V, class Space, class Hash, class Equal>
const auto& table_of(const named_call& call, const hash_map<K, V, Space, Hash, Equal>& map) {
  if (map.memory_bytes() == 0) call.fail("the table was moved from");
  return access::memory(map).get();
}

template <class Table, writers Writers>
const Table& table_of(const named_call&, const reading_view<Table, Writers>& view) {
  return access::memory(view);
}

/// For a plain call that reads a map or a view.
template <class K, class V, class Space, class Hash, class Equal>
void check_overflow(const call<Space>& call, const hash_map<K, V, Space, Hash, Equal>& map) {
  if (map.memory_bytes() != 0) access::memory(map).check_overflow(call);
}

template <class Space, class Table, writers Writers>
void check_overflow(const call<Space>& call, const reading_view<Table, Writers>& view) {
  check_table_overflow(call, access::memory(view));
}

}  // namespace detail::hashing

template <class K, class V, class Space, class Hash, class Equal>
struct detail::copy_traits<hash_map<K, V, Space, Hash, Equal>> {
  template <class Copier>
  static auto copy(const hash_map<K, V, Space, Hash, Equal>& source, Copier& copier) {
    return hashing::copy_table<hash_map<K, V, typename Copier::to_space, Hash, Equal>>(source,
                                                                                       copier);
  }
};

}  // namespace cubby
