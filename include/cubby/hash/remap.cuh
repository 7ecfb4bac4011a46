/// Replaces each label of an array by its value in a map.
#pragma once

#include <cubby/hash/detail/remap/dispatch.cuh>
#include <cubby/hash/map.cuh>
#include <cubby/hash/missing.cuh>

namespace cubby {

/// A snapshot of a map, prepared once for many calls of `remap`: a plain array if the keys are
/// integers that span at most 8 times their number, or 65,536, and otherwise a copy of the map.
/// Given a map, `remap` builds that array itself when there are enough labels to pay for it.
template <class K, class V, class Space = device_space, class Hash = hash<K>,
          class Equal = equal_to<K>>
class remap_table {
 public:
  /// The map's types.
  using key_type = K;
  using mapped_type = V;
  using space_type = Space;

  /// Takes the snapshot, with memory from the map's resource, and waits until it is ready. Later
  /// changes to `map` do not show.
  explicit remap_table(const hash_map<K, V, Space, Hash, Equal>& map,
                       cuda::stream_ref stream = cudaStream_t{})
      : memory_(map, stream) {}

  /// Whether labels index an array rather than being hashed.
  [[nodiscard]] bool is_dense() const { return memory_.is_dense(); }

  /// The resource that the memory came from, and its device; -1 in the host space.
  [[nodiscard]] resource_ptr<Space> resource() const { return memory_.bytes().resource(); }
  [[nodiscard]] int device() const { return memory_.bytes().device(); }

  /// Frees on `stream` instead of on the construction stream.
  void set_stream(cuda::stream_ref stream) noexcept { memory_.set_stream(stream); }

 private:
  friend struct detail::access;

  template <class Visit>
  void for_each_buffer(const Visit& visit) const {
    visit(memory_.bytes());
  }

  detail::hashing::map_snapshot<hash_map<K, V, Space, Hash, Equal>> memory_;
};

/// Sets `out[i]` to the value of `labels[i]` in `map`. The errors below leave `out` unchanged, at
/// the price of a checking pass.
///
/// With a device map, either array may be in host memory of any size. The kernel reads and writes
/// pinned arrays directly, and pageable ones go in chunks through several threads and streams.
///
/// @param map A `hash_map`, one of its views, or a `remap_table`.
/// @param labels A contiguous range of the map's key type, or of any integers if the keys are
///     integers. They are compared by value.
/// @param out A contiguous range of the same length, whose type holds every value of the map's
///     value type exactly. It may be `labels`.
/// @param policy `keep_missing`, `fill_missing(value)` or `throw_on_missing`.
/// @throws missing_label For a missing label under `throw_on_missing`, or for one that the output
///     type cannot hold under `keep_missing`.
/// @throws invalid_argument If the arrays overlap without being the same, or if an integer output
///     cannot hold the fill value.
template <class Map, class Labels, class Out, class Policy>
void remap(const Map& map, const Labels& labels, Out&& out, const Policy& policy,
           cuda::stream_ref stream = cudaStream_t{}) {
  detail::hashing::run_remap(map, labels, out, policy, stream);
}

/// Queues `remap` on device or pinned memory. Can be captured. The lookup is dense only if `map` is
/// a `remap_table` that is.
///
/// @param policy One that cannot fail: `fill_missing(value)`, or `keep_missing` if the output type
///     holds every label.
template <class Map, class Labels, class Out, class Policy>
void remap_async(Map&& map, Labels&& labels, Out&& out, const Policy& policy,
                 cuda::stream_ref stream = cudaStream_t{}) {
  detail::hashing::queue_remap(std::forward<Map>(map), std::forward<Labels>(labels),
                               std::forward<Out>(out), policy, stream);
}

}  // namespace cubby
