// Steps that do not wait, and gradients that are summed before they are applied.
#include "embedding/reference.cuh"

using namespace test;

namespace {

template <class Space>
typename float_store<Space>::options step_options(std::size_t row_width, std::size_t device_rows) {
  auto options = store_options<float_store<Space>>(row_width, device_rows);
  options.optimizer = embedding_optimizer::adam(0.8, 0.95, 0.01F);
  options.initializer = cubby::embedding_initializer::uniform(1, 2, 7);
  options.reserve_bytes = 1 << 20;
  return options;
}

}  // namespace

HEAVY_TEST_IN_BOTH_SPACES(
    "_async steps that outgrow the device match a plain loop, beside exports") {
  const context<TestType> on;
  const context<TestType> ahead;
  for (unsigned seed = 0; seed < (is_brief() ? 2 : 6); ++seed) {
    CAPTURE(seed);
    std::mt19937 random(seed);
    const std::size_t row_width = std::array{16, 3, 100}[seed % 3];
    const auto options = step_options<TestType>(row_width, 400);
    float_store<TestType> store(options, on.stream);
    float_store<host_space> whole(step_options<host_space>(row_width, 1 << 13));
    plain_model model(row_width, options.optimizer, cubby::embedding_initializer::uniform(1, 2, 7));
    plain_tier copy;
    cubby::embedding_mark mark;
    for (int step = 0; step < (is_brief() ? 12 : 40); ++step) {
      auto keys = skewed_keys(random, 100 + random() % 500, 8);
      for (i64& key : keys) key += key > 5 ? step * 40 : 0;
      const auto grouping = plain_bags::random(random, keys.size());
      const auto gradients = random_floats(random, grouping.size() * row_width);
      const auto rows = look_up(context<host_space>{}, whole, keys).rows;
      REQUIRE(near(rows, model.rows(keys), 1e-4));
      auto pooled = on.filled(gradients.size(), 0.0F);
      store.prefetch_async(ahead.put(keys), ahead.stream);
      store.lookup_pooled_async(on.put(keys), placed(on, grouping), pooled, on.stream);
      store.apply_gradients_async(on.put(keys), placed(on, grouping), on.put(gradients), 0.001,
                                  on.stream);
      REQUIRE(same(on.get(pooled), grouping.pool(keys, rows, row_width)));
      whole.apply_gradients(keys, grouping.get(), gradients, 0.001);
      model.step(keys, grouping.spread(keys, rows, gradients, row_width), 0.001, grouping.padding);
      REQUIRE(std::pair(store.size(), store.steps()) == std::pair(whole.size(), whole.steps()));
      if (step % 4 == 3) store.flush(on.stream);
      if (step % 3 != 0) continue;
      mark = store.export_entries([&](const auto& chunk) { copy.take(chunk); }, {mark}, on.stream);
      REQUIRE(copy.entries == plain_tier::of(whole, nullptr).entries);
    }
    CHECK(store.size() > 400);
    ahead.wait();
  }
}

TEST_IN_BOTH_SPACES("an _async step that cannot be taken changes nothing, and is thrown once") {
  using cubby::invalid_argument;
  const context<TestType> on;
  auto options = step_options<TestType>(1, 8);
  options.reserve_bytes = 1;
  float_store<TestType> store(options, on.stream);
  const auto step = [&](auto& trained, i64 count, float rate) {
    trained.apply_gradients_async(on.put(sequence<i64>(count)), on.filled(count, 1.0F),
                                  on.put({rate}), on.stream);
  };
  step(store, 20, 1);
  const auto before = plain_tier::of(store, on.stream).entries;
  REQUIRE(before.size() == 20);

  step(store, 1000, 1);
  step(store, 1000, 1);
  CHECK_ERROR(store.flush(on.stream), cubby::capacity_error,
              "2 earlier _async steps were not taken");
  step(store, 20, NAN);
  CHECK_ERROR(look_up(on, store, {1}), invalid_argument, "learning rate");
  store.apply_gradients_async(on.template put<i64>({1, 2}),
                              cubby::bags::ragged(on.put({0, 3, 2})).mean(), on.filled(2, 1.0F), 1,
                              on.stream);
  CHECK_ERROR(store.erase(std::vector<i64>{1}, on.stream), invalid_argument, "offsets");
  CHECK(plain_tier::of(store, on.stream).entries == before);
  CHECK(store.steps() == 1);

  options.initializer.reset();
  float_store<TestType> fixed(options, on.stream);
  fixed.insert(std::vector<i64>{0}, std::vector{5.0F}, on.stream);
  step(fixed, 2, 1);
  CHECK_ERROR(fixed.flush(on.stream), invalid_argument, "keys with no row");
  CHECK(look_up(on, fixed, {0}).rows[0] == 5);
  options.max_rows = 10;
  float_store<TestType> limited(options, on.stream);
  CHECK_ERROR(step(limited, 1, 1), invalid_argument, "set waits_for_room");
}

