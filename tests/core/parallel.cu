// The shared primitives, against the standard library.
#include <map>

#include <cubby/core/detail/parallel/chained_groups.cuh>
#include <cubby/core/detail/parallel/chunked_staging.cuh>
#include <cubby/core/detail/parallel/compaction.cuh>
#include <cubby/core/detail/parallel/merge_path.cuh>
#include <cubby/core/detail/parallel/partition.cuh>
#include <cubby/core/detail/parallel/sorted_groups.cuh>
#include <cubby/core/detail/parallel/staging.cuh>

#include "support/test.cuh"

namespace primitives {

using namespace cubby::detail;
using test::same;
using test::sequence;
using test::sorted;

constexpr u32 awkward_sizes[] = {0, 1, 31, 2048, 2049, 70'001};

std::vector<u64> drawn(std::size_t count, u64 distinct) {
  std::mt19937_64 random(count);
  std::vector<u64> numbers(count);
  for (u64& number : numbers) number = mix(u64{random() % distinct});
  return numbers;
}

struct wide_value {
  u32 part[5];
};

struct remainder_bin {
  u32 bins;
  CUBBY_HD u32 operator()(u32 key) const { return key % bins; }
};

TEST_IN_BOTH_SPACES("a partition puts each pair once into its bin") {
  const test::context<TestType> on;
  const cubby::detail::call<TestType> call("test", -1, on.stream);
  std::mt19937 random(1);
  for (const u32 bins : {1, 3, 8, 700, 4096}) {
    for (const u32 count : {0, 1, 255, 2048, 2049, 50'000}) {
      CAPTURE(bins, count);
      std::vector<u32> keys(count);
      std::vector<wide_value> values(count);
      for (u32 i = 0; i < count; ++i) {
        keys[i] = random() % 2 == 0 ? 7 : random();
        values[i].part[4] = i;
      }
      const auto given_keys = on.put(keys);
      const auto given_values = on.put(values);
      auto sorted_keys = on.filled(count, u32{0}), positions = on.filled(count, u32{0});
      auto sorted_values = on.filled(count, wide_value{});
      auto counters = on.filled(2 * bins, u32{99});
      partition_by_bin(call, partition_job<u32, wide_value, remainder_bin>{{bins},
                                                                           bins,
                                                                           given_keys.data(),
                                                                           given_values.data(),
                                                                           count,
                                                                           sorted_keys.data(),
                                                                           sorted_values.data(),
                                                                           positions.data(),
                                                                           counters.data()});

      const remainder_bin bin_of{bins};
      const auto from = on.get(positions);
      const auto moved = on.get(sorted_values);
      REQUIRE(same(sorted(from), sequence<u32>(count)));
      std::vector<u32> expected_keys, origins, bins_of, counts(bins);
      for (u32 i = 0; i < count; ++i) {
        expected_keys.push_back(keys[from[i]]);
        origins.push_back(moved[i].part[4]);
        bins_of.push_back(bin_of(keys[from[i]]));
        ++counts[bins_of.back()];
      }
      CHECK(same(on.get(sorted_keys), expected_keys));
      CHECK(same(origins, from));
      CHECK(same(bins_of, sorted(bins_of)));
      CHECK(same(on.get(counters.view().subspan(0, bins)), counts));
    }
  }
}

struct odd_numbers {
  const u64* numbers;
  std::size_t count;
  u64* out;

  [[nodiscard]] CUBBY_HD std::size_t size() const { return count; }
  [[nodiscard]] CUBBY_HD bool has(std::size_t i) const { return numbers[i] % 2 == 1; }
  CUBBY_HD void write(std::size_t i, u64 place) const { out[place] = numbers[i]; }
  CUBBY_HD void operator()(std::size_t i, u64* amounts) const {
    amounts[0] = numbers[i] % 2;
    amounts[1] = numbers[i] % 7;
  }
};

TEST_IN_BOTH_SPACES("compaction keeps exactly the chosen items") {
  const test::context<TestType> on;
  const cubby::detail::call<TestType> call("test", -1, on.stream);
  for (const u32 count : awkward_sizes) {
    for (const u64 distinct : {1, 1000}) {
      CAPTURE(count, distinct);
      const auto numbers = drawn(count, distinct);
      std::vector<u64> odd;
      std::copy_if(numbers.begin(), numbers.end(), std::back_inserter(odd),
                   [](u64 x) { return x % 2 == 1; });
      const auto given = on.put(numbers);
      auto out = on.filled(odd.size(), u64{0});
      auto total = on.filled(1, u64{0});
      compact_unordered(call, odd_numbers{given.data(), count, out.data()}, total.data());
      CHECK(on.get(total)[0] == odd.size());
      CHECK(same(sorted(on.get(out)), sorted(odd)));
    }
  }
}

TEST_IN_BOTH_SPACES("running totals are each measure's exclusive sums") {
  const test::context<TestType> on;
  const cubby::detail::call<TestType> call("test", -1, on.stream);
  for (const u32 count : awkward_sizes) {
    const auto numbers = drawn(count, 1000);
    const auto given = on.put(numbers);
    auto sums = on.filled(prefix_sums<2>::length_for(count), u64{9});
    const prefix_sums<2> totals{sums.data(), count};
    compute_prefix_sums(call, totals, odd_numbers{given.data(), count, nullptr}, nullptr);

    auto fetched = on.get(sums);
    const prefix_sums<2> on_host{fetched.data(), count};
    for (const std::size_t measure : {0, 1}) {
      CAPTURE(count, measure);
      std::vector<u64> expected{0};
      std::vector<u64> actual{on_host.before(0, measure)};
      for (u32 i = 0; i < count; ++i) {
        expected.push_back(expected.back() + numbers[i] % (measure == 0 ? 2 : 7));
        actual.push_back(on_host.before(i + 1, measure));
      }
      CHECK(same(actual, expected));
      CHECK(totals.total(call, measure) == expected.back());
    }
  }
}

/// The low part of a key takes few values, so that either part may tell two keys apart.
struct split_keys {
  const u64* numbers;
  int high_bits;

  [[nodiscard]] CUBBY_HD u64 high(u64 i) const { return numbers[i] % 5 << (high_bits - 3); }
  [[nodiscard]] CUBBY_HD u64 low(u64 i) const { return numbers[i] >> 54; }
};

TEST_IN_BOTH_SPACES("sorted groups are a stable sort, cut where the key changes") {
  const test::context<TestType> on;
  const cubby::detail::call<TestType> call("test", -1, on.stream);
  for (const u32 count : awkward_sizes) {
    for (const int high_bits : {3, 64}) {
      CAPTURE(count, high_bits);
      const auto numbers = drawn(count, 300);
      const split_keys keys{numbers.data(), high_bits};
      std::map<std::pair<u64, u64>, std::vector<u64>> expected;
      for (u64 i = 0; i < count; ++i) expected[{keys.high(i), keys.low(i)}].push_back(i);

      const auto given = on.put(numbers);
      sorted_groups<TestType> groups(call, split_keys{given.data(), high_bits}, count,
                                     {high_bits, 10}, nullptr);
      REQUIRE(groups.size(call) == expected.size());
      const auto order = on.get(cubby::span<const u64, TestType>(groups.view().order, count));
      auto heads = on.get(cubby::span<u64, TestType>(groups.view().heads.sums, count + 1));
      const group_view view{order.data(), {heads.data(), count}};
      std::size_t place = 0;
      for (const auto& [key, items] : expected) {
        std::vector<u64> group{order[place]};
        while (view.continues_group(++place)) group.push_back(order[place]);
        REQUIRE(same(group, items));
      }
    }
  }
}

TEST_CASE("chained groups come in order of first appearance, each in order") {
  const call<host_space> call("test", -1, cudaStream_t{});
  executor workers(3);
  for (const u32 count : awkward_sizes) {
    for (const u64 distinct : {1, 500, 1 << 30}) {
      CAPTURE(count, distinct);
      const auto keys = drawn(count, distinct);
      std::map<u64, std::size_t> group_of;
      std::vector<std::vector<u32>> expected;
      for (u32 i = 0; i < count; ++i) {
        if (group_of.emplace(keys[i], expected.size()).second) expected.emplace_back();
        expected[group_of[keys[i]]].push_back(i);
      }
      const chained_groups groups(call, workers, keys.data(), count);
      std::vector<std::vector<u32>> actual(groups.size());
      for (std::size_t g = 0; g < groups.size(); ++g) {
        for (u32 at = groups.first(g); at != chained_groups::end; at = groups.next(at))
          actual[g].push_back(at);
      }
      CHECK(test::equal(actual, expected));
    }
  }
}

struct cut_everywhere {
  const u64* a;
  const u64* b;
  int a_length;
  int b_length;
  int* two_ways;
  int* four_ways;

  CUBBY_HD void operator()(std::size_t position) const {
    const auto a_first = [&](int i, int j) { return a[i] <= b[j]; };
    two_ways[position] = merge_path(static_cast<int>(position), a_length, b_length, a_first);
    four_ways[position] = merge_path<4>(static_cast<int>(position), a_length, b_length, a_first);
  }
};

TEST_IN_BOTH_SPACES("the merge path cuts where std::merge would be") {
  const test::context<TestType> on;
  for (const int a_length : {0, 1, 700}) {
    for (const int b_length : {0, 3, 901}) {
      const auto a = sorted(drawn(a_length, 200));
      const auto b = sorted(drawn(b_length, 200));
      std::vector<std::pair<u64, int>> from_a, from_b, merged;
      for (const u64 each : a) from_a.emplace_back(each, 0);
      for (const u64 each : b) from_b.emplace_back(each, 1);
      std::merge(from_a.begin(), from_a.end(), from_b.begin(), from_b.end(),
                 std::back_inserter(merged));
      std::vector<int> expected{0};
      for (const auto& each : merged) expected.push_back(expected.back() + 1 - each.second);

      const auto left = on.put(a), right = on.put(b);
      auto two_ways = on.filled(expected.size(), -1), four_ways = on.filled(expected.size(), -1);
      on.for_each_index(expected.size(),
                        cut_everywhere{left.data(), right.data(), a_length, b_length,
                                       two_ways.data(), four_ways.data()});
      CHECK(same(on.get(two_ways), expected));
      CHECK(same(on.get(four_ways), expected));
    }
  }
}

struct add_position {
  const u32* in;
  u32* out;
  std::size_t offset;
  CUBBY_HD void operator()(std::size_t i) const { out[i] = in[i] + static_cast<u32>(offset + i); }
};

HEAVY_TEST_IN_BOTH_SPACES("staging carries pageable arrays there and back, whole or in chunks") {
  const test::context<TestType> on;
  const cubby::detail::call<TestType> call("test", -1, on.stream);
  for (const u32 count : {0, 5, 1'300'000}) {
    const auto in = sequence<u32>(count);
    std::vector<u32> doubled(count), chunked(count), whole(count);
    for (u32 i = 0; i < count; ++i) doubled[i] = 2 * i;
    staged_arrays<TestType, u32, u32>(call, in.data(), chunked.data(), count, nullptr)
        .for_each_chunk(true, [](const auto& part, const u32* from, u32* to, std::size_t length,
                                 std::size_t offset) {
          for_each_index(part, length, add_position{from, to, offset});
        });
    CHECK(same(chunked, doubled));

    const device_staged<TestType> from(call, "in", bytes_of<TestType>(in), true, nullptr);
    const device_staged<TestType> to(call, "out", bytes_of<TestType>(whole), true, nullptr);
    from.copy_in(call);
    for_each_index(call, count, add_position{from.template as<u32>(), to.template as<u32>(), 0});
    to.copy_out(call);
    const host_staged back(call, "out", to.get());
    call.wait();
    CHECK(same(whole, doubled));
    CHECK(same(std::vector(back.row<u32>(), back.row<u32>() + count), doubled));
  }
}

TEST_CASE("a pool runs each task once, and rethrows the lowest task's exception") {
  executor workers(4);
  std::vector<int> runs(1000);
  std::atomic<bool> busy[4] = {};
  std::atomic<int> clashes{0};
  workers.for_each_task(runs.size(), [&](std::size_t i, std::size_t worker) {
    clashes += busy[worker].exchange(true) ? 1 : 0;
    ++runs[i];
    busy[worker] = false;
  });
  CHECK(same(runs, std::vector(1000, 1)));
  CHECK(clashes == 0);

  const auto fail_from_40 = [](std::size_t i, std::size_t) {
    if (i >= 40) throw std::runtime_error("task " + std::to_string(i) + ".");
  };
  CHECK_ERROR(workers.for_each_task(1000, fail_from_40), std::runtime_error, "task 40.");
}

TEST_CASE("a job keeps to its number of threads, however many the pool has") {
  REQUIRE(executor(8).start() == 8);
  std::atomic<int> running{0};
  std::atomic<bool> too_many{false};
  executor(3).parallel_for(200, 1, [&](std::size_t, std::size_t) {
    if (++running > 3) too_many = true;
    std::this_thread::sleep_for(std::chrono::microseconds(50));
    --running;
  });
  CHECK_FALSE(too_many);
}

TEST_CASE("a loop may run within a loop, and an interrupt ends the outer one") {
  std::atomic<std::size_t> calls{0};
  for_each_task(20, [&](std::size_t) {
    cubby::for_each_index<host_space>(3 * host_grain, [&](std::size_t) { ++calls; });
  });
  CHECK(calls == 60 * host_grain);

  const cubby::interrupt_scope interrupted([] { throw std::runtime_error("interrupted"); });
  CHECK_ERROR(cubby::for_each_index<host_space>(1, [&](std::size_t) { calls = 0; }),
              std::runtime_error, "interrupted");
  const cubby::interrupt_scope suspended(nullptr);
  cubby::for_each_index<host_space>(1, [&](std::size_t) { ++calls; });
  CHECK(calls == 60 * host_grain + 1);
}

TEST_CASE("a pool's worker stays with an urgent job when a newer one comes") {
  struct tasks final : thread_pool::job {
    tasks(bool is_urgent, std::function<void()> task) : job(is_urgent), task(std::move(task)) {}
    void run(std::size_t) noexcept override { task(); }
    std::function<void()> task;
  };
  std::atomic<bool> both_posted{false};
  std::atomic<int> done{0};
  std::string order;
  const auto noting = [&](char letter) {
    return [&, letter] {
      while (!both_posted) std::this_thread::yield();
      order += letter;
      ++done;
    };
  };
  tasks urgent(true, noting('u'));
  tasks newer(false, noting('n'));
  thread_pool pool;
  const executor workers(2, pool);
  REQUIRE(workers.start() == 2);
  workers.post(urgent, 3);
  workers.post(newer, 2);
  both_posted = true;
  while (done < 5) std::this_thread::yield();
  workers.finish(urgent);
  workers.finish(newer);
  CHECK(order == "uuunn");
}

}  // namespace primitives
