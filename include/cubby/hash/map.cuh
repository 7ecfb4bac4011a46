#pragma once

#include <cubby/hash/container.cuh>
#include <cubby/hash/view.cuh>

namespace cubby {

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
/// Plain insertions grow the table. `_async` ones cannot: they keep what fits, count the rest for
/// `take_rejected`, and tell each key's fate if given a range of `insert_outcome`. When a batch
/// repeats a key, any one of its values may be the first or the last to arrive.
///
/// Const calls may run together from any threads and streams. Any other call needs the map to
/// itself. `container.cuh` has the constructors and the calls that do not involve values.
template <class K, class V, class Space = device_space, class Hash = hash<K>,
          class Equal = equal_to<K>>
class hash_map : public detail::hash_container<K, V, Space, Hash, Equal> {
  using base = detail::hash_container<K, V, Space, Hash, Equal>;
  using call = detail::call<Space>;
  using capture = detail::capture;

 public:
  /// The values, and what `view` and `const_view` return.
  using mapped_type = V;
  using view_type = hash_map_view<K, V, Space, Hash, Equal>;
  using const_view_type = const_hash_map_view<K, V, Space, Hash, Equal>;
  using base::base;

  /// For single-key calls in a user's kernel. Growth invalidates a view.
  [[nodiscard]] view_type view() { return view_type(this->expose()); }
  [[nodiscard]] const_view_type view() const { return const_view(); }
  [[nodiscard]] const_view_type const_view() const { return const_view_type(this->table()); }

  /// Returns the number of keys added. An existing key keeps its value.
  template <class Keys, class Values>
  std::size_t insert(const Keys& keys, const Values& values,
                     cuda::stream_ref stream = cudaStream_t{}) {
    return grow_and_insert("cubby::insert", keys, values, detail::keep_existing{}, stream);
  }

  /// The same without waiting or growing. Can be captured.
  template <class Keys, class Values>
  void insert_async(Keys&& keys, Values&& values, cuda::stream_ref stream = cudaStream_t{}) {
    insert_later<Keys, Values>("cubby::insert_async", keys, values, detail::keep_existing{},
                               nullptr, stream);
  }

  template <class Keys, class Values, class Outcomes, detail::if_range<Outcomes> = 0>
  void insert_async(Keys&& keys, Values&& values, Outcomes&& outcomes,
                    cuda::stream_ref stream = cudaStream_t{}) {
    insert_later<Keys, Values, Outcomes>("cubby::insert_async", keys, values,
                                         detail::keep_existing{}, outcomes, stream);
  }

  /// Returns the number of keys added. An existing key takes the new value.
  template <class Keys, class Values>
  std::size_t insert_or_assign(const Keys& keys, const Values& values,
                               cuda::stream_ref stream = cudaStream_t{}) {
    return grow_and_insert("cubby::insert_or_assign", keys, values, detail::replace{}, stream);
  }

  /// Deterministic: gives the result of assigning the pairs one by one, in order. Uses a scratch
  /// map of the batch's distinct keys.
  template <class Keys, class Values>
  std::size_t insert_or_assign(const Keys& keys, const Values& values, last_wins_t,
                               cuda::stream_ref stream = cudaStream_t{}) {
    using namespace detail;
    const auto call = this->begin("cubby::insert_or_assign", stream);
    const auto batch = batch_of(call, keys, values);
    refuse_unfit(call, batch, this->resource());
    const auto numbered = make_batch<K, u64>(batch.keys, positions{}, batch.size());
    auto last = this->memory_.template sibling<u64>(call, lesser(batch.size(), 1 << 20), 0.5);
    last.make_room(call, 0, numbered);
    insert_direct(call, last.get(), numbered, batch.size(), maximum{});
    using winners =
        last_occurrences<remove_cvref_t<decltype(batch)>, typename decltype(last)::table_type>;
    return this->insert_now(call, winners{batch, last.get()}, replace{});
  }

  /// `insert_or_assign` without waiting or growing. Can be captured.
  template <class Keys, class Values>
  void insert_or_assign_async(Keys&& keys, Values&& values,
                              cuda::stream_ref stream = cudaStream_t{}) {
    insert_later<Keys, Values>("cubby::insert_or_assign_async", keys, values, detail::replace{},
                               nullptr, stream);
  }

