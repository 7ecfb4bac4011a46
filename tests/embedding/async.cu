#ifdef __CUDACC__
#include "embedding/helpers.cuh"
#include "support/streams.cuh"

using namespace test;

namespace {

using gpu_store = float_store<device_space>;
constexpr std::size_t narrow = 8;

struct fixture {
  explicit fixture(miss_route route) {
    force_route(store, route);
    store.insert(keys, rows_for(keys, narrow), on.stream);
    store.lookup_async(queries, out, hits, on.stream);
    on.wait();
  }

  gpu on;
  std::vector<i64> keys = sequence<i64>(3000);
  gpu_store store{store_options<gpu_store>(narrow, 256, 3000), on.stream};
  cubby::buffer<i64> queries = on.put(keys);
  cubby::buffer<float> out = on.filled(keys.size() * narrow, 0.0F);
  cubby::buffer<cubby::embedding_hits> hits = on.filled<cubby::embedding_hits>(1);
};

}  // namespace

TEST_CASE("lookups keep the stream discipline", "[heavy]") {
  const gpu on = on_each_stream();
  gpu_store store(store_options<gpu_store>(narrow, 256, 3000), on.stream);
  force_route(store, GENERATE(miss_route::in_place, miss_route::gathered, miss_route::binned));
  const auto all = sequence<i64>(3000);
  store.insert(all, rows_for(all, narrow), on.stream);
  auto keys = on.filled<i64>(500);
  auto out = on.filled(500 * narrow, 0.0F);
  auto found = on.filled<u8>(500);
  auto hits = on.filled<cubby::embedding_hits>(1);
  const auto each = cubby::bags::fixed(1);
  const auto check = [&](const char* name, const std::function<void()>& queue) {
    check_async(
        on, name, [&](int round) { count_from(on, 400 * round, keys); }, queue,
        [&](int round) {
          return equal(on.get(out), rows_for(sequence<i64>(500, 400 * round), narrow));
        });
  };

  check("lookup", [&] { store.lookup_async(keys, out, on.stream); });
  check("lookup, mask", [&] { store.lookup_async(keys, out, found, on.stream); });
  check("lookup, both", [&] { store.lookup_async(keys, out, found, hits, on.stream); });
  check("pooled", [&] { store.lookup_pooled_async(keys, each, out, on.stream); });
  check("pooled, hits", [&] { store.lookup_pooled_async(keys, each, out, hits, on.stream); });
  check("pooled, both",
        [&] { store.lookup_pooled_async(keys, each, out, found, hits, on.stream); });
}

TEST_CASE("steps keep the stream discipline", "[heavy]") {
  const gpu on = on_each_stream();
  auto options = store_options<gpu_store>(1, GENERATE(256, 4096));
  options.initializer = cubby::embedding_initializer::uniform(0, 0);
  gpu_store store(options, on.stream);
  auto keys = on.filled<i64>(500);
  auto out = on.filled(500, 0.0F);
  auto rate = on.filled(1, 0.0F);
  const auto ones = on.filled(500, 1.0F);
  const auto offsets = on.put(sequence<int>(501));
  cubby::embedding_gradients<i64> summed;
  int first = 0;
  const auto check = [&](const char* name, const std::function<void()>& step,
                         capture rule = capture::allowed) {
    first += 2000;
    check_async(
        on, name,
        [&](int round) {
          count_from(on, first + 500 * round, keys);
          count_from(on, round + 1, rate);
        },
        [&] {
          step();
          store.prefetch_async(keys, on.stream);
          store.lookup_async(keys, out, on.stream);
        },
        [&](int round) {
          return equal(on.get(out), std::vector(500, -1.0F - static_cast<float>(round)));
        },
        rule);
    store.flush(on.stream);
  };
  check("unpooled", [&] { store.apply_gradients_async(keys, ones, rate, on.stream); });
  check("pooled", [&] {
    store.apply_gradients_async(keys, cubby::bags::ragged(offsets).max(), ones, rate, on.stream);
  });
  check(
      "summed",
      [&] {
        summed.clear();
        store.sum_gradients_async(keys, ones, summed, on.stream);
        summed.view().scale_async(rate, on.stream);
        store.apply_gradients_async(summed, 1, on.stream);
      },
      capture::refused);
  auto own_keys = on.filled<i64>(1000);
  auto own_tables = on.filled<std::uint16_t>(1000);
  auto own_rows = on.filled(4000, 0.0F);
  const auto half = [&](std::size_t first) {
    return cubby::embedding_gradients_view<i64>(own_keys.view().subspan(first, 500),
                                                own_tables.view().subspan(first, 500),
                                                own_rows.view().subspan(4 * first, 2000));
  };
  check("a view of sums", [&] {
    store.sum_gradients_async(keys, ones, half(0), on.stream);
    half(500).merge_async(half(0), on.stream);
    half(500).scale_async(1000, on.stream);
    half(500).clamp_async(rate, on.stream);
    store.apply_gradients_async(half(500), 1, on.stream);
  });
}

