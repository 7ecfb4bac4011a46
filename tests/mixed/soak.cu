// Eight threads on eight streams use every container at once, for many rounds.
#include <fstream>
#include <mutex>
#include <thread>
#include <unordered_map>

#include <cubby/embedding.cuh>
#include <cubby/hash/map.cuh>
#include <cubby/soa/copy.cuh>
#include <cubby/sparse/geam.cuh>

#include "support/allocation.cuh"

namespace {

constexpr int threads = 8;
constexpr int universe = 2000;
#ifdef __SANITIZE_ADDRESS__
constexpr bool under_address_sanitizer = true;
#else
constexpr bool under_address_sanitizer = false;
#endif

struct number : cubby::column<int> {};
using numbers = cubby::layout<number>;

template <class Space>
struct append_key {
  cubby::soa_view<numbers, Space> rows;
  const int* keys;
  CUBBY_HD void operator()(std::size_t i) const { rows.append().template get<number>() = keys[i]; }
};

template <class Space>
struct shared_parts {
  using store_type = cubby::embedding_store<int, float, Space>;

  explicit shared_parts(const test::context<Space>& on)
      : map(universe, on.stream),
        matrix(cubby::csr_matrix<int, int, Space>::identity(universe, on.stream)),
        store({/*width=*/1, /*device_bytes=*/1 << 20, threads * universe, /*cache_rows=*/512,
               /*threads=*/3},
              on.stream) {
    map.insert(on.put(test::sequence<int>(universe)), on.put(test::sequence<int>(universe, 7)),
               on.stream);
  }

  cubby::hash_map<int, int, Space> map;
  cubby::csr_matrix<int, int, Space> matrix;
  store_type store;
  std::mutex reporting;
  test::comparison first_wrong;
  std::atomic<int> callbacks_due{0};
};

/// Has a map of its own, and its own keys of the shared store. One oracle describes both.
template <class Space>
class worker {
 public:
  worker(shared_parts<Space>& shared, int index)
      : shared_(shared), first_key_(index * universe), random_(index) {}

  void run(int rounds) {
    for (int round = 0; round < rounds; ++round) {
      // Some batches are large enough for the store to gather its misses.
      keys_.resize(random_() % (round % 16 == 0 ? 20'000 : 500));
      for (int& key : keys_) key = static_cast<int>(random_() % universe);
      random_() % 3 == 0 ? erase() : assign(round);
      look_up();
      add_matrices(round);
      transfer();
    }
  }

 private:
  /// Catch2's own checks are for one thread.
  template <class T>
  void expect(const char* what, const T& actual, const T& expected) {
    if (actual == expected) return;
    const std::lock_guard lock(shared_.reporting);
    shared_.first_wrong = shared_.first_wrong && test::equal(actual, expected).in(what);
  }

  [[nodiscard]] std::vector<int> store_keys() const {
    std::vector<int> moved = keys_;
    for (int& key : moved) key += first_key_;
    return moved;
  }

  void assign(int value) {
    const std::size_t before = oracle_.size();
    for (const int key : keys_) oracle_[key] = value;
    const std::size_t added = oracle_.size() - before;
    const std::vector<float> rows(keys_.size(), static_cast<float>(value));
    expect("insert_or_assign",
           map_.insert_or_assign(on_.put(keys_), on_.filled(keys_.size(), value), on_.stream),
           added);
    expect("the store's insert", shared_.store.insert(store_keys(), rows, on_.stream), added);
  }

  void erase() {
    std::size_t removed = 0;
    for (const int key : keys_) removed += oracle_.erase(key);
    expect("erase", map_.erase(on_.put(keys_), on_.stream), removed);
    expect("the store's erase", shared_.store.erase(store_keys(), on_.stream), removed);
  }

  void look_up() {
    for (int& key : keys_) key = static_cast<int>(random_() % universe);
    const auto keys = on_.put(keys_);
    auto own = on_.filled(keys_.size(), -1);
    auto common = on_.filled(keys_.size(), -1);
    auto rows = on_.filled(keys_.size(), -1.0F);
    map_.lookup_async(keys, own, 0, on_.stream);
    shared_.map.lookup_async(keys, common, 0, on_.stream);
    shared_.store.lookup_async(on_.put(store_keys()), rows, on_.stream);
    const auto [from_own, from_common, from_store] =
        std::tuple(on_.get(own), on_.get(common), on_.get(rows));
    for (std::size_t i = 0; i < keys_.size(); ++i) {
      const auto entry = oracle_.find(keys_[i]);
      const int value = entry == oracle_.end() ? 0 : entry->second;
      expect("lookup", from_own[i], value);
      expect("the shared map's lookup", from_common[i], keys_[i] + 7);
      expect("the store's lookup", from_store[i], static_cast<float>(value));
    }
  }

  void add_matrices(int factor) {
    const auto sum = cubby::geam(factor, shared_.matrix, 1, shared_.matrix, on_.stream);
    expect("geam", on_.get(sum.values()), std::vector(universe, factor + 1));
  }

  void transfer() {
    cubby::soa<numbers, Space> rows(keys_.size(), on_.stream);
    const auto keys = on_.put(keys_);
    on_.for_each_index(keys.size(), append_key<Space>{rows.view(), keys.data()});
    ++shared_.callbacks_due;
    cubby::to_host_async(rows, on_.stream).then([this, sent = test::sorted(keys_)](auto done) {
      const auto copy = done.get();
      const auto column = copy.template get<number>();
      expect("to_host_async", test::sorted(std::vector(column.begin(), column.end())), sent);
      --shared_.callbacks_due;
    });
  }

  shared_parts<Space>& shared_;
  int first_key_;
  std::mt19937 random_;
  test::context<Space> on_;
  cubby::hash_map<int, int, Space> map_{universe, on_.stream};
  std::unordered_map<int, int> oracle_;
  std::vector<int> keys_;
};

/// What the process has taken from the system, pinned memory and the device's included.
template <class Space>
long long megabytes_taken() {
  long long pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  std::size_t free_bytes = 0;
  std::size_t device_bytes = 0;
  if constexpr (cubby::detail::is_device<Space>) cudaMemGetInfo(&free_bytes, &device_bytes);
  return (pages * getpagesize() + static_cast<long long>(device_bytes - free_bytes)) >> 20;
}

}  // namespace

THREADED_TEST_IN_BOTH_SPACES("a soak from eight threads gives right answers in flat memory") {
  const test::context<TestType> on;
  const test::watched_defaults<TestType> defaults;
  shared_parts<TestType> shared(on);
  std::list<worker<TestType>> workers;
  for (int i = 0; i < threads; ++i) workers.emplace_back(shared, i);
  const auto bytes_after = [&](int rounds) {
    std::vector<std::thread> running;
    running.reserve(threads);
    for (auto& each : workers) running.emplace_back([&] { each.run(test::rounds(rounds)); });
    for (std::thread& thread : running) thread.join();
    const cubby::embedding_memory store = shared.store.memory();
    return defaults.live_bytes() - store.staging_bytes;
  };

  const std::size_t warm_bytes = bytes_after(100);
  const long long warm_megabytes = megabytes_taken<TestType>();
  CHECK(bytes_after(400) == warm_bytes);
  CHECK(shared.first_wrong);
  CHECK(shared.callbacks_due == 0);
  // Tools that watch memory take more and more of it themselves.
  if (test::is_brief() || under_address_sanitizer) return;
  CHECK(megabytes_taken<TestType>() - warm_megabytes <= 48);
}
