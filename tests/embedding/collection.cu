#include "embedding/reference.cuh"

using namespace test;

namespace {

template <class Space>
using float_collection = cubby::embedding_collection<i64, float, Space>;
using cubby::embedding_pooling;

/// A batch, and each feature's own part of it.
struct feature_batch {
  feature_batch(std::mt19937& random, std::size_t features, std::size_t samples, bool has_weights,
                int shift) {
    all = {plain_bags::mode::sum, {0}, {}, -1};
    for (std::size_t feature = 0; feature < features; ++feature) {
      plain_bags& own = parts.emplace_back(plain_bags{plain_bags::mode::sum, {0}, {}, -1});
      for (std::size_t bag = 0; bag < samples; ++bag) {
        own.offsets.push_back(
            own.offsets.back() +
            static_cast<int>(random() % (random() % 90 == 0 ? 400 : 2 + 3 * feature)));
        all.offsets.push_back(static_cast<int>(keys.size()) + own.offsets.back());
      }
      for (i64& key : keys_of.emplace_back(skewed_keys(random, own.offsets.back(), 9))) {
        keys.push_back(key += key > 5 ? shift : 0);
        if (has_weights) all.weights.push_back(own.weights.emplace_back(1 + random() % 4));
      }
    }
  }

  std::vector<i64> keys;
  plain_bags all;
  std::vector<std::vector<i64>> keys_of;
  std::vector<plain_bags> parts;
};

std::vector<float> columns_of(const std::vector<float>& rows, std::size_t stride, std::size_t first,
                              std::size_t count) {
  std::vector<float> part;
  for (std::size_t at = first; at < rows.size(); at += stride)
    part.insert(part.end(), &rows[at], &rows[at] + count);
  return part;
}

}  // namespace

HEAVY_TEST_IN_BOTH_SPACES(
    "a collection matches a plain loop over each table, as it outgrows the device") {
  const context<TestType> on;
  for (unsigned seed = 0; seed < (is_brief() ? 3 : 8); ++seed) {
    CAPTURE(seed);
    std::mt19937 random(seed);
    const bool has_weights = seed % 2 == 1;
    typename float_collection<TestType>::options options;
    options.optimizer = seed % 3 == 0 ? embedding_optimizer::adam(0.8, 0.95, 0.01F)
                                      : embedding_optimizer::rowwise_adagrad(0.01F);
    options.device_bytes = 400'000;
    options.reserve_bytes = 4 << 20;
    options.features = {1, 0, 2, 1, 3};
    options.threads = 3;
    std::vector<plain_model> models;
    for (const std::size_t row_width : seed % 4 == 2   ? std::array{8, 8, 8, 8}
                                       : seed % 4 == 0 ? std::array{16, 132, 4, 16}
                                                       : std::array{5, 64, 1, 30}) {
      const std::size_t index = models.size();
      const auto draw = cubby::embedding_initializer::uniform(1, 2, index);
      options.tables.push_back(
          {row_width, static_cast<embedding_pooling>(index % (has_weights ? 2 : 3)), draw});
      models.emplace_back(row_width, options.optimizer, draw);
    }
    float_collection<TestType> tables(options, on.stream);
    force_route(tables, routes[seed % routes.size()]);

    std::uint64_t from_host = 0;
    for (int step = 0; step < (is_brief() ? 5 : 20); ++step) {
      const std::size_t samples = step == 2 ? 0 : 1 + random() % 150;
      feature_batch batch(random, options.features.size(), samples, has_weights, step * 200);
      const auto gradients = random_floats(random, samples * tables.width());
      std::vector<float> pooled(gradients.size(), NAN);
      if (step % 2 == 0)
        tables.prefetch_async(on.put(batch.keys), placed(on, batch.all), on.stream);
      from_host += tables.lookup_pooled(batch.keys, batch.all.get(), pooled, on.stream).host;

      std::vector<std::vector<i64>> keys_of(models.size());
      std::vector<std::vector<double>> gradients_of(models.size());
      for (std::size_t feature = 0, column = 0; feature < options.features.size(); ++feature) {
        const std::size_t table = options.features[feature];
        const std::size_t row_width = options.tables[table].width;
        const std::vector<i64>& keys = batch.keys_of[feature];
        plain_bags& own = batch.parts[feature];
        own.kind = static_cast<plain_bags::mode>(options.tables[table].pooling);
        const auto rows = look_up(on, tables.table(table), keys).rows;
        REQUIRE(near(rows, models[table].rows(keys), 1e-4));
        REQUIRE(same(columns_of(pooled, tables.width(), column, row_width),
                     own.pool(keys, rows, row_width)));
        const auto spread = own.spread(
            keys, rows, columns_of(gradients, tables.width(), column, row_width), row_width);
        keys_of[table].insert(keys_of[table].end(), keys.begin(), keys.end());
        gradients_of[table].insert(gradients_of[table].end(), spread.begin(), spread.end());
        column += row_width;
      }
      for (std::size_t table = 0; table < models.size(); ++table)
        models[table].step(keys_of[table], gradients_of[table], 0.001, -1);

      cubby::embedding_gradients<i64, TestType> summed;
      if (step % 3 == 0) {
        tables.apply_gradients(batch.keys, batch.all.get(), gradients, 0.001, on.stream);
      } else if (step % 3 == 1) {
        tables.apply_gradients_async(on.put(batch.keys), placed(on, batch.all), on.put(gradients),
                                     0.001, on.stream);
      } else {
        tables.sum_gradients(batch.keys, batch.all.get(), gradients, summed, on.stream);
        tables.apply_gradients(summed, 0.001, on.stream);
      }
    }
    CHECK((is_brief() || from_host != 0));
    CHECK(tables.memory().cache_bytes <= options.device_bytes);
  }
}

