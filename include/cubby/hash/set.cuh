/// The hash set.
#pragma once

#include <cubby/core/copy.cuh>
#include <cubby/hash/detail/container/container_impl.cuh>
#include <cubby/hash/view.cuh>

namespace cubby {

/// A `hash_map` without values, under the same rules for keys, growth and threads. An `_async`
/// call does not wait, and can be captured.
template <class K, class Space = device_space, class Hash = hash<K>, class Equal = equal_to<K>>
class hash_set {
  static_assert(detail::require_copyable<K>() && detail::require_space<Space>());
  using impl = detail::hashing::container_impl<K, detail::hashing::no_value, Space, Hash, Equal>;
  using keep_existing = detail::hashing::keep_existing;
  using every_entry = detail::hashing::every_entry;
  using none = detail::none;

 public:
  /// The template arguments, and the settings that constructors take.
  using key_type = K;
  using space_type = Space;
  using options = hash_options<Hash, Equal>;

  /// What `view` and `const_view` return.
  using view_type = hash_set_view<K, Space, Hash, Equal>;
  using const_view_type = const_hash_set_view<K, Space, Hash, Equal>;

  /// Makes an empty set that takes `expected_entries` without growing, and waits until it is ready.
  /// The arguments and errors are those of `hash_map`.
  template <class Stream = cudaStream_t, detail::if_stream<Stream> = 0>
  explicit hash_set(std::size_t expected_entries, const Stream& stream = {})
      : hash_set(expected_entries, options{}, nullptr, stream) {}
  hash_set(std::size_t expected_entries, const resource_ptr<Space>& resource,
           cuda::stream_ref stream = cudaStream_t{})
      : hash_set(expected_entries, options{}, resource, stream) {}
  hash_set(std::size_t expected_entries, const options& settings,
           cuda::stream_ref stream = cudaStream_t{})
      : hash_set(expected_entries, settings, nullptr, stream) {}
  hash_set(std::size_t expected_entries, const options& settings,
           const resource_ptr<Space>& resource, cuda::stream_ref stream = cudaStream_t{})
      : memory_("cubby::hash_set", expected_entries, settings, resource, stream) {}

  /// For single-key calls in a user's kernel. Growth invalidates a view, and a temporary has none.
  [[nodiscard]] view_type view() & { return detail::access::make<view_type>(memory_.expose()); }
  [[nodiscard]] const_view_type view() const& { return const_view(); }
  [[nodiscard]] const_view_type const_view() const& {
    return detail::access::make<const_view_type>(memory_.get());
  }
  void view() const&& = delete;
  void const_view() const&& = delete;

  /// Adds the keys that are new, and grows as needed.
  ///
  /// @param keys A range of `K`, or an `iterator_range`.
  /// @return The number of keys added.
  /// @throws invalid_argument If an iterator gives a key that `K` cannot hold exactly. Nothing is
  ///     inserted then.
  template <class Keys>
  std::size_t insert(const Keys& keys, cuda::stream_ref stream = cudaStream_t{}) {
    return memory_.insert({"cubby::hash_set::insert", stream}, keys, nullptr, keep_existing{});
  }

  /// `insert` without waiting or growing. Keys that find no room are reported as a map's
  /// are. Can be captured.
  template <class Keys>
  void insert_async(Keys&& keys, cuda::stream_ref stream = cudaStream_t{}) {
    memory_.template insert_async<Keys, none, none>(
        {"cubby::hash_set::insert_async", stream, detail::async}, keys, nullptr, keep_existing{},
        nullptr);
  }

  /// The same, and writes an `insert_outcome` for each key to the range `outcomes`.
  template <class Keys, class Outcomes, detail::if_range<Outcomes> = 0>
  void insert_async(Keys&& keys, Outcomes&& outcomes, cuda::stream_ref stream = cudaStream_t{}) {
    memory_.template insert_async<Keys, none, Outcomes>(
        {"cubby::hash_set::insert_async", stream, detail::async}, keys, nullptr, keep_existing{},
        outcomes);
  }

