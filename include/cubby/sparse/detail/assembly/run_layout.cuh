// What an assembly plan keeps of its sorted triplets: their order, and where each entry's run
// starts.
#pragma once

#include <cubby/core/detail/runtime/arena.cuh>
#include <cubby/sparse/detail/assembly/triplets.cuh>

namespace cubby::detail::sparse {

/// A tile stages more than its own places, so that it has the whole of a short run that starts in
/// it.
inline constexpr i64 assembly_stride = assembly_tile - terms_in_order;

/// The first run that starts in a tile or after it.
struct run_cut {
  i64 place;
  i64 entry;
  bool follows_long_run;
};

struct run_layout {
  /// The triplet at each place, in halves. The high ones are null if they would all be zero.
  u32* low;
  u32* high;
  /// Where each entry's run starts in its tile.
  u16* starts;
  /// One for each tile, and one more.
  run_cut* cuts;
  i64 places;

  [[nodiscard]] CUBBY_HD std::size_t tiles() const { return ceil_div(places, assembly_stride); }
};

/// The first place at which more than `count` runs have begun, or the end.
CUBBY_HD inline i64 start_of_run(const group_view& runs, u64 count) {
  return partition_point(i64{0}, static_cast<i64>(runs.heads.count),
                         [&](i64 place) { return runs.group_at(place + 1) <= count; });
}

struct count_places {
  group_view runs;
  std::size_t nnz;
  i64* places;

  CUBBY_HD void operator()(std::size_t) const { *places = start_of_run(runs, nnz); }
};

struct lay_out_place {
  group_view runs;
  run_layout layout;

  CUBBY_HD void operator()(std::size_t place) const {
    layout.low[place] = static_cast<u32>(runs.order[place]);
    if (layout.high != nullptr) layout.high[place] = static_cast<u32>(runs.order[place] >> 32);
    if (runs.begins_group(place))
      layout.starts[runs.group_at(place)] = static_cast<u16>(place % assembly_stride);
  }
};

struct cut_runs {
  group_view runs;
  run_layout layout;
  u32* has_long_run;

  CUBBY_HD void operator()(std::size_t tile) const {
    const u64 entry = runs.group_at(min(static_cast<i64>(tile) * assembly_stride, layout.places));
    const i64 place = start_of_run(runs, entry);
    const bool follows_long_run =
        entry != 0 && place - start_of_run(runs, entry - 1) > longest_whole_run;
    layout.cuts[tile] = {place, static_cast<i64>(entry), follows_long_run};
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
    auto places = allocate<i64>(call, 1, resource);
    for_each_index(call, 1, count_places{runs, nnz, places.data()});
    layout_.places = call.read(places.data());
    const auto count = static_cast<std::size_t>(layout_.places);
    const bool is_wide = !fits<u32>(runs.heads.count);

    arena_layout arena;
    const std::size_t cuts = arena.add<run_cut>(layout_.tiles() + 1);
    const std::size_t low = arena.add<u32>(count);
    const std::size_t high = arena.add<u32>(is_wide ? count : 0);
    const std::size_t starts = arena.add<u16>(nnz);
    memory = allocate<std::byte>(call, arena.bytes(), resource);
    layout_ = {at_offset<u32>(memory.data(), low),
               is_wide ? at_offset<u32>(memory.data(), high) : nullptr,
               at_offset<u16>(memory.data(), starts), at_offset<run_cut>(memory.data(), cuts),
               layout_.places};

    auto found = allocate_zeroed<u32>(call, resource);
    for_each_index(call, count, lay_out_place{runs, layout_});
    for_each_index(call, layout_.tiles() + 1, cut_runs{runs, layout_, found.data()});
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