TEST_IN_BOTH_SPACES("one table can take a collection's budget, and its keys are its own") {
  const context<TestType> on;
  typename float_collection<TestType>::options options{{{64}, {8}, {64}}, 4 << 20};
  std::optional<float_collection<TestType>> tables(std::in_place, options, on.stream);
  auto first = tables->table(0);
  auto last = tables->table(2);
  tables.reset();
  const auto many = sequence<i64>(12'000);
  const auto few = sequence<i64>(10);
  first.insert(many, rows_for(many, 64), on.stream);
  CHECK(look_up(on, first, many).hits.cache == many.size());
  CHECK(look_up(on, last, few).hits.missing == few.size());

  const auto more = sequence<i64>(9000);
  const cubby::embedding_mark mark = last.mark(on.stream);
  last.insert(more, rows_for(more, 64, 1), on.stream);
  first.clear(on.stream);
  CHECK(std::pair(first.size(), last.size()) == std::pair<std::size_t, std::size_t>(0, 9000));
  CHECK(same(look_up(on, last, more).rows, rows_for(more, 64, 1)));
  std::size_t changes = 0;
  last.export_entries(
      [&](const auto& chunk) { changes += chunk.keys.size() + chunk.erased.size(); }, {mark},
      on.stream);
  CHECK(changes == more.size());
}

TEST_IN_BOTH_SPACES("a table that is filled first leaves the others the room that they expect") {
  const context<TestType> on;
  typename float_collection<TestType>::options options{{{64}, {8}, {16}}, 4 << 20};
  const std::array<std::size_t, 3> counts{40'000, 5000, 3000};
  for (std::size_t i = 0; i < 2; ++i) options.tables[i].expected_rows = counts[i];
  options.tables[2].expected_rows = GENERATE(0, 3000);
  float_collection<TestType> tables(options, on.stream);
  CHECK(tables.memory().host_bytes == tables.memory_for(options).host_bytes);
  for (std::size_t i = 0; i < 3; ++i) {
    auto table = tables.table(i);
    table.set_promotion(false);
    const auto keys = sequence<i64>(counts[i]);
    table.insert(keys, rows_for(keys, table.width()), on.stream);
    const auto found = look_up(on, table, keys);
    CHECK(same(found.rows, rows_for(keys, table.width())));
    if (options.tables[i].expected_rows != 0)
      CHECK(found.hits.cache >= std::min<std::size_t>(counts[i], 7000));
  }
}

TEST_IN_BOTH_SPACES("a collection names what is wrong with its arguments") {
  using cubby::invalid_argument;
  using collection = float_collection<TestType>;
  const context<TestType> on;
  CHECK_ERROR(collection::memory_for({{}, 1 << 20}), invalid_argument, "from 1 to 65534 tables");
  CHECK_ERROR(collection::memory_for({{{4}, {0}}, 1 << 20}), invalid_argument, "width must be");
  CHECK_ERROR(collection::memory_for({{{4}}, 1 << 20, {0, 1}}), invalid_argument,
              "feature 1 uses table 1");
  CHECK_ERROR(collection::memory_for({{{4}, {4000}}, 1 << 16}), invalid_argument,
              "device_bytes is 65536");

  collection tables({{{1}, {2, embedding_pooling::max}}, 1 << 20}, on.stream);
  CHECK_ERROR(tables.table(2), invalid_argument, "no table 2 among 2");
  const std::vector<i64> keys{1, 2, 3, 4, 5, 6};
  std::vector<float> out(9);
  const auto pool = [&](const cubby::bags& bags) {
    tables.lookup_pooled(keys, bags, out, on.stream);
  };
  CHECK_ERROR(pool(cubby::bags::fixed(2)), invalid_argument, "3 bags are not as many for each");
  CHECK_ERROR(pool(cubby::bags::fixed(3)), invalid_argument, "but 1 rows of width 3");
  CHECK_ERROR(pool(cubby::bags::fixed(1).mean()), invalid_argument, "its own pooling");
  CHECK_ERROR(pool(cubby::bags::fixed(1).weighted(std::vector<float>(6))), invalid_argument,
              "takes no weights");
  CHECK_ERROR(tables.apply_gradients(keys, cubby::bags::fixed(1), out, 1, on.stream),
              invalid_argument, "no row for 6 of the keys");
}

TEST_IN_BOTH_SPACES("each table of a collection treats unknown keys by its own initializer") {
  using collection = float_collection<TestType>;
  const context<TestType> on;
  typename collection::options options{{{1}, {1}}, 1 << 20};
  options.tables[1].initializer = cubby::embedding_initializer::uniform(0, 0);
  options.skip_unknown_keys = GENERATE(false, true);
  collection tables(options, on.stream);
  auto fixed = tables.table(0);
  auto fresh = tables.table(1);
  fixed.insert(std::vector<i64>{1}, std::vector{5.0F}, on.stream);
  const auto step = [&](const std::vector<i64>& keys) {
    return tables.apply_gradients(keys, cubby::bags::fixed(1), std::vector{1.0F, 2.0F}, 1,
                                  on.stream);
  };
  CHECK(step({1, 7}) == 1);
  if (options.skip_unknown_keys) {
    CHECK(step({2, 8}) == 1);
  } else {
    CHECK_ERROR(step({2, 8}), cubby::invalid_argument, "no row for 1 of the keys");
  }
  CHECK(fixed.size() == 1);
  CHECK(look_up(on, fixed, {1}).rows[0] == 4);
  CHECK(look_up(on, fresh, {7, 8}).rows ==
        std::vector{-2.0F, options.skip_unknown_keys ? -2.0F : 0});

  cubby::embedding_gradients<i64, TestType> summed;
  fixed.sum_gradients(std::vector<i64>{1}, std::vector{1.0F}, summed, on.stream);
  CHECK_ERROR(fresh.apply_gradients(summed, 1, on.stream), cubby::invalid_argument,
              "belong to tables");
  fixed.apply_gradients(summed, 1, on.stream);
  CHECK(look_up(on, fixed, {1}).rows[0] == 3);
}

TEST_IN_BOTH_SPACES("each table of a collection keeps to its own limit, by its own use") {
  using collection = float_collection<TestType>;
  const context<TestType> on;
  typename collection::options options{{{1}, {1}, {8}}, 1 << 20};
  for (auto& table : options.tables)
    table.initializer = cubby::embedding_initializer::uniform(0, 0);
  options.tables[0].max_rows = 200;
  options.tables[2].max_rows = 100;
  collection tables(options, on.stream);
  const auto batch = [](const std::vector<i64>& a, const std::vector<i64>& c) {
    std::vector<i64> keys = a;
    keys.insert(keys.end(), a.begin(), a.end());
    keys.insert(keys.end(), c.begin(), c.end());
    return keys;
  };
  const auto step = [&](const std::vector<i64>& keys) {
    tables.apply_gradients(keys, cubby::bags::fixed(1), std::vector(keys.size() / 3 * 10, 1.0F), 1,
                           on.stream);
  };
  std::vector<float> out(10);
  for (i64 first = 0; first < 2000; first += 10) {
    step(batch(sequence<i64>(10, first), sequence<i64>(10, first)));
    tables.lookup_pooled(batch({1}, {2}), cubby::bags::fixed(1), out, on.stream);
    REQUIRE(tables.table(0).size() <= 200);
    REQUIRE(tables.table(2).size() <= 100);
  }
  CHECK(tables.table(1).size() == 2000);
  CHECK(look_up(on, tables.table(0), {1, 1999}).hits.missing == 0);
  CHECK(look_up(on, tables.table(2), {2, 1999}).hits.missing == 0);
  CHECK(look_up(on, tables.table(0), sequence<i64>(1000, 2)).hits.missing > 950);

  std::vector<i64> by_age;
  tables.table(2).export_entries(
      [&](const auto& chunk) { by_age.insert(by_age.end(), chunk.keys.begin(), chunk.keys.end()); },
      {}, on.stream);
  CHECK(by_age.front() < 1950);
  CHECK(std::find(by_age.end() - 30, by_age.end(), 2) != by_age.end());

  const std::size_t before = tables.table(0).size();
  CHECK_ERROR(step(batch(sequence<i64>(150, 5000), sequence<i64>(150, 5000))),
              cubby::capacity_error, "max_rows, which is 100");
  CHECK(tables.table(0).size() == before);
}

TEST_IN_BOTH_SPACES("steps that wait for room lose no row, however the tables share the pages") {
  using collection = float_collection<TestType>;
  const context<TestType> on;
  typename collection::options options{{{1}, {12}, {40}}, 1 << 17};
  for (auto& table : options.tables)
    table.initializer = cubby::embedding_initializer::uniform(0, 0);
  options.waits_for_room = true;
  collection tables(options, on.stream);
  const int samples = GENERATE(1, 7, 60);
  const int steps = (is_brief() ? 600 : 1200) / samples;
  const auto gradients = on.filled(samples * tables.width(), 1.0F);
  for (i64 step = 0; step < steps; ++step) {
    tables.apply_gradients_async(on.put(sequence<i64>(3 * samples, 3 * samples * step)),
                                 cubby::bags::fixed(1), gradients, 1, on.stream);
  }
  tables.flush(on.stream);
  for (std::size_t table = 0; table < 3; ++table)
    CHECK(tables.table(table).size() == static_cast<std::size_t>(samples * steps));
  CHECK(tables.memory().host_bytes > 10'000);
}
