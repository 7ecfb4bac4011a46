// Each thread decides about one key, and a team moves its threads' rows together. A team is a warp
// on the device and a single thread on the host.
#pragma once

#include <cubby/core/detail/launch.cuh>
#include <cubby/core/detail/worker_pool.cuh>
#include <cubby/embedding/detail/row_copy.cuh>
#include <cubby/embedding/reports.cuh>

namespace cubby::detail {

/// Every thread of a team makes each of these calls, whether or not it has a key.
struct team {
  /// The threads that may have a key: the first ones.
  u32 members = 1;

  static CUBBY_HD bool any(bool holds) {
#ifdef __CUDA_ARCH__
    return __any_sync(all_lanes, holds ? 1 : 0) != 0;
#else
    return holds;
#endif
  }

  /// Orders all that the team has read and written before all that it goes on to.
  static CUBBY_HD void fence() {
#ifdef __CUDA_ARCH__
    __syncwarp();
    device_fence();
    __syncwarp();
#endif
  }

  /// The same for what it has read alone.
  static CUBBY_HD void acquire([[maybe_unused]] bool of_cpu_writes = false) {
#ifdef __CUDA_ARCH__
    __syncwarp();
    acquire_fence(of_cpu_writes);
    __syncwarp();
#endif
  }

  /// Copies each member's row, unless its `from` is null.
  CUBBY_HD void copy_rows(const row_shape& shape, const std::byte* from, std::byte* to) const {
#ifdef __CUDA_ARCH__
    with_word(shape, [&](auto word) { copy_words<decltype(word)>(shape, from, to); });
#else
    if (from != nullptr) copy_row(shape, from, to);
#endif
  }

  /// Copies row `number` of the device's `rows` for each member, unless that is the largest number.
  /// Members' targets lie `stride` apart. Reads through L1, so it must follow an `acquire`.
  CUBBY_HD void copy_numbered_rows(const row_shape& shape, const std::byte* rows, u32 number,
                                   std::byte* to, [[maybe_unused]] std::size_t stride) const {
#ifdef __CUDA_ARCH__
    with_word(shape, [&](auto word) {
      copy_numbered<decltype(word)>(shape, rows, number, to - lane_id() * stride, stride);
    });
#else
    if (number != largest<u32>) copy_row(shape, rows + u64{number} * shape.bytes(), to);
#endif
  }

#ifdef __CUDACC__
 private:
  static constexpr u32 in_flight = 4;

  template <class Use>
  static __device__ void with_word(const row_shape& shape, const Use& use) {
    shape.word_bytes == 16 ? use(uint4{}) : shape.word_bytes == 4 ? use(u32{}) : use(u16{});
  }

  /// Each row gets a power of two of lanes, which takes far fewer registers than `copy_words`.
  template <class Word>
  __device__ void copy_numbered(const row_shape& shape, const std::byte* rows, u32 number,
                                std::byte* to, std::size_t stride) const {
    const u32 shift = lesser(32 - __clz(static_cast<int>(shape.words - 1)), 5);
    const u32 rows_at_once = warp_size >> shift;
#pragma unroll 1
    for (u32 done = 0; done < shape.words; done += warp_size) {
      const u32 column = done + (lane_id() & ((1U << shift) - 1));
#pragma unroll 1
      for (u32 first = 0; first < members; first += in_flight * rows_at_once) {
        const u32 first_row = first + (lane_id() >> shift);
        Word held[in_flight];
        bool has[in_flight];
        CUBBY_DETAIL_UNROLL
        for (u32 i = 0, row = first_row; i < in_flight; ++i, row += rows_at_once) {
          const u32 its = __shfl_sync(all_lanes, number, static_cast<int>(row));
          has[i] = its != largest<u32> && row < members && column < shape.words;
          if (has[i])
            held[i] = opaque(reinterpret_cast<const Word*>(rows))[u64{its} * shape.words + column];
        }
        CUBBY_DETAIL_UNROLL
        for (u32 i = 0, row = first_row; i < in_flight; ++i, row += rows_at_once) {
          if (has[i]) opaque(reinterpret_cast<Word*>(to + row * stride))[column] = held[i];
        }
      }
    }
  }

  /// Reads past the caches that the CPU's writes do not reach.
  template <class Word>
  static __device__ Word load_fresh(const Word* word) {
    if constexpr (sizeof(Word) == 16) {
      Word loaded;
      asm volatile("ld.volatile.v4.u32 {%0, %1, %2, %3}, [%4];"
                   : "=r"(loaded.x), "=r"(loaded.y), "=r"(loaded.z), "=r"(loaded.w)
                   : "l"(word));
      return loaded;
    } else {
      return atomic_load(word);
    }
  }

