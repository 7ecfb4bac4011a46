// Every rank runs these together, so they use CHECK alone: a rank that left early would strand the
// others.
#pragma once

#include <map>

#include <cubby/sharded/map.cuh>

#include "support/test.cuh"

namespace test {

template <class Space>
using sharded_map = cubby::sharded_hash_map<u64, u32, Space>;

/// Passes an exchange on, and notes the end of the furthest piece.
class measured_exchange final : public cubby::rank_exchange {
 public:
  explicit measured_exchange(cubby::exchange_ptr inner) : inner_(std::move(inner)) {}

  [[nodiscard]] int rank() const override { return inner_->rank(); }
  [[nodiscard]] int ranks() const override { return inner_->ranks(); }
  [[nodiscard]] int device() const override { return inner_->device(); }

  void all_to_all(const std::byte* send, const std::vector<piece>& sent, std::byte* receive,
                  const std::vector<piece>& received, cuda::stream_ref stream) override {
    for (const piece& each : sent) bytes_sent += each.bytes;
    for (const auto* pieces : {&sent, &received}) {
      for (const piece& each : *pieces) furthest = std::max(furthest, each.offset + each.bytes);
    }
    inner_->all_to_all(send, sent, receive, received, stream);
  }

  void swap_notes(const void* send, void* receive, std::size_t bytes) override {
    inner_->swap_notes(send, receive, bytes);
  }

  std::size_t bytes_sent = 0;
  std::size_t furthest = 0;

