// Finds the columns of a product's rows with a hash set for each: first their number, and then the
// columns themselves, in order.
#pragma once

#include <algorithm>
#include <vector>

#include <cubby/core/detail/device/warp_aggregated.cuh>
#include <cubby/sparse/detail/product/factors.cuh>

namespace cubby::detail::sparse {

struct symbolic_counts {
  /// Of the result.
  u64 entries;
  /// Whether merging has left any row.
  u64 for_small_set;
  /// The rows that a small set could not take, and how many of those have been given each method.
  u64 listed;
  u64 for_large_set;
  u64 for_bitmap;
};

/// The counting pass replaces each row's number of products in `offsets` by its length. The writing
/// pass has the result's offsets there.
template <class Index, class Offset>
struct symbolic_job {
  factor_patterns<Index, Offset> factors;
  Offset* offsets;
  Index* columns;
  row_method* methods;
  Index* listed;
  symbolic_counts* counts;
  /// A row with more products would hold up a small product if it had only a warp.
  u64 max_set_products;
};

/// A walk's visitor, which is a set with linear probing. Once `*size` passes half the slots, it
/// takes no more.
template <class Index, class Offset>
struct column_set {
  using factor_type = factor_patterns<Index, Offset>;
  using item = typename factor_type::column_type;
  static constexpr item empty = max_value<item>;

  struct term {
    typename factor_type::range entries;
  };

  const factor_type& factors;
  item* slots;
  u32 slot_bits;
  typename factor_type::word* size;
  /// The columns as they came. It may be null.
  item* list;

  [[nodiscard]] CUBBY_HD term term_of(typename factor_type::word entry) const {
    return {factors.row_for(entry)};
  }
  [[nodiscard]] CUBBY_HD item load(const term&, u64 entry) const { return factors.b.column(entry); }
  static CUBBY_HD void locate(item*) {}

  CUBBY_HD void use(item column) const {
    constexpr auto golden = static_cast<item>(0x9e3779b97f4a7c15ULL >> (64 - 8 * sizeof(item)));
    const item mask = empty >> (8 * sizeof(item) - slot_bits);
    for (item i = column * golden >> (8 * sizeof(item) - slot_bits);; i = (i + 1) & mask) {
      item seen = atomic_load(slots + i);
      if (seen == empty) {
        if (atomic_load(size) > mask / 2 + 1) return;
        seen = claim(slots + i, column);
      }
      if (seen == column) return;
      if (seen != empty) continue;
      if (const auto place = append(); list != nullptr && place <= mask / 2) list[place] = column;
      return;
    }
  }