  /// Sets `found[i]`, a `bool` or a one-byte integer, to whether `keys[i]` is present.
  template <class Keys, class Found>
  void contains(const Keys& keys, Found&& found, cuda::stream_ref stream = cudaStream_t{}) const {
    memory_.template lookup<const Keys&, none, Found&>({"cubby::hash_set::contains", stream}, keys,
                                                       nullptr, found, nullptr);
  }
  template <class Keys, class Found>
  void contains_async(Keys&& keys, Found&& found, cuda::stream_ref stream = cudaStream_t{}) const {
    memory_.template lookup<Keys, none, Found>(
        {"cubby::hash_set::contains_async", stream, detail::async}, keys, nullptr, found, nullptr);
  }

  /// Removes these keys, and ignores those that are missing. `erase` returns the number removed.
  template <class Keys>
  std::size_t erase(const Keys& keys, cuda::stream_ref stream = cudaStream_t{}) {
    return memory_.template erase<const Keys&>({"cubby::hash_set::erase", stream}, keys);
  }
  template <class Keys>
  void erase_async(Keys&& keys, cuda::stream_ref stream = cudaStream_t{}) {
    memory_.template erase<Keys>({"cubby::hash_set::erase_async", stream, detail::async}, keys);
  }

  /// Removes the keys for which `predicate(key)`, which runs in `Space`, is true. `erase_if`
  /// returns the number removed.
  template <class Predicate>
  std::size_t erase_if(const Predicate& predicate, cuda::stream_ref stream = cudaStream_t{}) {
    return memory_.erase_if({"cubby::hash_set::erase_if", stream}, predicate);
  }
  template <class Predicate>
  void erase_if_async(const Predicate& predicate, cuda::stream_ref stream = cudaStream_t{}) {
    memory_.erase_if({"cubby::hash_set::erase_if_async", stream, detail::async}, predicate);
  }

  /// Removes every key, and keeps the memory.
  void clear(cuda::stream_ref stream = cudaStream_t{}) {
    memory_.clear({"cubby::hash_set::clear", stream});
  }
  void clear_async(cuda::stream_ref stream = cudaStream_t{}) {
    memory_.clear({"cubby::hash_set::clear_async", stream, detail::async});
  }

  /// Restores the speed that erasing through a view wears away, as for `hash_map`.
  void compact(cuda::stream_ref stream = cudaStream_t{}) {
    memory_.compact({"cubby::hash_set::compact", stream});
  }
  void compact_async(cuda::stream_ref stream = cudaStream_t{}) {
    memory_.compact({"cubby::hash_set::compact_async", stream, detail::async});
  }

  /// Calls `function(key)` for every key, in parallel in `Space`.
  template <class Function>
  void for_each(const Function& function, cuda::stream_ref stream = cudaStream_t{}) const {
    memory_.template for_each<false>({"cubby::hash_set::for_each", stream}, function);
  }
  template <class Function>
  void for_each_async(const Function& function, cuda::stream_ref stream = cudaStream_t{}) const {
    memory_.template for_each<false>({"cubby::hash_set::for_each_async", stream, detail::async},
                                     function);
  }

  /// Copies every key into a new buffer, in no particular order.
  [[nodiscard]] buffer<K, Space> retrieve_all(cuda::stream_ref stream = cudaStream_t{}) const {
    buffer<K, Space> keys;
    memory_.retrieve({"cubby::hash_set::retrieve_all", stream}, every_entry{}, keys, nullptr);
    return keys;
  }

  /// Copies out as many keys as there is room for, without waiting. Can be captured.
  ///
  /// @param keys A range of `K` to write to.
  /// @param count A range of one `std::size_t`, which receives the set's size.
  template <class Keys, class Count>
  void retrieve_all_async(Keys&& keys, Count&& count,
                          cuda::stream_ref stream = cudaStream_t{}) const {
    memory_.template retrieve_async<Keys, none, Count>(
        {"cubby::hash_set::retrieve_all_async", stream, detail::async}, every_entry{}, keys,
        nullptr, count);
  }

