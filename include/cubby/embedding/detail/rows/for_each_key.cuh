// Runs per-key jobs on warp groups, and counts the hits by tier.
#pragma once

#include <algorithm>
#include <tuple>

#include <cubby/core/detail/runtime/executor.cuh>
#include <cubby/embedding/detail/rows/warp_group.cuh>
#include <cubby/embedding/detail/tuning.cuh>
#include <cubby/embedding/reports.cuh>

namespace cubby::detail::embedding {

/// What a job returns for a key that it leaves to another job.
inline constexpr auto no_tier = static_cast<embedding_tier>(0xff);

/// One thread's share of an `embedding_hits`.
struct hit_counts {
  u32 missing = 0;
  u32 cache = 0;
  u32 host = 0;
  u32 backing = 0;

  CUBBY_HD void count(embedding_tier tier) {
    missing += tier == embedding_tier::missing ? 1 : 0;
    cache += tier == embedding_tier::cache ? 1 : 0;
    host += tier == embedding_tier::host ? 1 : 0;
    backing += tier == embedding_tier::backing ? 1 : 0;
  }

  /// Runs a job for one key, and counts its tier if it returns one.
  template <class Job>
  CUBBY_HD void run(const Job& job, const warp_group& group, std::size_t i, bool has_key) {
    if constexpr (std::is_void_v<decltype(job(group, i, has_key))>) {
      job(group, i, has_key);
    } else {
      count(job(group, i, has_key));
    }
  }

  /// Every thread of the group must call this.
  CUBBY_HD void add_to(embedding_hits* hits) const {
    if (hits == nullptr) return;
    add(hits->missing, missing);
    add(hits->cache, cache);
    add(hits->host, host);
    add(hits->backing, backing);
  }

 private:
  static CUBBY_HD void add(std::uint64_t& total, u32 amount) {
#ifdef __CUDA_ARCH__
    amount = warp_sum(amount);
    if (lane_id() != 0) return;
#endif
    if (amount != 0) atomic_add(reinterpret_cast<u64*>(&total), amount);
  }
};

/// Calls `job(group, i, has_key)` for each job and each i below `job.size()`, and adds to `hits`
/// unless that is null. That size may be known only on the device, so the grid is sized for
/// `max_count` keys at once. `Job::threads_per_sm` bounds the job's share of it.
template <class... Jobs>
void for_each_key(const call<host_space>&, const executor& workers, embedding_hits* hits,
                  std::size_t /*most*/, const Jobs&... jobs) {
  const auto run = [&](const auto& job) {
    workers.parallel_for(job.size(), 2048, [&](std::size_t first, std::size_t last) {
      hit_counts counted;
      for (std::size_t i = first; i < last; ++i) counted.run(job, warp_group{}, i, true);
      counted.add_to(hits);
    });
  };
  (run(jobs), ...);
}

#ifdef __CUDACC__

template <class Job>
using declared_lane_limit = decltype(Job::max_active_lanes);

/// A job may leave lanes idle, to have fewer rows in flight.
template <class Job>
constexpr std::size_t max_active_lanes() {
  if constexpr (detected<declared_lane_limit, Job>) {
    return Job::max_active_lanes;
  } else {
    return warp_size;
  }
}

template <class Job>
using declared_residency = decltype(Job::resident_threads);

/// A job may have fewer threads on an SM at once, to give each more registers.
template <class Job>
constexpr unsigned resident_threads() {
  if constexpr (detected<declared_residency, Job>) {
    return Job::resident_threads;
  } else {
    return group_threads_per_sm;
  }
}

template <class... Jobs>
inline constexpr unsigned resident_threads_of = std::min({resident_threads<Jobs>()...});

/// A job, and its range of blocks in the grid.
template <class Job>
struct scheduled_job {
  Job job;
  warp_group warp;
  u32 first_block;
  u32 blocks;

  __device__ void run(embedding_hits* hits) const {
    const u32 block = blockIdx.x - first_block;
    if (block >= blocks) return;
    const std::size_t count = job.size();
    const u32 step = blocks * (group_block_size / warp_size) * warp.active_lanes;
    hit_counts counted;
    for (std::size_t first =
             (block * group_block_size + threadIdx.x) / warp_size * warp.active_lanes;
         first < count; first += step) {
      const std::size_t i = first + lane_id();
      counted.run(job, warp, i, lane_id() < warp.active_lanes && i < count);
    }
    counted.add_to(hits);
  }
};

template <class... Jobs>
__global__ void __launch_bounds__(group_block_size,
                                  resident_blocks(group_block_size, resident_threads_of<Jobs...>))
    for_each_key_kernel(embedding_hits* hits, scheduled_job<Jobs>... jobs) {
  (jobs.run(hits), ...);
}

/// The jobs run concurrently in one kernel, and the first has the lowest block indices.
template <class... Jobs>
void for_each_key(const call<device_space>& call, const executor&, embedding_hits* hits,
                  std::size_t max_count, const Jobs&... jobs) {
  u32 blocks = 0;
  const auto schedule = [&](const auto& job) {
    using job_type = remove_cvref_t<decltype(job)>;
    constexpr unsigned resident = min(job_type::threads_per_sm, resident_threads<job_type>());
    const std::size_t sms = call.context().multiprocessors;
    // A small batch is spread over many warps, so that all its reads of host memory overlap.
    const std::size_t active_lanes =
        clamp(ceil_div(max_count, sms * resident / warp_size), 1, max_active_lanes<job_type>());
    const std::size_t warps =
        min(ceil_div(max_count, active_lanes), sms * job_type::threads_per_sm / warp_size);
    const auto job_blocks = static_cast<u32>(ceil_div(warps, group_block_size / warp_size));
    return scheduled_job<job_type>{job,
                                   {static_cast<u32>(active_lanes)},
                                   std::exchange(blocks, blocks + job_blocks),
                                   job_blocks};
  };
  const std::tuple<scheduled_job<Jobs>...> scheduled{schedule(jobs)...};
  launch(call, for_each_key_kernel<Jobs...>, {blocks, group_block_size}, hits,
         std::get<scheduled_job<Jobs>>(scheduled)...);
}

#else
CUBBY_DETAIL_NEEDS_NVCC(for_each_key)
#endif

}  // namespace cubby::detail::embedding