  template <class Keys, class Values, class Outcomes, detail::if_range<Outcomes> = 0>
  void insert_or_assign_async(Keys&& keys, Values&& values, Outcomes&& outcomes,
                              cuda::stream_ref stream = cudaStream_t{}) {
    insert_later<Keys, Values, Outcomes>("cubby::insert_or_assign_async", keys, values,
                                         detail::replace{}, outcomes, stream);
  }

  /// Returns the number of keys added. An existing key's value becomes `op(existing, value)`. One
  /// key's values are combined in any order and grouping, so `op` must be associative and
  /// commutative: `cubby::sum`, `minimum`, `maximum`, or the user's own.
  template <class Keys, class Values, class Op>
  std::size_t insert_or_apply(const Keys& keys, const Values& values, const Op& op,
                              cuda::stream_ref stream = cudaStream_t{}) {
    return grow_and_insert("cubby::insert_or_apply", keys, values, op, stream);
  }

  /// The same without waiting or growing. Can be captured.
  template <class Keys, class Values, class Op>
  void insert_or_apply_async(Keys&& keys, Values&& values, const Op& op,
                             cuda::stream_ref stream = cudaStream_t{}) {
    insert_later<Keys, Values>("cubby::insert_or_apply_async", keys, values, op, nullptr, stream);
  }

  template <class Keys, class Values, class Op, class Outcomes, detail::if_range<Outcomes> = 0>
  void insert_or_apply_async(Keys&& keys, Values&& values, const Op& op, Outcomes&& outcomes,
                             cuda::stream_ref stream = cudaStream_t{}) {
    insert_later<Keys, Values, Outcomes>("cubby::insert_or_apply_async", keys, values, op, outcomes,
                                         stream);
  }

  /// Sets `out[i]` to the value of `keys[i]`, or to `missing`.
  template <class Keys, class Out>
  void lookup(const Keys& keys, Out&& out, const V& missing,
              cuda::stream_ref stream = cudaStream_t{}) const {
    look_up<const Keys&, Out&>(true, keys, out, nullptr, &missing, stream);
  }

  /// Sets `found[i]`, a `bool` or a byte, and leaves `out[i]` alone where the key is missing.
  template <class Keys, class Out, class Found, detail::if_flags<Found, V> = 0>
  void lookup(const Keys& keys, Out&& out, Found&& found,
              cuda::stream_ref stream = cudaStream_t{}) const {
    look_up<const Keys&, Out&, Found&>(true, keys, out, found, nullptr, stream);
  }

  template <class Keys, class Out, class Found, detail::if_flags<Found, V> = 0>
  void lookup(const Keys& keys, Out&& out, Found&& found, const V& missing,
              cuda::stream_ref stream = cudaStream_t{}) const {
    look_up<const Keys&, Out&, Found&>(true, keys, out, found, &missing, stream);
  }

  /// The three forms of `lookup` without waiting. Can be captured.
  template <class Keys, class Out>
  void lookup_async(Keys&& keys, Out&& out, const V& missing,
                    cuda::stream_ref stream = cudaStream_t{}) const {
    look_up<Keys, Out>(false, keys, out, nullptr, &missing, stream);
  }

  template <class Keys, class Out, class Found, detail::if_flags<Found, V> = 0>
  void lookup_async(Keys&& keys, Out&& out, Found&& found,
                    cuda::stream_ref stream = cudaStream_t{}) const {
    look_up<Keys, Out, Found>(false, keys, out, found, nullptr, stream);
  }

  template <class Keys, class Out, class Found, detail::if_flags<Found, V> = 0>
  void lookup_async(Keys&& keys, Out&& out, Found&& found, const V& missing,
                    cuda::stream_ref stream = cudaStream_t{}) const {
    look_up<Keys, Out, Found>(false, keys, out, found, &missing, stream);
  }

  /// Copies every entry out.
  [[nodiscard]] hash_entries<K, V, Space> retrieve_all(
      cuda::stream_ref stream = cudaStream_t{}) const {
    const auto call = this->begin("cubby::retrieve_all", stream);
    const std::size_t size = this->memory_.counters(call).size();
    hash_entries<K, V, Space> entries{detail::allocate<K>(call, size, this->resource()),
                                      detail::allocate<V>(call, size, this->resource())};
    this->retrieve_now(call, entries.keys.data(), entries.values.data(), size);
    return entries;
  }

