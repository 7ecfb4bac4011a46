// Bulk lookup: direct, with a thread for each key, or partitioned for a large batch in a large
// table.
//
// Direct lookup is bound by random DRAM reads. Partitioned lookup cuts the table into sections that
// fit in L2, sorts each tile of queries by section, answers one section at a time, and then
// restores each tile's order.
#pragma once

#include <cubby/core/buffer.cuh>
#include <cubby/core/detail/parallel/tile_partition.cuh>
#include <cubby/core/detail/runtime/launch.cuh>
#include <cubby/hash/detail/bulk/host_loop.cuh>
#include <cubby/hash/detail/bulk/route.cuh>
#include <cubby/hash/detail/bulk/sample.cuh>

namespace cubby::detail::hashing {

/// `values` and `found` may be null. A miss writes `missing` only if `fills_misses`.
template <class V>
struct lookup_output {
  V* values;
  u8* found;
  bool fills_misses;
  uninitialized<V> missing;

  CUBBY_HD void write(std::size_t i, bool hit, const V& value_or_missing) const {
    if (found != nullptr) found[i] = hit ? 1 : 0;
    if (values != nullptr && (hit || fills_misses)) values[i] = value_or_missing;
  }
};

template <class Table, class Batch>
struct lookup_op {
  Table table;
  Batch queries;
  lookup_output<typename Table::mapped_type> out;

  CUBBY_HD void operator()(std::size_t i) const {
    if (!queries.has(i)) return miss(i);
    answer(i, table.template find<concurrent_writes::none>(queries.key(i)));
  }

  CUBBY_HD void miss(std::size_t i) const { out.write(i, false, out.missing.get()); }

  CUBBY_HD void answer(std::size_t i, const typename Table::position& where) const {
    out.write(i, where.found(), where.found() ? table.value_at(where) : out.missing.get());
  }
};

template <class Table, class Batch>
void lookup_direct(const call<host_space>&, const lookup_op<Table, Batch>& whole) {
  parallel_for(whole.queries.size(), [&](std::size_t first, std::size_t last) {
    const lookup_op<Table, Batch> work = whole;
    for_each_prefetched(
        work.table, work.queries, first, last,
        [&](std::size_t i, const auto& key, const probe_sequence& probe) {
          work.answer(i, find_on_host(work.table, key, probe));
        },
        [&](std::size_t i) { work.miss(i); });
  });
}

template <class Table, class Batch>
void lookup_direct(const call<device_space>& call, const lookup_op<Table, Batch>& work) {
  for_each_index(call, work.queries.size(), work);
}

#ifdef __CUDACC__

/// The workspace of a partitioned lookup.
template <class Word>
struct sorted_queries {
  /// Set if the sample has many repeated keys. The kernels then fall back to direct lookup.
  u32* skewed;
  Word* words;  // Each tile's keys by section, and later their values.
  u8* hits;     // Null unless the output needs them.
  u16* places;  // Where each query went in its tile.
  u16* starts;  // [section][tile]: offsets within the tile, with a last row of ends.
  u32 tiles;
  u32 sections;
  u32 section_scale;  // Maps a group to its section.

