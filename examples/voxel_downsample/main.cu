// Downsamples a point cloud to the centroid of each occupied voxel, and then counts each voxel's
// occupied neighbours through a key_index, as a sparse convolution would.
#include <array>
#include <cmath>
#include <map>
#include <random>
#include <vector>

#include <cuda/std/array>

#include <cubby/relational.cuh>

#include "example.cuh"

namespace {

constexpr std::size_t point_count = 1'000'000;
constexpr float voxels_per_metre = 8;

using voxel = cuda::std::array<int, 3>;
using cloud = std::array<std::vector<float>, 3>;

/// A scan of rolling ground from its middle, so that near voxels have far more points than distant
/// ones.
cloud make_scan() {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  std::normal_distribution<float> across(0, 8);
  std::normal_distribution<float> noise(0, 0.02F);
  cloud points;
  for (std::size_t i = 0; i < point_count; ++i) {
    const float x = across(random);
    const float y = across(random);
    points[0].push_back(x);
    points[1].push_back(y);
    points[2].push_back(std::sin(x / 3) * std::cos(y / 4) + noise(random));
  }
  return points;
}

struct find_voxel {
  const float* x;
  const float* y;
  const float* z;
  voxel* voxels;

  static __host__ __device__ int cell(float metres) {
    return static_cast<int>(floorf(metres * voxels_per_metre));
  }
  __host__ __device__ void operator()(std::size_t i) const {
    voxels[i] = {cell(x[i]), cell(y[i]), cell(z[i])};
  }
};

template <class Space>
struct count_neighbours {
  cubby::const_key_index_view<voxel, Space> index;
  int* counts;

  __host__ __device__ void operator()(std::size_t id) const {
    int count = 0;
    for (int face = 0; face < 6; ++face) {
      voxel next = index.key(static_cast<int>(id));
      next[face / 2] += face % 2 == 0 ? 1 : -1;
      count += index.find(next) >= 0 ? 1 : 0;
    }
    counts[id] = count;
  }
};

template <class Space>
void run(Space) {
  const cloud points = make_scan();
  const auto x = cubby::copy_to<Space>(points[0]);
  const auto y = cubby::copy_to<Space>(points[1]);
  const auto z = cubby::copy_to<Space>(points[2]);
  cubby::buffer<voxel, Space> voxels(point_count);
  cubby::for_each_index_async<Space>(point_count,
                                     find_voxel{x.data(), y.data(), z.data(), voxels.data()});

  const auto centroids =
      cubby::group_by<Space>(voxels, cubby::aggregates(cubby::mean_of(x), cubby::mean_of(y),
                                                       cubby::mean_of(z), cubby::row_count{}));

  // The keys are distinct, so in order of appearance each one's id is its place among the
  // centroids.
  cubby::key_index<voxel, Space> index(centroids.size());
  cubby::buffer<int, Space> ids(centroids.size());
  index.insert(centroids.keys(), ids, cubby::first_appearance);
  cubby::buffer<int, Space> neighbours(centroids.size());
  cubby::for_each_index_async<Space>(
      centroids.size(), count_neighbours<Space>{index.const_view(), neighbours.data()});

  std::map<voxel, std::pair<double, std::int64_t>> expected;
  const auto host_voxels = cubby::to_host(voxels);
  for (std::size_t i = 0; i < point_count; ++i) {
    auto& [height, count] = expected[host_voxels[i]];
    height += points[2][i];
    ++count;
  }
  example::expect(centroids.size() == expected.size(), "the number of voxels");
  const auto keys = cubby::to_host(centroids.keys());
  const auto heights = cubby::to_host(centroids.template get<2>());
  const auto counts = cubby::to_host(centroids.template get<3>());
  const auto found = cubby::to_host(neighbours);
  std::size_t isolated = 0;
  for (std::size_t i = 0; i < keys.size(); ++i) {
    const auto [height, count] = expected.at(keys[i]);
    example::expect(
        counts[i] == count && std::abs(heights[i] - height / static_cast<double>(count)) < 1e-9,
        "a centroid");
    const auto [a, b, c] = keys[i];
    std::size_t around = 0;
    for (const int step : {-1, 1})
      around += expected.count({a + step, b, c}) + expected.count({a, b + step, c}) +
                expected.count({a, b, c + step});
    example::expect(static_cast<std::size_t>(found[i]) == around, "a count of neighbours");
    isolated += around == 0 ? 1 : 0;
  }
  std::printf(
      "%zu points fall in %zu voxels, of which %zu touch no other. All agree with a plain loop.\n",
      point_count, keys.size(), isolated);
}

}  // namespace

int main() {
  return example::run_in_best_space([](auto space) { run(space); });
}