  /// Copies out as many entries as `keys` and `values` hold. `count`, a range of one `std::size_t`,
  /// receives the map's size; if that is larger, they were too short.
  template <class Keys, class Values, class Count>
  void retrieve_all_async(Keys&& keys, Values&& values, Count&& count,
                          cuda::stream_ref stream = cudaStream_t{}) const {
    const auto call = this->begin("cubby::retrieve_all_async", stream, capture::allowed);
    const std::size_t room = std::size(keys);
    this->queue_retrieval(call, detail::output_of<K>(call, "keys", keys, room),
                          detail::output_of<V>(call, "values", values, room), room,
                          detail::output_of<std::size_t>(call, "count", count, 1));
    this->template keep<Keys, Values, Count>(stream, keys, values, count);
  }

 private:
  friend struct detail::access;

  explicit hash_map(typename base::owner_type&& copy) : base(std::move(copy)) {}

  template <class Keys, class Values>
  static auto batch_of(const call& call, const Keys& keys, const Values& values) {
    const std::size_t count = std::size(keys);
    return detail::make_batch<K, V>(detail::input_of<K>(call, "keys", keys, count),
                                    detail::input_of<V>(call, "values", values, count), count);
  }

  template <class Keys, class Values, class Op>
  std::size_t grow_and_insert(const char* name, const Keys& keys, const Values& values,
                              const Op& op, cuda::stream_ref stream) {
    const auto call = this->begin(name, stream);
    return this->insert_now(call, batch_of(call, keys, values), op);
  }

  template <class Keys, class Values, class Outcomes = const std::nullptr_t, class Op>
  void insert_later(const char* name, const Keys& keys, const Values& values, const Op& op,
                    detail::non_deduced<Outcomes>& outcomes, cuda::stream_ref stream) {
    detail::refuse_dangling<Keys>();
    detail::refuse_dangling<Values>();
    const auto call = this->begin_change(name, stream);
    insert_outcome* fates = nullptr;
    if constexpr (!std::is_null_pointer_v<Outcomes>) {
      fates = detail::output_of<insert_outcome>(call, "outcomes", outcomes, std::size(keys));
    }
    this->queue_insert(call, batch_of(call, keys, values), op, fates);
    this->template keep<Keys, Values, Outcomes>(stream, keys, values, outcomes);
  }

  template <class Keys, class Out, class Found = const std::nullptr_t>
  void look_up(bool wait, const Keys& keys, Out& out, detail::non_deduced<Found>& found,
               const V* missing, cuda::stream_ref stream) const {
    detail::refuse_dangling<Keys>();
    const auto call = wait ? this->begin("cubby::lookup", stream)
                           : this->begin("cubby::lookup_async", stream, capture::allowed);
    detail::u8* flags = nullptr;
    if constexpr (!std::is_null_pointer_v<Found>)
      flags = this->flags_of(call, found, std::size(keys));
    this->queue_lookup(call, keys, detail::output_of<V>(call, "out", out, std::size(keys)), flags,
                       missing);
    if (wait) call.wait();
    this->template keep<Keys, Out, Found>(stream, keys, out, found);
  }
};

/// A map in device memory.
template <class K, class V, class Hash = hash<K>, class Equal = equal_to<K>>
using gpu_hash_map = hash_map<K, V, device_space, Hash, Equal>;

/// A map that needs no GPU.
template <class K, class V, class Hash = hash<K>, class Equal = equal_to<K>>
using host_hash_map = hash_map<K, V, host_space, Hash, Equal>;

namespace detail {

template <class K, class V, class Space, class Hash, class Equal>
const auto& table_of(const named_call& call, const hash_map<K, V, Space, Hash, Equal>& map) {
  if (map.memory_bytes() == 0) call.fail("the table was moved from");
  return access::memory(map).get();
}

template <class Table, traffic Traffic>
const Table& table_of(const named_call&, const reading_view<Table, Traffic>& view) {
  return access::memory(view);
}

template <class K, class V, class Space, class Hash, class Equal>
struct copy_traits<hash_map<K, V, Space, Hash, Equal>> {
  template <class Copier>
  static auto copy(const hash_map<K, V, Space, Hash, Equal>& source, Copier& copier) {
    return copy_table<hash_map<K, V, typename Copier::to_space, Hash, Equal>>(source, copier);
  }
};

}  // namespace detail
}  // namespace cubby
