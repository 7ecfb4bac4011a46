/// The hash map.
#pragma once

#include <cubby/core/copy.cuh>
#include <cubby/hash/detail/container/container_impl.cuh>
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
/// In every call, `keys` is a range of `K`, and `values` has a `V` for each key or is one `V` for
/// all of them. Either range may instead be an `iterator_range`, whose numbers may have another
/// type and are compared by value. A key that `K` cannot hold exactly is missing. A contiguous
/// range may have any integer type of the same width and sign as the map's.
///
/// Plain insertions grow the table, which invalidates views and captured graphs. `_async` ones
/// cannot: they leave out the keys that find no room, and pairs that the map's types cannot hold.
/// The next plain call then throws `capacity_error`, once, unless the insertion was given
/// `outcomes`, or `take_rejected` or `keep_what_fits` came first. When a batch repeats a key, any
/// one of its values may be the first or the last to arrive.
///
/// Const calls may run together from any threads and streams. Any other call needs the map to
/// itself.
///
/// A plain insertion grows the table first, so a failed growth changes nothing. It grows for an
/// estimate of the batch's distinct new keys, and at least doubles the capacity if there is memory
/// for that. Past `capacity()`, an insertion that cannot grow takes what it finds room for nearby.
///
/// Each table has its own hash order, so filling one from another's `retrieve_all` is as fast as
/// from any batch. A copy keeps its source's order, and a program that makes its tables in the same
/// order gets the same orders in every run.
///
/// A random access to DRAM for each key is slow, so on the device a large batch of packed entries
/// (see `memory_bytes`) is ordered by table position, which takes scratch. For a change, that is 64
/// KiB and 2.4 slots a key, for at most 2^27 keys or as many as the table has slots. For a lookup,
/// it is a key or value and 3 bytes a query, for at most 2^27 queries or one for every 16 bytes of
/// table. Keys go straight to their slots instead if the scratch cannot be allocated, if `outcomes`
/// are asked for, or if a sample shows enough repeats for the caches to serve the batch. So do
/// those of a captured lookup, because const calls may run together and cannot share scratch.
/// On the CPU, a large batch of updates to a small table takes scratch too: at most a value and a
/// byte for each item. It also does without if it must.
///
/// @tparam K,V Trivially copyable types.
/// @tparam Hash,Equal Function objects that run in `Space`, as `hash(key)` and `equal(a, b)`, and
///     see only keys that you gave. A hash returns any integer, and need not mix its bits. For a
///     table that is copied between spaces, it must agree in both.
template <class K, class V, class Space = device_space, class Hash = hash<K>,
          class Equal = equal_to<K>>
class hash_map {
  static_assert(detail::require_copyable<K>() && detail::require_copyable<V>() &&
                detail::require_space<Space>());
  using impl = detail::hashing::container_impl<K, V, Space, Hash, Equal>;
  using keep_existing = detail::hashing::keep_existing;
  using overwrite = detail::hashing::overwrite;
  using every_entry = detail::hashing::every_entry;
  using none = detail::none;

 public:
  /// The template arguments, and the settings that constructors take.
  using key_type = K;
  using mapped_type = V;
  using space_type = Space;
  using options = hash_options<Hash, Equal>;

  /// What `view` and `const_view` return.
  using view_type = hash_map_view<K, V, Space, Hash, Equal>;
  using const_view_type = const_hash_map_view<K, V, Space, Hash, Equal>;

  /// Makes an empty table that takes `expected_entries` without growing, and waits until it is
  /// ready.
  ///
  /// @throws out_of_memory Also if its slots would pass the limit of 256 GiB.
  template <class Stream = cudaStream_t, detail::if_stream<Stream> = 0>
  explicit hash_map(std::size_t expected_entries, const Stream& stream = {})
      : hash_map(expected_entries, options{}, nullptr, stream) {}

  /// The same with memory from `resource`.
  hash_map(std::size_t expected_entries, const resource_ptr<Space>& resource,
           cuda::stream_ref stream = cudaStream_t{})
      : hash_map(expected_entries, options{}, resource, stream) {}

