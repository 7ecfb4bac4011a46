// Training with row-wise Adagrad, on fresh ids in every step.
#include <numeric>
#include <thread>

#include <cuda_fp16.h>

#include <cubby/embedding.cuh>

#include "harness.cuh"

namespace bench {
namespace {

constexpr double rate = 0.01;

struct training_shape {
  std::string name;
  /// Of each table.
  std::vector<std::size_t> rows;
  std::size_t width;
  std::size_t samples;
  std::size_t bag_size;
  bool is_uniform = false;
  bool is_ragged = false;
  /// The share of the rows that the device has room for.
  double room = 2.5;

  [[nodiscard]] std::size_t ids() const { return rows.size() * samples * bag_size; }
};

__host__ __device__ inline u64 id_of(u64 rank) { return rank * 0x9e3779b97f4a7c15ULL; }

template <class T>
class model {
  using collection = cubby::embedding_collection<u64, T>;

 public:
  explicit model(const training_shape& given)
      : shape_(given),
        tables_(settings(), stream()),
        rows_(cubby::to_device(given.rows, stream())),
        ids_{buffer<u64>(given.ids(), stream()), buffer<u64>(given.ids(), stream())},
        offsets_(make_offsets()),
        bags_(cubby::bags::ragged(offsets_)),
        out_(given.samples * tables_.width(), stream()),
        gradients_(make_gradients()) {
    for (std::size_t table = 0; table < given.rows.size(); ++table) fill(table);
    for (int i = 0; i < (given.room < 1 ? 100 : 2); ++i) {
      draw();
      forward();
    }
  }

  /// Ranks are log-uniform or uniform. The ids that `are_new` have never been drawn before.
  void draw(int side = 0, bool are_new = false) {
    const u64 first = are_new ? ++new_batches_ << 32 : 0;
    generate(ids_[side], [seed = fresh_seed(), rows = rows_.data(),
                          each = shape_.samples * shape_.bag_size, is_uniform = shape_.is_uniform,
                          first] __device__(std::size_t i) {
      const std::size_t table = i / each;
      const auto count = static_cast<double>(rows[table]);
      return id_of(first + static_cast<u64>(is_uniform ? uniform(seed, i) * count
                                                       : pow(count + 1, uniform(seed, i)) - 1));
    });
  }

  results measure() {
    const auto fresh = [&] { draw(); };
    const auto whole = [&] {
      forward();
      backward();
    };
    results measured{{"forward", event_ms([&] { forward(); }, fresh, 21)},
                     {"cubby", event_ms(whole, fresh, 21)}};
    measured["plain"] = wall_ms(
        [&] {
          forward();
          tables_.apply_gradients(ids_[0], bags_, gradients_, rate, stream());
        },
        fresh, 11);
    measured["clipped"] = event_ms([&] { clipped_step(); }, fresh, 11);
    if (shape_.room < 1) {
      measured["prefetched"] = prefetched_ms();
      draw();
      measured["hit_rate"] =
          tables_.lookup_pooled(ids_[0], bags_, out_, stream()).share(cubby::embedding_tier::cache);
    } else {
      measured["graph"] = replay_ms(whole, fresh);
      measured["all_new"] = event_ms(whole, [&] { draw(0, true); }, 1);
    }
    tables_.flush(stream());
    check_step();
    return measured;
  }

