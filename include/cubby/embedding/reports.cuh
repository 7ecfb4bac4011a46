/// What an `embedding_store` tells about its lookups and its memory.
#pragma once

#include <cubby/core/detail/device/math.cuh>

namespace cubby {

/// Where a key's row came from.
enum class embedding_tier : std::uint8_t {
  missing,  ///< No tier that was asked: it is the default row, or the initializer's.
  cache,    ///< The device's memory.
  host,
  backing,  ///< The further tier: `backing` or `restore`.
};

/// The keys of one batch, by tier. A repeated key counts each time.
struct embedding_hits {
  std::uint64_t missing = 0;
  std::uint64_t cache = 0;
  std::uint64_t host = 0;
  std::uint64_t backing = 0;

  /// The size of the batch.
  [[nodiscard]] CUBBY_HD std::uint64_t keys() const { return missing + cache + host + backing; }

  /// The share of all the batch's keys that `tier` answered, or 0 for an empty batch.
  [[nodiscard]] CUBBY_HD double share(embedding_tier tier) const {
    const std::uint64_t counts[] = {missing, cache, host, backing};
    return static_cast<double>(counts[static_cast<int>(tier)]) /
           static_cast<double>(detail::max(keys(), 1));
  }
};

/// What a store holds from its resources between calls. In both tiers, a row's weights and its
/// optimiser's state are each padded to a multiple of 16 bytes.
///
/// Growth never moves a row, and lookups go on meanwhile. The host's index is rebuilt when it grows
/// or erased keys have filled it. An old index, like a destroyed store's memory, goes back to its
/// resource at once, and a pool keeps it until `release_unused`.
struct embedding_memory {
  /// The rows that the device has room for. For a collection, if they were all of its narrowest.
  std::size_t cache_rows = 0;
  /// Device bytes of those rows with their state, about 55 bytes beside each, and a few KB.
  std::size_t cache_bytes = 0;
  /// Device bytes of the index of the rows on the host; 0 if that is on the host too. It is 26
  /// bytes for each row that `expected_rows` puts on the host.
  std::size_t index_bytes = 0;
  /// Host bytes of rows, of their index, and of the reserve. A row has 8 bytes beside it, and 20 to
  /// 33 more if the index is on the host. There are up to a 16th more rows, or 64, as spares.
  std::size_t host_bytes = 0;
  /// Host bytes that large lookups gather their misses into. They are taken on first use, as a
  /// block for each stream with such a lookup under way, and for each captured one. A block has a
  /// row and 21 bytes for each key, rounded up to a power of two keys, and is at most 298 MiB.
  std::size_t staging_bytes = 0;
};

}  // namespace cubby