  /// Treats the rows as one run of words, so that rows of any width fill the warp.
  template <class Word>
  __device__ void copy_words(const row_shape& shape, const std::byte* from, std::byte* to) const {
    const u32 total = members * shape.words;
    for (u32 first = 0; first < total; first += in_flight * warp_size) {
      Word held[in_flight];
      Word* target[in_flight];
      CUBBY_DETAIL_UNROLL
      for (u32 i = 0; i < in_flight; ++i) {
        const u32 word = first + i * warp_size + lane_id();
        const auto row = static_cast<u32>(word * shape.reciprocal >> 40);
        const u32 column = word - row * shape.words;
        const auto* source = shuffle(all_lanes, reinterpret_cast<const Word*>(from), row);
        auto* destination = shuffle(all_lanes, reinterpret_cast<Word*>(to), row);
        target[i] = word < total && source != nullptr ? destination + column : nullptr;
        if (target[i] != nullptr) held[i] = load_fresh(source + column);
      }
      CUBBY_DETAIL_UNROLL
      for (u32 i = 0; i < in_flight; ++i) {
        if (target[i] != nullptr) *opaque(target[i]) = held[i];
      }
    }
  }
#endif
};

/// What a job returns for a key that it leaves to another job.
inline constexpr auto no_tier = static_cast<embedding_tier>(0xff);

/// One thread's share of an `embedding_hits`.
struct tally {
  u32 missing = 0;
  u32 cache = 0;
  u32 host = 0;

  CUBBY_HD void count(embedding_tier tier) {
    missing += tier == embedding_tier::missing ? 1 : 0;
    cache += tier == embedding_tier::cache ? 1 : 0;
    host += tier == embedding_tier::host ? 1 : 0;
  }

  /// A whole team calls this.
  CUBBY_HD void add_to(embedding_hits* hits) const {
    if (hits == nullptr) return;
    add(hits->missing, missing);
    add(hits->cache, cache);
    add(hits->host, host);
  }

 private:
  static CUBBY_HD void add(std::uint64_t& total, u32 amount) {
#ifdef __CUDA_ARCH__
    for (int step = 1; step < 32; step *= 2) amount += __shfl_xor_sync(all_lanes, amount, step);
    if (lane_id() != 0) return;
#endif
    if (amount != 0) atomic_add(reinterpret_cast<u64*>(&total), amount);
  }
};

/// Calls `job(team, i, has_key)` for each i below `job.size()`, and counts the tiers that it
/// returns. Only the device may know that size; `expected` and `Job::threads_per_sm` shape the
/// launch.
template <class Job>
void for_each_key(const call<host_space>&, worker_pool& workers, std::size_t /*expected*/,
                  const Job& job, embedding_hits* hits = nullptr) {
  workers.for_each_piece(job.size(), 2048, [&](std::size_t first, std::size_t last) {
    tally counted;
    for (std::size_t i = first; i < last; ++i) counted.count(job(team{}, i, true));
    counted.add_to(hits);
  });
}

#ifdef __CUDACC__

inline constexpr unsigned team_block = 128;

template <class Job>
__global__ void __launch_bounds__(team_block, resident_blocks(team_block, Job::threads_per_sm))
    for_each_key_kernel(team warp, Job job, embedding_hits* hits) {
  const std::size_t count = job.size();
  const std::size_t step = grid_size() / warp_size * warp.members;
  tally counted;
  for (std::size_t first = grid_rank() / warp_size * warp.members; first < count; first += step) {
    const std::size_t i = first + lane_id();
    counted.count(job(warp, i, lane_id() < warp.members && i < count));
  }
  counted.add_to(hits);
}

template <class Job>
void for_each_key(const call<device_space>& call, worker_pool&, std::size_t expected,
                  const Job& job, embedding_hits* hits = nullptr) {
  // A small batch is spread over many warps, so that all its trips to the host overlap.
  const std::size_t warps = call.context().multiprocessors * (Job::threads_per_sm / warp_size);
  const std::size_t members = lesser(greater(ceil_div(expected, warps), 1), warp_size);
  const std::size_t used = lesser(ceil_div(expected, members), warps);
  launch(call, for_each_key_kernel<Job>, {ceil_div(used, team_block / warp_size), team_block},
         team{static_cast<u32>(members)}, job, hits);
}

#else
CUBBY_DETAIL_NEEDS_NVCC(for_each_key)
#endif

}  // namespace cubby::detail