  /// Those that are public only for their device lambdas.
  void fill(std::size_t table) {
    const std::size_t count = shape_.rows[table];
    for (std::size_t first = 0; first < count; first += 1 << 20) {
      // In a scattered order, so that the first rows to come are not the hottest.
      const auto ids = generated<u64>(
          std::min<std::size_t>(count - first, 1 << 20),
          [=] __device__(std::size_t i) { return id_of((first + i) * 2'654'435'761U % count); });
      buffer<T> rows(ids.size() * shape_.width, stream());
      tables_.table(table).lookup(ids, rows, cubby::create_missing, stream());
    }
  }

  /// Neighbouring bags trade ids, so that their lengths are from 0 to twice the usual.
  [[nodiscard]] buffer<int> make_offsets() const {
    return generated<int>(
        shape_.rows.size() * shape_.samples + 1,
        [size = shape_.bag_size, is_ragged = shape_.is_ragged] __device__(std::size_t bag) {
          return static_cast<int>(is_ragged && bag % 2 != 0
                                      ? (bag - 1) * size + mix(u64{bag}) % (2 * size + 1)
                                      : bag * size);
        });
  }

  [[nodiscard]] buffer<T> make_gradients() const {
    return generated<T>(out_.size(), [] __device__(std::size_t i) {
      return static_cast<T>(static_cast<float>(uniform(1, i)));
    });
  }

  /// Every gradient is positive, so a step lowers every output that has ids.
  void check_step() {
    draw();
    forward();
    const auto before = cubby::to_device(out_, stream());
    tables_.apply_gradients(ids_[0], bags_, gradients_, 100, stream());
    forward();
    require_all(
        out_.size(),
        [old = before.data(), now = out_.data()] __device__(std::size_t i) {
          return static_cast<float>(now[i]) <= static_cast<float>(old[i]);
        },
        "a step");
  }

 private:
  [[nodiscard]] typename collection::options settings() const {
    typename collection::options options;
    options.optimizer = cubby::embedding_optimizer::rowwise_adagrad();
    std::size_t all = 0;
    for (const std::size_t count : shape_.rows) {
      options.tables.push_back(
          {shape_.width, {}, cubby::embedding_initializer::normal(0, 0.01F, all), count});
      all += count;
    }
    const std::size_t row_bytes = shape_.width * sizeof(T) + 80;
    options.device_bytes =
        static_cast<std::size_t>(static_cast<double>(all * row_bytes) * shape_.room);
    if (shape_.room < 1) options.device_bytes += 26 * all;  // For the index.
    return options;
  }

  void forward(int side = 0) { tables_.lookup_pooled_async(ids_[side], bags_, out_, stream()); }
  void backward(int side = 0) {
    tables_.apply_gradients_async(ids_[side], bags_, gradients_, rate, stream());
  }

  void clipped_step() {
    cubby::embedding_gradients<u64> summed;
    buffer<float> norm(1, stream());
    forward();
    tables_.sum_gradients_async(ids_[0], bags_, gradients_, summed, stream());
    summed.view().norm_async(norm, stream());
    tables_.apply_gradients_async(summed, rate, stream());
  }

  /// The mean of steps that each run beside the prefetch of the next batch.
  double prefetched_ms() {
    constexpr int steps = 10;
    const auto ahead = cubby::detail::make_stream();
    const auto run = [&] {
      for (int step = 0; step < steps; ++step) {
        draw(1 - step % 2);
        check(cudaStreamSynchronize(stream()));
        tables_.prefetch_async(ids_[1 - step % 2], bags_, ahead.get());
        forward(step % 2);
        backward(step % 2);
        check(cudaStreamSynchronize(ahead.get()));
      }
      check(cudaStreamSynchronize(stream()));
    };
    return wall_ms(run, [] {}, 3) / steps;
  }

  training_shape shape_;
  collection tables_;
  buffer<std::size_t> rows_;
  buffer<u64> ids_[2];
  buffer<int> offsets_;
  cubby::bags bags_;
  buffer<T> out_;
  buffer<T> gradients_;
  u64 new_batches_ = 0;
};

/// The slowest lookup of 2^15 keys while another thread first stores 2^22 rows beyond the device.
results first_write_case() {
  constexpr std::size_t width = 32;
  cubby::pinned_resource()->release_unused();
  cubby::embedding_store<u64, float> store({width, 16 << 20}, stream());
  const auto keys = generated<u64>(1 << 15, [] __device__(std::size_t i) { return i; });
  buffer<float> out(keys.size() * width, stream());
  store.lookup(keys, out, cubby::create_missing, stream());
  const auto look_up = [&] {
    const auto start = std::chrono::steady_clock::now();
    store.lookup(keys, out, stream());
    return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start)
        .count();
  };
  results measured{{"alone", wall_ms(look_up)}, {"cubby", 0}};
  std::vector<u64> added(1 << 22);
  std::iota(added.begin(), added.end(), keys.size());
  const std::vector<float> rows(added.size() * width, 1);
  std::atomic<bool> is_over{false};
  const auto start = std::chrono::steady_clock::now();
  std::thread writer([&, own = cubby::detail::make_stream()] {
    store.insert(added, rows, own.get());
    is_over = true;
  });
  while (!is_over) measured["cubby"] = std::max(measured["cubby"], look_up());
  writer.join();
  measured["write"] =
      std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
  require(store.size() == keys.size() + added.size(), "the store's size");
  return measured;
}

}  // namespace

void add_training_cases() {
  add_case("embedding_first_write/32768 keys", first_write_case);
  std::vector<std::size_t> many;
  many.reserve(26);
  for (int table = 0; table < 26; ++table)
    many.push_back(static_cast<std::size_t>(std::pow(10, 1 + table / 5.0)));
  const std::vector<std::size_t> one{2'000'000};
  const std::vector<std::size_t> large{10'000'000};
  for (const training_shape& each :
       {training_shape{"2M x 128, 65,536 bags of 16", one, 128, 65'536, 16},
        {"the same with uniform ids", one, 128, 65'536, 16, true},
        {"the same with ragged bags", one, 128, 65'536, 16, false, true},
        {"2M x 100, 65,536 bags of 16", one, 100, 65'536, 16},
        {"2M x 16, 65,536 bags of 16", one, 16, 65'536, 16},
        {"2M x 32, 16,384 bags of 16", one, 32, 16'384, 16},
        {"26 tables x 128, 8,192 bags of 1", many, 128, 8192, 1},
        {"26 tables x 128, 8,192 bags of 8", many, 128, 8192, 8},
        {"10M x 32, a tenth on the GPU, 16,384 bags of 16", large, 32, 16'384, 16, false, false,
         0.1},
        {"10M x 128, a tenth on the GPU, 65,536 bags of 16", large, 128, 65'536, 16, false, false,
         0.1}})
    add_case("embedding_training/" + each.name, [=] { return model<float>(each).measure(); });
  add_case("embedding_training/2M x 128 halves, 65,536 bags of 16",
           [=] { return model<__half>({"", one, 128, 65'536, 16}).measure(); });
}

}  // namespace bench
