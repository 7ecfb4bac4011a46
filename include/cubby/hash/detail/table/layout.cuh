// Where a table's parts lie in one run of bytes. Both spaces use the same layout.
#pragma once

#include <cmath>

#include <cubby/core/buffer.cuh>
#include <cubby/hash/detail/table/table.cuh>

namespace cubby::detail {

template <class Table>
class table_layout {
 public:
  explicit table_layout(const table_shape& shape) : shape_(shape) {
    const u64 slots = (u64{shape.groups} + 1) * Table::group_slots;
    arena_layout arena;
    arena.add<table_counters>(1);
    marks_ = arena.add<u8>(u64{shape.groups} + 1);
    cells_ = arena.add<typename Table::cell>(slots);
    entries_ = arena.add<std::byte>(checked_bytes(slots, Table::slots_type::entry_bytes));
    bytes_ = arena.bytes();
  }

  table_layout(const named_call& call, std::size_t entries, double max_load)
      : table_layout(shape_for(call, entries, max_load)) {}

  [[nodiscard]] std::size_t bytes() const { return bytes_; }

  template <class Hash, class Equal>
  [[nodiscard]] Table over(std::byte* base, const Hash& hash, const Equal& equal) const {
    return {Table::slots_type::over(base + cells_, base + entries_),
            at_offset<u32>(base, marks_),
            at_offset<table_counters>(base, 0),
            shape_,
            hash,
            equal};
  }

  template <class Space>
  static void clear(const call<Space>& call, const Table& table) {
    const table_layout parts(table.shape);
    call.fill_bytes(table.counters, 0, parts.cells_);
    call.fill_bytes(table.slots.cells, 0xff, parts.entries_ - parts.cells_);
  }

 private:
  static table_shape shape_for(const named_call& call, std::size_t entries, double max_load) {
    if (!(max_load >= 0.05 && max_load <= 0.95)) {
      call.fail("the maximum load must be from 0.05 to 0.95, not ", max_load);
    }
    const double per_group = Table::group_slots * max_load;
    const double groups = greater(std::ceil(static_cast<double>(entries) / per_group), 1);
    if (groups > max_groups) {
      call.fail<out_of_memory>(entries, " entries would pass a table's limit of 256 GiB of slots");
    }
    return table_shape::make(static_cast<u32>(groups),
                             greater(static_cast<u64>(groups * per_group), entries));
  }

  table_shape shape_;
  std::size_t marks_, cells_, entries_, bytes_;
};

}  // namespace cubby::detail
