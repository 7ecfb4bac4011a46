// What kernels know of a store's tables, and of a batch's keys.
#pragma once

#include <cubby/embedding/detail/bag_spec.cuh>
#include <cubby/embedding/detail/rows/format.cuh>
#include <cubby/embedding/initializer.cuh>

namespace cubby::detail::embedding {

/// In a batch, the table of an entry that is not in use.
inline constexpr u16 no_table = max_value<u16>;

struct table_info {
  u32 index;
  /// Tables whose stored rows have one size share a pool of rows, in both tiers.
  u32 pool;
  u32 width;
  /// The pool's rows in each page of the device tier.
  u32 page_rows;
  row_format format;
  /// The default row, with the optimiser's first state.
  const std::byte* initial_row;
  bool has_initializer;
  embedding_initializer initializer;

  [[nodiscard]] CUBBY_HD u64 hash_of(u64 key) const { return hash_key(index, key); }

  /// The factor is not one that ids are scattered by, or those of several tables would collide.
  static CUBBY_HD u64 hash_key(u32 table, u64 key) {
    return mix(key + 0x7c5b3f9d14a8e263ULL * (table + 1));
  }
};

/// Some of a collection's bags, and their columns of its output.
struct feature_info {
  u32 table;
  u32 column;
  pooling_mode mode;
};

/// Keys of any type, as 64 bits.
struct key_batch {
  const void* keys;
  std::size_t count;
  u8 key_bytes;
  bool is_signed;
  padding_key padding;
  u32 only_table;
  /// Each key's table, or null if they all have `only_table`.
  const u16* tables;

  template <class Key>
  static key_batch of(const Key* keys, std::size_t count, u32 table) {
    return {keys, count, sizeof(Key), std::is_signed_v<Key>, {}, table, nullptr};
  }

  CUBBY_HD u64 operator[](std::size_t i) const {
    if (key_bytes == 4) return widened(static_cast<const u32*>(keys)[i]);
#ifdef __CUDA_ARCH__
    return static_cast<const u64*>(keys)[i];
#else
    u64 key = 0;
    memcpy(&key, static_cast<const u64*>(keys) + i, sizeof key);
    return key;
#endif
  }

  [[nodiscard]] CUBBY_HD u32 table_of(std::size_t i) const {
    return tables == nullptr ? only_table : tables[i];
  }

  [[nodiscard]] CUBBY_HD bool is_padding(u64 key) const {
    return padding.is_set &&
           key == (key_bytes == 4 ? widened(static_cast<u32>(padding.bits)) : padding.bits);
  }

  [[nodiscard]] CUBBY_HD bool includes(std::size_t i) const {
    return table_of(i) != no_table && !is_padding((*this)[i]);
  }

  [[nodiscard]] key_batch slice(std::size_t first, std::size_t most) const {
    key_batch part = *this;
    part.keys = static_cast<const std::byte*>(keys) + first * key_bytes;
    part.count = min(most, count - first);
    if (tables != nullptr) part.tables += first;
    return part;
  }

 private:
  [[nodiscard]] CUBBY_HD u64 widened(u32 key) const {
    return is_signed ? static_cast<u64>(static_cast<i64>(static_cast<int>(key))) : key;
  }
};

}  // namespace cubby::detail::embedding
