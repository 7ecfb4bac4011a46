// Times large lookups as they run, and so learns which route is the fastest for their misses on
// this machine.
//
// That depends on the host's CPUs, on how the GPU translates its addresses, and on the table's
// size.
#pragma once

#include <array>
#include <tuple>

#include <cubby/core/detail/runtime/call.cuh>
#include <cubby/embedding/detail/tuning.cuh>

namespace cubby::detail {

enum class miss_route : u8 {
  automatic,
  gathered,  ///< As `binned`, with the help of CPU threads.
  binned,    ///< The GPU reads the misses in the order of their addresses.
  in_place,  ///< One kernel reads each miss as it comes.
};

/// For batches with about the same number of misses.
class route_costs {
 public:
  /// The first route that it may take, unless another has been faster.
  [[nodiscard]] miss_route fastest(bool may_gather) const {
    auto best = static_cast<std::size_t>(may_gather ? miss_route::gathered : miss_route::binned);
    for (std::size_t route = best + 1; route < routes; ++route) {
      if (tries_[route] == 2 && costs_[route] < costs_[best]) best = route;
    }
    return static_cast<miss_route>(best);
  }

  /// Tries each route twice, since the first try may pay for memory. After that it takes the
  /// fastest, but now and then tries a rival again.
  [[nodiscard]] miss_route choose() const {
    const auto best = static_cast<std::size_t>(fastest(true));
    for (std::size_t route = 1; route < routes; ++route) {
      if (tries_[route] < 2) return static_cast<miss_route>(route);
    }
    // A retry costs what the rival loses, so it waits until that is a small share of the time.
    for (std::size_t route = 1; route < routes; ++route) {
      const double loss = max(costs_[route] / costs_[best] - 1, 0.1);
      if (route != best && static_cast<double>(batches_ - last_tried_[route]) * retry_share >= loss)
        return static_cast<miss_route>(route);
    }
    return static_cast<miss_route>(best);
  }

  void count_batch() { ++batches_; }

  void record(miss_route taken, double cost) {
    const auto route = static_cast<std::size_t>(taken);
    // One slow batch may be bad luck, but a route that has not been tried lately has nothing else
    // to go by.
    const bool is_current = tries_[route] >= 2 && batches_ - last_tried_[route] < 8;
    costs_[route] = is_current ? 0.75 * costs_[route] + 0.25 * min(cost, 2 * costs_[route]) : cost;
    last_tried_[route] = batches_;
    tries_[route] = min(tries_[route] + 1, 2);
  }

 private:
  static constexpr std::size_t routes = 4;

  std::array<double, routes> costs_{};
  std::array<int, routes> tries_{};
  std::array<u64, routes> last_tried_{};
  u64 batches_ = 0;
};

/// One lookup is timed at a time, and read by a later one. Nothing waits for it.
class route_timer {
 public:
  /// Calls `queue(route)`. A lookup that cannot be timed tries nothing new.
  template <class Queue>
  void run(const call<device_space>& call, double misses, bool may_gather, const Queue& queue) {
    std::unique_lock lock(mutex_);
    collect();
    route_costs& costs = by_size_[min(bit_width(static_cast<u64>(misses)), 32) / 2];
    costs.count_batch();
    // A write takes the CPU and the link, and would make every route look slow.
    if (pending_ != nullptr || !may_gather) {
      const miss_route route = costs.fastest(may_gather);
      lock.unlock();
      return queue(route);
    }
    if (!start_) start_ = make_timing_event();
    if (!stop_) stop_ = make_timing_event();
    route_ = costs.choose();
    misses_ = misses;
    check(cudaEventRecord(start_.get(), call.stream()), call.name());
    queue(route_);
    check(cudaEventRecord(stop_.get(), call.stream()), call.name());
    pending_ = &costs;
  }

  /// For when the device has been reset, which destroyed the events.
  void forget_events() noexcept {
    std::ignore = start_.release();
    std::ignore = stop_.release();
  }

 private:
  struct event_deleter {
    void operator()(cudaEvent_t event) const noexcept { clear_error(cudaEventDestroy(event)); }
  };
  using timing_event = std::unique_ptr<CUevent_st, event_deleter>;

  static timing_event make_timing_event() {
    cudaEvent_t event{};
    check(cudaEventCreate(&event), "cudaEventCreate");
    return timing_event(event);
  }

  void collect() {
    float milliseconds = 0;
    if (pending_ == nullptr || cudaEventQuery(stop_.get()) == cudaErrorNotReady) return;
    if (clear_error(cudaEventElapsedTime(&milliseconds, start_.get(), stop_.get())) == cudaSuccess)
      pending_->record(route_, milliseconds / misses_);
    pending_ = nullptr;
  }

  std::mutex mutex_;
  /// Each covers a factor of four.
  std::array<route_costs, 17> by_size_{};
  route_costs* pending_ = nullptr;
  miss_route route_{};
  double misses_ = 0;
  timing_event start_;
  timing_event stop_;
};

}  // namespace cubby::detail
