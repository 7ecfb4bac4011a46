// Runs jobs on warp groups, and counts the tiers that they report.
#pragma once

#include <tuple>

#include <cubby/core/detail/runtime/executor.cuh>
#include <cubby/embedding/detail/cache/warp_group.cuh>
#include <cubby/embedding/detail/tuning.cuh>
#include <cubby/embedding/reports.cuh>

namespace cubby::detail {

/// What a job returns for a key that it leaves to another job.
inline constexpr auto no_tier = static_cast<embedding_tier>(0xff);

/// One thread's share of an `embedding_hits`.
struct hit_counts {
  u32 missing = 0;
  u32 cache = 0;
  u32 host = 0;

  CUBBY_HD void count(embedding_tier tier) {
    missing += tier == embedding_tier::missing ? 1 : 0;
    cache += tier == embedding_tier::cache ? 1 : 0;
    host += tier == embedding_tier::host ? 1 : 0;
  }

  /// A whole group calls this.
  CUBBY_HD void add_to(embedding_hits* hits) const {
    if (hits == nullptr) return;
    add(hits->missing, missing);
    add(hits->cache, cache);
    add(hits->host, host);
  }

 private:
  static CUBBY_HD void add(std::uint64_t& total, u32 amount) {
#ifdef __CUDA_ARCH__
    for (int step = 1; step < 32; step *= 2) amount += __shfl_xor_sync(full_mask, amount, step);
    if (lane_id() != 0) return;
#endif
    if (amount != 0) atomic_add(reinterpret_cast<u64*>(&total), amount);
  }
};

/// Calls `job(group, i, has_key)` for each job and each i below `job.size()`, and adds to `hits`
/// unless that is null. Only the device may know that size, which is at most `most`.
/// `Job::threads_per_sm` bounds its share of the grid.
template <class... Jobs>
void for_each_key(const call<host_space>&, const executor& workers, embedding_hits* hits,
                  std::size_t /*most*/, const Jobs&... jobs) {
  const auto run = [&](const auto& job) {
    workers.parallel_for(job.size(), 2048, [&](std::size_t first, std::size_t last) {
      hit_counts counted;
      for (std::size_t i = first; i < last; ++i) counted.count(job(warp_group{}, i, true));
      counted.add_to(hits);
    });
  };
  (run(jobs), ...);
}

#ifdef __CUDACC__

template <class Job>
using declared_members = decltype(Job::most_members);

/// A job may leave lanes idle, to have fewer rows under way.
template <class Job>
constexpr std::size_t most_members() {
  if constexpr (detected<declared_members, Job>) {
    return Job::most_members;
  } else {
    return warp_size;
  }
}

/// A job, and the run of blocks that it has in a launch.
template <class Job>
struct placed_job {
  Job job;
  warp_group warp;
  u32 first_block;
  u32 blocks;

  __device__ void run(embedding_hits* hits) const {
    const u32 block = blockIdx.x - first_block;
    if (block >= blocks) return;
    const std::size_t count = job.size();
    const u32 step = blocks * (group_block / warp_size) * warp.members;
    hit_counts counted;
    for (std::size_t first = (block * group_block + threadIdx.x) / warp_size * warp.members;
         first < count; first += step) {
      const std::size_t i = first + lane_id();
      counted.count(job(warp, i, lane_id() < warp.members && i < count));
    }
    counted.add_to(hits);
  }
};

template <class... Jobs>
__global__ void __launch_bounds__(group_block, resident_blocks(group_block, group_threads_per_sm))
    for_each_key_kernel(embedding_hits* hits, placed_job<Jobs>... jobs) {
  (jobs.run(hits), ...);
}

/// The jobs run side by side, and the first gets its blocks first.
template <class... Jobs>
void for_each_key(const call<device_space>& call, const executor&, embedding_hits* hits,
                  std::size_t most, const Jobs&... jobs) {
  u32 blocks = 0;
  const auto place = [&](const auto& job) {
    using job_type = remove_cvref_t<decltype(job)>;
    constexpr unsigned resident = min(job_type::threads_per_sm, group_threads_per_sm);
    const std::size_t sms = call.context().multiprocessors;
    // A small batch is spread over many warps, so that all its trips to the host overlap.
    const std::size_t members =
        clamp(ceil_div(most, sms * resident / warp_size), 1, most_members<job_type>());
    const std::size_t warps =
        min(ceil_div(most, members), sms * job_type::threads_per_sm / warp_size);
    const auto own = static_cast<u32>(ceil_div(warps, group_block / warp_size));
    return placed_job<job_type>{
        job, {static_cast<u32>(members)}, std::exchange(blocks, blocks + own), own};
  };
  const std::tuple<placed_job<Jobs>...> placed{place(jobs)...};
  launch(call, for_each_key_kernel<Jobs...>, {blocks, group_block}, hits,
         std::get<placed_job<Jobs>>(placed)...);
}

#else
CUBBY_DETAIL_NEEDS_NVCC(for_each_key)
#endif

}  // namespace cubby::detail
