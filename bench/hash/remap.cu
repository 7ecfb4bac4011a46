#include <cubby/hash/renumber.cuh>
#include <cubby/hash_map.cuh>

#include "harness.cuh"

namespace bench {

inline constexpr std::size_t voxels = std::size_t{1} << 28;

/// A volume of labels in runs, and a map that covers them.
struct volume {
  cubby::gpu_hash_map<u32, u32> map;
  buffer<u32> labels;

  volume(u32 distinct, bool consecutive, u32 run, std::size_t count = voxels)
      : map(distinct, stream()) {
    fill(distinct, consecutive, run, count);
  }

  void fill(u32 distinct, bool consecutive, u32 run, std::size_t count) {
    const auto keys = generated<u32>(distinct, [=] __device__(std::size_t i) {
      return consecutive ? static_cast<u32>(i) : mix(static_cast<u32>(i));
    });
    map.insert(
        keys,
        generated<u32>(distinct, [k = keys.data()] __device__(std::size_t i) { return ~k[i]; }),
        stream());
    labels =
        generated<u32>(count, [=, k = keys.data(), seed = fresh_seed()]
                       __device__(std::size_t i) { return k[mix(seed + i / run) % distinct]; });
  }

  void require_remapped(const buffer<u32>& out) const {
    require_all(
        labels.size(),
        [in = labels.data(), o = out.data()] __device__(std::size_t i) { return o[i] == ~in[i]; },
        "a remap");
  }
};

results device_remap_case(u32 distinct, bool consecutive, u32 run) {
  const volume data(distinct, consecutive, run);
  const cubby::remap_table table(data.map, stream());
  buffer<u32> out(voxels, stream());
  const auto time = [&](const auto& map) {
    check(cudaMemsetAsync(out.data(), 0, voxels * sizeof(u32), stream()));
    const double ms =
        event_ms([&] { cubby::remap(map, data.labels, out, cubby::fill_missing(0U), stream()); });
    data.require_remapped(out);
    return ms;
  };
  return {{"cubby", time(data.map)},
          {"prepared", time(table)},
          {"limit", event_ms([&] { cubby::copy_async(data.labels, out, stream()); })},
          {"items", voxels}};
}

results host_remap_case(bool pinned) {
  volume data(100'000, false, 23);
  const auto resource =
      pinned ? cubby::pinned_resource() : cubby::default_resource<cubby::host_space>();
  const auto labels = cubby::to_host(data.labels, resource, stream());
  cubby::host_buffer<u32> out(voxels, resource, stream());
  const double time = wall_ms(
      [&] { cubby::remap(data.map, labels, out, cubby::fill_missing(0U), stream()); }, [] {}, 7);
  data.require_remapped(cubby::to_device(out, stream()));

  cubby::host_buffer<u32> landing(voxels, cubby::pinned_resource(), stream());
  const double link = event_ms([&] { cubby::copy_async(data.labels, landing, stream()); });

  const auto other_way = cubby::detail::make_stream();
  const auto source = cubby::to_host(data.labels, stream());
  buffer<u32> target(voxels, stream());
  const double both_ways = wall_ms(
      [&] {
        cubby::copy_async(source, target, other_way.get());
        cubby::copy(data.labels, landing, stream());
        check(cudaStreamSynchronize(other_way.get()));
      },
      [] {}, 5);
  return {{"cubby", time}, {"limit", link}, {"both_ways", both_ways}, {"items", voxels}};
}

results renumber_case() {
  const volume data(100'000, false, 23);
  buffer<u32> out(voxels, stream());
  buffer<u32> originals;
  const double time = event_ms([&] {
    originals = cubby::renumber(data.labels, out, cubby::zero_label::renumber, stream()).labels;
  });
  require_all(
      voxels,
      [in = data.labels.data(), o = out.data(), back = originals.data()]
      __device__(std::size_t i) { return back[o[i] - 1] == in[i]; },
      "a renumbering");
  return {{"cubby", time}, {"limit", copy_floor_ms(2 * voxels * sizeof(u32))}, {"items", voxels}};
}

double scaled_remap_ms(std::size_t factor) {
  const volume data(100'000, false, 23, factor * voxels);
  buffer<u32> out(data.labels.size(), stream());
  const double time = event_ms(
      [&] { cubby::remap(data.map, data.labels, out, cubby::fill_missing(0U), stream()); });
  data.require_remapped(out);
  return time;
}

void add_remap_cases() {
  add_scaling_case("remap, 2^28 labels", scaled_remap_ms);
  for (const u32 run : {23, 1}) {
    for (const u32 distinct : {1000, 1'000'000}) {
      for (const bool consecutive : {true, false}) {
        add_case(message("remap/", distinct, consecutive ? " consecutive" : " scattered",
                         " labels, ", run == 1 ? "no runs" : "runs of 23"),
                 [=] { return device_remap_case(distinct, consecutive, run); });
      }
    }
  }
  add_case("remap/renumber, 100000 scattered labels, runs of 23", renumber_case);
  add_case("remap_host/pinned", [] { return host_remap_case(true); });
  add_case("remap_host/pageable", [] { return host_remap_case(false); });
}

}  // namespace bench
