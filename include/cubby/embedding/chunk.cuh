/// How rows leave a store and come back, for checkpoints and for a further tier.
#pragma once

#include <memory>
#include <optional>

#include <cubby/core/span.cuh>

namespace cubby {

/// Some of a store's entries, in host memory that the chunk does not own.
template <class Key, class T>
struct embedding_chunk {
  /// The elements in a row.
  std::size_t width = 0;
  /// Row `i` and state `i` belong to `keys[i]`. `states` is empty, or has the optimiser's state for
  /// each key.
  host_span<const Key> keys = {};
  host_span<const T> rows = {};
  host_span<const float> states = {};
  /// Keys that have been erased since a mark, or evicted with no `restore` to bring them back.
  host_span<const Key> erased = {};
  /// The optimiser's steps so far, which Adam depends on.
  std::optional<std::uint64_t> steps = {};
};

/// A moment in a store's history, from which changes can be exported. While it or a copy lives, the
/// store remembers each key that is erased or evicted, in up to 32 bytes.
class embedding_mark {
 public:
  /// The beginning, since which everything has changed.
  embedding_mark() = default;

 private:
  friend struct detail::access;
  explicit embedding_mark(std::shared_ptr<const detail::u32> version)
      : memory_(std::move(version)) {}

  std::shared_ptr<const detail::u32> memory_;
};

/// What to export, and in what pieces.
struct embedding_export_options {
  /// Only what has changed, or has been erased, since this mark. Rows that have been evicted since
  /// come from `restore`.
  embedding_mark since = {};
  /// The most bytes of keys, rows and states in a chunk, unless one entry has more.
  std::size_t chunk_bytes = std::size_t{64} << 20;
  /// Leaves out the entries that only `restore` has. The changes since a mark are always complete.
  bool held_only = false;
};

}  // namespace cubby