 private:
  // A CPU thread has its set to itself.
#ifdef __CUDA_ARCH__
  static __device__ item claim(item* slot, item column) { return atomic_cas(slot, empty, column); }
  [[nodiscard]] __device__ auto append() const { return atomic_add(size, 1); }
#else
  static CUBBY_HD item claim(item* slot, item column) {
    *slot = column;
    return empty;
  }
  [[nodiscard]] CUBBY_HD auto append() const { return (*size)++; }
#endif
};

/// On the CPU a set has whatever size its row needs.
template <bool Writes, class Index, class Offset>
void find_in_sets(const call<host_space>&, const symbolic_job<Index, Offset>& job, row_method, u32,
                  std::size_t rows) {
  using set = column_set<Index, Offset>;
  for_each_task(ceil_div(rows, host_product_rows), [&](std::size_t task) {
    std::vector<typename set::item> slots;
    u64 entries = 0;
    for (std::size_t row = task * host_product_rows;
         row < min((task + 1) * host_product_rows, rows); ++row) {
      if (job.methods[row] != row_method::small_set) continue;
      const auto most =
          static_cast<u64>(Writes ? job.offsets[row + 1] - job.offsets[row] : job.offsets[row]);
      if (most == 0) continue;
      const auto bits = static_cast<u32>(bit_width(min(most, job.factors.b.cols)) + 1);
      slots.assign(std::size_t{1} << bits, set::empty);
      typename set::factor_type::word size = 0;
      auto* columns =
          Writes ? reinterpret_cast<typename set::item*>(job.columns + job.offsets[row]) : nullptr;
      walk_serially(job.factors.row_of_a(static_cast<i64>(row)),
                    set{job.factors, slots.data(), bits, &size, columns});
      if constexpr (Writes) {
        std::sort(job.columns + job.offsets[row], job.columns + job.offsets[row + 1]);
      } else {
        job.offsets[row] = static_cast<Offset>(size);
        entries += size;
      }
    }
    if (!Writes) atomic_add(&job.counts->entries, entries);
  });
}

#ifdef __CUDACC__

/// A bitonic sort in which every comparison ascends, so that `size` need not be a power of two. The
/// whole warp calls this.
template <class Key>
__device__ void sort_by_team(const row_team& team, Key* keys, u32 size) {
  for (u32 run = 1; __any_sync(full_mask, run < size) != 0; run *= 2) {
    for (u32 distance = run; distance != 0; distance /= 2) {
      const u32 flipped = distance == run ? 2 * run - 1 : distance;
      CUBBY_DETAIL_NO_UNROLL
      for (u32 pair = team.rank();; pair += team.lanes) {
        const u32 low = 2 * pair - (pair & (distance - 1));
        if (low + 1 >= size) break;
        const u32 high = low ^ flipped;
        if (high >= size) continue;
        const Key x = keys[low];
        const Key y = keys[high];
        keys[low] = min(x, y);
        keys[high] = max(x, y);
      }
      __syncwarp();
    }
  }
}

/// A warp's shared memory has its teams' slots, then their lists, and then their sizes.
struct set_shape {
  row_method method;
  row_team team;
  /// For each team.
  u32 slot_bits;
  u32 warp_slots;
  u32 warp_bytes;
  /// The times that a warp takes a row for each team.
  u32 rounds;
};

/// A bitmap takes a pass for each window of the columns, so it suits a row that has many of them.
template <class Index, class Offset>
__device__ void pass_row_on(const symbolic_job<Index, Offset>& job, i64 row, u64 products,
                            row_method tried) {
  const bool is_wide =
      tried == row_method::small_set &&
      job.factors.b.cols / bitmap_columns_per_product > min(products, large_set_bytes / 8) &&
      products <= large_set_bytes / sizeof(Index) / 2 * max_products_per_entry;
  job.methods[row] = is_wide ? row_method::large_set : row_method::bitmap;
  increment(is_wide ? job.counts->for_large_set : job.counts->for_bitmap);
  if (tried == row_method::small_set)
    job.listed[fetch_increment(&job.counts->listed)] = static_cast<Index>(row);
}

template <bool Writes, class Index, class Offset>
__global__ void __launch_bounds__(product_threads,
                                  resident_blocks(product_threads, set_threads_per_sm))
    column_sets_kernel(const __grid_constant__ symbolic_job<Index, Offset> job, set_shape shape,
                       std::size_t rows) {
  using set_type = column_set<Index, Offset>;
  using column = typename set_type::item;
  using word = typename set_type::factor_type::word;
  extern __shared__ uint4 dynamic_shared[];
  uint4* memory = dynamic_shared + threadIdx.x / warp_size * (shape.warp_bytes / sizeof(uint4));
  const row_team team = shape.team;
  const u32 capacity = 1U << (shape.slot_bits - 1);
  auto* slots = reinterpret_cast<column*>(memory);
  column* lists = slots + shape.warp_slots;
  const set_type set{
      job.factors, slots + 2 * capacity * team.index(), shape.slot_bits,
      reinterpret_cast<word*>(lists + (Writes ? shape.warp_slots / 2 : 0)) + team.index(),
      Writes ? lists + capacity * team.index() : nullptr};

  u64 entries = 0;
  u64 index = grid_thread_rank() / warp_size * shape.rounds * team.count() + team.index();
  CUBBY_DETAIL_NO_UNROLL
  for (u32 round = 0; round < shape.rounds; ++round, index += team.count()) {
    const u64 bounded = min(index, rows - 1);
    const i64 row =
        shape.method == row_method::small_set ? static_cast<i64>(bounded) : job.listed[bounded];
    const bool is_own = index < rows && job.methods[row] == shape.method;
    if (__any_sync(full_mask, is_own) == 0) continue;
    const auto offset = static_cast<u64>(is_own ? job.offsets[row] : 0);
    const bool tries =
        is_own && (Writes || offset <= (shape.method == row_method::small_set
                                            ? min(u64{capacity} * max_products_per_entry,
                                                  job.max_set_products)
                                            : max_value<u64>));
    const auto own = job.factors.row_of_a(row);
    for (u32 i = threadIdx.x % warp_size; i < shape.warp_slots * sizeof(column) / sizeof(uint4);
         i += warp_size)
      memory[i] = {~0U, ~0U, ~0U, ~0U};
    if (team.rank() == 0) *set.size = 0;
    __syncwarp();
    walk_products(team, entry_range<word>{own.first, tries ? own.size : 0}, set);
    const auto size = static_cast<u32>(*set.size);
    if constexpr (Writes) {
      sort_by_team(team, set.list, size);
      for (u32 i = team.rank(); i < size; i += team.lanes)
        job.columns[offset + i] = static_cast<Index>(set.list[i]);
    } else if (team.rank() == 0 && tries && size <= capacity) {
      job.offsets[row] = static_cast<Offset>(size);
      entries += size;
    } else if (team.rank() == 0 && is_own) {
      pass_row_on(job, row, offset, shape.method);
    }
    __syncwarp();
  }
  if constexpr (!Writes) {
    entries = warp_reduce(entries, [](u64 x, u64 y) { return x + y; });
    if (threadIdx.x % warp_size == 0 && entries != 0) atomic_add(&job.counts->entries, entries);
  }
}

/// Takes those of the first `rows` rows, or for `large_set` of the listed ones, that have `method`.
template <bool Writes, class Index, class Offset>
void find_in_sets(const call<device_space>& call, const symbolic_job<Index, Offset>& job,
                  row_method method, u32 lanes, std::size_t rows) {
  const bool is_small = method == row_method::small_set;
  const u32 teams = warp_size / lanes;
  const auto slots = static_cast<u32>(is_small ? small_set_slots : large_set_bytes / sizeof(Index));
  const auto bytes = static_cast<u32>((Writes ? slots / 2 * 3 : slots) * sizeof(Index) +
                                      warp_size / min_team_lanes * sizeof(Offset));
  const u32 warps = is_small ? product_threads / warp_size : 1;
  const std::size_t resident = call.context().resident_threads() / warp_size;
  const auto rounds =
      static_cast<u32>(is_small ? clamp(rows / (teams * resident), 1, max_set_rounds) : 1);
  launch(call, column_sets_kernel<Writes, Index, Offset>,
         {ceil_div(rows, std::size_t{teams} * warps * rounds), warps * warp_size,
          std::size_t{warps} * bytes},
         job,
         {method, {lanes}, static_cast<u32>(bit_width(slots / teams) - 1), slots, bytes, rounds},
         rows);
}

#else
template <bool Writes, class... Args>
void find_in_sets(const call<device_space>&, const Args&...) {
  static_assert(require_nvcc<std::bool_constant<Writes> >());
}
#endif

}  // namespace cubby::detail::sparse
