// Uses a map's view inside a kernel: finds which regions of a label volume touch, and over what
// area.
#include <map>
#include <vector>

#include <cubby/hash_map.cuh>

#include "example.cuh"

namespace {

constexpr std::size_t side = 160;

/// Two labels, the smaller first. Without padding or `==`, it needs no hash or equality of its own.
struct label_pair {
  std::uint32_t low;
  std::uint32_t high;
};

/// Calls `count(pair)` for each of a voxel's three forward faces that lies between two labels.
template <class Count>
__host__ __device__ void for_each_contact(const std::uint32_t* labels, std::size_t voxel,
                                          Count& count) {
  for (std::size_t stride = 1; stride < side * side * side; stride *= side) {
    if (voxel / stride % side == side - 1) continue;
    const std::uint32_t mine = labels[voxel];
    const std::uint32_t other = labels[voxel + stride];
    if (mine != other) count(mine < other ? label_pair{mine, other} : label_pair{other, mine});
  }
}

template <class Space>
struct measure_contacts {
  const std::uint32_t* labels;
  cubby::hash_map_view<label_pair, std::uint32_t, Space> areas;

  __host__ __device__ void operator()(std::size_t voxel) const {
    for_each_contact(labels, voxel, *this);
  }
  __host__ __device__ void operator()(label_pair pair) const {
    areas.insert_or_apply(pair, 1, cubby::sum{});
  }
};

/// Records contacts in a list, to check the map against.
struct list_contacts {
  label_pair* next;
  __host__ __device__ void operator()(label_pair pair) { *next++ = pair; }
};

/// Sheared bricks of 11 x 9 x 7 voxels.
std::vector<std::uint32_t> make_volume() {
  std::vector<std::uint32_t> labels(side * side * side);
  for (std::size_t i = 0; i < labels.size(); ++i) {
    const std::size_t x = i % side;
    const std::size_t y = i / side % side;
    const std::size_t z = i / side / side;
    labels[i] =
        static_cast<std::uint32_t>((x + y / 3) / 11 + 100 * ((y + z / 2) / 9) + 10'000 * (z / 7));
  }
  return labels;
}

void compare_with_a_loop(const std::vector<std::uint32_t>& volume,
                         const cubby::host_hash_map<label_pair, std::uint32_t>& areas) {
  std::map<std::pair<std::uint32_t, std::uint32_t>, std::uint32_t> expected;
  for (std::size_t voxel = 0; voxel < volume.size(); ++voxel) {
    label_pair found[3];
    list_contacts list{found};
    for_each_contact(volume.data(), voxel, list);
    for (const label_pair* pair = found; pair != list.next; ++pair)
      ++expected[{pair->low, pair->high}];
  }
  example::expect(areas.size() == expected.size(), "the number of pairs");
  for (const auto& [pair, area] : expected) {
    example::expect(areas.view().find({pair.first, pair.second}) == area, "a contact area");
  }
}

template <class Space>
void run(Space) {
  const auto volume = make_volume();
  const auto labels = cubby::copy_to<Space>(volume);

  // A kernel cannot grow the table, so a low guess is found out afterwards, and the kernel run
  // again.
  cubby::hash_map<label_pair, std::uint32_t, Space> areas(1000);
  for (;;) {
    cubby::for_each_index_async<Space>(labels.size(),
                                       measure_contacts<Space>{labels.data(), areas.view()});
    const std::size_t rejected = areas.take_rejected();
    if (rejected == 0) break;
    std::printf("Room for %zu pairs was too little: %zu faces were left out.\n", areas.capacity(),
                rejected);
    areas.clear();
    areas.reserve(8 * areas.capacity());
  }
  compare_with_a_loop(volume, cubby::to_host(areas));
  std::printf("%zu pairs of regions touch, and every area agrees with a plain loop.\n",
              areas.size());
}

}  // namespace

int main() {
  return example::run_in_best_space([](auto space) { run(space); });
}
