#include <set>
#include <thread>

#include "embedding/helpers.cuh"

using namespace test;

namespace {

constexpr std::size_t width = 64;
constexpr std::size_t watched = 600;

/// Every element of a row holds its key and its version, so a mixture of rows shows.
std::vector<float> versioned_rows(const std::vector<i64>& keys, int version) {
  std::vector<float> rows;
  for (const i64 key : keys)
    rows.insert(rows.end(), width, static_cast<float>(version * 1024 + key));
  return rows;
}

struct progress {
  std::atomic<int> begun{0};
  std::atomic<int> finished{0};
  std::atomic<std::size_t> lookups{0};
  std::atomic<std::size_t> cache_hits{0};
  std::atomic<std::size_t> wrong_rows{0};
  std::atomic<bool> over{false};
};

template <class Space>
void read_until_over(const context<Space>& on, float_store<Space>& store, progress& shared,
                     unsigned seed) {
  std::mt19937 random(seed);
  std::vector<i64> keys(500);
  cubby::buffer<float, Space> out(keys.size() * width, on.stream);
  while (!shared.over) {
    const std::size_t hottest = random() % watched;
    for (i64& key : keys) key = (hottest + random() % (1 << random() % 10)) % watched;
    if (random() % 4 == 0) store.prefetch(keys, on.stream);
    const int oldest = shared.finished;
    // A bag has one key, some times over.
    const int copies = std::array{1, 1, 4}[random() % 3];
    std::vector<i64> repeated;
    for (const i64 key : keys) repeated.insert(repeated.end(), copies, key);
    shared.cache_hits +=
        (copies == 1 && random() % 2 == 0
             ? store.lookup(keys, out, on.stream)
             : store.lookup_pooled(repeated, cubby::bags::fixed(copies), out, on.stream))
            .cache;
    const int newest = shared.begun;
    const auto rows = on.get(out);
    for (std::size_t i = 0; i < keys.size(); ++i) {
      const float* row = &rows[i * width];
      const auto value = static_cast<int>(row[0]) - copies * keys[i];
      const bool whole = std::count(row, row + width, row[0]) == width;
      const bool current = value / 1024 >= copies * oldest && value / 1024 <= copies * newest;
      if (!whole || !current || value % 1024 != 0) ++shared.wrong_rows;
    }
    ++shared.lookups;
  }
}

}  // namespace

