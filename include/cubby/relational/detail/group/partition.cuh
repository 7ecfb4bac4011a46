// Hash-partitions the columns of a group-by, so that each bin's groups fit a block's shared memory.
//
// A first pass over the keys counts the rows of each bin, and so the bins need no spare room
// however skewed the keys are. The rows then move once, or for many bins twice, a column at a
// time.
#pragma once

#ifdef __CUDACC__

#include <numeric>

#include <cubby/core/detail/parallel/tile_partition.cuh>
#include <cubby/hash/detail/block_index.cuh>
#include <cubby/relational/detail/group/segments.cuh>

namespace cubby::detail::relational {

inline constexpr u32 histogram_threads = 1024;

/// `totals` is followed by a count for each of the `2^bits` bins.
template <class Code>
__global__ void __launch_bounds__(histogram_threads, 1)
    histogram_kernel(const __grid_constant__ packed_keys keys, segments parts, u32 bits,
                     hashing::cardinality_sketch* totals) {
  constexpr u32 items = 8;
  constexpr u32 tile_rows = items * histogram_threads;
  constexpr u32 registers = hashing::cardinality_sketch::registers;
  auto& sketch = *hashing::shared_array<hashing::cardinality_sketch>(0);
  u32* counts = hashing::shared_array<u32>(sizeof sketch);
  const segment rows = parts[blockIdx.x];
  for (u32 i = threadIdx.x; i < sizeof sketch / 4 + (1U << bits); i += histogram_threads)
    hashing::shared_array<u32>(0)[i] = 0;
  __syncthreads();
  for (u32 offset = 0; offset < rows.count; offset += tile_rows) {
    prefetch_keys<histogram_threads>(keys, rows, offset + tile_rows, tile_rows);
    Code codes[items];
    const u32 present = keys.load(thread_rows<items>(rows, offset), codes);
    for_most_items<items>(present, [&](u32 i) {
      atomicAdd(counts + code_hash(codes[i]).bin(bits), 1);
      sketch.add_hash(codes[i]);
    });
  }
  __syncthreads();
  for (u32 i = threadIdx.x; i < registers; i += histogram_threads)
    atomic_max(&totals->ranks[i], sketch.ranks[i]);
  for (u32 bin = threadIdx.x; bin < 1U << bits; bin += histogram_threads) {
    if (counts[bin] != 0) atomicAdd(reinterpret_cast<u32*>(totals + 1) + bin, counts[bin]);
  }
}

/// The rows in each of the finest bins, and an estimate of the groups.
class code_histogram {
 public:
  /// For fewer than 2^32 rows. Waits.
  template <class Code>
  static code_histogram of(const call<device_space>& call, const keyed_rows& rows,
                           const resource_ptr<device_space>& resource) {
    using sketch = hashing::cardinality_sketch;
    const std::size_t room = call.context().shared_bytes_per_block - sizeof(sketch);
    const u32 bits = min(bit_width(room / sizeof(u32)) - 1, max_histogram_bits);
    auto totals = allocate<std::byte>(call, sizeof(sketch) + (sizeof(u32) << bits), resource);
    zero_bytes(call, totals.data(), totals.size());
    const auto share = static_cast<u32>(
        round_up(ceil_div(rows.count, call.context().multiprocessors), histogram_threads));
    launch(call, histogram_kernel<Code>,
           {ceil_div(rows.count, share), histogram_threads, totals.size()}, rows.keys,
           {nullptr, rows.count, share}, bits, at_offset<sketch>(totals.data(), 0));
    auto copy = staging_for<std::byte>(call, totals.size());
    call.copy_bytes(copy.data(), totals.data(), totals.size());
    call.wait();

    code_histogram made{bits, std::vector<u32>((std::size_t{1} << bits) + 1), 0};
    const u32* counts = at_offset<u32>(copy.data(), sizeof(sketch));
    std::partial_sum(counts, counts + (std::size_t{1} << bits), made.starts.begin() + 1);
    sketch& seen = *at_offset<sketch>(copy.data(), 0);
    seen.items = made.starts.back();
    made.groups = seen.distinct().upper;
    return made;
  }

  /// The first row of one of `2^coarse_bits` bins, or the end of the last.
  [[nodiscard]] u32 start(u32 bin, u32 coarse_bits) const {
    return starts[bin << (bits - coarse_bits)];
  }

  u32 bits;
  std::vector<u32> starts;
  std::size_t groups;
};

/// An array that moves with the codes.
struct moved_column {
  enum class source : u8 { elements, mask_bits, row_numbers };

