#include <cubby/embedding/collection.cuh>

#include "embedding/reference.cuh"
#include "support/allocation.cuh"

using namespace test;

namespace {

template <class Space>
struct store_state {
  using store_type = float_store<Space>;

  explicit store_state(const context<Space>& on) : on(on) {
    force_route(store, miss_route::gathered);
    store.insert(few, rows_for(few, 4), stream);
    store.prefetch(few, stream);
    store.apply_gradients(few, rows_for(few, 4), 1, stream);
  }

  typename store_type::options settings() {
    auto options = store_options<store_type>(4, 64, 100);
    tier.back(options, 0);
    options.skip_unknown_keys = true;
    options.optimizer = cubby::embedding_optimizer::adagrad();
    return options;
  }

  [[nodiscard]] auto contents() const {
    return std::tuple(store.size(), look_up(on, store, many).rows, out);
  }

  const context<Space>& on;
  cudaStream_t stream = on.stream;
  std::vector<i64> few = sequence<i64>(100);
  std::vector<i64> many = sequence<i64>(600);
  cubby::buffer<float, Space> rows = on.put(rows_for(many, 4, 1));
  std::vector<float> out = std::vector<float>(400);
  plain_tier tier{{{99, std::vector(8, 4.0F)}, {100, std::vector(8, 5.0F)}}};
  store_type store{settings(), stream};
};

template <class Space>
struct collection_state {
  using collection = cubby::embedding_collection<i64, float, Space>;

  explicit collection_state(const context<Space>& on) : on(on) {}

  static typename collection::options settings() {
    const auto initializer = cubby::embedding_initializer::uniform(0, 1);
    typename collection::options options;
    options.device_bytes = 1 << 20;
    options.tables.push_back({3, cubby::embedding_pooling::sum, initializer});
    options.tables.push_back({1, cubby::embedding_pooling::mean, initializer});
    return options;
  }

  [[nodiscard]] auto contents() const {
    auto pooled = on.filled(gradients.size(), 0.0F);
    tables.lookup_pooled(ids, pairs, pooled, on.stream);
    return on.get(pooled);
  }

  const context<Space>& on;
  cubby::bags pairs = cubby::bags::fixed(2);
  cubby::buffer<i64, Space> ids = on.put(sequence<i64>(400));
  cubby::buffer<float, Space> gradients = on.filled(400, 1.0F);
  collection tables{settings(), on.stream};
};

}  // namespace

HEAVY_TEST_IN_BOTH_SPACES("a store survives each failed allocation") {
  const allocation_check<TestType, store_state<TestType>> check;
  check("embedding_store",
        [](auto& s) { s.store = float_store<TestType>(s.settings(), s.stream); });
  check("insert", [](auto& s) { s.store.insert(s.many, s.rows, s.stream); });
  check("update", [](auto& s) { s.store.update(s.many, s.rows, s.stream); });
  check("accumulate", [](auto& s) { s.store.accumulate(s.many, s.rows, s.stream); });
  check("erase", [](auto& s) { s.store.erase(s.many, s.stream); });
  check("clear", [](auto& s) { s.store.clear(s.stream); });
  check("prefetch", [](auto& s) { s.store.prefetch(s.few, s.stream); });
  check("retrieve_all", [](auto& s) { s.out[0] = s.store.retrieve_all().rows.size(); });
  check("lookup", [](auto& s) { s.store.lookup(s.few, s.out, s.stream); });
  check("lookup, creating", [](auto& s) {
    s.store.lookup_pooled(s.many, cubby::bags::fixed(6), std::vector<float>(400),
                          cubby::create_missing, s.stream);
  });
  check("apply_gradients", [](auto& s) { s.store.apply_gradients(s.many, s.rows, 1, s.stream); });
  check("apply_gradients, pooled", [](auto& s) {
    s.store.apply_gradients(s.many, cubby::bags::fixed(1).mean(), s.rows, 1, s.stream);
  });
  check("import_entries", [](auto& s) {
    const auto rows = rows_for(s.many, 4, 2);
    s.store.import_entries({4, {s.many.data(), s.many.size()}, {rows.data(), rows.size()}},
                           s.stream);
  });
  check("mark", [](auto& s) { static_cast<void>(s.store.mark(s.stream)); });
  check("export_entries", [](auto& s) {
    std::size_t count = 0;
    s.store.export_entries([&](const auto& chunk) { count += chunk.keys.size(); }, s.stream);
    s.out[0] = count;
  });
  check("lookup_pooled",
        [](auto& s) { s.store.lookup_pooled(s.few, cubby::bags::fixed(1), s.out, s.stream); });
  check("sum_gradients, and a step by them", [](auto& s) {
    cubby::embedding_gradients<i64, TestType> summed;
    for (int i = 0; i < 2; ++i) s.store.sum_gradients(s.many, s.rows, summed, s.stream);
    s.store.apply_gradients(summed, 1, s.stream);
  });
}

HEAVY_TEST_IN_BOTH_SPACES("a collection survives each failed allocation") {
  const allocation_check<TestType, collection_state<TestType>> check;
  check("embedding_collection",
        [](auto& s) { s.tables = decltype(s.tables)(s.settings(), s.on.stream); });
  check("apply_gradients",
        [](auto& s) { s.tables.apply_gradients(s.ids, s.pairs, s.gradients, 1, s.on.stream); });
  check("sum_gradients, and a step by them", [](auto& s) {
    cubby::embedding_gradients<i64, TestType> summed;
    s.tables.sum_gradients(s.ids, s.pairs, s.gradients, summed, s.on.stream);
    s.tables.apply_gradients(summed, 1, s.on.stream);
  });
}
