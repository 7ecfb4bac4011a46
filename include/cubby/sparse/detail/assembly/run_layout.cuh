// What an assembly plan keeps of its sorted triplets: the permutation, and where each entry's run
// starts. A slot is an index into the sorted order.
#pragma once

#include <cubby/core/detail/runtime/arena.cuh>
#include <cubby/sparse/detail/assembly/triplets.cuh>

namespace cubby::detail::sparse {

/// The distance between tiles. A tile loads a little more, so that it has all of a short run that
/// starts in it.
inline constexpr i64 assembly_stride = assembly_tile - max_serial_segment;

/// The first run that starts in a tile or after it.
struct first_run {
  i64 slot;
  i64 entry;
  bool follows_long_run;
};

struct run_layout {
  /// The permutation's low and high 32 bits. `high` is null if it would be all zeros.
  u32* low;
  u32* high;
  /// Where each entry's run starts in its tile.
  u16* starts;
  /// One for each tile, and one more.
  first_run* first_runs;
  i64 slots;

  [[nodiscard]] CUBBY_HD std::size_t tiles() const { return ceil_div(slots, assembly_stride); }
};

/// The slot at which run number `count` starts, or the end.
CUBBY_HD inline i64 start_of_run(const group_view& runs, u64 count) {
  return partition_point(i64{0}, static_cast<i64>(runs.heads.count),
                         [&](i64 slot) { return runs.group_at(slot + 1) <= count; });
}

struct count_slots {
  group_view runs;
  std::size_t nnz;
  i64* slots;

  CUBBY_HD void operator()(std::size_t) const { *slots = start_of_run(runs, nnz); }
};

struct write_slot {
  group_view runs;
  run_layout layout;

  CUBBY_HD void operator()(std::size_t slot) const {
    layout.low[slot] = static_cast<u32>(runs.order[slot]);
    if (layout.high != nullptr) layout.high[slot] = static_cast<u32>(runs.order[slot] >> 32);
    if (runs.begins_group(slot))
      layout.starts[runs.group_at(slot)] = static_cast<u16>(slot % assembly_stride);
  }
};

struct find_first_run {
  group_view runs;
  run_layout layout;
  u32* has_long_run;

  CUBBY_HD void operator()(std::size_t tile) const {
    const u64 entry = runs.group_at(min(static_cast<i64>(tile) * assembly_stride, layout.slots));
    const i64 slot = start_of_run(runs, entry);
    const bool follows_long_run =
        entry != 0 && slot - start_of_run(runs, entry - 1) > max_unsplit_run;
    layout.first_runs[tile] = {slot, static_cast<i64>(entry), follows_long_run};
    if (follows_long_run) atomic_store(has_long_run, 1);
  }
};

template <class Space>
class planned_runs {
 public:
  planned_runs() = default;

  /// Waits.
  planned_runs(const call<Space>& call, const group_view& runs, std::size_t nnz,
               const resource_ptr<Space>& resource) {
    auto slots = allocate<i64>(call, 1, resource);
    for_each_index(call, 1, count_slots{runs, nnz, slots.data()});
    layout_.slots = call.read(slots.data());
    const auto count = static_cast<std::size_t>(layout_.slots);
    const bool is_wide = !fits<u32>(runs.heads.count);

    arena_layout arena;
    const std::size_t first_runs = arena.add<first_run>(layout_.tiles() + 1);
    const std::size_t low = arena.add<u32>(count);
    const std::size_t high = arena.add<u32>(is_wide ? count : 0);
    const std::size_t starts = arena.add<u16>(nnz);
    memory = allocate<std::byte>(call, arena.bytes(), resource);
    layout_ = {at_offset<u32>(memory.data(), low),
               is_wide ? at_offset<u32>(memory.data(), high) : nullptr,
               at_offset<u16>(memory.data(), starts),
               at_offset<first_run>(memory.data(), first_runs), layout_.slots};

    auto found = allocate_zeroed<u32>(call, resource);
    for_each_index(call, count, write_slot{runs, layout_});
    for_each_index(call, layout_.tiles() + 1, find_first_run{runs, layout_, found.data()});
    has_long_run_ = call.read(found.data()) != 0;
  }

  [[nodiscard]] const run_layout& layout() const { return layout_; }
  [[nodiscard]] bool has_long_run() const { return has_long_run_; }

  buffer<std::byte, Space> memory;

 private:
  run_layout layout_{};
  bool has_long_run_ = false;
};

}  // namespace cubby::detail::sparse