THREADED_TEST_IN_BOTH_SPACES("readers never see a torn, outdated or default row beside a writer") {
  const context<TestType> on[4];
  auto options = store_options<float_store<TestType>>(width, 64, GENERATE(0, 1500));
  options.default_row.assign(width, -1);
  float_store<TestType> store(options, on[0].stream);
  force_route(store, GENERATE(miss_route::in_place, miss_route::gathered, miss_route::binned));
  const auto keys = sequence<i64>(watched);
  store.insert(keys, versioned_rows(keys, 0), on[0].stream);

  progress shared;
  std::vector<std::thread> readers;
  for (unsigned i = 1; i < 4; ++i) {
    readers.emplace_back([&, i] { read_until_over(on[i], store, shared, i); });
  }
  const std::vector<float> one_version(watched * width, 1024);
  for (int version = 1; version < 4000 && (version <= rounds(100) || shared.lookups < rounds(100U));
       ++version) {
    shared.begun = version;
    version % 2 == 0 ? store.insert(keys, versioned_rows(keys, version), on[0].stream)
                     : store.accumulate(keys, one_version, on[0].stream);
    shared.finished = version;
    // Other keys come and go, so that the index is rebuilt, and at times outgrows the device's.
    const auto others =
        sequence<i64>(version % 50 == 0 ? version % 300 * 20 : 300, version * 10'000);
    store.insert(others, versioned_rows(others, 0), on[0].stream);
    store.prefetch(sequence<i64>(20, version % watched), on[0].stream);
    store.erase(others, on[0].stream);
  }
  shared.over = true;
  for (std::thread& reader : readers) reader.join();

  CHECK(shared.wrong_rows == 0);
  CHECK(shared.cache_hits > 0);
  CHECK(same(look_up(on[0], store, keys).rows, versioned_rows(keys, shared.finished)));
}

THREADED_TEST_IN_BOTH_SPACES(
    "readers and exports see whole and current rows beside training steps") {
  const context<TestType> on[4];
  const auto [room, expected] =
      GENERATE(table<int, int>({{64, 0}, {64, 1500}, {520, 0}, {1024, 0}}));
  auto options = store_options<float_store<TestType>>(width, room, expected);
  // With so large a sum of squares, each step adds exactly the learning rate over 2^20.
  options.optimizer = cubby::embedding_optimizer::rowwise_adagrad(0, 0x1p40F);
  float_store<TestType> store(options, on[0].stream);
  force_route(store, GENERATE(miss_route::in_place, miss_route::gathered, miss_route::binned));
  const auto keys = sequence<i64>(watched);
  store.insert(keys, versioned_rows(keys, 0), on[0].stream);

  progress shared;
  std::vector<std::thread> readers;
  for (unsigned i = 1; i < 3; ++i)
    readers.emplace_back([&, i] { read_until_over(on[i], store, shared, i); });
  readers.emplace_back([&] {
    for (; !shared.over; std::this_thread::sleep_for(std::chrono::milliseconds(20))) {
      std::set<int> versions;
      const int oldest = shared.finished;
      store.export_entries(
          [&](const auto& chunk) {
            for (const float value : chunk.rows) versions.insert(static_cast<int>(value) / 1024);
          },
          {{}, 10'000}, on[3].stream);
      if (versions.size() != 1 || *versions.begin() < oldest) ++shared.wrong_rows;
    }
  });
  const std::vector<float> gradients(watched * width, -1);
  for (int version = 1; version < 4000 && (version <= rounds(100) || shared.lookups < rounds(100U));
       ++version) {
    shared.begun = version;
    if (version % 2 == 0) {
      store.apply_gradients(keys, gradients, 0x1p30, on[0].stream);
    } else {
      store.apply_gradients_async(on[0].put(keys), on[0].put(gradients), 0x1p30, on[0].stream);
      on[0].wait();
    }
    shared.finished = version;
    if (version % 7 == 0) store.prefetch(sequence<i64>(20, version % watched), on[0].stream);
  }
  shared.over = true;
  for (std::thread& reader : readers) reader.join();

  CHECK(shared.wrong_rows == 0);
  CHECK(shared.cache_hits > 0);
  CHECK(same(look_up(on[0], store, keys).rows, versioned_rows(keys, shared.finished)));
}

THREADED_TEST_IN_BOTH_SPACES("accumulating from several threads loses nothing") {
  const context<TestType> on[3];
  float_store<TestType> store(store_options<float_store<TestType>>(width, 64), on[0].stream);
  const auto keys = sequence<i64>(watched);
  store.insert(keys, versioned_rows(keys, 0), on[0].stream);
  store.prefetch(keys, on[0].stream);
  const std::vector<float> one_version(watched * width, 1024);
  std::vector<std::thread> writers;
  for (const auto& each : on) {
    writers.emplace_back([&, stream = each.stream] {
      for (int i = 0; i < 20; ++i) store.accumulate(keys, one_version, stream);
    });
  }
  for (std::thread& writer : writers) writer.join();
  CHECK(same(look_up(on[0], store, keys).rows, versioned_rows(keys, 60)));
}

HEAVY_TEST_IN_BOTH_SPACES("a large batch of misses is gathered, by any number of threads") {
  const context<TestType> on;
  const std::size_t count = rounds(100'000);
  auto options = store_options<float_store<TestType>>(width, 4096, GENERATE(0, 100'000));
  options.threads = options.expected_rows == 0 ? 3 : GENERATE(1, 2);
  float_store<TestType> store(options, on.stream);
  if (!cubby::detail::is_device<TestType>) force_route(store, miss_route::gathered);
  auto keys = sequence<i64>(count);
  store.insert(keys, rows_for(keys, width), on.stream);
  std::shuffle(keys.begin(), keys.end(), std::mt19937(1));
  CHECK(same(look_up(on, store, keys).rows, rows_for(keys, width)));
  CHECK(store.memory().staging_bytes >= count * width * sizeof(float));
}

TEST_IN_BOTH_SPACES("a large batch of mostly hits fills every warp") {
  const context<TestType> on;
  const std::size_t narrow = GENERATE(1, 12);
  float_store<TestType> store(store_options<float_store<TestType>>(narrow, 4096), on.stream);
  fill_device(store, on.stream);
  force_route(store, miss_route::in_place);
  store.set_promotion(false);
  store.insert(sequence<i64>(5000), rows_for(sequence<i64>(5000), narrow), on.stream);
  store.prefetch(sequence<i64>(99), on.stream);
  std::vector<i64> keys(150'100);
  for (std::size_t i = 0; i < keys.size(); ++i) keys[i] = static_cast<i64>(i * 7 % 100);
  const auto found = look_up(on, store, keys);
  CHECK(same(found.rows, rows_for(keys, narrow)));
  CHECK(found.hits.host == 1501);
}
