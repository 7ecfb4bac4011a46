// A detector's event loop: append, sort, find segments, and hand the product to the host.
#include <atomic>
#include <future>

#include "soa/clusters.cuh"

namespace bench {

inline constexpr std::size_t event_rows = 5000;
inline constexpr u32 detectors = 1000;

struct append_cluster {
  cubby::soa_view<strip::cluster_layout> view;

  __device__ void operator()(std::size_t i) const {
    const auto row = strip::append(view, mix(static_cast<u32>(i)) % detectors,
                                   static_cast<std::uint16_t>(i), event_strips);
    row.get<strip::barycentre>() = row.get<strip::charge>() = static_cast<float>(i);
    row.get<strip::accepted>() = true;
    for (std::uint8_t& adc : row.get<strip::adcs>()) adc = 1;
  }

  static constexpr std::uint16_t event_strips = 4;
};

/// One thread's stream, containers and graphs.
class event_slot {
 public:
  explicit event_slot(std::size_t room)
      : capacity_{room, room * append_cluster::event_strips},
        whole_(capture([&] {
          find_clusters();
          queue_transfer();
        })),
        kernels_(capture([&] { find_clusters(); })) {}

  void find_clusters() {
    found_.clear_async(own());
    cubby::for_each_index_async<cubby::device_space>(event_rows, append_cluster{found_.view()},
                                                     own());
    cubby::sort_by_async<strip::detector_id, strip::first_strip>(found_, sorted_, own());
    cubby::segment_offsets_async<strip::detector_id>(sorted_, offsets_, count_, own());
  }

  void queue_transfer() {
    cubby::to_host_async(cubby::together(sorted_, offsets_),
                         cubby::together(product_, host_offsets_), own());
  }

  void replay() { check(cudaGraphLaunch(whole_.get(), own())); }
  void replay_kernels() { check(cudaGraphLaunch(kernels_.get(), own())); }

  void call_back() {
    busy = true;
    cubby::when_done(this, own()).then([](auto done) {
      event_slot& slot = *done.get();
      slot.is_right =
          slot.product_.size() == event_rows && slot.host_offsets_[detectors] == event_rows;
      slot.busy = false;
    });
  }

  /// Copies the count, waits, copies each column, and waits.
  void copy_by_hand() {
    const std::size_t rows = sorted_.size(own());
    const auto copy = [&](const auto& from, auto&& to, std::size_t count) {
      check(cudaMemcpyAsync(to.data(), from.data(), count * sizeof *to.data(),
                            cudaMemcpyDeviceToHost, own()));
    };
    const auto copy_columns = [&](std::size_t count, auto... fields) {
      (copy(sorted_.view().storage<decltype(fields)>(), product_.view().storage<decltype(fields)>(),
            count),
       ...);
    };
    copy_columns(rows, strip::detector_id{}, strip::first_strip{}, strip::size{},
                 strip::barycentre{}, strip::charge{}, strip::accepted{});
    copy_columns(rows * append_cluster::event_strips, strip::adcs{});
    copy(offsets_, host_offsets_, offsets_.size());
    wait();
    is_right = rows == event_rows;
  }

  void wait() const { check(cudaStreamSynchronize(own())); }

  std::atomic<bool> busy{false};
  bool is_right = true;

 private:
  [[nodiscard]] cudaStream_t own() const { return stream_.get(); }
  [[nodiscard]] owned_graph capture(const action& queue) const { return captured(own(), queue); }

  cubby::detail::owned_stream stream_ = cubby::detail::make_stream();
  cubby::soa_capacity<strip::cluster_layout> capacity_;
  cubby::strip_clusters<> found_{capacity_, own()};
  cubby::strip_clusters<> sorted_{capacity_, own()};
  buffer<int> offsets_{detectors + 1, own()};
  buffer<std::size_t> count_{1, own()};
  cubby::strip_clusters<cubby::host_space> product_{capacity_, cubby::pinned_resource()};
  cubby::host_buffer<int> host_offsets_{detectors + 1, cubby::pinned_resource()};
  owned_graph whole_;
  owned_graph kernels_;
};

/// The time an event. Each thread has two slots, so a callback lets it issue the next event
/// meanwhile. "issue" is the host's time in the calls of one event that is not a graph.
results event_case(std::size_t threads, std::size_t room) {
  constexpr int events = 500;
  std::vector<std::unique_ptr<event_slot>> slots(2 * threads);
  for (auto& slot : slots) slot = std::make_unique<event_slot>(room);
  const auto time = [&](void (*run)(event_slot&)) {
    const auto work = [&](std::size_t thread) {
      for (int event = 0; event < events; ++event) {
        event_slot& slot = *slots[2 * thread + event % 2];
        while (slot.busy) std::this_thread::yield();
        require(slot.is_right, "an event's product");
        run(slot);
      }
    };
    const auto run_all = [&] {
      std::vector<std::future<void>> workers(threads);
      for (std::size_t i = 0; i < threads; ++i)
        workers[i] = std::async(std::launch::async, work, i);
      for (auto& worker : workers) worker.get();
      cubby::drain_transfers();
    };
    return wall_ms(run_all, [] {}, 3) / static_cast<double>(events * threads);
  };
  const auto issue = [](event_slot& slot) {
    slot.find_clusters();
    slot.queue_transfer();
  };
  return {{"cubby", time([](event_slot& slot) { slot.replay(), slot.call_back(); })},
          {"calls", time([](event_slot& slot) {
             slot.find_clusters(), slot.queue_transfer(), slot.call_back();
           })},
          {"by_hand", time([](event_slot& slot) { slot.find_clusters(), slot.copy_by_hand(); })},
          {"by_hand_replayed",
           time([](event_slot& slot) { slot.replay_kernels(), slot.copy_by_hand(); })},
          {"issue", wall_ms([&] { issue(*slots[0]); }, [&] { slots[0]->wait(); })}};
}

void add_event_cases() {
  for (const auto& [threads, room] : {std::pair<std::size_t, std::size_t>{8, 6666},
                                      {8, 229'377},
                                      {1, 6666},
                                      {1, 229'377},
                                      {1, 5'000'000}}) {
    add_case(message("event/", threads, " threads, room for ", room),
             [count = threads, rows = room] { return event_case(count, rows); });
  }
}

}  // namespace bench
