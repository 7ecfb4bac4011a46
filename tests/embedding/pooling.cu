#include "embedding/reference.cuh"

using namespace test;

TEST_IN_BOTH_SPACES("random bags pool in the order of their keys") {
  const context<TestType> on;
  for (unsigned seed = 0; seed < (is_brief() ? 8 : 60); ++seed) {
    CAPTURE(seed);
    std::mt19937 random(seed);
    const std::size_t row_width = std::array{1, 13, 32, 100, 300}[seed % 5];
    auto options = store_options<float_store<TestType>>(row_width, 64);
    options.initializer = cubby::embedding_initializer::normal();
    float_store<TestType> store(options, on.stream);
    force_route(store, routes[seed / 3 % routes.size()]);
    store.insert(sequence<i64>(200), random_floats(random, 200 * row_width), on.stream);

    const auto keys = skewed_keys(random, random() % (seed % 4 == 3 ? 30 : 3000), 9);
    const auto grouping = plain_bags::random(random, keys.size());
    const auto each = look_up(on, store, keys);
    std::vector<float> pooled(grouping.size() * row_width, NAN);
    std::vector<u8> found(keys.size());
    CHECK(store.lookup_pooled(keys, grouping.get(), pooled, found, on.stream).missing ==
          each.hits.missing);
    CHECK(same(pooled, grouping.pool(keys, each.rows, row_width)));
    CHECK(static_cast<u64>(std::count(found.begin(), found.end(), 0)) == each.hits.missing);
  }
}

