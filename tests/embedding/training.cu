#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include "embedding/reference.cuh"

using namespace test;

namespace {

/// Large epsilons keep a gradient that nearly cancels from magnifying rounding.
const std::array optimizers{embedding_optimizer::sgd(), embedding_optimizer::adagrad(0.01F, 0.1F),
                            embedding_optimizer::rowwise_adagrad(0.01F),
                            embedding_optimizer::adam(0.8, 0.95, 0.01F)};

/// Each of those, then with weight decay, and then with decoupled weight decay.
embedding_optimizer optimizer_for(unsigned seed) {
  const embedding_optimizer plain = optimizers[seed % 4];
  return std::array{plain, plain.with_weight_decay(0.5F),
                    plain.with_decoupled_weight_decay(3)}[seed / 4 % 3];
}

template <class Space>
typename float_store<Space>::options training_options(std::size_t row_width, std::size_t cache_rows,
                                                      const embedding_optimizer& optimizer) {
  auto options = store_options<float_store<Space>>(row_width, cache_rows);
  options.optimizer = optimizer;
  options.initializer = cubby::embedding_initializer::uniform(1, 2, 7);
  return options;
}

}  // namespace

TEST_IN_BOTH_SPACES(
    "each optimizer matches a plain loop through evictions, with the same bits in any tier") {
  const context<TestType> on;
  for (unsigned seed = 0; seed < (is_brief() ? 4 : 12); ++seed) {
    CAPTURE(seed);
    std::mt19937 random(seed);
    const std::size_t row_width = std::array{5, 36, 1, 132, 16}[seed % 5];
    auto options = training_options<TestType>(row_width, 64, optimizer_for(seed));
    plain_model model(row_width, options.optimizer,
                      options.initializer.value_or(cubby::embedding_initializer{}));
    plain_tier further;
    further.back(options, 700);
    options.expected_rows = seed % 2 == 0 ? 700 : 0;
    float_store<TestType> store(options, on.stream);
    force_route(store, routes[seed / 2 % routes.size()]);
    float_store<host_space> uncached(training_options<host_space>(row_width, 8, options.optimizer));
    uncached.set_promotion(false);

    std::uint64_t cache_hits = 0;
    for (int step = 0; step < (is_brief() ? 6 : 30); ++step) {
      auto keys = skewed_keys(random, random() % 900, 12);
      for (i64& key : keys) key += key > 5 ? step / 10 * 100 : 0;
      const auto found = look_up(on, store, keys);
      cache_hits += found.hits.cache;
      REQUIRE(near(found.rows, model.rows(keys), 1e-4));
      REQUIRE(same(found.rows, look_up(context<host_space>{}, uncached, keys).rows));
      if (step % 3 == 0) {
        const auto gradients = random_floats(random, keys.size() * row_width);
        store.apply_gradients(on.put(keys), on.put(gradients), 0.002, on.stream);
        uncached.apply_gradients(keys, gradients, 0.002);
        model.step(keys, {gradients.begin(), gradients.end()}, 0.002);
      } else {
        const auto grouping = plain_bags::random(random, keys.size());
        const auto gradients = random_floats(random, grouping.size() * row_width);
        store.apply_gradients(keys, grouping.get(), gradients, 0.001, on.stream);
        uncached.apply_gradients(keys, grouping.get(), gradients, 0.001);
        model.step(keys, grouping.spread(keys, found.rows, gradients, row_width), 0.001,
                   grouping.padding);
      }
      REQUIRE(store.size() <= 700);
    }
    CHECK(cache_hits > 0);
    CHECK((is_brief() || !further.entries.empty()));
    CHECK(plain_tier::of(store, on.stream).entries == plain_tier::of(uncached, nullptr).entries);
  }
}

