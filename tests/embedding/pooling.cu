#include "embedding/reference.cuh"

using namespace test;

TEST_IN_BOTH_SPACES("random bags pool in the order of their keys, however they are sliced") {
  const context<TestType> on;
  for (unsigned seed = 0; seed < (is_brief() ? 8 : 60); ++seed) {
    CAPTURE(seed);
    std::mt19937 random(seed);
    const std::size_t row_width = std::array{1, 13, 32}[seed % 3];
    auto options = store_options<float_store<TestType>>(row_width, 64);
    options.initializer = cubby::embedding_initializer::normal();
    float_store<TestType> store(options, on.stream);
    force_route(store, routes[seed / 3 % routes.size()]);
    cubby::detail::access::memory(store)->pooled_bytes =
        std::array{0, 37, 600, 1}[seed % 4] * row_width * sizeof(float);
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

TEST_IN_BOTH_SPACES("offsets of any kind keep a sliced _async lookup in bounds") {
  const context<TestType> on;
  float_store<TestType> store(store_options<float_store<TestType>>(1, 64), on.stream);
  cubby::detail::access::memory(store)->pooled_bytes = 300 * sizeof(float);
  store.insert(std::vector<i64>{1}, std::vector{1.0F}, on.stream);
  const auto pooled = [&](const std::vector<int>& offsets) {
    auto out = on.filled(offsets.size() - 1, NAN);
    store.lookup_pooled_async(on.filled(1000, i64{1}), cubby::bags::ragged(on.put(offsets)), out,
                              on.stream);
    return on.get(out);
  };
  CHECK(pooled({350, 700, 5000, 6000}) == std::vector<float>{350, 300, 0});
  CHECK(pooled({0, 10, 20}) == std::vector<float>{10, 10});
  CHECK(pooled({0, 10, 900, 5, -1, 400, 2})[0] == 10);
}