  u32 lane_shift;  // 2^lane_shift threads share a run: one tile's keys in one section.
};

template <class Batch>
__global__ void __launch_bounds__(sample_threads)
    sample_queries_kernel(Batch queries, u32* skewed) {
  const batch_sample sample = take_sample(queries);
  const bool is_skewed =
      sample.repeated >= cached_lookup_repeats || sample.distinct <= sample_size / 8 * 7;
  if (threadIdx.x == 0) *skewed = is_skewed ? 1 : 0;
}

template <class Table, class Batch>
__global__ void __launch_bounds__(query_threads, 2)
    sort_queries_kernel(Table table, Batch queries, sorted_queries<typename Table::word> work) {
  using word = typename Table::word;
  __shared__ u32 per_section[query_threads];
  extern __shared__ uint4 dynamic_shared[];
  auto* sorted = reinterpret_cast<word*>(dynamic_shared);
  if (*work.skewed != 0) return;

  const auto last = static_cast<u32>(queries.size() - 1);
  for (u32 tile = blockIdx.x; tile < work.tiles; tile += gridDim.x) {
    tile_partition<query_threads, query_items> sections(per_section, query_threads);
    // The last tile is padded with copies of the last query.
    const u32 first = tile * query_tile + threadIdx.x;

    word keys[query_items];
    CUBBY_DETAIL_UNROLL
    for (u32 i = 0; i < query_items; ++i) {
      keys[i] = key_bits(queries.key(min(first + i * query_threads, last)));
    }

    CUBBY_DETAIL_UNROLL
    for (u32 i = 0; i < query_items; ++i) {
      const u32 group = table.home(copy_bits<typename Table::key_type>(keys[i])).group();
      sections.count(i, fast_range(group, work.section_scale));
    }
    bin_run own[1];
    sections.lay_out(own, [](u32, u32) {});
    if (threadIdx.x <= work.sections)
      work.starts[threadIdx.x * work.tiles + tile] = static_cast<u16>(own[0].start);

    CUBBY_DETAIL_UNROLL
    for (u32 i = 0; i < query_items; ++i) {
      const u32 place = sections.place(i);
      sorted[place] = keys[i];
      work.places[first + i * query_threads] = static_cast<u16>(place);
    }
    __syncthreads();
    auto* quads = reinterpret_cast<uint4*>(work.words + std::size_t{tile} * query_tile);
    CUBBY_DETAIL_UNROLL
    for (u32 i = 0; i < query_items * sizeof(word) / 16; ++i) {
      quads[i * query_threads + threadIdx.x] = dynamic_shared[i * query_threads + threadIdx.x];
    }
  }
}

/// Blocks start in order, so those that run together are at work on the same section.
template <class Table, class Batch>
__global__ void __launch_bounds__(default_block, resident_blocks(default_block, 2048))
    probe_sections_kernel(lookup_op<Table, Batch> direct,
                          sorted_queries<typename Table::word> work) {
  using word = typename Table::word;
  if (*work.skewed != 0) {
    for (std::size_t i = grid_thread_rank(); i < direct.queries.size(); i += grid_size()) direct(i);
    return;
  }

  const auto run = static_cast<u32>(grid_thread_rank() >> work.lane_shift);
  const bool has_run = run < work.sections * work.tiles;
  const u32 begin = has_run ? work.starts[run] : 0;
  const u32 end = has_run ? work.starts[run + work.tiles] : 0;

  const u32 lanes = 1U << work.lane_shift;
  const std::size_t first = std::size_t{run % work.tiles} * query_tile;
  word* words = work.words + first;
  u32 i = begin + threadIdx.x % lanes;
  for (word next = i < end ? words[i] : 0; __any_sync(full_mask, i < end) != 0; i += lanes) {
    const word key = next;
    if (i + lanes < end) next = words[i + lanes];
    typename Table::position where{};
    if (i < end)
      where = direct.table.template find<concurrent_writes::none>(
          copy_bits<typename Table::key_type>(key));
    __syncwarp();  // Reconverge: divergent stores write partial sectors, which is far slower.
    if (i >= end) continue;
    if (work.hits != nullptr) work.hits[first + i] = where.found() ? 1 : 0;
    if (direct.out.values == nullptr) continue;
    words[i] =
        copy_bits<word>(where.found() ? direct.table.value_at(where) : direct.out.missing.get());
  }
}

template <class V, class Word>
__global__ void __launch_bounds__(query_threads)
    restore_order_kernel(sorted_queries<Word> work, lookup_output<V> out, std::size_t count) {
  __shared__ uint4 hits[query_tile / 16];
  extern __shared__ uint4 dynamic_shared[];
  if (*work.skewed != 0) return;

  for (u32 tile = blockIdx.x; tile < work.tiles; tile += gridDim.x) {
    const std::size_t first = std::size_t{tile} * query_tile;
    u16 places[query_items];
    CUBBY_DETAIL_UNROLL
    for (u32 i = 0; i < query_items; ++i)
      places[i] = work.places[first + i * query_threads + threadIdx.x];
    if (work.hits != nullptr)
      hits[threadIdx.x] = reinterpret_cast<const uint4*>(work.hits + first)[threadIdx.x];
    const auto* quads = reinterpret_cast<const uint4*>(work.words + first);
    CUBBY_DETAIL_UNROLL
    for (u32 i = 0; i < query_items * sizeof(Word) / 16 && out.values != nullptr; ++i) {
      dynamic_shared[i * query_threads + threadIdx.x] = quads[i * query_threads + threadIdx.x];
    }
    __syncthreads();

    CUBBY_DETAIL_UNROLL
    for (u32 i = 0; i < query_items; ++i) {
      const std::size_t index = first + i * query_threads + threadIdx.x;
      const bool hit = work.hits == nullptr || reinterpret_cast<const u8*>(hits)[places[i]] != 0;
      const Word value = reinterpret_cast<const Word*>(dynamic_shared)[places[i]];
      if (index < count) out.write(index, hit, copy_bits<V>(value));
    }
    __syncthreads();
  }
}

/// Returns false, having done nothing, if the workspace cannot be allocated.
template <class Table, class Batch>
bool try_lookup_by_section(const call<device_space>& call, const lookup_op<Table, Batch>& whole,
                           const resource_ptr<device_space>& resource, std::size_t chunk) {
  using word = typename Table::word;
  const u64 groups = whole.table.shape().groups;
  const std::size_t count = whole.queries.size();
  const u64 sections = ceil_div(groups * group_bytes, section_bytes(call.context()));
  sorted_queries<word> work{};
  work.sections = static_cast<u32>(min(max(sections, 4), max_sections));
  work.section_scale = static_cast<u32>((u64{work.sections} << 32) / groups);
  work.lane_shift = min(bit_width(query_tile / work.sections) - 1, 5);
  const std::size_t padded = round_up(chunk, query_tile);

  const bool needs_hits = whole.out.found != nullptr || !whole.out.fills_misses;
  arena_layout arena;
  arena.add<u32>(1);
  const std::size_t words = arena.add<word>(padded);
  const std::size_t hits = arena.add<u8>(needs_hits ? padded : 0);
  const std::size_t places = arena.add<u16>(padded);
  const std::size_t starts = arena.add<u16>(padded / query_tile * (work.sections + 1));
  const auto scratch = try_allocate_scratch(call, arena.bytes(), resource);
  if (scratch.empty()) return false;
  work.skewed = at_offset<u32>(scratch.data(), 0);
  work.words = at_offset<word>(scratch.data(), words);
  work.hits = needs_hits ? at_offset<u8>(scratch.data(), hits) : nullptr;
  work.places = at_offset<u16>(scratch.data(), places);
  work.starts = at_offset<u16>(scratch.data(), starts);

  for (std::size_t first = 0; first < count; first += chunk) {
    using slice = batch_slice<Batch>;
    lookup_op<Table, slice> part{
        whole.table, {whole.queries, first, min(chunk, count - first)}, whole.out};
    if (part.out.values != nullptr) part.out.values += first;
    if (part.out.found != nullptr) part.out.found += first;
    work.tiles = static_cast<u32>(ceil_div(part.queries.size(), query_tile));

    // Blocks stride over the tiles, so that few are launched for nothing if the batch is skewed.
    const launch_shape by_tile{min(work.tiles, 48 * call.context().multiprocessors), query_threads,
                               query_tile * sizeof(word)};

    launch(call, sample_queries_kernel<slice>, {1, sample_threads}, part.queries, work.skewed);
    launch(call, sort_queries_kernel<Table, slice>, by_tile, part.table, part.queries, work);
    launch(call, probe_sections_kernel<Table, slice>,
           {blocks_for(std::size_t{work.sections} * work.tiles << work.lane_shift)}, part, work);
    launch(call, restore_order_kernel<typename Table::mapped_type, word>, by_tile, work, part.out,
           part.queries.size());
  }
  return true;
}

#else
template <class... Args>
bool try_lookup_by_section(const Args&...);  // Never linked: for_each_index refuses to compile.
#endif

}  // namespace cubby::detail::hashing
