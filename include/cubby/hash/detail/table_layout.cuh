// Interface: `table_layout` sizes a table, lays it out in one run of bytes, and clears it. Both
// spaces use the same layout, so a table is copied between them as bytes.
#pragma once

#include <numeric>

#include <cubby/core/detail/runtime/arena.cuh>
#include <cubby/hash/detail/table_ref.cuh>

namespace cubby::detail::hashing {

template <class Table>
class table_layout {
 public:
  explicit table_layout(const table_shape& shape) : shape_(shape) {
    const u64 slots = (u64{shape.groups} + 1) * Table::group_slots;
    arena_layout arena;
    arena.add<table_counters>(1);
    overflow_bits_ = arena.add<u8>(u64{shape.groups} + 1);
    cells_ = arena.add<typename Table::cell>(slots);
    entries_ = arena.add<std::byte>(checked_bytes(slots, Table::slots_type::entry_bytes));
    bytes_ = arena.bytes();
  }

  /// The seed follows from the size, so that the same arguments give the same table.
  table_layout(const named_call& call, std::size_t entries, double max_load)
      : table_layout(shape_for(call, entries, max_load)) {}

  [[nodiscard]] const table_shape& shape() const { return shape_; }

  [[nodiscard]] std::size_t bytes() const { return bytes_; }

  template <class Hash, class Equal>
  [[nodiscard]] Table over(std::byte* base, const Hash& hash, const Equal& equal) const {
    return {Table::slots_type::over(base + cells_, base + entries_),
            at_offset<u32>(base, overflow_bits_),
            at_offset<table_counters>(base, 0),
            shape_,
            hash,
            equal};
  }

  template <class Space>
  static void clear(const stream_call<Space>& call, const Table& table) {
    clear_from(call, table, 0);
    if constexpr (is_device<Space> && !Table::packed) {
      // A copy reads the entries of empty slots too, which initcheck would report.
      const table_layout parts(table.shape());
      call.fill_bytes(reinterpret_cast<std::byte*>(table.counters()) + parts.entries_, 0,
                      parts.bytes_ - parts.entries_);
    }
  }

  /// `clear`, but keeps the record of rejections that have not been reported.
  template <class Space>
  static void clear_entries(const stream_call<Space>& call, const Table& table) {
    clear_from(call, table, table.overflow() == nullptr ? 0 : offsetof(table_counters, stripes));
  }

  /// Clears the counters, the overflow bits and the extra group, for a caller that writes every
  /// region.
  template <class Space>
  static void clear_all_but_regions(const stream_call<Space>& call, const Table& table) {
    const table_layout parts(table.shape());
    const std::size_t regions =
        (table.slot_count() - Table::group_slots) * sizeof(typename Table::cell);
    call.fill_bytes(table.counters(), 0, parts.cells_);
    call.fill_bytes(reinterpret_cast<std::byte*>(table.slots_.cells) + regions, 0xff,
                    parts.entries_ - parts.cells_ - regions);
  }

  /// Clears some of the 8-byte words of a packed table's bytes, while readers may be in it.
  static void clear_words(const Table& table, std::size_t first, std::size_t last) {
    auto* words = reinterpret_cast<u64*>(table.counters());
    const auto* cells = reinterpret_cast<const u64*>(table.slots_.cells);
    for (u64* word = words + first; word != words + last; ++word) {
      atomic_store(word, word < cells ? 0 : max_value<u64>);
    }
  }

 private:
  template <class Space>
  static void clear_from(const stream_call<Space>& call, const Table& table, std::size_t offset) {
    const table_layout parts(table.shape());
    call.fill_bytes(reinterpret_cast<std::byte*>(table.counters()) + offset, 0,
                    parts.cells_ - offset);
    call.fill_bytes(table.slots_.cells, 0xff, parts.entries_ - parts.cells_);
  }

  static table_shape shape_for(const named_call& call, std::size_t entries, double max_load) {
    if (!(max_load >= 0.05 && max_load <= 0.95)) {
      call.fail("the maximum load must be from 0.05 to 0.95, not ", max_load);
    }
    const double per_group = Table::group_slots * max_load;
    const double groups = max(__builtin_ceil(static_cast<double>(entries) / per_group), 1);
    if (groups > max_groups) {
      call.fail<out_of_memory>(entries, " entries would pass a table's limit of 256 GiB of slots");
    }
    const auto count = static_cast<u32>(groups);
    return {count, global_stride_for(count), max(static_cast<u64>(groups * per_group), entries),
            mix(count)};
  }

  static u32 global_stride_for(u32 groups) {
    // The golden section spreads best.
    for (auto stride = static_cast<u32>(groups * 0.381966) + 1;; ++stride) {
      if (std::gcd(stride, groups) == 1) return stride;
    }
  }

  table_shape shape_;
  std::size_t overflow_bits_, cells_, entries_, bytes_;
};

}  // namespace cubby::detail::hashing
