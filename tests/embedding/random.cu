// Seeded operation sequences against a std::unordered_map of rows.
#include <unordered_map>

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include "embedding/helpers.cuh"

using namespace test;

namespace {

template <class Key, class T, class Space>
class checked_store {
  using store_type = cubby::embedding_store<Key, T, Space>;

 public:
  checked_store(const context<Space>& on, unsigned seed)
      : on_(on),
        random_(seed),
        width_(std::vector<std::size_t>{1, 3, 8, 34, 300}[seed % 5]),
        store_(store_options<store_type>(width_, 8 << below(8), below(2) * 900), on.stream) {
    force_route(store_, routes[seed / 2 % routes.size()], seed % 3 == 0 ? 20'000 : 1 << 26);
  }

  void step() {
    std::vector<Key> keys(below(4) == 0 ? below(3000) : below(100));
    const std::size_t universe = std::size_t{2} << below(12);
    for (Key& key : keys) key = static_cast<Key>(static_cast<Key>(below(universe)) - 3);
    const std::size_t choice = below(100);
    if (choice < 45) {
      write(choice / 15, keys);
    } else if (choice < 57) {
      std::size_t removed = 0;
      for (const Key key : keys) removed += expected_.erase(key);
      REQUIRE(store_.erase(on_.put(keys), on_.stream) == removed);
    } else if (choice < 65) {
      store_.prefetch(keys, on_.stream);
    } else if (choice < 66) {
      store_.clear(on_.stream);
      expected_.clear();
    } else {
      const auto found = look_up(on_, store_, keys);
      REQUIRE(same(found.rows, rows_of(keys)));
      const auto unknown = [&](Key key) { return expected_.count(key) == 0; };
      REQUIRE(found.hits.missing == u64(std::count_if(keys.begin(), keys.end(), unknown)));
    }
    REQUIRE(store_.size() == expected_.size());
  }

  void check_everything() const {
    const auto entries = store_.retrieve_all();
    const auto keys = sorted(on_.get(entries.keys));
    std::vector<Key> known;
    known.reserve(expected_.size());
    for (const auto& entry : expected_) known.push_back(entry.first);
    REQUIRE(same(keys, sorted(known)));
    REQUIRE(same(on_.get(entries.rows), rows_of(on_.get(entries.keys))));
  }

 private:
  std::size_t below(std::size_t limit) { return random_() % limit; }

  void write(std::size_t kind, const std::vector<Key>& keys) {
    enum : u8 { insert, update, accumulate };
    std::vector<T> rows(keys.size() * width_);
    for (T& value : rows) value = static_cast<T>(static_cast<float>(below(2001)) / 7 - 100);

    std::size_t counted = 0;
    std::unordered_map<Key, std::vector<float>> next;
    for (std::size_t i = 0; i < keys.size(); ++i) {
      const bool known = expected_.count(keys[i]) != 0;
      if (!known && kind != insert) continue;
      counted += kind != insert || !known ? 1 : 0;
      const std::vector<T>& old = expected_.try_emplace(keys[i], width_).first->second;
      std::vector<float>& row = next.try_emplace(keys[i], old.begin(), old.end()).first->second;
      for (std::size_t j = 0; j < width_; ++j) {
        row[j] = static_cast<float>(rows[i * width_ + j]) + (kind == accumulate ? row[j] : 0);
      }
    }
    for (const auto& [key, row] : next) expected_[key].assign(row.begin(), row.end());

    const auto apply = [&](const auto& given_keys, const auto& given_rows) {
      if (kind == insert) return store_.insert(given_keys, given_rows, on_.stream);
      if (kind == update) return store_.update(given_keys, given_rows, on_.stream);
      return store_.accumulate(given_keys, given_rows, on_.stream);
    };
    REQUIRE((below(2) == 0 ? apply(keys, rows) : apply(on_.put(keys), on_.put(rows))) == counted);
  }

  [[nodiscard]] std::vector<T> rows_of(const std::vector<Key>& keys) const {
    std::vector<T> rows(keys.size() * width_, static_cast<T>(0.0F));
    for (std::size_t i = 0; i < keys.size(); ++i) {
      const auto row = expected_.find(keys[i]);
      if (row != expected_.end()) std::copy_n(row->second.begin(), width_, &rows[i * width_]);
    }
    return rows;
  }

  const context<Space>& on_;
  std::mt19937_64 random_;
  std::size_t width_;
  store_type store_;
  std::unordered_map<Key, std::vector<T>> expected_;
};

template <class Key, class T, class Space>
void run_sequences(const context<Space>& on, unsigned first_seed) {
  for (unsigned seed = first_seed; seed < first_seed + 10; ++seed) {
    CAPTURE(seed);
    checked_store<Key, T, Space> store(on, seed);
    for (int step = 0; step < rounds(150); ++step) store.step();
    store.check_everything();
  }
}

}  // namespace

TEST_IN_BOTH_SPACES("random operations match a standard map of rows") {
  const context<TestType> on;
  run_sequences<i64, float>(on, 0);
  run_sequences<u32, __half>(on, 10);
  run_sequences<int, __nv_bfloat16>(on, 20);
}