TEST_IN_BOTH_SPACES("other writes see a trained row in the cache, and keep its state") {
  const context<TestType> on;
  auto options = store_options<float_store<TestType>>(1, 64);
  options.optimizer = embedding_optimizer::adagrad(0);
  options.skip_unknown_keys = true;
  float_store<TestType> store(options, on.stream);
  const std::vector<i64> keys{1, 2, 3, 4};
  const auto one = [](i64 key) { return std::vector{key}; };
  store.insert(keys, std::vector(4, 10.0F), on.stream);
  store.prefetch(keys, on.stream);
  CHECK(store.apply_gradients(std::vector<i64>{1, 2, 3, 4, 9}, std::vector(5, 3.0F), 2,
                              on.stream) == 0);
  store.accumulate(one(1), std::vector{100.0F}, on.stream);
  store.insert(one(2), std::vector{50.0F}, on.stream);
  store.erase(one(3), on.stream);
  CHECK(look_up(on, store, keys).rows == std::vector<float>{108, 50, 0, 8});
  CHECK(sorted(on.get(store.retrieve_all().rows)) == std::vector<float>{8, 50, 108});

  store.insert(one(3), std::vector{10.0F}, on.stream);
  store.apply_gradients(keys, std::vector(4, 4.0F), 5, on.stream);
  CHECK(look_up(on, store, keys).rows == std::vector<float>{104, 46, 5, 4});
  store.clear(on.stream);
  CHECK(look_up(on, store, keys).hits.missing == 4);
  CHECK(store.steps() == 2);
}

TEST_IN_BOTH_SPACES("a step on a key that has no row throws, and changes nothing") {
  const context<TestType> on;
  float_store<TestType> store(store_options<float_store<TestType>>(1, 64), on.stream);
  const std::vector<i64> keys{1, 2, 9, 9};
  const std::vector ones(4, 1.0F);
  store.insert(std::vector<i64>{1, 2}, std::vector{5.0F, 6.0F}, on.stream);
  store.prefetch(std::vector<i64>{1}, on.stream);
  CHECK_ERROR(store.apply_gradients(keys, ones, 1, on.stream), cubby::invalid_argument,
              "no row for 1 of the keys");
  CHECK(store.steps() == 0);
  store.apply_gradients(keys, cubby::bags::fixed(1).padding(9), ones, 1, on.stream);
  CHECK(look_up(on, store, keys).rows == std::vector<float>{4, 5, 0, 0});
}

HEAVY_TEST_IN_BOTH_SPACES("a cache full of trained rows follows a shift in popularity") {
  const context<TestType> on;
  float_store<TestType> store(training_options<TestType>(1, 256, optimizers[1]), on.stream);
  const auto share_after = [&](const std::vector<i64>& keys, bool trains) {
    for (int step = 0; step < 40; ++step) {
      look_up(on, store, keys);
      if (trains) store.apply_gradients(keys, std::vector(keys.size(), 1.0F), 0.1, on.stream);
    }
    return look_up(on, store, keys).hits.share(embedding_tier::cache);
  };
  CHECK(share_after(sequence<i64>(600), true) > 0.35);
  CHECK(share_after(sequence<i64>(100, 1000), true) > 0.8);
  share_after(sequence<i64>(600), true);
  store.flush(on.stream);
  CHECK(share_after(sequence<i64>(100, 1000), false) > 0.8);
}

