// Seeded operation sequences, checked against std::unordered_map.
#pragma once

#include <array>
#include <unordered_map>

#include "hash/helpers.cuh"

namespace test {

/// Spreads a number over a key or a value, so that half of one would be noticed.
template <class T>
CUBBY_HD T widen(u32 number) {
  struct words {
    u32 word[cubby::detail::ceil_div(sizeof(T), 4)];
  } all{};
  for (u32& word : all.word) word = number;
  return cubby::detail::copy_bits<T>(all);
}

/// A user's operation. It gives a wrong result for a torn value.
struct bitwise_xor {
  template <class V>
  CUBBY_HD V operator()(const V& a, const V& b) const {
    const auto* last_word = reinterpret_cast<const unsigned char*>(&b) + sizeof(V) - 4;
    u32 last = 0;
    memcpy(&last, last_word, 4);
    return widen<V>(cubby::detail::copy_bits<u32>(a) ^ last);
  }
};

/// Sends all keys to a few hundred homes.
struct poor_hash {
  template <class K>
  CUBBY_HD u32 operator()(const K& key) const {
    return cubby::detail::copy_bits<u32>(key) % 300;
  }
};

template <class K, class V, class Space, class Hash = cubby::hash<K>>
class random_operations {
 public:
  random_operations(const context<Space>& on, u32 seed, u32 universe)
      : on_(on),
        random_(seed),
        universe_(universe),
        map_(0, {seed % 2 == 0 ? 0.5 : 0.95}, on.stream) {}

  void run(int steps) {
    for (int step = 0; step < steps; ++step) {
      CAPTURE(step);
      draw_batch();
      force_route(map_, forced_routes[random_() % forced_routes.size()]);
      act(random_() % 16);
      REQUIRE(map_.size(on_.stream) == oracle_.size());
      check_contents();
    }
  }

 private:
  /// Uniform, or skewed to a few keys. Small numbers become the keys that equal a sentinel.
  void draw_batch() {
    numbers_.resize(random_() % (random_() % 4 == 0 ? 40 : universe_));
    const u32 crowded_share = std::array<u32, 4>{0, 0, 2, 90}[random_() % 4];
    for (u32& number : numbers_)
      number = ~static_cast<u32>(random_() % (random_() % 100 < crowded_share ? 5 : universe_));
    amounts_.resize(numbers_.size());
    for (u32& amount : amounts_) amount = random_();
  }

  template <class T>
  [[nodiscard]] auto widened(const std::vector<u32>& numbers) const {
    std::vector<T> items;
    items.reserve(numbers.size());
    for (const u32 number : numbers) items.push_back(widen<T>(number));
    return items;
  }

  void act(u32 choice) {
    // Where any duplicate may win, all must carry one value.
    if (choice != 0 && choice < 5)
      std::transform(numbers_.begin(), numbers_.end(), amounts_.begin(),
                     [salt = random_()](u32 n) { return n * salt; });
    const auto keys = on_.put(widened<K>(numbers_));
    const auto values = on_.put(widened<V>(amounts_));
    const std::size_t before = oracle_.size();
    for (std::size_t i = 0; i < numbers_.size() && choice < 15; ++i) {
      if (choice < 3) {
        oracle_.emplace(numbers_[i], amounts_[i]);
      } else if (choice < 7) {
        oracle_[numbers_[i]] = amounts_[i];
      } else if (choice < 10) {
        oracle_[numbers_[i]] ^= amounts_[i];
      } else {
        oracle_.erase(numbers_[i]);
      }
    }
    const std::size_t added = oracle_.size() - before;

    if (choice == 0) {
      CHECK(map_.insert(keys, values, cubby::first_wins, on_.stream) == added);
    } else if (choice == 1) {
      CHECK(map_.insert(keys, values, on_.stream) == added);
    } else if (choice == 2) {
      map_.reserve(oracle_.size(), on_.stream);
      map_.insert_async(keys, values, on_.stream);
    } else if (choice < 5) {
      CHECK(map_.insert_or_assign(keys, values, on_.stream) == added);
    } else if (choice < 7) {
      CHECK(map_.insert_or_assign(keys, values, cubby::last_wins, on_.stream) == added);
    } else if (choice < 10) {
      CHECK(map_.insert_or_apply(keys, values, bitwise_xor{}, on_.stream) == added);
    } else if (choice < 13) {
      CHECK(map_.erase(keys, on_.stream) == before - oracle_.size());
    } else if (choice < 15) {
      map_.erase_async(keys, on_.stream);
    } else if (random_() % 2 == 0) {
      map_.rehash(0, on_.stream);
    } else {
      map_.clear(on_.stream);
      oracle_.clear();
    }
  }

  void check_contents() const {
    std::vector<u32> all(universe_);
    std::vector<u32> expected(universe_);
    for (u32 i = 0; i < universe_; ++i) {
      const auto entry = oracle_.find(all[i] = ~i);
      expected[i] = entry == oracle_.end() ? 12345 : entry->second;
    }
    REQUIRE(same(looked_up(on_, map_, widened<K>(all), widen<V>(12345)), widened<V>(expected)));
    REQUIRE(map_.retrieve_all(on_.stream).keys.size() == oracle_.size());
  }

  const context<Space>& on_;
  std::mt19937 random_;
  u32 universe_;
  cubby::hash_map<K, V, Space, Hash> map_;
  std::unordered_map<u32, u32> oracle_;
  std::vector<u32> numbers_;
  std::vector<u32> amounts_;
};

template <class K, class V, class Hash = cubby::hash<K>, class Space>
void check_random_operations(const context<Space>& on, u32 largest_universe) {
  u32 seed = 0;
  for (const u32 universe : {10U, 700U, largest_universe}) {
    for (int repeat = 0; repeat < 2; ++repeat, ++seed) {
      CAPTURE(seed, universe);
      random_operations<K, V, Space, Hash>(on, seed, universe).run(rounds(60));
    }
  }
}

}  // namespace test
