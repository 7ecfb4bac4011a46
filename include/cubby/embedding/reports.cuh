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

/// What a store holds from its resources between calls.
struct embedding_memory {
  /// The rows that the device has room for. For a collection, if they were all of its narrowest.
  std::size_t cache_rows = 0;
  /// Device bytes of those rows and their bookkeeping.
  std::size_t cache_bytes = 0;
  /// Device bytes of the index of the rows on the host; 0 if that is on the host too.
  std::size_t index_bytes = 0;
  /// Host bytes of rows, of their index, and of the reserve.
  std::size_t host_bytes = 0;
  /// Host bytes that large lookups gather their misses into. They are taken on first use.
  std::size_t staging_bytes = 0;
};

}  // namespace cubby
