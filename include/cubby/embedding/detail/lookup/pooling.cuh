// Looks up a batch's rows and combines those of each bag, in float and in the order of the keys.
#pragma once

#include <cubby/embedding/detail/lookup/pool_in_place.cuh>
#include <cubby/embedding/detail/lookup/staged_pooler.cuh>

namespace cubby::detail::embedding {

/// Sets the job's division of its bags, for blocks that should have about this many keys.
template <class T>
std::size_t divide_bags(pooling_job<T>& job, std::size_t keys_per_block) {
  const bag_view& bags = job.bags;
  const std::size_t fitting = keys_per_block * bags.count / max(bags.key_count, 1);
  job.bags_per_block = static_cast<u32>(clamp(fitting, 1, min(keys_per_block, bags.samples)));
  job.features = static_cast<u32>(bags.count / bags.samples);
  return ceil_div(bags.samples, job.bags_per_block) * job.features;
}

/// A bag's sum is sequential, so a few long ones need large tiles to keep many loads in flight.
template <class Space>
bool has_long_bags([[maybe_unused]] const call<Space>& call,
                   [[maybe_unused]] const bag_view& bags) {
  if constexpr (is_device<Space>) {
    return bags.count <= 2 * call.context().multiprocessors &&
           bags.key_count >= bags.count * long_bag_threads;
  } else {
    return false;
  }
}

/// No table has more than `width` elements, which take `row_bytes`.
template <class T>
void pool_bags(const call<host_space>& call, const executor& workers, pooling_job<T> job, u32 width,
               u32 row_bytes, embedding_hits* hits, const resource_ptr<host_space>& resource) {
  const std::size_t blocks = divide_bags(job, host_pooled_keys);
  job.tile = tile_layout::of(1, 1, job.bags_per_block, width, row_bytes, 0);
  const std::size_t stride = round_up(job.tile.bytes, arena_layout::alignment);
  auto scratch = allocate<std::byte>(call, min(workers.threads(), blocks) * stride, resource);
  workers.for_each_task(blocks, [&](std::size_t block, std::size_t worker) {
    hit_counts counted;
    staged_pooler<T>(job, static_cast<u32>(block), scratch.data() + worker * stride).run(counted);
    counted.add_to(hits);
  });
}

#ifdef __CUDACC__

/// Rows that are too wide for shared memory have their tiles in `scratch`.
template <class T, bool IsShared>
__global__ void __launch_bounds__(long_bag_threads)
    pool_bags_kernel(const __grid_constant__ pooling_job<T> job, std::size_t blocks,
                     const bool* are_done, std::byte* scratch, embedding_hits* hits) {
  extern __shared__ uint4 dynamic_shared[];
  std::byte* own = IsShared ? reinterpret_cast<std::byte*>(dynamic_shared)
                            : scratch + std::size_t{blockIdx.x} * job.tile.bytes;
  hit_counts counted;
  for (std::size_t block = blockIdx.x; block < blocks; block += gridDim.x) {
    if (are_done == nullptr || !are_done[block])
      staged_pooler<T>(job, static_cast<u32>(block), own).run(counted);
  }
  counted.add_to(hits);
}

template <class T>
void pool_bags(const call<device_space>& call, const executor&, pooling_job<T> job, u32 width,
               u32 row_bytes, embedding_hits* hits, const resource_ptr<device_space>& resource) {
  const device_properties& gpu = call.context();
  const bool are_long = has_long_bags(call, job.bags);
  const u32 threads = are_long ? long_bag_threads : pooling_threads;
  const auto most_shared = static_cast<u32>(gpu.shared_bytes_per_block);
  const std::size_t share = ceil_div(job.bags.key_count, 4 * gpu.multiprocessors);
  // Narrow rows make many groups of lanes, which each need a bag.
  const std::size_t wanted = clamp(pooled_keys_per_group * threads / lanes_for(width),
                                   pooled_keys_per_block, max_keys_in_place / 2);
  const std::size_t blocks = divide_bags(job, clamp(share, 4, wanted));
  job.tile = tile_layout::of(threads, threads / warp_size, job.bags_per_block, width, row_bytes,
                             are_long ? most_shared : pooling_shared_bytes);
  const bool tries =
      job.tries_in_place && !are_long && job.is_plain_sum() && blocks == blocks_for(blocks, 1);
  const bool is_shared = job.tile.bytes <= most_shared;
  const std::size_t grid = !is_shared ? clamp(max_pooling_scratch_bytes / job.tile.bytes, 1, blocks)
                           : tries    ? min(blocks, gpu.multiprocessors * second_pass_blocks_per_sm)
                                      : blocks_for(blocks, 1);
  auto scratch = allocate<std::byte>(call, is_shared ? 0 : grid * job.tile.bytes, resource);
  auto are_done = allocate<bool>(call, tries ? blocks : 0, resource);
  if (tries)
    launch(call, pool_in_place_kernel<T>, {blocks, pooling_threads}, job, are_done.data(), hits);
  // Opting in to large shared memory sets an attribute of the kernel, so every host thread must
  // ask for the same size.
  const u32 bytes = job.tile.bytes <= plain_shared_bytes ? job.tile.bytes : most_shared;
  launch(call, is_shared ? pool_bags_kernel<T, true> : pool_bags_kernel<T, false>,
         {grid, threads, is_shared ? bytes : 0}, job, blocks, are_done.data(), scratch.data(),
         hits);
}

#else
CUBBY_DETAIL_NEEDS_NVCC(pool_bags)
#endif

}  // namespace cubby::detail::embedding
