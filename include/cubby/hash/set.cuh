/// The hash set.
#pragma once

#include <cubby/hash/container.cuh>
#include <cubby/hash/view.cuh>

namespace cubby {

/// A `hash_map` without values, under the same rules for keys, growth and threads. The
/// constructors, and the calls that the map shares, are declared in `container.cuh`.
template <class K, class Space = device_space, class Hash = hash<K>, class Equal = equal_to<K>>
class hash_set
    : public detail::hashing::hash_container<K, detail::hashing::no_value, Space, Hash, Equal> {
  using base = detail::hashing::hash_container<K, detail::hashing::no_value, Space, Hash, Equal>;
  using base::memory_;
  using none = detail::none;

 public:
  /// What `view` and `const_view` return.
  using view_type = hash_set_view<K, Space, Hash, Equal>;
  using const_view_type = const_hash_set_view<K, Space, Hash, Equal>;
  using base::base;

  /// For single-key calls in a user's kernel. Growth invalidates a view, and a temporary has none.
  [[nodiscard]] view_type view() & { return view_type(memory_.expose()); }
  [[nodiscard]] const_view_type view() const& { return const_view(); }
  [[nodiscard]] const_view_type const_view() const& { return const_view_type(memory_.get()); }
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
    return memory_.insert({"cubby::insert", stream}, keys, nullptr,
                          detail::hashing::keep_existing{});
  }

  /// `insert` without waiting or growing. Keys that find no room are reported as a map's
  /// are. Can be captured.
  template <class Keys>
  void insert_async(Keys&& keys, cuda::stream_ref stream = cudaStream_t{}) {
    memory_.template insert_async<Keys, none, none>(
        "cubby::insert_async", keys, nullptr, detail::hashing::keep_existing{}, nullptr, stream);
  }

  /// The same, and writes an `insert_outcome` for each key to the range `outcomes`.
  template <class Keys, class Outcomes, detail::if_range<Outcomes> = 0>
  void insert_async(Keys&& keys, Outcomes&& outcomes, cuda::stream_ref stream = cudaStream_t{}) {
    memory_.template insert_async<Keys, none, Outcomes>(
        "cubby::insert_async", keys, nullptr, detail::hashing::keep_existing{}, outcomes, stream);
  }

  /// Copies every key into a new buffer, in no particular order.
  [[nodiscard]] buffer<K, Space> retrieve_all(cuda::stream_ref stream = cudaStream_t{}) const {
    buffer<K, Space> keys;
    memory_.retrieve_all(keys, nullptr, stream);
    return keys;
  }

  /// Copies out as many keys as there is room for, without waiting. Can be captured.
  ///
  /// @param keys A range of `K` to write to.
  /// @param count A range of one `std::size_t`, which receives the set's size.
  template <class Keys, class Count>
  void retrieve_all_async(Keys&& keys, Count&& count,
                          cuda::stream_ref stream = cudaStream_t{}) const {
    memory_.template retrieve_all_async<Keys, none, Count>(keys, nullptr, count, stream);
  }

 private:
  friend struct detail::access;

  explicit hash_set(typename base::owner_type&& copy) : base(std::move(copy)) {}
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
    return hashing::copy_table<hash_set<K, typename Copier::to_space, Hash, Equal>>(source, copier);
  }
};

}  // namespace cubby