  /// The same with a maximum load, a hash and an equality of your own.
  ///
  /// @throws invalid_argument If `settings.max_load` is not from 0.05 to 0.95.
  hash_map(std::size_t expected_entries, const options& settings,
           cuda::stream_ref stream = cudaStream_t{})
      : hash_map(expected_entries, settings, nullptr, stream) {}

  /// The same with both settings and a resource.
  hash_map(std::size_t expected_entries, const options& settings,
           const resource_ptr<Space>& resource, cuda::stream_ref stream = cudaStream_t{})
      : memory_("cubby::hash_map", expected_entries, settings, resource, stream) {}

  /// For single-key calls in a user's kernel. Growth invalidates a view, and a temporary has none.
  [[nodiscard]] view_type view() & { return detail::access::make<view_type>(memory_.expose()); }
  [[nodiscard]] const_view_type view() const& { return const_view(); }
  [[nodiscard]] const_view_type const_view() const& {
    return detail::access::make<const_view_type>(memory_.get());
  }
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
    return memory_.insert({"cubby::hash_map::insert", stream}, keys, values, keep_existing{});
  }

  /// The same with the result of inserting the pairs one by one, in order. Uses a scratch map of
  /// the batch's distinct keys.
  template <class Keys, class Values>
  std::size_t insert(const Keys& keys, const Values& values, first_wins_t,
                     cuda::stream_ref stream = cudaStream_t{}) {
    return memory_.template insert_deduplicated<minimum>({"cubby::hash_map::insert", stream}, keys,
                                                         values, keep_existing{});
  }

  /// `insert` without waiting or growing. Can be captured.
  template <class Keys, class Values>
  void insert_async(Keys&& keys, Values&& values, cuda::stream_ref stream = cudaStream_t{}) {
    memory_.template insert_async<Keys, Values, none>(
        {"cubby::hash_map::insert_async", stream, detail::async}, keys, values, keep_existing{},
        nullptr);
  }

  /// The same, and tells what became of each key.
  ///
  /// @param outcomes A range with an `insert_outcome` for each key.
  template <class Keys, class Values, class Outcomes, detail::if_range<Outcomes> = 0>
  void insert_async(Keys&& keys, Values&& values, Outcomes&& outcomes,
                    cuda::stream_ref stream = cudaStream_t{}) {
    memory_.template insert_async<Keys, Values, Outcomes>(
        {"cubby::hash_map::insert_async", stream, detail::async}, keys, values, keep_existing{},
        outcomes);
  }

  /// Adds the keys that are new, and gives an existing key the new value. The arguments and errors
  /// are those of `insert`.
  ///
  /// @return The number of keys added.
  template <class Keys, class Values>
  std::size_t insert_or_assign(const Keys& keys, const Values& values,
                               cuda::stream_ref stream = cudaStream_t{}) {
    return memory_.insert({"cubby::hash_map::insert_or_assign", stream}, keys, values, overwrite{});
  }

  /// The same with the result of assigning the pairs one by one, in order. Uses a scratch map of
  /// the batch's distinct keys.
  template <class Keys, class Values>
  std::size_t insert_or_assign(const Keys& keys, const Values& values, last_wins_t,
                               cuda::stream_ref stream = cudaStream_t{}) {
    return memory_.template insert_deduplicated<maximum>(
        {"cubby::hash_map::insert_or_assign", stream}, keys, values, overwrite{});
  }

  /// `insert_or_assign` without waiting or growing. Can be captured.
  template <class Keys, class Values>
  void insert_or_assign_async(Keys&& keys, Values&& values,
                              cuda::stream_ref stream = cudaStream_t{}) {
    memory_.template insert_async<Keys, Values, none>(
        {"cubby::hash_map::insert_or_assign_async", stream, detail::async}, keys, values,
        overwrite{}, nullptr);
  }

  /// The same, and writes an `insert_outcome` for each key to the range `outcomes`.
  template <class Keys, class Values, class Outcomes, detail::if_range<Outcomes> = 0>
  void insert_or_assign_async(Keys&& keys, Values&& values, Outcomes&& outcomes,
                              cuda::stream_ref stream = cudaStream_t{}) {
    memory_.template insert_async<Keys, Values, Outcomes>(
        {"cubby::hash_map::insert_or_assign_async", stream, detail::async}, keys, values,
        overwrite{}, outcomes);
  }

  /// Adds the keys that are new, and makes an existing key's value `op(existing, value)`. The other
  /// arguments and the errors are those of `insert`. Each block first combines its updates in
  /// shared memory, so it needs no hint about the number of distinct keys.
  ///
  /// @param op `cubby::sum`, `minimum`, `maximum`, or your own function object from two `V` to a
  ///     `V`, which runs in `Space`. It must be associative and commutative, because one key's
  ///     values are combined in any order and grouping.
  /// @return The number of keys added.
  template <class Keys, class Values, class Op>
  std::size_t insert_or_apply(const Keys& keys, const Values& values, const Op& op,
                              cuda::stream_ref stream = cudaStream_t{}) {
    return memory_.insert({"cubby::hash_map::insert_or_apply", stream}, keys, values, op);
  }

  /// `insert_or_apply` without waiting or growing. Can be captured.
  template <class Keys, class Values, class Op>
  void insert_or_apply_async(Keys&& keys, Values&& values, const Op& op,
                             cuda::stream_ref stream = cudaStream_t{}) {
    memory_.template insert_async<Keys, Values, none>(
        {"cubby::hash_map::insert_or_apply_async", stream, detail::async}, keys, values, op,
        nullptr);
  }

  /// The same, and writes an `insert_outcome` for each key to the range `outcomes`.
  template <class Keys, class Values, class Op, class Outcomes, detail::if_range<Outcomes> = 0>
  void insert_or_apply_async(Keys&& keys, Values&& values, const Op& op, Outcomes&& outcomes,
                             cuda::stream_ref stream = cudaStream_t{}) {
    memory_.template insert_async<Keys, Values, Outcomes>(
        {"cubby::hash_map::insert_or_apply_async", stream, detail::async}, keys, values, op,
        outcomes);
  }

  /// Sets `out[i]` to the value of `keys[i]`, or to `missing` if the map lacks that key.
  ///
  /// @param keys A range of `K`, or an `iterator_range`.
  /// @param out A range with a `V` for each key.
  template <class Keys, class Out>
  void lookup(const Keys& keys, Out&& out, const V& missing,
              cuda::stream_ref stream = cudaStream_t{}) const {
    memory_.template lookup<const Keys&, Out&, none>({"cubby::hash_map::lookup", stream}, keys, out,
                                                     nullptr, &missing);
  }

  /// The same, but leaves `out[i]` alone where the key is missing.
  ///
  /// @param found A range with a `bool` or a one-byte integer for each key, which is set to whether
  ///     the key is present.
  template <class Keys, class Out, class Found, detail::if_flags<Found, V> = 0>
  void lookup(const Keys& keys, Out&& out, Found&& found,
              cuda::stream_ref stream = cudaStream_t{}) const {
    memory_.template lookup<const Keys&, Out&, Found&>({"cubby::hash_map::lookup", stream}, keys,
                                                       out, found, nullptr);
  }

  /// The same with both: it sets `found`, and writes `missing` where the key is missing.
  template <class Keys, class Out, class Found, detail::if_flags<Found, V> = 0>
  void lookup(const Keys& keys, Out&& out, Found&& found, const V& missing,
              cuda::stream_ref stream = cudaStream_t{}) const {
    memory_.template lookup<const Keys&, Out&, Found&>({"cubby::hash_map::lookup", stream}, keys,
                                                       out, found, &missing);
  }

  /// `lookup` without waiting. Can be captured.
  template <class Keys, class Out>
  void lookup_async(Keys&& keys, Out&& out, const V& missing,
                    cuda::stream_ref stream = cudaStream_t{}) const {
    memory_.template lookup<Keys, Out, none>(
        {"cubby::hash_map::lookup_async", stream, detail::async}, keys, out, nullptr, &missing);
  }

  /// The same with `found`.
  template <class Keys, class Out, class Found, detail::if_flags<Found, V> = 0>
  void lookup_async(Keys&& keys, Out&& out, Found&& found,
                    cuda::stream_ref stream = cudaStream_t{}) const {
    memory_.template lookup<Keys, Out, Found>(
        {"cubby::hash_map::lookup_async", stream, detail::async}, keys, out, found, nullptr);
  }

  /// The same with `found` and `missing`.
  template <class Keys, class Out, class Found, detail::if_flags<Found, V> = 0>
  void lookup_async(Keys&& keys, Out&& out, Found&& found, const V& missing,
                    cuda::stream_ref stream = cudaStream_t{}) const {
    memory_.template lookup<Keys, Out, Found>(
        {"cubby::hash_map::lookup_async", stream, detail::async}, keys, out, found, &missing);
  }

  /// Sets `found[i]` to whether `keys[i]` is present.
  ///
  /// @param keys A range of `K`, or an `iterator_range`.
  /// @param found A range with a `bool` or a one-byte integer for each key.
  template <class Keys, class Found>
  void contains(const Keys& keys, Found&& found, cuda::stream_ref stream = cudaStream_t{}) const {
    memory_.template lookup<const Keys&, none, Found&>({"cubby::hash_map::contains", stream}, keys,
                                                       nullptr, found, nullptr);
  }

  /// The same without waiting. Can be captured.
  template <class Keys, class Found>
  void contains_async(Keys&& keys, Found&& found, cuda::stream_ref stream = cudaStream_t{}) const {
    memory_.template lookup<Keys, none, Found>(
        {"cubby::hash_map::contains_async", stream, detail::async}, keys, nullptr, found, nullptr);
  }

  /// Removes the entries that have these keys, and ignores keys that are missing.
  ///
  /// @param keys A range of `K`, or an `iterator_range`.
  /// @return The number of entries removed.
  template <class Keys>
  std::size_t erase(const Keys& keys, cuda::stream_ref stream = cudaStream_t{}) {
    return memory_.template erase<const Keys&>({"cubby::hash_map::erase", stream}, keys);
  }

  /// The same without waiting. Can be captured.
  template <class Keys>
  void erase_async(Keys&& keys, cuda::stream_ref stream = cudaStream_t{}) {
    memory_.template erase<Keys>({"cubby::hash_map::erase_async", stream, detail::async}, keys);
  }

  /// Removes the entries that `predicate` chooses.
  ///
  /// @param predicate A function object that runs in `Space`, as `predicate(key, value)`. It
  ///     returns true to remove the entry.
  /// @return The number of entries removed.
  template <class Predicate>
  std::size_t erase_if(const Predicate& predicate, cuda::stream_ref stream = cudaStream_t{}) {
    return memory_.erase_if({"cubby::hash_map::erase_if", stream}, predicate);
  }

  /// The same without waiting. Can be captured.
  template <class Predicate>
  void erase_if_async(const Predicate& predicate, cuda::stream_ref stream = cudaStream_t{}) {
    memory_.erase_if({"cubby::hash_map::erase_if_async", stream, detail::async}, predicate);
  }

  /// Removes every entry, and keeps the memory.
  void clear(cuda::stream_ref stream = cudaStream_t{}) {
    memory_.clear({"cubby::hash_map::clear", stream});
  }

  /// The same without waiting. Can be captured.
  void clear_async(cuda::stream_ref stream = cudaStream_t{}) {
    memory_.clear({"cubby::hash_map::clear_async", stream, detail::async});
  }

  /// Restores the speed that erasing wears away, once a quarter of the slots have been erased. It
  /// works in place, so views stay valid. Bulk erasing does this by itself; call it between kernels
  /// that erase through a view. Erased slots are reused even without it.
  void compact(cuda::stream_ref stream = cudaStream_t{}) {
    memory_.compact({"cubby::hash_map::compact", stream});
  }

  /// The same without waiting. Can be captured.
  void compact_async(cuda::stream_ref stream = cudaStream_t{}) {
    memory_.compact({"cubby::hash_map::compact_async", stream, detail::async});
  }

  /// Calls `function` for every entry, in parallel.
  ///
  /// @param function A function object that runs in `Space`, as `function(key, value)`. It may
  ///     take the value by reference and change it.
  template <class Function>
  void for_each(const Function& function, cuda::stream_ref stream = cudaStream_t{}) {
    memory_.template for_each<true>({"cubby::hash_map::for_each", stream}, function);
  }

  /// The same for a const table, whose values cannot be changed.
  template <class Function>
  void for_each(const Function& function, cuda::stream_ref stream = cudaStream_t{}) const {
    memory_.template for_each<false>({"cubby::hash_map::for_each", stream}, function);
  }

  /// The same without waiting. Can be captured.
  template <class Function>
  void for_each_async(const Function& function, cuda::stream_ref stream = cudaStream_t{}) {
    memory_.template for_each<true>({"cubby::hash_map::for_each_async", stream, detail::async},
                                    function);
  }

  /// The same for a const table.
  template <class Function>
  void for_each_async(const Function& function, cuda::stream_ref stream = cudaStream_t{}) const {
    memory_.template for_each<false>({"cubby::hash_map::for_each_async", stream, detail::async},
                                     function);
  }

  /// Copies every entry into new buffers in `Space`, in no particular order.
  [[nodiscard]] hash_entries<K, V, Space> retrieve_all(
      cuda::stream_ref stream = cudaStream_t{}) const {
    hash_entries<K, V, Space> entries;
    memory_.retrieve({"cubby::hash_map::retrieve_all", stream}, every_entry{}, entries.keys,
                     &entries.values);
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
    memory_.template retrieve_async<Keys, Values, Count>(
        {"cubby::hash_map::retrieve_all_async", stream, detail::async}, every_entry{}, keys, values,
        count);
  }

  /// `retrieve_all` for the entries that `predicate` chooses. It takes memory for all of them until
  /// it returns.
  ///
  /// @param predicate A function object that runs in `Space`, as `predicate(key, value)`. It may be
  ///     called twice for an entry, and must then give the same answer.
  template <class Predicate>
  [[nodiscard]] hash_entries<K, V, Space> retrieve_if(
      const Predicate& predicate, cuda::stream_ref stream = cudaStream_t{}) const {
    hash_entries<K, V, Space> entries;
    memory_.retrieve({"cubby::hash_map::retrieve_if", stream}, predicate, entries.keys,
                     &entries.values);
    return entries;
  }

  /// `retrieve_all_async` for the same entries, whose number goes to `count`.
  template <class Predicate, class Keys, class Values, class Count>
  void retrieve_if_async(const Predicate& predicate, Keys&& keys, Values&& values, Count&& count,
                         cuda::stream_ref stream = cudaStream_t{}) const {
    memory_.template retrieve_async<Keys, Values, Count>(
        {"cubby::hash_map::retrieve_if_async", stream, detail::async}, predicate, keys, values,
        count);
  }

  /// Waits for the stream, and returns the number of entries.
  [[nodiscard]] std::size_t size(cuda::stream_ref stream = cudaStream_t{}) const {
    return memory_.size({"cubby::hash_map::size", stream});
  }

  /// Writes the number of entries without waiting. Can be captured.
  ///
  /// @param size A range of one `std::size_t`.
  template <class Size>
  void size_async(Size&& size, cuda::stream_ref stream = cudaStream_t{}) const {
    memory_.template size_async<Size>({"cubby::hash_map::size_async", stream, detail::async}, size);
  }

  /// The number of entries that are sure to fit without growth.
  [[nodiscard]] std::size_t capacity() const { return memory_.capacity(); }
  /// The share of slots that may be used before the table grows.
  [[nodiscard]] double max_load() const { return memory_.max_load(); }

  /// The bytes that the table occupies.
  ///
  /// | Entries | Bytes a slot |
  /// | --- | --- |
  /// | Packed: key and value of up to 4 bytes each | 8, or 4 in a set |
  /// | Packed: key and value of up to 8 bytes each | 16, or 8 in a set |
  /// | Wider, or with its own equality | A fingerprint of 4, the entry, and 4 for a value over 8 |
  ///
  /// The packed slots or fingerprints are limited to 256 GiB. A table adds one byte for every 64
  /// bytes of them, and about 8.5 KB.
  [[nodiscard]] std::size_t memory_bytes() const { return memory_.bytes().size(); }
  /// The resource that the memory came from, and its device; -1 in the host space.
  [[nodiscard]] resource_ptr<Space> resource() const { return memory_.bytes().resource(); }
  [[nodiscard]] int device() const { return memory_.bytes().device(); }

  /// Frees on `stream` instead of on the construction stream.
  void set_stream(cuda::stream_ref stream) noexcept { memory_.set_stream(stream); }

  /// Grows, if need be, to a capacity of `entries`. Growth invalidates views and captured graphs.
  void reserve(std::size_t entries, cuda::stream_ref stream = cudaStream_t{}) {
    memory_.reserve({"cubby::hash_map::reserve", stream}, entries);
  }

  /// Keeps scratch for inserting or erasing `keys` keys at a time. Captured calls then make do with
  /// that, and their graphs take none of their own. Zero frees it. Invalidates captured graphs.
  ///
  /// This scratch comes from the map's resource, and a longer batch goes through it in pieces.
  /// Without it, a call takes scratch from cubby's pool as it is captured, and the graph holds that
  /// until it is destroyed. Either way, a replay is as fast as a plain call and allocates nothing.
  void reserve_scratch(std::size_t keys, cuda::stream_ref stream = cudaStream_t{}) {
    memory_.reserve_scratch({"cubby::hash_map::reserve_scratch", stream}, keys);
  }

  /// The bytes that `reserve_scratch` has kept.
  [[nodiscard]] std::size_t scratch_bytes() const { return memory_.scratch().size(); }

  /// Moves to a new table, larger or smaller, for `entries` or for the entries held if they are
  /// more. Invalidates views and captured graphs.
  void rehash(std::size_t entries, cuda::stream_ref stream = cudaStream_t{}) {
    memory_.rehash({"cubby::hash_map::rehash", stream}, entries, max_load());
  }

  /// Moves to a new table with the same capacity at another maximum load. Invalidates views and
  /// captured graphs.
  ///
  /// @throws invalid_argument If `max_load` is not from 0.05 to 0.95.
  void set_max_load(double max_load, cuda::stream_ref stream = cudaStream_t{}) {
    memory_.rehash({"cubby::hash_map::set_max_load", stream}, capacity(), max_load);
  }

  /// The number of keys that `_async` and in-kernel insertions have left out since the last call,
  /// or since `clear`: for want of room, or because the table's types cannot hold the pair. Plain
  /// calls then do not throw for them. `clear_async` forgets only keys that have been reported.
  std::size_t take_rejected(cuda::stream_ref stream = cudaStream_t{}) {
    return memory_.take_rejected({"cubby::hash_map::take_rejected", stream});
  }

  /// Accepts from now on that insertions leave keys out, so that plain calls do not throw for them.
  /// `take_rejected` still counts them. Copies keep this setting.
  void keep_what_fits(cuda::stream_ref stream = cudaStream_t{}) {
    memory_.keep_what_fits({"cubby::hash_map::keep_what_fits", stream});
  }

 private:
  friend struct detail::access;

  explicit hash_map(typename impl::owner&& copy) : memory_(std::move(copy)) {}

  template <class Visit>
  void for_each_buffer(const Visit& visit) const {
    memory_.for_each_buffer(visit);
  }

  impl memory_;
};

/// A map in device memory.
template <class K, class V, class Hash = hash<K>, class Equal = equal_to<K>>
using gpu_hash_map = hash_map<K, V, device_space, Hash, Equal>;

/// A map that needs no GPU.
template <class K, class V, class Hash = hash<K>, class Equal = equal_to<K>>
using host_hash_map = hash_map<K, V, host_space, Hash, Equal>;

template <class K, class V, class Space, class Hash, class Equal>
struct detail::copy_traits<hash_map<K, V, Space, Hash, Equal>> {
  template <class Copier>
  static auto copy(const hash_map<K, V, Space, Hash, Equal>& source, Copier& copier) {
    return hashing::copy_container<hash_map<K, V, typename Copier::to_space, Hash, Equal>>(source,
                                                                                           copier);
  }
};

}  // namespace cubby
