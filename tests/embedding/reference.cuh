// Pooling and the optimisers in plain loops over a map, in double precision.
#pragma once

#include <cmath>
#include <map>

#include "embedding/helpers.cuh"

namespace test {

using cubby::embedding_optimizer;

struct plain_bags {
  enum class mode : u8 { sum, mean, max };
  mode kind = mode::sum;
  std::vector<int> offsets;
  std::vector<float> weights;
  std::optional<i64> padding;

  /// Short and empty bags, and now and then a long one.
  static plain_bags random(std::mt19937& random, std::size_t keys) {
    plain_bags made{static_cast<mode>(random() % 3), {0}, {}, {}};
    while (made.offsets.back() < static_cast<int>(keys) || random() % 2 == 0)
      made.offsets.push_back(static_cast<int>(
          std::min(made.offsets.back() + random() % (random() % 30 == 0 ? 1500 : 9), keys)));
    if (made.kind != mode::max && random() % 2 == 0) {
      for (std::size_t i = 0; i < keys; ++i)
        made.weights.push_back(0.1F + static_cast<float>(random() % 100) / 77);
    }
    if (random() % 2 == 0) made.padding = -1;
    return made;
  }

  [[nodiscard]] cubby::bags get() const {
    cubby::bags made = cubby::bags::ragged(offsets);
    if (!weights.empty()) made = made.weighted(weights);
    if (padding) made = made.padding(*padding);
    return kind == mode::sum ? made : kind == mode::mean ? made.mean() : made.max();
  }

  [[nodiscard]] std::size_t size() const { return offsets.size() - 1; }
  [[nodiscard]] float weight(int place) const { return weights.empty() ? 1 : weights[place]; }

  [[nodiscard]] std::vector<int> members(std::size_t bag, const std::vector<i64>& keys) const {
    std::vector<int> places;
    for (int place = offsets[bag]; place < offsets[bag + 1]; ++place) {
      if (keys[place] != padding) places.push_back(place);
    }
    return places;
  }

  /// In float and in order, as the store promises.
  [[nodiscard]] std::vector<float> pool(const std::vector<i64>& keys,
                                        const std::vector<float>& rows, std::size_t width) const {
    std::vector<float> out;
    for (std::size_t bag = 0; bag < size(); ++bag) {
      const std::vector<int> places = members(bag, keys);
      for (std::size_t j = 0; j < width; ++j) {
        float value = kind == mode::max && !places.empty() ? -INFINITY : 0;
        float total = 0;
        for (const int place : places) {
          const volatile float term = weight(place) * rows[place * width + j];
          value = kind == mode::max ? std::max(value, float{term}) : value + term;
          total += weight(place);
        }
        out.push_back(kind == mode::mean && total != 0 ? value / total : value);
      }
    }
    return out;
  }

  /// The gradient of each key's row.
  [[nodiscard]] std::vector<double> spread(const std::vector<i64>& keys,
                                           const std::vector<float>& rows,
                                           const std::vector<float>& gradients,
                                           std::size_t width) const {
    std::vector<double> out(rows.size());
    for (std::size_t bag = 0; bag < size(); ++bag) {
      const std::vector<int> places = members(bag, keys);
      double total = 0;
      for (const int place : places) total += weight(place);
      for (std::size_t j = 0; j < width; ++j) {
        const auto winner = std::max_element(places.begin(), places.end(), [&](int a, int b) {
          return rows[a * width + j] < rows[b * width + j];
        });
        for (const int place : places) {
          const double factor = kind == mode::max
                                    ? static_cast<double>(place == *winner)
                                    : weight(place) / (kind == mode::mean ? total : 1);
          out[place * width + j] = factor * gradients[bag * width + j];
        }
      }
    }
    return out;
  }
};

class plain_model {
  using rule = embedding_optimizer::rule;

 public:
  plain_model(std::size_t width, const embedding_optimizer& optimizer,
              const cubby::embedding_initializer& initializer)
      : width_(width), optimizer_(optimizer), initializer_(initializer) {}

  void step(const std::vector<i64>& keys, const std::vector<double>& gradients, double rate,
            std::optional<i64> padding = {}) {
    std::map<i64, std::vector<double>> sums;
    for (std::size_t i = 0; i < keys.size(); ++i) {
      if (keys[i] == padding) continue;
      auto& sum = sums.try_emplace(keys[i], width_).first->second;
      for (std::size_t j = 0; j < width_; ++j) sum[j] += gradients[i * width_ + j];
    }
    ++steps_;
    for (const auto& [key, g] : sums) update(entry_of(key), g, rate);
  }

  [[nodiscard]] std::vector<double> rows(const std::vector<i64>& keys) {
    std::vector<double> all;
    for (const i64 key : keys)
      all.insert(all.end(), entry_of(key).weights.begin(), entry_of(key).weights.end());
    return all;
  }

