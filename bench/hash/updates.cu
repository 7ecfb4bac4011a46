// Sums by key.
#include "hash/competition.cuh"
#include "hash/keys.cuh"

namespace bench {

__global__ void read_rows_kernel(const uint4* keys, const uint4* values, std::size_t quads,
                                 u32* sink) {
  u32 bits = 0;
  for (std::size_t i = cubby::detail::grid_thread_rank(); i < quads;
       i += cubby::detail::grid_size()) {
    const uint4 key = keys[i];
    const uint4 value = values[i];
    bits += (key.x ^ key.y ^ key.z ^ key.w) + (value.x ^ value.y ^ value.z ^ value.w);
  }
  if (bits == 0x12345678) *sink = bits;
}

template <class V>
double sum_ms(const buffer<u32>& keys, std::size_t groups, bool is_told_size) {
  const auto ones = generated<V>(keys.size(), [] __device__(std::size_t) { return V{1}; });
  cubby::gpu_hash_map<u32, V> map(0, stream());
  const auto add_up = [&] {
    if (is_told_size) return map.insert_or_apply_async(keys, ones, cubby::sum{}, stream());
    map.insert_or_apply(keys, ones, cubby::sum{}, stream());
  };
  const double time = event_ms(
      add_up, [&] { map = cubby::gpu_hash_map<u32, V>(is_told_size ? groups : 0, stream()); }, 3);
  require(map.size(stream()) == groups, "the number of groups");
  return time;
}

/// "float" has values of that type, and "growing" starts from a map with no room.
results sum_case(std::size_t count, std::size_t groups) {
  const key_source<u32> source{key_order::random, groups};
  const auto group_of = [=] __host__
                        __device__(std::size_t i) { return i < groups ? i : mix(u64{i}) % groups; };
  const auto keys =
      generated<u32>(count, [=] __device__(std::size_t i) { return source(group_of(i)); });
  const auto ones = generated<u32>(count, [] __device__(std::size_t) { return 1U; });
  const auto distinct = generated<u32>(groups, source);
  auto expected = generated<u32>(groups, [] __device__(std::size_t) { return 0U; });
  bench::for_each_index(
      count, [=, e = expected.data()] __device__(std::size_t i) { atomicAdd(&e[group_of(i)], 1); });
  buffer<u32> out(groups, stream());
  results times = compete<u32>(groups, 0.5, [&](contender<u32>& map) {
    const double time = event_ms([&] { map.add_up(keys, ones); }, [&] { map.clear(); }, 3);
    map.lookup(distinct, out);
    require_equal(out.data(), expected.data(), groups, "a sum");
    return time;
  });
  times["float"] = sum_ms<float>(keys, groups, true);
  times["growing"] = sum_ms<u32>(keys, groups, false);
  times["limit"] = event_ms([&] {
    read_rows_kernel<<<1 << 14, 256, 0, stream()>>>(reinterpret_cast<const uint4*>(keys.data()),
                                                    reinterpret_cast<const uint4*>(ones.data()),
                                                    count / 4, out.data());
  });
  times["items"] = static_cast<double>(count);
  return times;
}

void add_update_cases() {
  for (std::size_t groups = 1; groups <= 10'000'000; groups *= 10) {
    add_case(message("sum/", groups, " groups"), [=] { return sum_case(100'000'000, groups); });
  }
}

}  // namespace bench