  const void* from;
  void* to;
  source kind;
  u8 bytes;
  u8 first_bit;
};

struct partition_job {
  packed_keys keys;
  void* codes_out;
  moved_column columns[2 * aggregation::max_columns + 1];
  u32 column_count;
  segments tiles;
  u32 bits;
  /// The next free row of each bin.
  u32* cursors;
};

/// Orders a tile by bin once. Each column then goes through shared memory in that order, so that
/// both its reads and its writes are coalesced.
template <class Code>
class tile_mover {
  static constexpr u32 threads = partition_threads;
  static constexpr u32 fan_out = threads;
  static constexpr u32 items = partition_tile_items;

 public:
  static constexpr std::size_t fixed_bytes = 2 * fan_out * sizeof(u32);
  static constexpr std::size_t row_bytes = sizeof(u32) + sizeof(u64);

  __device__ explicit tile_mover(const partition_job& job)
      : job_(job), rows_(job.tiles[blockIdx.x]) {}

  __device__ void run() {
    prefetch_keys<threads>(job_.keys, rows_, 0, rows_.count);
    prefetch(0);
    order_rows();
    write<Code>(job_.codes_out, [&](u32 row) { return staged<Code>()[row]; });
    CUBBY_DETAIL_NO_UNROLL
    for (u32 k = 0; k < job_.column_count; ++k) {
      prefetch(k + 1);
      move(job_.columns[k]);
    }
  }

 private:
  /// For each bin, the output row of the tile's place 0, if that were in the bin.
  static __device__ u32* origins() { return hashing::shared_array<u32>(fan_out * sizeof(u32)); }
  /// For each place, its bin and its row within the tile.
  static __device__ u32* order() { return hashing::shared_array<u32>(fixed_bytes); }
  template <class T>
  [[nodiscard]] __device__ T* staged() const {
    return hashing::shared_array<T>(fixed_bytes + job_.tiles.share * sizeof(u32));
  }

  __device__ void prefetch(u32 k) const {
    if (k >= job_.column_count || job_.columns[k].kind != moved_column::source::elements) return;
    prefetch_rows<threads>(job_.columns[k].from, job_.columns[k].bytes, rows_, 0, rows_.count);
  }

  /// This thread's rows, from its `first` on.
  template <u32 N>
  [[nodiscard]] __device__ auto own_rows(u32 first = 0) const {
    return strided_rows<N, threads>::within(rows_.first, rows_.count, local_row(first));
  }
  static __device__ u32 local_row(u32 item) { return item * threads + threadIdx.x; }

  __device__ void order_rows() {
    constexpr u32 loaded = 32 / sizeof(Code);
    tile_partition<threads, items> tile(hashing::shared_array<u32>(0), fan_out);
    u32 present = 0;
    for_each_item<items / loaded>([&](u32 part) {
      Code codes[loaded];
      const u32 kept = job_.keys.load(own_rows<loaded>(part * loaded), codes);
      for_most_items<loaded>(kept, [&](u32 i) {
        staged<Code>()[local_row(part * loaded + i)] = codes[i];
        tile.count(part * loaded + i, code_hash(codes[i]).bin(job_.bits) - rows_.first_bin);
      });
      present |= kept << part * loaded;
    });
    bin_run run[1];
    u32 first = 0;
    count_ = tile.lay_out(run, [&](u32, u32 count) {
      if (count != 0) first = atomicAdd(job_.cursors + rows_.first_bin + threadIdx.x, count);
    });
    for_most_items<items>(
        present, [&](u32 i) { order()[tile.place(i)] = tile.bin(i) << 16 | local_row(i); });
    origins()[threadIdx.x] = first - run[0].start;
    __syncthreads();
  }

  template <class T, class Element>
  __device__ void write(void* to, const Element& element) const {
    T* out = opaque(static_cast<T*>(to));
    CUBBY_DETAIL_UNROLL_4
    for (u32 place = threadIdx.x; place < count_; place += threads) {
      const u32 both = order()[place];
      out[origins()[both >> 16] + place] = element(both & 0xffff);
    }
  }

  __device__ void move(const moved_column& column) const {
    if (column.kind == moved_column::source::row_numbers)
      return write<u32>(column.to, [&](u32 row) { return static_cast<u32>(rows_.first) + row; });
    if (column.kind == moved_column::source::mask_bits) {
      return write<u8>(column.to, [&](u32 row) {
        const u64 bit = column.first_bit + rows_.first + row;
        return static_cast<u8>(load_word<u8>(column.from, bit / 8) >> bit % 8 & 1);
      });
    }
    with_word_of(column.bytes, [&](auto word) {
      using T = decltype(word);
      const auto own = own_rows<items>();
      T loaded[items];
      own.load(static_cast<const T*>(column.from), loaded);
      __syncthreads();
      for_most_items<items>(own.present, [&](u32 i) { staged<T>()[local_row(i)] = loaded[i]; });
      __syncthreads();
      write<T>(column.to, [&](u32 row) { return staged<T>()[row]; });
    });
  }

