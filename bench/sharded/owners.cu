// Partitioning pairs by owner, beside a device copy of them.
#include <cubby/sharded/detail/partitioner.cuh>

#include "harness.cuh"

namespace bench {
namespace {

template <class T>
results partition_case(u32 ranks, u32 count = 100'000'000) {
  using namespace cubby::detail;
  using rule = sharded::rank_partitioner<cubby::device_space, cubby::hash<T>>;
  const rule owner_of{{}, ranks};
  const auto keys = generated<T>(count, [seed = fresh_seed()] __device__(std::size_t i) {
    return static_cast<T>(mix(seed + i));
  });
  const auto values =
      generated<T>(count, [] __device__(std::size_t i) { return static_cast<T>(i); });
  buffer<T> sorted_keys(count, stream());
  buffer<T> sorted_values(count, stream());
  buffer<u32> counters(2 * ranks, stream());
  const partition_job<T, T, rule> work{owner_of,
                                       ranks,
                                       keys.data(),
                                       values.data(),
                                       count,
                                       sorted_keys.data(),
                                       sorted_values.data(),
                                       nullptr,
                                       counters.data()};

  const call<cubby::device_space> call("bench", any_device, stream());
  const double time = event_ms([&] { partition_by_bin(call, work); });
  require_all(
      count,
      [=] __device__(std::size_t i) {
        const T key = work.sorted_keys[i];
        return key == work.keys[work.sorted_values[i]] &&
               (i == 0 || owner_of(work.sorted_keys[i - 1]) <= owner_of(key));
      },
      "pairs stay together, in order of owner");
  return {{"cubby", time}, {"limit", copy_floor_ms(std::size_t{count} * 4 * sizeof(T))}};
}

}  // namespace

void add_sharded_cases() {
  add_scaling_case("partition by owner, 100 million pairs", [](std::size_t factor) {
    return partition_case<u32>(8, factor * 100'000'000).at("cubby");
  });
  for (const u32 ranks : {2, 8, 64}) {
    add_case(message("owners/4-byte pairs, ", ranks, " ranks"),
             [=] { return partition_case<u32>(ranks); });
  }
  add_case("owners/8-byte pairs, 8 ranks", [] { return partition_case<u64>(8); });
}

}  // namespace bench
