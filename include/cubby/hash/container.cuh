/// The calls that `hash_map` and `hash_set` share.
#pragma once

#include <cubby/core/copy.cuh>
#include <cubby/hash/detail/container/operations.cuh>

namespace cubby {
namespace detail::hashing {

template <class K, class V, class Space, class Hash, class Equal>
class hash_container {
  static_assert(require_copyable<K>() && require_copyable<V>() && require_space<Space>());

 public:
  /// The template arguments, and the settings that constructors take.
  using key_type = K;
  using space_type = Space;
  using options = hash_options<Hash, Equal>;

  /// Makes an empty table that takes `expected_entries` without growing, and waits until it is
  /// ready.
  ///
  /// @throws out_of_memory Also if its slots would pass the limit of 256 GiB.
  template <class Stream = cudaStream_t, if_stream<Stream> = 0>
  explicit hash_container(std::size_t expected_entries, const Stream& stream = {})
      : hash_container(expected_entries, options{}, nullptr, stream) {}

  /// The same with memory from `resource`.
  hash_container(std::size_t expected_entries, const resource_ptr<Space>& resource,
                 cuda::stream_ref stream = cudaStream_t{})
      : hash_container(expected_entries, options{}, resource, stream) {}

  /// The same with a maximum load, a hash and an equality of your own.
  ///
  /// @throws invalid_argument If `settings.max_load` is not from 0.05 to 0.95.
  hash_container(std::size_t expected_entries, const options& settings,
                 cuda::stream_ref stream = cudaStream_t{})
      : hash_container(expected_entries, settings, nullptr, stream) {}

  /// The same with both settings and a resource.
  hash_container(std::size_t expected_entries, const options& settings,
                 const resource_ptr<Space>& resource, cuda::stream_ref stream = cudaStream_t{})
      : memory_(expected_entries, settings, resource, stream) {}

  /// Waits for the stream, and returns the number of entries.
  [[nodiscard]] std::size_t size(cuda::stream_ref stream = cudaStream_t{}) const {
    return memory_.size(memory_.begin({"cubby::size", stream}));
  }

  /// Writes the number of entries without waiting. Can be captured.
  ///
  /// @param size A range of one `std::size_t`.
  template <class Size>
  void size_async(Size&& size, cuda::stream_ref stream = cudaStream_t{}) const {
    memory_.template size_async<Size>(size, stream);
  }

  /// The number of entries that are sure to fit without growth.
  [[nodiscard]] std::size_t capacity() const { return memory_.capacity(); }
  /// The share of slots that may be used before the table grows.
  [[nodiscard]] double max_load() const { return memory_.max_load(); }

  /// The bytes that the table occupies.
  [[nodiscard]] std::size_t memory_bytes() const { return memory_.bytes().size(); }
  /// The resource that the memory came from, and its device; -1 in the host space.
  [[nodiscard]] resource_ptr<Space> resource() const { return memory_.bytes().resource(); }
  [[nodiscard]] int device() const { return memory_.bytes().device(); }

  /// Frees on `stream` instead of on the construction stream.
  void set_stream(cuda::stream_ref stream) noexcept { memory_.set_stream(stream); }

  /// Grows, if need be, to a capacity of `entries`. Growth invalidates views and captured graphs.
  void reserve(std::size_t entries, cuda::stream_ref stream = cudaStream_t{}) {
    memory_.reserve(entries, stream);
  }

  /// Keeps scratch for inserting or erasing `keys` keys at a time, so that a captured call can be
  /// as fast as any other. Zero frees it. Invalidates captured graphs.
  void reserve_scratch(std::size_t keys, cuda::stream_ref stream = cudaStream_t{}) {
    memory_.reserve_scratch(keys, stream);
  }

  /// The bytes that `reserve_scratch` has kept.
  [[nodiscard]] std::size_t scratch_bytes() const { return memory_.scratch().size(); }

  /// Moves to a new table, larger or smaller, for `entries` or for the entries held if they are
  /// more. Invalidates views and captured graphs.
  void rehash(std::size_t entries, cuda::stream_ref stream = cudaStream_t{}) {
    memory_.rehash("cubby::rehash", entries, max_load(), stream);
  }

  /// Moves to a new table with the same capacity at another maximum load. Invalidates views and
  /// captured graphs.
  ///
  /// @throws invalid_argument If `max_load` is not from 0.05 to 0.95.
  void set_max_load(double max_load, cuda::stream_ref stream = cudaStream_t{}) {
    memory_.rehash("cubby::set_max_load", capacity(), max_load, stream);
  }

  /// The number of keys that `_async` and in-kernel insertions have left out since the last call,
  /// or since `clear`: for want of room, or because the table's types cannot hold the pair. Plain
  /// calls then do not throw for them. `clear_async` forgets only keys that have been reported.
  std::size_t take_rejected(cuda::stream_ref stream = cudaStream_t{}) {
    return memory_.take_rejected(stream);
  }