TEST_IN_BOTH_SPACES("a few long bags pool in the order of their keys") {
  const context<TestType> on;
  // The last case has more rows than the scratch holds.
  for (unsigned seed = 0; seed < (is_brief() ? 4 : 9); ++seed) {
    CAPTURE(seed);
    std::mt19937 random(seed);
    const std::size_t row_width = std::array{1, 13, 32, 6, 2100}[seed / 2];
    auto options = store_options<float_store<TestType>>(row_width, 64);
    if (seed % 3 != 0) options.initializer = cubby::embedding_initializer::normal();
    float_store<TestType> store(options, on.stream);
    force_route(store, routes[seed % routes.size()]);
    store.insert(sequence<i64>(200), random_floats(random, 200 * row_width), on.stream);

    const auto keys = skewed_keys(random, 17'000, 9);
    plain_bags grouping{seed % 4 < 2 ? plain_bags::mode::sum : plain_bags::mode::mean,
                        {0, 992, 992, 993, 17'000},
                        {},
                        {}};
    if (seed % 2 == 1) grouping.weights = random_floats(random, keys.size());
    const auto each = look_up(on, store, keys);
    std::vector<float> pooled(grouping.size() * row_width, NAN);
    std::vector<u8> found(keys.size());
    CHECK(store.lookup_pooled(keys, grouping.get(), pooled, found, on.stream).missing ==
          each.hits.missing);
    CHECK(same(pooled, grouping.pool(keys, each.rows, row_width)));
    CHECK(static_cast<u64>(std::count(found.begin(), found.end(), 0)) == each.hits.missing);

    auto out = on.filled(2 * row_width, 0.0F);
    store.lookup_pooled_async(on.put(keys), cubby::bags::ragged(on.put({0, 17'001, 17'000})), out,
                              on.stream);
    CHECK_ERROR(store.flush(on.stream), cubby::invalid_argument, "offsets of 2 bags");
  }
}

HEAVY_TEST_IN_BOTH_SPACES("rows of the greatest widths are pooled and trained") {
  const context<TestType> on;
  const std::size_t width = GENERATE(3001, 65'536);
  auto options = store_options<float_store<TestType>>(width, 8);
  options.optimizer = embedding_optimizer::rowwise_adagrad(0.01F);
  options.initializer = cubby::embedding_initializer::uniform(1, 2);
  plain_model model(width, options.optimizer, cubby::embedding_initializer::uniform(1, 2));
  float_store<TestType> store(options, on.stream);
  std::mt19937 random(1);
  for (int step = 0; step < 2; ++step) {
    const auto keys = skewed_keys(random, 45, 5);
    const auto grouping = plain_bags::random(random, keys.size());
    const auto rows = look_up(on, store, keys).rows;
    REQUIRE(near(rows, model.rows(keys), 1e-4));
    std::vector<float> pooled(grouping.size() * width);
    store.lookup_pooled(keys, grouping.get(), pooled, on.stream);
    REQUIRE(same(pooled, grouping.pool(keys, rows, width)));
    store.apply_gradients(keys, grouping.get(), pooled, 0.01, on.stream);
    model.step(keys, grouping.spread(keys, rows, pooled, width), 0.01, grouping.padding);
  }
}

TEST_IN_BOTH_SPACES("max pooling keeps a NaN, in a short bag and in a long one") {
  const context<TestType> on;
  float_store<TestType> store(store_options<float_store<TestType>>(2, 64), on.stream);
  store.insert(std::vector<i64>{1, 2}, std::vector<float>{-5, -3, NAN, -4}, on.stream);
  std::vector<i64> keys(GENERATE(3, 1000), 1);
  keys[1] = 2;
  std::vector<float> out(2);
  store.lookup_pooled(keys, cubby::bags::fixed(keys.size()).max(), out, on.stream);
  CHECK(std::isnan(out[0]));
  CHECK(out[1] == -3);
}

HEAVY_TEST_IN_BOTH_SPACES("pooling a large batch takes no scratch for each key's row") {
  const context<TestType> on;
  const auto resource = watch<TestType>();
  float_store<TestType> store(store_options<float_store<TestType>>(1024, 64), resource, on.stream);
  store.insert(std::vector<i64>{1}, std::vector(1024, 1.0F), on.stream);
  constexpr std::size_t count = 40'000;
  auto out = on.filled(1024, 0.0F);
  store.lookup_pooled(on.filled(count, i64{1}), cubby::bags::fixed(count), out, on.stream);
  CHECK(on.get(out) == std::vector<float>(1024, count));
  CHECK(resource->peak_bytes < 70 << 20);
}

TEST_IN_BOTH_SPACES("offsets of any kind keep an _async lookup in bounds") {
  const context<TestType> on;
  float_store<TestType> store(store_options<float_store<TestType>>(1, 64), on.stream);
  store.insert(std::vector<i64>{1}, std::vector{1.0F}, on.stream);
  const auto pooled = [&](const std::vector<int>& offsets) {
    auto out = on.filled(offsets.size() - 1, NAN);
    store.lookup_pooled_async(on.filled(1000, i64{1}), cubby::bags::ragged(on.put(offsets)), out,
                              on.stream);
    return on.get(out);
  };
  CHECK(pooled({350, 700, 5000, 6000}) == std::vector<float>(3));
  CHECK(pooled({0, 10, 20})[1] == 0);
  CHECK(pooled({0, 10, 900, 5, -1, 400, 2}).size() == 6);
  CHECK_ERROR(store.flush(on.stream), cubby::invalid_argument, "offsets of 8 bags");
}

TEST_IN_BOTH_SPACES("bad offsets of an _async lookup are thrown by the next plain call, once") {
  const context<TestType> on;
  float_store<TestType> store(store_options<float_store<TestType>>(1, 64), on.stream);
  const std::vector<i64> keys{1, 2};
  std::vector rows{1.0F, 2.0F};
  const std::vector<std::function<void()>> plain_calls{
      [&] { store.lookup(keys, rows, cubby::create_missing, on.stream); },
      [&] { store.lookup(keys, rows, on.stream); },
      [&] { store.lookup_pooled(keys, cubby::bags::fixed(1), rows, on.stream); },
      [&] { store.apply_gradients(keys, rows, 1, on.stream); },
      [&] { store.erase(keys, on.stream); },
      [&] { store.import_entries({1, {keys.data(), 2}, {rows.data(), 2}}, on.stream); },
      [&] { store.prefetch(keys, on.stream); },
      [&] { store.export_entries([](const auto&) {}, on.stream); },
      [&] {
        on.wait();
        static_cast<void>(store.retrieve_all());
      },
      [&] { store.clear(on.stream); },
      [&] { store.insert(keys, rows, on.stream); }};
  auto out = on.filled(3, 0.0F);
  const auto queue = [&](const std::vector<int>& offsets) {
    store.lookup_pooled_async(on.put(keys), cubby::bags::ragged(on.put(offsets)), out, on.stream);
  };
  for (std::size_t i = 0; i < plain_calls.size(); ++i) {
    CAPTURE(i);
    const auto before = std::pair(store.size(), store.steps());
    queue({0, 2, 1, 2});
    CHECK_ERROR(plain_calls[i](), cubby::invalid_argument, "offsets of 1 bags");
    CHECK(std::pair(store.size(), store.steps()) == before);
    queue({0, 0, 2, 2});
    plain_calls[i]();
  }
  CHECK_ERROR(store.lookup_pooled_async(on.put(keys), cubby::bags::ragged(on.put({0})),
                                        on.filled(0, 0.0F), on.stream),
              cubby::invalid_argument, "no bag for the 2 keys");
}

TEST_IN_BOTH_SPACES("a padding key that is too wide does not stand for another") {
  using store_type = cubby::embedding_store<int, float, TestType>;
  const context<TestType> on;
  store_type store(store_options<store_type>(1, 64), on.stream);
  const std::vector keys{-1, 5};
  store.insert(keys, std::vector{1.0F, 2.0F}, on.stream);
  const auto sum_without = [&](i64 padding) {
    std::vector<float> sum(1);
    store.lookup_pooled(keys, cubby::bags::fixed(2).padding(padding), sum, on.stream);
    return sum[0];
  };
  CHECK(sum_without(-1) == 2);
  CHECK_ERROR(sum_without((i64{1} << 32) + 5), cubby::invalid_argument, "padding key 4294967301");
}

TEST_IN_BOTH_SPACES(
    "bags keep a member of a temporary result, and may end before an _async call has run") {
  const context<TestType> on;
  float_store<TestType> store(store_options<float_store<TestType>>(1, 64), on.stream);
  store.insert(std::vector<i64>{1}, std::vector{3.0F}, on.stream);
  const auto& keys = store.retrieve_all().keys;
  const auto squared = cubby::bags::fixed(1).weighted(store.retrieve_all().rows);
  std::optional doubled = cubby::bags::ragged(on.put({0, 1})).weighted(on.put({2.0F}));
  store.insert(std::vector<i64>{2}, std::vector{4.0F}, on.stream);
  const auto reuser = store.retrieve_all();

  auto out = on.filled(1, 0.0F);
  store.lookup_pooled(keys, squared, out, on.stream);
  CHECK(on.get(out)[0] == 9);
  store.lookup_pooled_async(on.filled(1, i64{2}), *doubled, out, on.stream);
  doubled.reset();
  const auto other_reuser = on.filled(2, -1);
  CHECK(on.get(out)[0] == 8);
}
