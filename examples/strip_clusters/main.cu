// Clusterises many events at once, on several streams and host threads. No thread ever waits for
// the GPU: each event's clusters arrive in a callback, where they are compared with the CPU's.
#include <atomic>
#include <cmath>
#include <condition_variable>
#include <future>
#include <mutex>

#include <cubby/soa.cuh>

#include "detector.hpp"
#include "example.cuh"

namespace {

namespace strip = cubby::strip;
using example::expect;

constexpr int threads = 4;
constexpr int in_flight = 3;  // For each thread.
constexpr int different_events = 8;
const cubby::soa_capacity<strip::cluster_layout> capacity{200'000, 1'000'000};

/// The kernel's body, for one strip. The thread of a run's first strip builds its cluster.
template <class Space>
struct three_thresholds {
  const std::uint8_t* adcs;
  const std::uint8_t* noise;
  cubby::soa_view<strip::cluster_layout, Space> clusters;

  [[nodiscard]] __host__ __device__ bool above(std::size_t i, int threshold) const {
    return adcs[i] >= threshold * noise[i];
  }

  __host__ __device__ void operator()(std::size_t channel) const {
    using namespace detector;
    const auto first = static_cast<std::uint16_t>(channel % strips);
    if (first != 0 && above(channel - 1, neighbour_threshold)) return;

    std::uint16_t size = 0;
    long charge = 0;
    long moment = 0;
    long variance = 0;
    bool seeded = false;
    for (std::size_t i = channel; first + size < strips && above(i, neighbour_threshold);
         ++i, ++size) {
      charge += adcs[i];
      moment += long{adcs[i]} * size;
      variance += long{noise[i]} * noise[i];
      seeded = seeded || above(i, seed_threshold);
    }
    if (!seeded) return;

    const auto row = strip::append(
        clusters, first_id + static_cast<std::uint32_t>(channel / strips), first, size);
    if (!row) return;
    row.template get<strip::charge>() = static_cast<float>(charge);
    row.template get<strip::barycentre>() =
        static_cast<float>(first) + 0.5F + static_cast<float>(moment) / static_cast<float>(charge);
    row.template get<strip::accepted>() =
        charge * charge >= variance * cluster_threshold * cluster_threshold;
    for (std::uint8_t& adc : row.template get<strip::adcs>()) adc = adcs[channel++];
  }
};

void compare(const cubby::strip_clusters<cubby::host_space>& found,
             const std::vector<detector::cluster>& expected) {
  expect(found.dropped() == 0 && found.size() == expected.size(), "the number of clusters");
  for (std::size_t i = 0; i < expected.size(); ++i) {
    const auto row = found[i];
    const auto adcs = row.get<strip::adcs>();
    const detector::cluster& right = expected[i];
    expect(row.get<strip::detector_id>() == right.detector &&
               row.get<strip::first_strip>() == right.first_strip &&
               row.get<strip::size>() == right.adcs.size() &&
               row.get<strip::charge>() == right.charge &&
               std::abs(row.get<strip::barycentre>() - right.barycentre) < 1e-3 &&
               row.get<strip::accepted>() == right.accepted &&
               std::equal(adcs.begin(), adcs.end(), right.adcs.begin(), right.adcs.end()),
           "a cluster");
  }
}

template <class Space>
struct event {
  cubby::buffer<std::uint8_t, Space> adcs;
  std::vector<detector::cluster> expected;
};

/// Limits the events that are under way, and so the pinned memory in use.
class throttle {
 public:
  void enter() {
    std::unique_lock lock(mutex_);
    freed_.wait(lock, [&] { return free_ > 0; });
    --free_;
  }
  void leave() {
    const std::lock_guard lock(mutex_);
    ++free_;
    freed_.notify_one();
  }

 private:
  std::mutex mutex_;
  std::condition_variable freed_;
  int free_ = threads * in_flight;
};

template <class Space>
class framework {
 public:
  framework() {
    const auto noise = detector::make_noise();
    noise_ = cubby::copy_to<Space>(noise);
    for (int i = 0; i < different_events; ++i) {
      const auto adcs = detector::simulate(noise, i, 10'000 * i);
      events_.push_back({cubby::copy_to<Space>(adcs), detector::clusterise(adcs, noise)});
    }
  }

  void run(int events_each) {
    const example::stopwatch watch;
    std::vector<std::future<void>> workers(threads);
    for (int i = 0; i < threads; ++i) {
      workers[i] = std::async(std::launch::async, [this, i, events_each] { work(i, events_each); });
    }
    for (auto& worker : workers) worker.wait();
    cubby::drain_transfers();  // Rethrows a callback's failure.
    for (auto& worker : workers) worker.get();
    std::printf("%d events on %d threads: %zu clusters in %.2f s, all equal to the CPU's\n",
                threads * events_each, threads, clusters_.load(), watch.seconds());
  }

 private:
  void work(int thread, int events) {
    cudaStream_t stream = nullptr;
    if (example::on_gpu<Space>)
      example::check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    {
      // The stream orders each event's transfer before the next event's writes, so these are
      // reused.
      cubby::strip_clusters<Space> unordered(capacity, stream);
      cubby::strip_clusters<Space> ordered(capacity, stream);
      for (int i = 0; i < events; ++i) {
        const event<Space>& next = events_[(thread + 3 * i) % different_events];
        unordered.clear_async(stream);
        cubby::for_each_index_async<Space>(
            noise_.size(),
            three_thresholds<Space>{next.adcs.data(), noise_.data(), unordered.view()}, stream);
        cubby::sort_by_async<strip::detector_id, strip::first_strip>(unordered, ordered, stream);

        throttle_.enter();
        cubby::to_host_async(ordered, stream).then([this, &next](auto done) {
          throttle_.leave();
          const auto found = done.get();  // The clusters, or the error that stopped them.
          compare(found, next.expected);
          clusters_ += found.size();
        });
      }
    }
    if (example::on_gpu<Space>) example::check(cudaStreamDestroy(stream));
  }

  cubby::buffer<std::uint8_t, Space> noise_;
  std::vector<event<Space>> events_;
  throttle throttle_;
  std::atomic<std::size_t> clusters_{0};
};

}  // namespace

int main() {
  return example::run_in_best_space([](auto space) {
    using Space = decltype(space);
    framework<Space>().run(example::on_gpu<Space> ? 250 : 8);
  });
}