 private:
  cubby::exchange_ptr inner_;
};

/// Every rank draws all the ranks' batches, and applies them all to its own standard map.
template <class Space>
void check_random_operations(const context<Space>& on, const cubby::exchange_ptr& transport,
                             std::size_t round_bytes) {
  CAPTURE(round_bytes, transport->rank());
  typename sharded_map<Space>::options options;
  options.round_bytes = round_bytes;
  sharded_map<Space> map(transport, 0, options, on.stream);
  std::map<u64, u32> expected;
  std::mt19937_64 random(round_bytes);

  for (u32 step = 0; step < 40; ++step) {
    const u64 operation = random() % 4;
    const std::size_t before = expected.size();
    const auto value_of = [step](u64 key) { return static_cast<u32>(key) * 7 + step; };
    std::vector<u64> mine;
    for (int rank = 0; rank < map.ranks(); ++rank) {
      std::vector<u64> batch(random() % 3 == 0 ? 0 : random() % 5000);
      const u64 universe = u64{1} << random() % 15;
      for (u64& key : batch) key = random() % universe - 2;
      for (const u64 key : batch) {
        if (operation == 0) expected.emplace(key, value_of(key));
        if (operation == 1) expected[key] = value_of(key);
        if (operation == 2) expected[key] += value_of(key);
        if (operation == 3) expected.erase(key);
      }
      if (rank == map.rank()) mine = batch;
    }
    std::vector<u32> mine_values(mine.size());
    std::transform(mine.begin(), mine.end(), mine_values.begin(), value_of);
    const auto keys = on.put(mine);
    const auto values = on.put(mine_values);
    const std::size_t changed = operation == 0   ? map.insert(keys, values, on.stream)
                                : operation == 1 ? map.insert_or_assign(keys, values, on.stream)
                                : operation == 2
                                    ? map.insert_or_apply(keys, values, cubby::sum{}, on.stream)
                                    : map.erase(keys, on.stream);
    CHECK(changed == std::max(before, expected.size()) - std::min(before, expected.size()));
    CHECK(map.size(on.stream) == expected.size());

    // Each rank asks for its own number of keys, in its own form of the call.
    const int form = static_cast<int>(step + map.rank()) % 3;
    const auto queries = sequence<u64>((step * 977 + map.rank() * 1500) % 4000, ~u64{3});
    auto out = on.filled(queries.size(), u32{77});
    auto found = on.filled(queries.size(), u8{9});
    const u32 missing = 1000 + map.rank();
    if (form == 0) map.lookup(on.put(queries), out, missing, on.stream);
    if (form == 1) map.lookup(on.put(queries), out, found, on.stream);
    if (form == 2) map.lookup(on.put(queries), out, found, missing, on.stream);
    std::vector<u32> expected_out;
    std::vector<u8> expected_found;
    for (const u64 key : queries) {
      const auto entry = expected.find(key);
      expected_out.push_back(entry != expected.end() ? entry->second : form == 1 ? 77 : missing);
      expected_found.push_back(form == 0 ? 9 : entry != expected.end() ? 1 : 0);
    }
    CHECK(same(on.get(out), expected_out));
    CHECK(same(on.get(found), expected_found));
  }

  std::vector<u64> owned;
  for (const auto& entry : expected) {
    if (map.owner(entry.first) == map.rank()) owned.push_back(entry.first);
  }
  CHECK(same(sorted(on.get(map.shard().retrieve_all(on.stream).keys)), owned));
}

template <class Space>
void check_skew_stays_bounded(const context<Space>& on, const cubby::exchange_ptr& transport) {
  constexpr std::size_t count = 20'000;
  const auto measured = std::make_shared<measured_exchange>(transport);
  const auto memory = watch<Space>();
  typename sharded_map<Space>::options options;
  options.round_bytes = 12'000;
  sharded_map<Space> map(measured, 2000 * transport->ranks(), options, memory, on.stream);
  const std::size_t at_rest = memory->live_bytes;

  const auto keys = on.filled(count, u64{42});
  auto values = on.filled(count, u32{1});
  CHECK(map.insert_or_apply(keys, values, cubby::sum{}, on.stream) == 1);
  CHECK(measured->bytes_sent == count * 12);
  map.lookup(keys, values, 0, on.stream);
  CHECK(same(on.get(values), std::vector<u32>(count, count * map.ranks())));
  CHECK(measured->furthest <= options.round_bytes);
  CHECK(memory->peak_bytes - at_rest <= 5 * options.round_bytes);
}

template <class Space>
void check_failures_reach_every_rank(const context<Space>& on,
                                     const cubby::exchange_ptr& transport) {
  const bool culprit = transport->rank() == transport->ranks() - 1;
  const std::string blame = "(on rank " + std::to_string(transport->ranks() - 1) + ")";
  typename sharded_map<Space>::options options;
  options.round_bytes = 24'000;
  CHECK_ERROR(sharded_map<Space>(transport, culprit ? std::size_t{1} << 60 : 0, on.stream),
              cubby::out_of_memory, blame);

  const auto memory = watch<Space>();
  sharded_map<Space> map(transport, 0, options, memory, on.stream);
  const auto old_keys = on.put(sequence<u64>(100));
  const auto old_values = on.put(sequence<u32>(100));
  map.insert(old_keys, old_values, on.stream);

  const auto keys = on.put(sequence<u64>(5000, 1000 + 5000 * map.rank()));
  auto values = on.filled(5000, u32{1});
  CHECK_ERROR(map.insert(keys, values.view().subspan(0, culprit ? 4999 : 5000), on.stream),
              cubby::invalid_argument, "values has 4999 elements, but 5000 are needed " + blame);
  if (map.ranks() > 1) {
    CHECK_ERROR(culprit ? map.erase(keys, on.stream) : map.size(on.stream), cubby::invalid_argument,
                "differ in their call");
    sharded_map<Space> other(transport, 0, options, on.stream);
    CHECK_ERROR((culprit ? other : map).erase(keys, on.stream), cubby::invalid_argument,
                "differ in");
    options.round_bytes += culprit ? 1200 : 0;
    CHECK_ERROR(sharded_map<Space>(transport, 0, options, on.stream), cubby::invalid_argument,
                "differ in their call, map, types or options");
  }
  CHECK(map.size(on.stream) == 100);

  // Fails each of one rank's allocations in turn. The ranks stay in step only if all of them throw.
  const auto count_failures = [&](const auto& operation) {
    for (std::size_t failures = 0;; ++failures) {
      if (culprit) plan = {shortage::one_block, failures};
      try {
        operation();
        plan = {};
        return failures;
      } catch (const cubby::out_of_memory& failure) {
        plan = {};
        CHECK_THAT(failure.what(), Catch::Matchers::EndsWith(blame));
        auto out = on.filled(100, u32{0});
        map.lookup(old_keys, out, 0, on.stream);
        CHECK(on.get(out) == sequence<u32>(100));
      }
    }
  };
  CHECK(count_failures([&] { map.insert(keys, values, on.stream); }) > 5);
  CHECK(map.size(on.stream) == 100 + 5000U * map.ranks());
  CHECK(count_failures([&] { map.lookup(keys, values, 0, on.stream); }) > 5);
  CHECK(same(on.get(values), std::vector<u32>(5000, 1)));
  CHECK(count_failures([&] { map.erase(keys, on.stream); }) > 5);
  CHECK(map.size(on.stream) == 100);

#ifdef __CUDACC__
  if constexpr (cubby::detail::is_device<Space>) {
    const auto refused = [&] {
      CHECK_ERROR(map.erase(keys, on.stream), cubby::capture_error, blame);
    };
    culprit ? static_cast<void>(graph(on.stream, refused)) : refused();
  }
#endif
}

template <class Space>
void check_sharded_map(const context<Space>& on, const cubby::exchange_ptr& transport) {
  check_random_operations(on, transport, 1 << 28);
  check_random_operations(on, transport, 9000);
  check_skew_stays_bounded(on, transport);
  check_failures_reach_every_rank(on, transport);
}

}  // namespace test