  const partition_job& job_;
  segment rows_;
  u32 count_ = 0;
};

template <class Code>
__global__ void __launch_bounds__(partition_threads, 1024 / partition_threads)
    partition_kernel(const __grid_constant__ partition_job job) {
  tile_mover<Code>(job).run();
}

/// A copy of a host array on the device. The copy is queued.
template <class T>
buffer<T> uploaded(const call<device_space>& call, const std::vector<T>& items,
                   const resource_ptr<device_space>& resource) {
  auto copy = allocate<T>(call, items.size(), resource);
  call.copy_bytes(copy.data(), items.data(), items.size() * sizeof(T));
  return copy;
}

/// Rows that are ordered by bin, in scratch of their own. Skipped rows are gone.
struct partitioned_rows : keyed_rows {
  buffer<std::byte> memory;
};

/// Moves the rows into `2^bits` bins. They are already in `2^done_bits`.
template <class Code>
partitioned_rows partition_rows(const call<device_space>& call, const keyed_rows& rows,
                                const code_histogram& histogram, u32 done_bits, u32 bits,
                                const resource_ptr<device_space>& resource) {
  using source = moved_column::source;
  const std::size_t count = histogram.starts.back();
  std::size_t row_bytes = sizeof(Code) + (rows.values.reads_row_numbers ? sizeof(u32) : 0);
  for (u32 k = 0; k < rows.values.column_count; ++k)
    row_bytes += rows.values.columns[k].format.bytes + (rows.values.columns[k].mask != nullptr);
  const std::size_t length = round_up(count, arena_layout::alignment);
  partitioned_rows out{{{}, rows.values, count},
                       allocate<std::byte>(call, length * row_bytes, resource)};

  partition_job job{rows.keys, out.memory.data(), {}, 0, {}, bits, nullptr};
  out.keys = packed_keys::of(column_list{column_over(at_offset<Code>(out.memory.data(), 0))},
                             null_rows::kept);
  std::byte* next = out.memory.data() + length * sizeof(Code);
  const auto moved = [&](const void* from, source kind, u8 bytes, u8 first_bit = 0) {
    job.columns[job.column_count++] = {from, next, kind, bytes, first_bit};
    return std::exchange(next, next + length * bytes);
  };
  for (u32 k = 0; k < rows.values.column_count; ++k) {
    column_ref& column = out.values.columns[k];
    column.data = moved(column.data, source::elements, column.format.bytes);
    if (column.mask == nullptr) continue;
    const source kind = column.mask_shift == 0 ? source::mask_bits : source::elements;
    column.mask = at_offset<u8>(moved(column.mask, kind, 1, std::exchange(column.first_bit, 0)), 0);
    column.mask_shift = 3;
  }
  if (const u32* numbers = rows.values.row_numbers; rows.values.reads_row_numbers) {
    const source kind = numbers == nullptr ? source::row_numbers : source::elements;
    out.values.row_numbers = at_offset<u32>(moved(numbers, kind, sizeof(u32)), 0);
  }

  // The kernel's own shared memory is less than a row for each thread.
  const std::size_t room = call.context().shared_bytes_per_block - tile_mover<Code>::fixed_bytes;
  const auto tile_rows = static_cast<u32>(
      min(room / tile_mover<Code>::row_bytes / partition_threads - 1, partition_tile_items) *
      partition_threads);
  std::vector<segment> tiles;
  for (u32 bin = 0; done_bits != 0 && bin < 1U << done_bits; ++bin) {
    const u32 last = histogram.start(bin + 1, done_bits);
    for (u32 first = histogram.start(bin, done_bits); first < last; first += tile_rows) {
      tiles.push_back({first, min(last - first, tile_rows),
                       static_cast<u16>(bin << (bits - done_bits)), false});
    }
  }
  std::vector<u32> starts(std::size_t{1} << bits);
  for (u32 bin = 0; bin < starts.size(); ++bin) starts[bin] = histogram.start(bin, bits);
  auto cursors = uploaded(call, starts, resource);
  const auto list = uploaded(call, tiles, resource);
  job.cursors = cursors.data();
  job.tiles = {done_bits == 0 ? nullptr : list.data(), rows.count, tile_rows};
  launch(call, partition_kernel<Code>,
         {done_bits == 0 ? ceil_div(rows.count, tile_rows) : tiles.size(), partition_threads,
          tile_mover<Code>::fixed_bytes + tile_rows * tile_mover<Code>::row_bytes},
         job);
  return out;
}

}  // namespace cubby::detail::relational

#endif