TEST_CASE("a graph cannot keep summed gradients, whose memory the next sum replaces") {
  const gpu on;
  gpu_store store(store_options<gpu_store>(1, 64), on.stream);
  cubby::embedding_gradients<i64> summed;
  auto norm = on.filled(1, 0.0F);
  const graph refused(on.stream, [&] {
    CHECK_THROWS_AS(summed.view().scale_async(2, on.stream), cubby::capture_error);
    CHECK_THROWS_AS(summed.view().norm_async(norm, on.stream), cubby::capture_error);
    CHECK_THROWS_AS(store.apply_gradients_async(summed, 1, on.stream), cubby::capture_error);
  });
}

TEST_CASE("a step that may wait for room does not, while the device has plenty", "[gate]") {
  if (is_brief()) SKIP("sanitizers run one kernel at a time");
  const gpu on;
  auto options = store_options<gpu_store>(1, 4096);
  options.initializer = cubby::embedding_initializer::uniform(0, 0);
  options.waits_for_room = true;
  gpu_store store(options, on.stream);
  const auto keys = on.put(sequence<i64>(100));
  const auto ones = on.filled(100, 1.0F);
  store.apply_gradients_async(keys, ones, 1, on.stream);  // This loads the kernels.
  on.wait();
  gate held(on.stream);
  for (int i = 0; i < 5; ++i) store.apply_gradients_async(keys, ones, 1, on.stream);
  CHECK(held.holding());
  held.open();
  CHECK(look_up(on, store, {99}).rows[0] == -6);
}

TEST_CASE("steps on different streams take turns", "[gate]") {
  if (is_brief()) SKIP("sanitizers run one kernel at a time");
  const gpu on[2];
  auto options = store_options<gpu_store>(1, 64);
  options.optimizer = cubby::embedding_optimizer::adagrad(0);
  options.initializer = cubby::embedding_initializer::uniform(0, 0);
  gpu_store store(options, on[0].stream);
  const auto key = on[0].put<i64>({1});
  const std::array gradients{on[0].put({3.0F}), on[0].put({4.0F})};
  for (const gpu& each : on) {  // This loads the kernels, and warms the pools.
    store.apply_gradients_async(key, gradients[0], 1, each.stream);
    store.clear(each.stream);
  }
  gate held(on[0].stream);
  for (int i = 0; i < 2; ++i) store.apply_gradients_async(key, gradients[i], 5, on[i].stream);
  CHECK(held.holding());
  held.open();
  CHECK(store.steps() == 4);
  CHECK(look_up(on[1], store, {1}).rows[0] == -9);
}

TEST_CASE("a captured step crosses from the device to the host, and survives growth") {
  const gpu on;
  auto options = store_options<gpu_store>(1, 1000);
  options.initializer = cubby::embedding_initializer::uniform(0, 0);
  options.reserve_bytes = 16 * 700;
  gpu_store store(options, on.stream);
  auto keys = on.filled<i64>(600);
  auto out = on.filled(300, 0.0F);
  const auto ones = on.filled(300, 1.0F);
  const graph step(on.stream, [&] {
    store.lookup_pooled_async(keys, cubby::bags::fixed(2), out, on.stream);
    store.apply_gradients_async(keys, cubby::bags::fixed(2), ones, 1, on.stream);
  });
  for (int round = 0; round < 30; ++round) {
    count_from(on, 300 * round, keys);
    step.replay();
    store.flush(on.stream);
  }
  std::vector expected(9300, -2.0F);
  std::fill_n(expected.begin(), 300, -1);
  std::fill_n(expected.rbegin(), 300, -1);
  CHECK(store.size() == 9300);
  CHECK(same(look_up(on, store, sequence<i64>(9300)).rows, expected));
}

