// Keeps a map of voxel blocks around a camera that flies over rolling ground. In every frame, one
// kernel allocates the blocks that new points fall in and frees those that are left behind. On the
// GPU a frame is one replay of a graph.
#include <cmath>
#include <map>
#include <numeric>
#include <vector>

#include <cuda/atomic>

#include <cubby/hash_map.cuh>

#include "example.cuh"

namespace {

using example::check;

constexpr int block_side = 8;
constexpr int block_voxels = block_side * block_side * block_side;
/// What the camera sees, in blocks. It moves on by one in each frame.
constexpr int range = 12;
constexpr int width = 24;
constexpr int height = 4;
constexpr int points = 20'000;
/// Enough that a block which is freed is not handed out again in the same frame.
constexpr unsigned pool_blocks = (range + 1) * width * height;

struct block_key {
  short x, y, z, unused;
};

struct hit {
  block_key block;
  int voxel;
};

/// Where one of a frame's rays meets the ground.
__host__ __device__ hit scan(int frame, int ray) {
  const int x = frame * block_side + (ray + 7 * frame) % (range * block_side);
  const int y = (ray / 89 + frame) % (width * block_side);
  const int z = abs((x / 3 + y / 5) % (2 * height * block_side - 2) - (height * block_side - 1));
  const auto block = [](int cell) { return static_cast<short>(cell / block_side); };
  return {{block(x), block(y), block(z), 0},
          (x % block_side * block_side + y % block_side) * block_side + z % block_side};
}

struct counters {
  int frame = 0;
  /// The ends of the ring of free blocks.
  unsigned taken = 0;
  unsigned returned = pool_blocks;
};

template <class T>
__host__ __device__ T fetch_add(T& counter, T amount) {
  return cuda::atomic_ref<T, cuda::thread_scope_device>(counter).fetch_add(
      amount, cuda::memory_order_relaxed);
}

/// The kernel's body. Its first threads free a block each, and the others add a point each.
template <class Space>
struct integrate {
  static constexpr int threads = width * height + points;

  cubby::hash_map_view<block_key, int, Space> blocks;
  int* free_blocks;
  int* hits;  // For each voxel of the pool.
  counters* state;

  __host__ __device__ void operator()(std::size_t thread) const {
    const auto i = static_cast<int>(thread);
    i < width* height ? retire(i) : add_point(i - width * height);
  }

  __host__ __device__ void retire(int i) const {
    const block_key behind{static_cast<short>(state->frame - 1), static_cast<short>(i / height),
                           static_cast<short>(i % height), 0};
    if (const auto block = blocks.extract(behind))
      free_blocks[fetch_add(state->returned, 1U) % pool_blocks] = *block;
  }

  __host__ __device__ void add_point(int ray) const {
    const hit point = scan(state->frame, ray);
    const auto [block, outcome] = blocks.find_or_insert(point.block, [&] {
      const int fresh = free_blocks[fetch_add(state->taken, 1U) % pool_blocks];
      for (int voxel = 0; voxel < block_voxels; ++voxel) hits[fresh * block_voxels + voxel] = 0;
      return fresh;
    });
    if (outcome != cubby::insert_outcome::no_room)
      fetch_add(hits[block * block_voxels + point.voxel], 1);
  }
};

struct next_frame {
  counters* state;

  __host__ __device__ void operator()(std::size_t) const { ++state->frame; }
};

template <class Queue>
void replay(int times, const Queue& queue) {
  cudaStream_t stream{};
  cudaGraph_t graph{};
  cudaGraphExec_t runnable{};
  check(cudaStreamCreate(&stream));
  check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  queue(stream);
  check(cudaStreamEndCapture(stream, &graph));
  check(cudaGraphInstantiate(&runnable, graph));
  for (int i = 0; i < times; ++i) check(cudaGraphLaunch(runnable, stream));
  check(cudaStreamSynchronize(stream));
  check(cudaGraphExecDestroy(runnable));
  check(cudaGraphDestroy(graph));
  check(cudaStreamDestroy(stream));
}

/// The hits in each block that is still in range, by a plain loop.
std::map<std::tuple<int, int, int>, std::vector<int>> expected_hits(int frames) {
  std::map<std::tuple<int, int, int>, std::vector<int>> expected;
  for (int frame = frames - range; frame < frames; ++frame) {
    for (int ray = 0; ray < points; ++ray) {
      const auto [block, voxel] = scan(frame, ray);
      if (block.x < frames - 1) continue;
      ++expected.try_emplace({block.x, block.y, block.z}, block_voxels).first->second[voxel];
    }
  }
  return expected;
}

template <class Space>
void run(Space) {
  constexpr int frames = example::on_gpu<Space> ? 2000 : 100;
  std::vector<int> all_blocks(pool_blocks);
  std::iota(all_blocks.begin(), all_blocks.end(), 0);
  auto free_blocks = cubby::copy_to<Space>(all_blocks);
  auto state = cubby::copy_to<Space>(std::vector<counters>(1));
  cubby::buffer<int, Space> hits(std::size_t{pool_blocks} * block_voxels);
  cubby::hash_map<block_key, int, Space> blocks(pool_blocks);

  const integrate<Space> body{blocks.view(), free_blocks.data(), hits.data(), state.data()};
  const auto queue_frame = [&](cudaStream_t stream) {
    cubby::for_each_index_async<Space>(body.threads, body, stream);
    cubby::for_each_index_async<Space>(1, next_frame{state.data()}, stream);
    blocks.compact_async(stream);
  };
  const example::stopwatch watch;
  if constexpr (example::on_gpu<Space>) {
    replay(frames, queue_frame);
  } else {
    for (int frame = 0; frame < frames; ++frame) queue_frame(nullptr);
  }
  const double seconds = watch.seconds();

  const auto expected = expected_hits(frames);
  const auto entries = blocks.retrieve_all();  // It would throw if a block had found no room.
  const auto keys = cubby::to_host(entries.keys);
  const auto numbers = cubby::to_host(entries.values);
  const auto counts = cubby::to_host(hits);
  example::expect(keys.size() == expected.size(), "the number of blocks");
  for (std::size_t i = 0; i < keys.size(); ++i) {
    const std::vector<int>& right = expected.at({keys[i].x, keys[i].y, keys[i].z});
    example::expect(std::equal(right.begin(), right.end(), &counts[numbers[i] * block_voxels]),
                    "a block's hits");
  }
  std::printf(
      "%d frames of %.0f µs allocated %u blocks, and the last %zu agree with a plain loop.\n",
      frames, 1e6 * seconds / frames, cubby::to_host(state)[0].taken, keys.size());
}

}  // namespace

int main() {
  return example::run_in_best_space([](auto space) { run(space); });
}