HEAVY_TEST_IN_BOTH_SPACES(
    "a hot key's gradients sum to the same bits whatever the other keys are") {
  const context<TestType> on;
  std::mt19937 random(1);
  const std::size_t count = GENERATE(32, 33, 1024, 1025, 40'000);
  const auto own = random_floats(random, count * 5);
  std::vector<double> expected(5);
  for (std::size_t i = 0; i < own.size(); ++i) expected[i % 5] += 2.0 + own[i];
  const auto summed_among = [&](const auto& where, auto space, std::size_t others) {
    std::vector<i64> keys;
    std::vector<float> gradients;
    for (std::size_t i = 0; i < count; ++i) {
      for (const i64 other : skewed_keys(random, i % 7 == 0 ? others : 0, 6)) keys.push_back(other);
      gradients.resize(keys.size() * 5, 1);
      keys.push_back(-7);
      for (int j = 0; j < 5; ++j) gradients.push_back(2 + own[5 * i + j]);
    }
    auto options = training_options<decltype(space)>(5, 64, optimizers[0]);
    options.initializer = cubby::embedding_initializer::uniform(0, 0);
    float_store<decltype(space)> store(options, where.stream);
    store.apply_gradients(keys, gradients, 1, where.stream);
    return mapped(look_up(where, store, {-7}).rows, std::negate<>());
  };
  const auto alone = summed_among(context<host_space>{}, host_space{}, 0);
  CHECK(near(alone, expected, 1e-6));
  CHECK(summed_among(on, TestType{}, 9) == alone);
}

TEST_IN_BOTH_SPACES("stochastic rounding keeps small updates, with the same bits in both spaces") {
  const auto check = [](auto type, float gap) {
    using T = decltype(type);
    const auto trained = [&](auto space, const embedding_optimizer& optimizer) {
      using store_type = cubby::embedding_store<int, T, decltype(space)>;
      const context<decltype(space)> on;
      auto options = store_options<store_type>(50, 16);
      options.optimizer = optimizer;
      store_type store(options, on.stream);
      const auto keys = sequence<int>(40, -20);
      std::vector<T> rows(2000, static_cast<T>(-1.5F));
      store.insert(keys, rows, on.stream);
      for (int step = 0; step < 10; ++step)
        store.apply_gradients(keys, std::vector(2000, static_cast<T>(-1.0F)), gap / 10, on.stream);
      store.lookup(keys, rows, on.stream);
      return mapped(rows, [&](T value) { return (static_cast<float>(value) + 1.5F) / gap; });
    };
    const auto sgd = embedding_optimizer::sgd();
    CHECK(trained(TestType{}, sgd) == std::vector<float>(2000));
    const auto moved = trained(TestType{}, sgd.with_stochastic_rounding(1));
    CHECK(moved == trained(host_space{}, sgd.with_stochastic_rounding(1)));
    CHECK(moved != trained(host_space{}, sgd.with_stochastic_rounding(2)));
    // Each has moved by a binomial number of gaps, with 10 trials of 0.1.
    CHECK(std::abs(std::accumulate(moved.begin(), moved.end(), 0.0) / 2000 - 1) < 0.08);
    CHECK(std::abs(std::count(moved.begin(), moved.end(), 0.0F) / 2000.0 - 0.349) < 0.04);
  };
  check(__half{}, 0x1p-10F);
  check(__nv_bfloat16{}, 0x1p-7F);
}

TEST_IN_BOTH_SPACES("half rows with an odd width train, from strided gradients") {
  using store_type = cubby::embedding_store<int, __half, TestType>;
  const context<TestType> on;
  auto options = store_options<store_type>(3, 64);
  options.optimizer = embedding_optimizer::adam();
  store_type store(options, on.stream);
  const std::vector keys{-5, 7};
  store.lookup(keys, std::vector<__half>(6), cubby::create_missing, on.stream);
  store.prefetch(std::vector{7}, on.stream);
  const auto gradients = on.put(std::vector<__half>{1, -2, 4, 99, 8, 1, -1, 99});
  store.apply_gradients(keys, cubby::strided_rows(gradients.data(), 2, 3, 4), 0.5, on.stream);
  CHECK(same(look_up(on, store, keys).rows, {-0.5, 0.5, -0.5, -0.5, -0.5, 0.5}));
}

TEST_IN_BOTH_SPACES("a lookup can create rows, which depend on the key alone") {
  const context<TestType> on;
  const auto options = training_options<TestType>(2, 64, optimizers[0]);
  const cubby::embedding_initializer draw =
      options.initializer.value_or(cubby::embedding_initializer{});
  float_store<TestType> store(options, on.stream);
  const std::vector<i64> keys{8, -1, 8};
  const std::vector expected{draw(8, 0),  draw(8, 1), draw(-1, 0),
                             draw(-1, 1), draw(8, 0), draw(8, 1)};
  auto out = on.filled(6, 0.0F);
  store.lookup_async(on.put(keys), out, on.stream);
  CHECK(on.get(out) == expected);
  CHECK(store.size() == 0);

  CHECK(store
            .lookup_pooled(keys, cubby::bags::fixed(1).padding(-1), out, cubby::create_missing,
                           on.stream)
            .missing == 3);
  CHECK(store.size() == 1);
  CHECK(store.lookup(keys, out, cubby::create_missing, on.stream).missing == 1);
  CHECK(on.get(out) == expected);
  const auto stored = look_up(on, store, keys);
  CHECK(stored.hits.missing == 0);
  CHECK(stored.rows == expected);
}

TEST_CASE("an initializer has its distribution, and the numbers that it has always had") {
  const auto normal = cubby::embedding_initializer::normal(3, 2, 1);
  const auto uniform = cubby::embedding_initializer::uniform(-1, 3, 1);
  constexpr int count = 100'000;
  std::vector<float> normals;
  std::vector<float> uniforms;
  for (int i = 0; i < count; ++i) {
    normals.push_back(normal(i / 10, i % 10));
    uniforms.push_back(uniform(i / 10, i % 10));
  }
  // Kolmogorov and Smirnov's test, at a level of 0.1%.
  const auto distance = [](const std::vector<float>& drawn, const auto& cumulative) {
    double worst = 0;
    double rank = 0;
    for (const float x : sorted(drawn))
      worst = std::max(worst, std::abs(cumulative(x) - ++rank / count));
    return worst * std::sqrt(count);
  };
  CHECK(distance(normals, [](double x) { return std::erfc((3 - x) / 2 / std::sqrt(2)) / 2; }) <
        1.95);
  CHECK(distance(uniforms, [](double x) { return (x + 1) / 4; }) < 1.95);
  CHECK(std::vector{normals[0], normals[11], uniforms[0]} ==
        std::vector{-0.784551144F, 2.612053633F, -0.356329679F});
  CHECK(normal(0, 0) != cubby::embedding_initializer::normal(3, 2, 2)(0, 0));
}

TEST_IN_BOTH_SPACES("a step with a wrong argument changes nothing") {
  using cubby::invalid_argument;
  const context<TestType> on;
  auto options = training_options<TestType>(2, 64, optimizers[3]);
  float_store<TestType> store(options, on.stream);
  const std::vector<i64> keys{1, 2};
  const std::vector<float> four(4, 1);
  for (const double rate : {double{NAN}, double{INFINITY}, 1e300, -1.0})
    CHECK_ERROR(store.apply_gradients(keys, four, rate, on.stream), invalid_argument,
                "learning rate must be finite");
  CHECK_ERROR(store.apply_gradients(keys, std::vector<float>(3), 1, on.stream), invalid_argument,
              "gradients has 3 elements");
  CHECK_ERROR(store.apply_gradients(keys, cubby::bags::fixed(2), four, 1, on.stream),
              invalid_argument, "but 1 rows of width 2");
  CHECK_ERROR(
      store.apply_gradients(keys, cubby::bags::ragged(std::vector{0, 3, 2}), four, 1, on.stream),
      invalid_argument, "offsets of bag 0");
  CHECK_ERROR(
      store.apply_gradients(keys, cubby::bags::fixed(1).max().weighted(std::vector<float>(2)), four,
                            1, on.stream),
      invalid_argument, "takes no weights");
  CHECK(store.size() + store.steps() == 0);

  const auto refused = [&](const auto& change, const char* why) {
    auto changed = options;
    change(changed);
    CHECK_ERROR(float_store<TestType>(changed, on.stream), invalid_argument, why);
  };
  refused([](auto& o) { o.optimizer.beta2 = 1; }, "betas");
  refused([](auto& o) { o.optimizer.weight_decay = -1; }, "weight decay");
  refused([](auto& o) { o.optimizer.epsilon = NAN; }, "epsilon");
  refused([](auto& o) { o.initializer = cubby::embedding_initializer::uniform(1, 0); },
          "initializer");
  refused([](auto& o) { o.default_row = {1, 2}; }, "only one");
  refused([](auto& o) { o.max_rows = (o.expected_rows = 10) - 1; }, "max_rows is only 9");
}