TEST_CASE("a lookup on a stream that is held up does not hold up a writer", "[gate]") {
  if (is_brief()) SKIP("sanitizers run one kernel at a time");
  fixture f(GENERATE(miss_route::in_place, miss_route::gathered, miss_route::binned));
  const gpu other;
  f.store.update(f.keys, rows_for(f.keys, narrow), other.stream);  // This loads the kernels.
  const std::size_t staging = f.store.memory().staging_bytes;
  gate held(f.on.stream);
  for (int i = 0; i < 5; ++i) f.store.lookup_async(f.queries, f.out, f.hits, f.on.stream);
  f.store.update(f.keys, rows_for(f.keys, narrow, 1), other.stream);
  CHECK(held.holding());
  CHECK(f.store.memory().staging_bytes == staging);
  held.open();
  CHECK(same(f.on.get(f.out), rows_for(f.keys, narrow, 1)));
  CHECK(f.on.get(f.hits)[0].keys() == f.keys.size());
}

TEST_CASE("a captured lookup follows new keys, writes and growth") {
  fixture f(GENERATE(miss_route::in_place, miss_route::gathered, miss_route::binned));
  auto found = f.on.filled<u8>(f.keys.size());
  auto sum = f.on.filled(narrow, 0.0F);
  const graph lookups(f.on.stream, [&] {
    f.store.lookup_async(f.queries, f.out, found, f.hits, f.on.stream);
    f.store.lookup_pooled_async(f.queries.view().subspan(0, 1), cubby::bags::fixed(1), sum,
                                f.on.stream);
    CHECK_THROWS_AS(f.store.lookup(f.queries, f.out, f.on.stream), cubby::capture_error);
    CHECK_THROWS_AS(f.store.erase(f.queries, f.on.stream), cubby::capture_error);
  });

  for (int version = 1; version <= 3; ++version) {
    const auto grown = sequence<i64>(20'000 * version);
    f.store.insert(grown, rows_for(grown, narrow, version), f.on.stream);
    const auto keys = sequence<i64>(f.keys.size(), 15'000 * version);
    cubby::copy(keys, f.queries, f.on.stream);
    lookups.replay();
    CHECK(same(f.on.get(f.out), rows_for(keys, narrow, version)));
    CHECK(f.on.get(sum) == rows_for<i64>({keys[0]}, narrow, version));
    CHECK(same(f.on.get(found), std::vector<u8>(keys.size(), 1)));
    CHECK(f.on.get(f.hits)[0].keys() == keys.size());
  }
}

TEST_CASE("bad offsets in a replayed graph are thrown by the next plain call") {
  fixture f(miss_route::automatic);
  auto offsets = f.on.put({0, 1000, 3000});
  auto sums = f.on.filled(2 * narrow, 0.0F);
  const graph pooling(f.on.stream, [&] {
    f.store.lookup_pooled_async(f.queries, cubby::bags::ragged(offsets), sums, f.on.stream);
  });
  for (int round = 0; round < 2; ++round) {
    cubby::copy(std::vector{0, 1000, 3000}, offsets, f.on.stream);
    pooling.replay();
    f.store.lookup(f.queries, f.out, f.on.stream);
    cubby::copy(std::vector{0, 1000, 999}, offsets, f.on.stream);
    pooling.replay();
    pooling.replay();
    CHECK_ERROR(f.store.lookup(f.queries, f.out, f.on.stream), cubby::invalid_argument,
                "offsets of 2 bags");
  }
}

TEST_CASE("_async lookups take pinned memory, and refuse pageable memory") {
  const fixture f(miss_route::automatic);
  const auto keys = cubby::to_host(f.queries, f.on.stream);
  cubby::host_buffer<float> out(f.out.size(), cubby::pinned_resource(), f.on.stream);
  f.store.lookup_async(keys, out, f.on.stream);
  f.on.wait();
  CHECK(same(f.on.get(out), rows_for(f.keys, narrow)));
  CHECK_ERROR(f.store.lookup_async(f.keys, out, f.on.stream), cubby::invalid_argument, "pageable");

  auto options = store_options<gpu_store>(narrow, 64);
  options.host_resource = cubby::default_resource<host_space>();
  CHECK_ERROR(gpu_store(options, f.on.stream), cubby::invalid_argument, "host_resource");
}

TEST_CASE("a store may be destroyed with lookups queued on its stream") {
  fixture f(GENERATE(miss_route::in_place, miss_route::gathered, miss_route::binned));
  cubby::copy(std::vector<float>(f.out.size()), f.out, f.on.stream);
  gpu_store(std::move(f.store)).lookup_async(f.queries, f.out, f.on.stream);
  CHECK(same(f.on.get(f.out), rows_for(f.keys, narrow)));
}

TEST_CASE("set_stream rebinds a store") {
  check_set_stream([](const auto& resource, cudaStream_t stream) {
    return gpu_store(store_options<gpu_store>(narrow, 64, 100), resource, stream);
  });
}
#endif
