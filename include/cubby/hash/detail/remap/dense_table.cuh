// An array indexed by key, for maps whose integer keys lie close together.
#pragma once

#include <optional>

#include <cubby/core/buffer.cuh>
#include <cubby/core/detail/runtime/launch.cuh>
#include <cubby/hash/detail/bulk/batches.cuh>

namespace cubby::detail::hashing {

template <class Table>
struct hashed_lookup {
  using key_type = typename Table::key_type;
  using mapped_type = typename Table::mapped_type;
  Table table;

  CUBBY_HD bool find(const key_type& key, mapped_type& value) const {
    const auto where = table.template find<concurrent_writes::none>(key);
    if (where.found()) value = table.value_at(where);
    return where.found();
  }
};

/// An integer key as an unsigned number, in the same order.
template <class K>
CUBBY_HD auto ordered_bits(K key) {
  using word = uint_of<max(sizeof(K), 4)>;
  constexpr word bias = std::is_signed_v<K> ? max_value<word> / 2 + 1 : 0;
  return static_cast<word>(static_cast<word>(key) + bias);
}

/// A key without an entry holds a sentinel, which a real value may equal too. Only then is the
/// bitmap read. Values are kept as plain words, because the sentinel is no valid `bool`, and a
/// struct's copy may skip padding.
template <class K, class V>
struct dense_lookup {
  using key_type = K;
  using mapped_type = V;
  using ordinal = uint_of<max(sizeof(K), 4)>;
  using word = uint_of<sizeof(V)>;
  static constexpr u8 sentinel_byte = 0xa5;

  word* values;
  u32* present;
  ordinal lowest;
  ordinal last_index;

  CUBBY_HD bool find(K key, V& value) const {
    constexpr auto sentinel = static_cast<word>(max_value<word> / 0xff * sentinel_byte);
    const ordinal index = ordered_bits(key) - lowest;
    if (index > last_index) return false;
    const word stored = values[index];
    if (stored == sentinel && (present[index / 32] >> (index % 32) & 1) == 0) return false;
    value = copy_bits<V>(stored);
    return true;
  }
};

template <class Table>
inline constexpr bool can_be_dense = Table::packed && std::is_integral_v<typename Table::key_type>;

struct key_range {
  atomic_minimum lowest;
  u64 highest;
  u64 entries;
};

template <class Table>
struct find_key_range {
  table_batch<Table> entries;
  key_range* extent;
  std::size_t workers;

  CUBBY_HD void operator()(std::size_t worker) const {
    if (worker == 0) extent->entries = entries.table.counters()->size();
    u64 lowest = max_value<u64>;
    u64 highest = 0;
    for (std::size_t slot = worker; slot < entries.size(); slot += workers) {
      if (!entries.has(slot)) continue;
      const u64 ordinal = ordered_bits(entries.key(slot));
      lowest = min(lowest, ordinal);
      highest = max(highest, ordinal);
    }
    bool reports = true;
#ifdef __CUDA_ARCH__
    lowest = warp_reduce(lowest, [](u64 a, u64 b) { return min(a, b); });
    highest = warp_reduce(highest, [](u64 a, u64 b) { return max(a, b); });
    reports = lane_id() == 0;
#endif
    if (!reports) return;
    extent->lowest.update(lowest);
    atomic_max(&extent->highest, highest);
  }
};

template <class Table>
struct fill_dense {
  table_batch<Table> entries;
  dense_lookup<typename Table::key_type, typename Table::mapped_type> dense;

  CUBBY_HD void operator()(std::size_t slot) const {
    if (!entries.has(slot)) return;
    const auto index = ordered_bits(entries.key(slot)) - dense.lowest;
    const auto value = copy_bits<typename decltype(dense)::word>(entries.value(slot));
    dense.values[index] = value;
    if (static_cast<u8>(value) == dense.sentinel_byte)
      atomic_or(&dense.present[index / 32], 1U << (index % 32));
  }
};

template <class K, class V, class Space>
struct dense_table {
  buffer<std::byte, Space> bytes;
  dense_lookup<K, V> lookup;
};

/// The widest range of keys for which a dense array is about as large as the hash table.
inline u64 dense_span_limit(u64 entries) { return max(8 * entries, 1 << 16); }

/// Whether the first few slots already hold keys too far apart. Much cheaper than measuring them
/// all.
template <class Space, class Table>
bool sample_is_scattered(const call<Space>& call, const Table& table) {
  struct sample {
    typename Table::cell cells[64];
  };
  if (u64{table.shape().groups} * group_bytes < sizeof(sample)) return false;
  const sample seen = call.read(reinterpret_cast<const sample*>(table.region(0).cells));
  u64 lowest = max_value<u64>;
  u64 highest = 0;
  for (const auto& cell : seen.cells) {
    if (is_sentinel(cell.tag)) continue;
    const u64 ordinal = ordered_bits(Table::key_in(cell));
    lowest = min(lowest, ordinal);
    highest = max(highest, ordinal);
  }
  return lowest < highest && highest - lowest >= dense_span_limit(table.slot_count());
}

/// Queues the building of a dense copy of `table`, if that would take little more memory than it.
template <class Space, class Table>
auto try_dense(const call<Space>& call, const Table& table, const resource_ptr<Space>& resource)
    -> std::optional<dense_table<typename Table::key_type, typename Table::mapped_type, Space>> {
  using K = typename Table::key_type;
  using V = typename Table::mapped_type;
  using ordinal = typename dense_lookup<K, V>::ordinal;
  using word = typename dense_lookup<K, V>::word;

  if (sample_is_scattered(call, table)) return {};
  auto measured = allocate_zeroed<key_range>(call, resource);
  // Whole warps on the device, since they reduce together.
  const std::size_t workers =
      is_device<Space> ? round_up(ceil_div(table.slot_count(), 8), 32) : table.slot_count();
  for_each_index(call, workers, find_key_range<Table>{{table}, measured.data(), workers});
  const key_range extent = call.read(measured.data());
  const u64 last_index = extent.highest - extent.lowest.value();
  if (extent.entries == 0 || last_index >= dense_span_limit(extent.entries)) return {};

  arena_layout arena;
  arena.add<word>(last_index + 1);
  const std::size_t bitmap = arena.add<u32>(last_index / 32 + 1);
  auto bytes = allocate<std::byte>(call, arena.bytes(), resource);
  const dense_lookup<K, V> lookup{
      at_offset<word>(bytes.data(), 0), at_offset<u32>(bytes.data(), bitmap),
      static_cast<ordinal>(extent.lowest.value()), static_cast<ordinal>(last_index)};
  call.fill_bytes(lookup.values, lookup.sentinel_byte, bitmap);
  call.fill_bytes(lookup.present, 0, arena.bytes() - bitmap);
  for_each_index(call, table.slot_count(), fill_dense<Table>{{table}, lookup});
  return {{std::move(bytes), lookup}};
}

}  // namespace cubby::detail::hashing