  /// The same two calls for the keys that `predicate(key)` chooses, as for `hash_map`.
  template <class Predicate>
  [[nodiscard]] buffer<K, Space> retrieve_if(const Predicate& predicate,
                                             cuda::stream_ref stream = cudaStream_t{}) const {
    buffer<K, Space> keys;
    memory_.retrieve({"cubby::hash_set::retrieve_if", stream}, predicate, keys, nullptr);
    return keys;
  }
  template <class Predicate, class Keys, class Count>
  void retrieve_if_async(const Predicate& predicate, Keys&& keys, Count&& count,
                         cuda::stream_ref stream = cudaStream_t{}) const {
    memory_.template retrieve_async<Keys, none, Count>(
        {"cubby::hash_set::retrieve_if_async", stream, detail::async}, predicate, keys, nullptr,
        count);
  }

  /// The number of keys. `size_async` writes it to a range of one `std::size_t`.
  [[nodiscard]] std::size_t size(cuda::stream_ref stream = cudaStream_t{}) const {
    return memory_.size({"cubby::hash_set::size", stream});
  }
  template <class Size>
  void size_async(Size&& size, cuda::stream_ref stream = cudaStream_t{}) const {
    memory_.template size_async<Size>({"cubby::hash_set::size_async", stream, detail::async}, size);
  }

  /// What the set holds without growth, and its memory, as for `hash_map`.
  [[nodiscard]] std::size_t capacity() const { return memory_.capacity(); }
  [[nodiscard]] double max_load() const { return memory_.max_load(); }
  [[nodiscard]] std::size_t memory_bytes() const { return memory_.bytes().size(); }
  [[nodiscard]] resource_ptr<Space> resource() const { return memory_.bytes().resource(); }
  [[nodiscard]] int device() const { return memory_.bytes().device(); }

  /// Frees on `stream` instead of on the construction stream.
  void set_stream(cuda::stream_ref stream) noexcept { memory_.set_stream(stream); }

  /// These change the table or its scratch as those of `hash_map` do.
  void reserve(std::size_t entries, cuda::stream_ref stream = cudaStream_t{}) {
    memory_.reserve({"cubby::hash_set::reserve", stream}, entries);
  }
  void reserve_scratch(std::size_t keys, cuda::stream_ref stream = cudaStream_t{}) {
    memory_.reserve_scratch({"cubby::hash_set::reserve_scratch", stream}, keys);
  }
  [[nodiscard]] std::size_t scratch_bytes() const { return memory_.scratch().size(); }
  void rehash(std::size_t entries, cuda::stream_ref stream = cudaStream_t{}) {
    memory_.rehash({"cubby::hash_set::rehash", stream}, entries, max_load());
  }
  void set_max_load(double max_load, cuda::stream_ref stream = cudaStream_t{}) {
    memory_.rehash({"cubby::hash_set::set_max_load", stream}, capacity(), max_load);
  }

  /// These handle keys that `_async` and in-kernel insertions left out, as for `hash_map`.
  std::size_t take_rejected(cuda::stream_ref stream = cudaStream_t{}) {
    return memory_.take_rejected({"cubby::hash_set::take_rejected", stream});
  }
  void keep_what_fits(cuda::stream_ref stream = cudaStream_t{}) {
    memory_.keep_what_fits({"cubby::hash_set::keep_what_fits", stream});
  }

 private:
  friend struct detail::access;

  explicit hash_set(typename impl::owner&& copy) : memory_(std::move(copy)) {}

  template <class Visit>
  void for_each_buffer(const Visit& visit) const {
    memory_.for_each_buffer(visit);
  }

  impl memory_;
};

/// A set in device memory.
template <class K, class Hash = hash<K>, class Equal = equal_to<K>>
using gpu_hash_set = hash_set<K, device_space, Hash, Equal>;

/// A set that needs no GPU.
template <class K, class Hash = hash<K>, class Equal = equal_to<K>>
using host_hash_set = hash_set<K, host_space, Hash, Equal>;

template <class K, class Space, class Hash, class Equal>
struct detail::copy_traits<hash_set<K, Space, Hash, Equal>> {
  template <class Copier>
  static auto copy(const hash_set<K, Space, Hash, Equal>& source, Copier& copier) {
    return hashing::copy_container<hash_set<K, typename Copier::to_space, Hash, Equal>>(source,
                                                                                        copier);
  }
};

}  // namespace cubby