 private:
  struct entry {
    std::vector<double> weights, first, second;
  };

  entry& entry_of(i64 key) {
    entry& found = entries_[key];
    for (std::size_t j = found.weights.size(); j < width_; ++j) {
      found.weights.push_back(initializer_(key, j));
      found.first.push_back(0);
      found.second.push_back(optimizer_.initial_accumulator);
    }
    return found;
  }

  void update(entry& row, std::vector<double> g, double rate) const {
    for (std::size_t j = 0; j < width_; ++j) {
      const double decay = optimizer_.weight_decay * row.weights[j];
      optimizer_.decouples_weight_decay ? row.weights[j] -= rate * decay : g[j] += decay;
    }
    const double mean_square =
        std::inner_product(g.begin(), g.end(), g.begin(), 0.0) / static_cast<double>(width_);
    const double b1 = optimizer_.beta1;
    const double b2 = optimizer_.beta2;
    for (std::size_t j = 0; j < width_; ++j) {
      double step = g[j];
      if (optimizer_.kind == rule::adam) {
        row.first[j] = b1 * row.first[j] + (1 - b1) * g[j];
        row.second[j] = b2 * row.second[j] + (1 - b2) * g[j] * g[j];
        step = row.first[j] * std::sqrt(1 - std::pow(b2, steps_)) / (1 - std::pow(b1, steps_));
      } else {
        row.second[j] += optimizer_.kind == rule::adagrad ? g[j] * g[j] : mean_square;
      }
      row.weights[j] -=
          rate * step /
          (optimizer_.kind == rule::sgd ? 1 : std::sqrt(row.second[j]) + optimizer_.epsilon);
    }
  }

  std::size_t width_;
  embedding_optimizer optimizer_;
  cubby::embedding_initializer initializer_;
  std::map<i64, entry> entries_;
  int steps_ = 0;
};

/// The same bags, with their offsets and weights where an `_async` call can read them.
template <class Space>
cubby::bags placed(const context<Space>& on, const plain_bags& given) {
  cubby::bags made = cubby::bags::ragged(on.put(given.offsets));
  if (!given.weights.empty()) made = made.weighted(on.put(given.weights));
  if (given.padding) made = made.padding(*given.padding);
  return given.kind == plain_bags::mode::sum    ? made
         : given.kind == plain_bags::mode::mean ? made.mean()
                                                : made.max();
}

/// Entries outside a store: a checkpoint, or a further tier.
struct plain_tier {
  using chunk = cubby::embedding_chunk<i64, float>;
  /// A row, and then its state.
  std::map<i64, std::vector<float>> entries;
  std::size_t evictions = 0;

  void take(const chunk& given) {
    for (const i64 key : given.erased) entries.erase(key);
    for (std::size_t i = 0; i < given.keys.size(); ++i) {
      const std::size_t state_width = given.states.size() / given.keys.size();
      std::vector<float>& entry = entries[given.keys[i]];
      entry.assign(given.rows.data() + i * given.width, given.rows.data() + (i + 1) * given.width);
      entry.insert(entry.end(), given.states.data() + i * state_width,
                   given.states.data() + (i + 1) * state_width);
    }
  }

  template <class Store>
  static plain_tier of(const Store& store, cudaStream_t stream) {
    plain_tier copy;
    store.export_entries([&](const chunk& given) { copy.take(given); }, stream);
    return copy;
  }

  template <class Options>
  void back(Options& options, std::size_t max_rows) {
    options.max_rows = max_rows;
    options.evict = [this](const chunk& given) {
      take(given);
      evictions += given.keys.size();
    };
    options.erase = [this](auto keys) {
      for (const i64 key : keys) entries.erase(key);
    };
    options.list = [this] {
      std::vector<i64> keys;
      for (const auto& entry : entries) keys.insert(keys.end(), 2, entry.first);  // As it may.
      return keys;
    };
    options.restore = [this, width = options.width](auto keys, auto rows, auto states, auto found) {
      for (std::size_t i = 0; i < keys.size(); ++i) {
        const auto entry = entries.find(keys[i]);
        found[i] = entry != entries.end();
        if (!found[i]) continue;
        const std::size_t state_width = states.size() / keys.size();
        std::copy_n(entry->second.data(), width, rows.data() + i * width);
        std::copy_n(entry->second.data() + width, state_width, states.data() + i * state_width);
      }
    };
  }
};

/// From -1 on, and the lower the more often.
inline std::vector<i64> skewed_keys(std::mt19937& random, std::size_t count, int bits) {
  std::vector<i64> keys(count);
  for (i64& key : keys) key = static_cast<i64>(random() % (2U << random() % bits)) - 1;
  return keys;
}

inline std::vector<float> random_floats(std::mt19937& random, std::size_t count) {
  std::vector<float> values(count);
  for (float& value : values) value = static_cast<float>(random() % 2001) / 999 - 1;
  return values;
}

}  // namespace test