TEST_IN_BOTH_SPACES("rows that are erased from the host give the device back to new ones") {
  const context<TestType> on;
  float_store<TestType> store(step_options<TestType>(2, 64), on.stream);
  for (int round = 0; round < 3; ++round) {
    const auto many = sequence<i64>(round == 0 ? 70 : 500, round * 1000);
    store.insert(many, rows_for(many, 2), on.stream);
    CHECK(look_up(on, store, many).hits.host != 0);
    round == 1 ? store.clear(on.stream) : static_cast<void>(store.erase(many, on.stream));
    const auto few = sequence<i64>(64, -100);
    store.insert(few, rows_for(few, 2), on.stream);
    const auto found = look_up(on, store, few);
    CHECK(found.hits.cache == 64);
    CHECK(same(found.rows, rows_for(few, 2)));
    store.erase(few, on.stream);
  }
}

TEST_IN_BOTH_SPACES("a table a little too large keeps most of its rows off the host") {
  const context<TestType> on;
  float_store<TestType> store(step_options<TestType>(100, 10'000), on.stream);
  const auto keys = sequence<i64>(10'200);
  for (i64 first = 0; first < 10'200; first += 200)
    store.insert(sequence<i64>(200, first), rows_for(sequence<i64>(200, first), 100), on.stream);
  CHECK(store.memory().host_bytes < 800 * 1200);
  const auto last = sequence<i64>(100, 10'100);
  for (int round = 0; round < 10; ++round) look_up(on, store, last);
  CHECK(look_up(on, store, last).hits.cache > 95);
  CHECK(same(look_up(on, store, keys).rows, rows_for(keys, 100)));
}

TEST_IN_BOTH_SPACES("a step by summed gradients gives the bits of a direct one") {
  const context<TestType> on;
  std::mt19937 random(1);
  float_store<TestType> store(step_options<TestType>(7, 64), on.stream);
  float_store<host_space> direct(step_options<host_space>(7, 64));
  for (int step = 0; step < 8; ++step) {
    const auto keys = skewed_keys(random, 700, 9);
    const auto grouping = plain_bags::random(random, keys.size());
    const auto gradients = random_floats(random, grouping.size() * 7);
    cubby::embedding_gradients<i64, TestType> summed;
    if (step % 2 == 0) {
      store.sum_gradients(keys, grouping.get(), gradients, summed, on.stream);
      CHECK(store.apply_gradients(summed, 0.1, on.stream) ==
            direct.apply_gradients(keys, grouping.get(), gradients, 0.1));
    } else {
      store.sum_gradients_async(on.put(keys), placed(on, grouping), on.put(gradients), summed,
                                on.stream);
      store.apply_gradients_async(summed, 0.1, on.stream);
      direct.apply_gradients(keys, grouping.get(), gradients, 0.1);
    }
    REQUIRE(plain_tier::of(store, on.stream).entries == plain_tier::of(direct, nullptr).entries);
  }
}

TEST_IN_BOTH_SPACES("summed gradients accumulate, and can be measured, scaled and exchanged") {
  const context<TestType> on;
  auto options = store_options<float_store<TestType>>(2, 64);
  options.initializer = cubby::embedding_initializer::uniform(0, 0);
  float_store<TestType> store(options, on.stream);
  cubby::embedding_gradients<i64, TestType> summed;
  CHECK(summed.view().norm(on.stream) == 0);
  store.sum_gradients_async(on.template put<i64>({5, -1, 5}),
                            on.template put<float>({1, 0, 4, 0, 1, 6}), summed, on.stream);
  CHECK(on.get(summed.tables()) == std::vector<std::uint16_t>{summed.unused, 0, 0});
  CHECK(on.get(summed.rows()) == std::vector<float>{0, 0, 0, 0, 4, 0, 0, 0, 2, 6, 0, 0});
  store.sum_gradients(std::vector<i64>{5}, std::vector<float>{1, 6}, summed, on.stream);
  CHECK(on.get(summed.keys()) == std::vector<i64>{-1, 5});
  CHECK(on.get(summed.rows()) == std::vector<float>{4, 0, 0, 0, 3, 12, 0, 0});
  auto norm = on.filled(1, 0.0F);
  summed.view().norm_async(norm, on.stream);
  summed.view().scale_async(norm, on.stream);
  summed.view().scale_async(2, on.stream);
  CHECK(summed.view().norm(on.stream) == 13 * 26);

  cubby::embedding_gradients<i64, TestType> gathered;
  for (int rank = 0; rank < 2; ++rank)
    gathered.add(summed.keys(), summed.tables(), summed.rows(), on.stream);
  CHECK(store.size() == 0);
  store.apply_gradients(gathered, 0.5, on.stream);
  CHECK(look_up(on, store, {5, -1}).rows == std::vector<float>{-78, -312, -104, 0});

  using cubby::invalid_argument;
  const auto table = on.template put<std::uint16_t>({3});
  CHECK_ERROR(gathered.add(on.template put<i64>({1}), table, on.filled(5, 0.0F), on.stream),
              invalid_argument, "rows has 5");
  gathered.add(on.template put<i64>({1}), table, on.filled(4, NAN), on.stream);
  CHECK(std::isnan(gathered.view().norm(on.stream)));
  CHECK_ERROR(store.apply_gradients(gathered, 1, on.stream), invalid_argument,
              "tables that the store does not have");
  float_store<TestType> wide(store_options<float_store<TestType>>(9, 8), on.stream);
  CHECK_ERROR(wide.apply_gradients(summed, 1, on.stream), invalid_argument, "rows of 4 floats");
  CHECK(store.steps() == 1);
}

TEST_IN_BOTH_SPACES("gradients can be summed, merged and clamped in the caller's memory") {
  using view = cubby::embedding_gradients_view<i64, TestType>;
  const context<TestType> on;
  auto options = store_options<float_store<TestType>>(2, 64);
  options.initializer = cubby::embedding_initializer::uniform(0, 0);
  float_store<TestType> store(options, on.stream);
  auto keys = on.template filled<i64>(12, 77);
  auto tables = on.template filled<std::uint16_t>(12, 0);
  auto rows = on.filled(12 * 4, NAN);
  const auto part = [&](std::size_t first, std::size_t count) {
    return view(keys.view().subspan(first, count), tables.view().subspan(first, count),
                rows.view().subspan(4 * first, 4 * count));
  };
  const auto first = on.template put<i64>({5, -1, 5});
  const auto gradients = on.template put<float>({1, 0, 4, 0, 1, 6});
  store.sum_gradients_async(first, gradients, part(0, 3), on.stream);
  store.sum_gradients(std::vector<i64>{5}, std::vector<float>{1, 6}, part(3, 3), on.stream);
  const view merged = part(6, 6);
  merged.merge_async(part(0, 6), on.stream);
  CHECK(merged.norm(on.stream) == 13);
  merged.scale_async(-2, on.stream);
  merged.clamp_async(on.put({7.0F}), on.stream);
  merged.clamp_async(HUGE_VAL, on.stream);
  store.apply_gradients_async(merged, 1, on.stream);
  CHECK(look_up(on, store, {5, -1}).rows == std::vector<float>{6, 7, 7, 0});
  CHECK(store.size() == 2);

  using cubby::invalid_argument;
  CHECK_ERROR(store.sum_gradients_async(first, gradients, part(0, 2), on.stream), invalid_argument,
              "the view has 2 entries, but 3");
  CHECK_ERROR(part(6, 5).merge_async(part(0, 6), on.stream), invalid_argument, "6 are needed");
  CHECK_ERROR(merged.clamp_async(-1, on.stream), invalid_argument, "limit");
  CHECK_ERROR(view(keys.view(), tables.view(), rows.view().subspan(0, 36)), invalid_argument,
              "no store's stride");
  CHECK_ERROR(
      view(keys.view().subspan(0, 1), tables.view().subspan(0, 1), rows.view().subspan(1, 4)),
      invalid_argument, "aligned");
}

TEST_IN_BOTH_SPACES("steps that wait for room need no reserve, and give the bits of plain ones") {
  const context<TestType> on;
  std::mt19937 random(3);
  auto options = step_options<TestType>(5, 1000);
  auto plain_options = step_options<host_space>(5, 1000);
  options.max_rows = plain_options.max_rows = GENERATE(0, 1500);
  options.waits_for_room = true;
  options.reserve_bytes = 1;
  float_store<TestType> store(options, on.stream);
  float_store<host_space> plain(plain_options);
  const std::size_t host_bytes = store.memory().host_bytes;
  for (int step = 0; step < 30; ++step) {
    auto keys = skewed_keys(random, 300, 9);
    for (i64& key : keys) key += key > 5 ? step * 200 : 0;
    const auto gradients = random_floats(random, keys.size() * 5);
    store.apply_gradients_async(on.put(keys), on.put(gradients), 0.1, on.stream);
    plain.apply_gradients(keys, gradients, 0.1);
    if (plain.size() <= 1000) CHECK(store.memory().host_bytes == host_bytes);
  }
  CHECK(store.size() == plain.size());
  CHECK(store.size() > 1000);
  CHECK(plain_tier::of(store, on.stream).entries == plain_tier::of(plain, nullptr).entries);
}

TEST_IN_BOTH_SPACES("a finite check refuses a whole step, unless only padding is bad") {
  using cubby::invalid_argument;
  const context<TestType> on;
  auto options = store_options<float_store<TestType>>(5, 64);
  options.initializer = cubby::embedding_initializer::uniform(0, 0);
  float_store<TestType> store(options, on.stream);
  store.set_optimizer(embedding_optimizer::sgd().with_finite_check());
  const std::vector<i64> keys{1, 2, 2};
  const auto ones = cubby::bags::fixed(1);
  std::vector<float> gradients(15, 1);
  const float bad = GENERATE(NAN, INFINITY, -INFINITY, 3e38F);
  gradients[9] = gradients[14] = bad;

  CHECK_ERROR(store.apply_gradients(keys, gradients, 1, on.stream), invalid_argument, "not finite");
  cubby::embedding_gradients<i64, TestType> summed;
  store.sum_gradients(keys, gradients, summed, on.stream);
  CHECK_ERROR(store.apply_gradients(summed, 1, on.stream), invalid_argument, "not finite");
  store.apply_gradients_async(on.put(keys), ones, on.put(gradients), 1, on.stream);
  store.apply_gradients_async(on.put(keys), ones.weighted(on.put({1.0F, bad * 2, 1.0F})),
                              on.filled(15, 1.0F), 1, on.stream);
  on.wait();
  CHECK_ERROR(store.throw_deferred_errors(), invalid_argument, "2 earlier _async steps");
  CHECK(std::pair(store.size(), store.steps()) == std::pair<std::size_t, std::uint64_t>(0, 0));

  store.apply_gradients(keys, ones.padding(2), gradients, 1, on.stream);
  CHECK(look_up(on, store, {1}).rows == std::vector<float>(5, -1));
}

TEST_IN_BOTH_SPACES("an optimiser's numbers can change between steps, and its rule cannot") {
  const context<TestType> on;
  auto options = store_options<float_store<TestType>>(1, 64);
  options.optimizer = embedding_optimizer::adagrad(0);
  options.initializer = cubby::embedding_initializer::uniform(0, 0);
  float_store<TestType> store(options, on.stream);
  store.apply_gradients(std::vector<i64>{1}, std::vector{3.0F}, 1, on.stream);
  store.set_optimizer(embedding_optimizer::adagrad(/*epsilon=*/3));
  CHECK_ERROR(store.set_optimizer(embedding_optimizer::adam()), cubby::invalid_argument, "rule");
  CHECK_ERROR(store.set_optimizer(embedding_optimizer::adagrad(-1)), cubby::invalid_argument,
              "epsilon");
  store.apply_gradients(std::vector<i64>{1}, std::vector{4.0F}, 1, on.stream);
  CHECK(look_up(on, store, {1}).rows[0] == -1.5);
}
