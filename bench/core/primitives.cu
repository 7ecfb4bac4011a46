// The shared primitives on even, skewed and tiny inputs. The partition is in sharded/owners.cu, and
// chunked staging in hash/remap.cu.
#include <cub/device/device_select.cuh>

#include <cubby/core/detail/parallel/chained_groups.cuh>
#include <cubby/core/detail/parallel/compaction.cuh>
#include <cubby/core/detail/parallel/merge_path.cuh>
#include <cubby/core/detail/parallel/sorted_groups.cuh>
#include <cubby/core/detail/parallel/staging.cuh>

#include "harness.cuh"

namespace bench::primitives {

using namespace cubby::detail;
using device_call = call<cubby::device_space>;
using host_call = call<cubby::host_space>;

buffer<u64> drawn(std::size_t count, u64 distinct) {
  return generated<u64>(count, [=, seed = fresh_seed()]
                        __device__(std::size_t i) { return mix(mix(seed + i) % distinct + 1); });
}

struct is_even {
  __device__ bool operator()(u64 number) const { return number % 2 == 0; }
};

struct even_numbers {
  const u64* numbers;
  std::size_t count;
  u64* out;

  [[nodiscard]] CUBBY_HD std::size_t size() const { return count; }
  [[nodiscard]] CUBBY_HD bool has(std::size_t i) const { return numbers[i] % 2 == 0; }
  CUBBY_HD void write(std::size_t i, u64 place) const { out[place] = numbers[i]; }
  CUBBY_HD void operator()(std::size_t i, u64* kept) const { *kept = has(i) ? 1 : 0; }
};

results compaction_case(std::size_t count, u64 distinct) {
  const device_call call("bench", any_device, stream());
  const auto numbers = drawn(count, distinct);
  buffer<u64> out(count, stream()), total(1, stream());
  buffer<u64> sums(prefix_sums<>::length_for(count), stream());
  const even_numbers items{numbers.data(), count, out.data()};
  const prefix_sums<> kept{sums.data(), count};

  const double peer = event_ms([&] {
    run_cub(call, nullptr, [&](void* scratch, std::size_t& bytes) {
      return cub::DeviceSelect::If(scratch, bytes, numbers.data(), out.data(), total.data(),
                                   static_cast<int>(count), is_even{}, stream());
    });
  });
  const u64 expected = call.read(total.data());
  const double unordered = event_ms([&] { compact_unordered(call, items, total.data()); },
                                    [&] { call.fill_bytes(total.data(), 0, sizeof(u64)); });
  const double ordered = event_ms([&] {
    compute_prefix_sums(call, kept, items, nullptr);
    for_each_index(call, count, [=] __device__(std::size_t i) {
      if (kept.is_kept(i)) items.write(i, kept.before(i));
    });
  });
  require(call.read(total.data()) == expected && kept.total(call) == expected,
          "the count is CUB's");
  return {{"cubby", unordered}, {"ordered", ordered}, {"cub", peer}};
}

struct whole_keys {
  const u64* numbers;

  [[nodiscard]] CUBBY_HD u64 high(u64 i) const { return numbers[i]; }
  [[nodiscard]] static CUBBY_HD u64 low(u64) { return 0; }
};

results grouping_case(std::size_t count, u64 distinct) {
  const device_call call("bench", any_device, stream());
  const host_call host("bench", any_device, stream());
  const auto keys = drawn(count, distinct);
  const auto on_host = cubby::to_host(keys, stream());
  executor workers(0);
  std::size_t found[3] = {};
  const auto sorted_in = [&](const auto& where, const u64* numbers) {
    return sorted_groups(where, whole_keys{numbers}, count, {64, 0}, {}).size(where);
  };
  const action nothing = [] {};
  results measured{
      {"cubby", wall_ms([&] { found[0] = sorted_in(call, keys.data()); }, nothing, 7)},
      {"host_sorted", wall_ms([&] { found[1] = sorted_in(host, on_host.data()); }, nothing, 3)},
      {"host_chained",
       wall_ms([&] { found[2] = chained_groups(host, workers, on_host.data(), count).size(); },
               nothing, 3)}};
  require(found[0] == found[1] && found[1] == found[2], "each way finds as many groups");
  return measured;
}

/// Cuts the merge of the even and the odd numbers every 2,048 items.
results merge_path_case(i64 length) {
  const auto evens = generated<i64>(length, [] __device__(i64 i) { return 2 * i; });
  const auto odds = generated<i64>(length, [] __device__(i64 i) { return 2 * i + 1; });
  buffer<i64> cuts(2 * length / 2048 + 1, stream());
  const auto cut = [=, a = evens.data(), b = odds.data()] __device__(i64 tile) {
    return merge_path<4>(tile * 2048, length, length, [&](i64 i, i64 j) { return a[i] <= b[j]; });
  };
  const double time = event_ms([&] { generate(cuts, cut); });
  require_all(
      cuts.size(),
      [found = cuts.data()] __device__(i64 tile) { return found[tile] == tile * 1024; },
      "each cut takes half from either side");
  return {{"cubby", time}};
}

results staging_case(std::size_t bytes) {
  const device_call call("bench", any_device, stream());
  const std::vector<std::byte> pageable(bytes, std::byte{1});
  const auto pinned = staging_for<std::byte>(call, bytes);
  buffer<std::byte> target(bytes, stream());
  const action stage = [&] {
    device_staged<cubby::device_space>(call, "bytes", bytes_of<cubby::device_space>(pageable), true,
                                       nullptr)
        .copy_in(call);
    call.wait();
  };
  return {{"cubby", wall_ms(
                        stage, [] {}, 7)},
          {"limit", wall_ms([&] { cubby::copy(pinned, target, stream()); }, [] {}, 7)}};
}

/// A job of empty tasks, on running threads and on new ones.
results pool_case() {
  const auto nothing = [](std::size_t, std::size_t) {};
  executor workers(0);
  return {{"cubby", wall_ms([&] { workers.for_each_task(64, nothing); })},
          {"cold", wall_ms([&] {
             cubby::detail::thread_pool fresh;
             executor(0, fresh).for_each_task(64, nothing);
           })}};
}

}  // namespace bench::primitives

void bench::add_primitive_cases() {
  using namespace primitives;
  for (const std::size_t count : {1000, 1 << 24}) {
    for (const u64 distinct : {1 << 30, 2}) {
      const std::string input =
          message(count, distinct == 2 ? " of two numbers" : " distinct numbers");
      add_case("primitives/compact " + input, [=] { return compaction_case(count, distinct); });
      add_case("primitives/group " + input, [=] { return grouping_case(count, distinct); });
    }
    add_case(message("primitives/merge path ", count),
             [=] { return merge_path_case(static_cast<i64>(count)); });
    add_case(message("primitives/stage ", count, " bytes"), [=] { return staging_case(count); });
  }
  add_case("primitives/thread pool", pool_case);
}
