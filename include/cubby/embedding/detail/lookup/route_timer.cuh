// Online autotuning: times large lookups as they run, to learn the fastest route for their misses.
//
// That depends on the host's CPUs, on how the GPU translates host addresses, and on the table's
// size.
#pragma once

#include <array>
#include <tuple>

#include <cubby/core/detail/runtime/call.cuh>
#include <cubby/embedding/detail/tuning.cuh>

namespace cubby::detail::embedding {

/// `gathered` suits most large tables, `binned` very many misses or a busy or slow CPU, and
/// `in_place` a small table.
enum class miss_route : u8 {
  automatic,
  gathered,  ///< As `binned`, with the help of CPU threads.
  binned,    ///< The GPU reads the misses in the order of their addresses.
  in_place,  ///< One kernel reads each miss as it comes.
};

/// Each has its own costs. Long bags are not timed, since their few blocks must never read misses
/// in place.
enum class lookup_kind : u8 { rows, bags, long_bags };

/// For batches of one kind, with about the same number of misses.
class route_costs {
 public:
  /// The fastest allowed route, or the first allowed one until others have been measured.
  [[nodiscard]] miss_route fastest(bool may_gather) const {
    auto best = static_cast<std::size_t>(may_gather ? miss_route::gathered : miss_route::binned);
    for (std::size_t route = best + 1; route < routes; ++route) {
      if (tries_[route] == 2 && costs_[route] < costs_[best]) best = route;
    }
    return static_cast<miss_route>(best);
  }

  /// Tries each route twice, since the first try may pay for allocations. After that it takes the
  /// fastest, but occasionally retries the others.
  [[nodiscard]] miss_route choose() const {
    const auto best = static_cast<std::size_t>(fastest(true));
    for (std::size_t route = 1; route < routes; ++route) {
      if (tries_[route] < 2) return static_cast<miss_route>(route);
    }
    // A retry costs the route's slowdown, so it waits until that is a small share of the total
    // time.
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
    // A moving average damps outliers, but a stale estimate is replaced outright.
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

/// Times one lookup at a time. A later lookup collects the result, so nothing waits for it.
class route_timer {
 public:
  /// Calls `queue(route)`. A lookup that cannot be timed takes the fastest known route.
  template <class Queue>
  void run(const call<device_space>& call, lookup_kind kind, double misses, bool may_gather,
           const Queue& queue) {
    std::unique_lock lock(mutex_);
    collect();
    route_costs& costs =
        by_size_[static_cast<u8>(kind)][min(bit_width(static_cast<u64>(misses)), 32) / 2];
    costs.count_batch();
    // A concurrent write uses the CPU and PCIe, and would make every route look slow. So a
    // lookup that is queued during one is not timed, and does not gather.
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
  /// By kind, and by the number of misses in buckets of a factor of four.
  std::array<std::array<route_costs, 17>, 2> by_size_{};
  route_costs* pending_ = nullptr;
  miss_route route_{};
  double misses_ = 0;
  timing_event start_;
  timing_event stop_;
};

}  // namespace cubby::detail::embedding