  /// Accepts from now on that insertions leave keys out, so that plain calls do not throw for them.
  /// `take_rejected` still counts them. Copies keep this setting.
  void keep_what_fits(cuda::stream_ref stream = cudaStream_t{}) { memory_.keep_what_fits(stream); }

  /// Sets `found[i]` to whether `keys[i]` is present.
  ///
  /// @param keys A range of `K`, or an `iterator_range`.
  /// @param found A range with a `bool` or a one-byte integer for each key.
  template <class Keys, class Found>
  void contains(const Keys& keys, Found&& found, cuda::stream_ref stream = cudaStream_t{}) const {
    memory_.template lookup<const Keys&, none, Found&>({"cubby::contains", stream}, keys, nullptr,
                                                       found, nullptr);
  }

  /// The same without waiting. Can be captured.
  template <class Keys, class Found>
  void contains_async(Keys&& keys, Found&& found, cuda::stream_ref stream = cudaStream_t{}) const {
    memory_.template lookup<Keys, none, Found>({"cubby::contains_async", stream, async}, keys,
                                               nullptr, found, nullptr);
  }

  /// Removes the entries that have these keys, and ignores keys that are missing.
  ///
  /// @param keys A range of `K`, or an `iterator_range`.
  /// @return The number of entries removed.
  template <class Keys>
  std::size_t erase(const Keys& keys, cuda::stream_ref stream = cudaStream_t{}) {
    return memory_.template erase<const Keys&>({"cubby::erase", stream}, keys);
  }

  /// The same without waiting. Can be captured.
  template <class Keys>
  void erase_async(Keys&& keys, cuda::stream_ref stream = cudaStream_t{}) {
    memory_.template erase<Keys>({"cubby::erase_async", stream, async}, keys);
  }

  /// Removes the entries that `predicate` chooses.
  ///
  /// @param predicate A function object that runs in `Space`, as `predicate(key, value)`, or as
  ///     `predicate(key)` in a set. It returns true to remove the entry.
  /// @return The number of entries removed.
  template <class Predicate>
  std::size_t erase_if(const Predicate& predicate, cuda::stream_ref stream = cudaStream_t{}) {
    return memory_.erase_if({"cubby::erase_if", stream}, predicate);
  }

  /// The same without waiting. Can be captured.
  template <class Predicate>
  void erase_if_async(const Predicate& predicate, cuda::stream_ref stream = cudaStream_t{}) {
    memory_.erase_if({"cubby::erase_if_async", stream, async}, predicate);
  }

  /// Removes every entry, and keeps the memory.
  void clear(cuda::stream_ref stream = cudaStream_t{}) { memory_.clear({"cubby::clear", stream}); }

  /// The same without waiting. Can be captured.
  void clear_async(cuda::stream_ref stream = cudaStream_t{}) {
    memory_.clear({"cubby::clear_async", stream, async});
  }

  /// Restores the speed that erasing wears away, in place, if enough has been erased to matter.
  /// Bulk erasing does this by itself; call it between kernels that erase through a view.
  void compact(cuda::stream_ref stream = cudaStream_t{}) {
    memory_.compact({"cubby::compact", stream});
  }

  /// The same without waiting. Can be captured.
  void compact_async(cuda::stream_ref stream = cudaStream_t{}) {
    memory_.compact({"cubby::compact_async", stream, async});
  }

  /// Calls `function` for every entry, in parallel.
  ///
  /// @param function A function object that runs in `Space`, as `function(key, value)`, or as
  ///     `function(key)` in a set. It may take the value by reference and change it.
  template <class Function>
  void for_each(const Function& function, cuda::stream_ref stream = cudaStream_t{}) {
    memory_.template for_each<true>({"cubby::for_each", stream}, function);
  }

  /// The same for a const table, whose values cannot be changed.
  template <class Function>
  void for_each(const Function& function, cuda::stream_ref stream = cudaStream_t{}) const {
    memory_.template for_each<false>({"cubby::for_each", stream}, function);
  }

  /// The same without waiting. Can be captured.
  template <class Function>
  void for_each_async(const Function& function, cuda::stream_ref stream = cudaStream_t{}) {
    memory_.template for_each<true>({"cubby::for_each_async", stream, async}, function);
  }

  /// The same for a const table.
  template <class Function>
  void for_each_async(const Function& function, cuda::stream_ref stream = cudaStream_t{}) const {
    memory_.template for_each<false>({"cubby::for_each_async", stream, async}, function);
  }

 protected:
  friend struct detail::access;
  using owner_type = table_owner<K, V, Space, Hash, Equal>;

  explicit hash_container(owner_type&& copy) : memory_(std::move(copy)) {}

  template <class Visit>
  void for_each_buffer(const Visit& visit) const {
    visit(memory_.bytes());
    visit(memory_.scratch());
  }

  table_operations<K, V, Space, Hash, Equal> memory_;
};

}  // namespace detail::hashing
}  // namespace cubby
