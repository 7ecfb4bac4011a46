// Memory that a plan keeps for its runs to write, so that they allocate nothing.
#pragma once

#include <memory>
#include <mutex>

#include <cubby/core/buffer.cuh>
#include <cubby/core/detail/runtime/call.cuh>

namespace cubby::detail::sparse {

/// Runs on any threads and streams take turns. A graph's replay cannot be seen, and so is the
/// user's to order.
template <class T, class Space>
class plan_scratch {
 public:
  plan_scratch() = default;
  plan_scratch(const call<Space>& call, std::size_t size, const resource_ptr<Space>& resource)
      : items_(allocate<T>(call, size, resource)),
        turn_(size == 0 ? nullptr : std::make_unique<turn>()) {}

  /// Calls `queue(items)`, which are null if there are none.
  template <class Queue>
  void use([[maybe_unused]] const call<Space>& call, const Queue& queue) const {
    if (!turn_) return queue(static_cast<T*>(nullptr));
    const std::lock_guard lock(turn_->mutex);
    if constexpr (is_device<Space>) {
      if (turn_->last && !call.capturing())
        check(cudaStreamWaitEvent(call.stream(), turn_->last.get()), call.name());
      queue(items_.data());
      if (!call.capturing()) turn_->last = call.context().events.record(call.stream());
    } else {
      queue(items_.data());
    }
  }

  void set_stream(cuda::stream_ref stream) noexcept { set_streams<Space>(stream, items_); }

 private:
  struct turn {
    std::mutex mutex;
    std::conditional_t<is_device<Space>, event_pool::event, std::nullptr_t> last{};
  };

  mutable buffer<T, Space> items_;
  std::unique_ptr<turn> turn_;
};

}  // namespace cubby::detail::sparse
