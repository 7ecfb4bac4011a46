#pragma once

#include <cubby/core/buffer.cuh>
#include <cubby/core/detail/runtime/completion.cuh>

namespace cubby {

/// A `T` on its way to the host, as `to_host_async` returns it. Dropping the handle, or the owner
/// that is being copied, is safe at any time and does not wait. One thread uses a handle at a time.
///
/// On a handle that is not `valid()`, the other calls throw `invalid_argument`.
template <class T>
class transfer {
 public:
  /// What `get` returns.
  using value_type = T;

  /// A handle that holds no transfer.
  transfer() = default;
  transfer(transfer&&) noexcept = default;
  /// Drops this handle's transfer, without waiting, and takes the other's.
  transfer& operator=(transfer&& other) noexcept {
    const transfer dropped(std::move(*this));
    done_ = std::move(other.done_);
    result_ = std::move(other.result_);
    return *this;
  }
  ~transfer() { detail::hold_until_done(std::move(done_)); }

  /// False once `get` or `then` has consumed the handle.
  [[nodiscard]] bool valid() const noexcept { return done_ != nullptr; }

  /// Whether `get` would return, or throw, without waiting.
  [[nodiscard]] bool ready() const { return completion().ready(); }

  /// Makes later work on `stream` wait for the copy. The host does not wait.
  ///
  /// @throws capture_error If `stream` is being captured.
  void make_wait(cuda::stream_ref stream) const { completion().make_wait(stream); }

  /// Waits for the copy and returns it. Consumes the handle.
  ///
  /// @throws cuda_error If the copy, or earlier work on its stream, failed.
  T get() {
    detail::completion& done = completion();
    const transfer consumed(std::move(*this));
    done.wait();
    return std::move(*consumed.result_);
  }

  /// Calls `callback(transfer<T>)` exactly once, on cubby's completion thread, with a handle that
  /// is ready: its `get` gives the result or throws the error. Consumes the handle.
  ///
  /// A callback may call CUDA and does not hold up the stream. Callbacks run one at a time, so one
  /// must not wait for another. An exception that escapes is rethrown by `drain_transfers`.
  template <class Callback>
  void then(Callback callback) {
    static_assert(std::is_invocable_v<Callback&, transfer>,
                  "cubby: the callback must take a cubby::transfer<T> by value");
    auto& service = completion().service;
    std::unique_ptr<detail::completion_job> job =
        std::make_unique<callback_job<Callback>>(std::move(*this), std::move(callback));
    service.post(job);
  }

 private:
  friend struct detail::access;

  template <class Callback>
  class callback_job final : public detail::completion_job {
   public:
    callback_job(transfer&& pending, Callback&& callback)
        : callback_(std::move(callback)), pending_(std::move(pending)) {}

    void enter() noexcept override { pending_.done_->enter(); }
    bool ready() noexcept override { return pending_.done_->ready(); }
    void run() override { callback_(std::move(pending_)); }

   private:
    Callback callback_;
    transfer pending_;
  };

  transfer(std::unique_ptr<T> result, std::unique_ptr<detail::completion> done)
      : done_(std::move(done)), result_(std::move(result)) {}

  [[nodiscard]] detail::completion& completion() const {
    if (!done_) throw invalid_argument("cubby::transfer: the handle is empty or already consumed");
    return *done_;
  }

  std::unique_ptr<detail::completion> done_;
  std::unique_ptr<T> result_;
};

/// Waits until every callback has run and every dropped transfer is over, then ends the completion
/// thread until it is next needed. Call it before unloading a shared library that uses cubby, and
/// before exit if pending callbacks must run. Rethrows the first exception that left a callback.
///
/// @throws invalid_argument If a callback calls it.
inline void drain_transfers() {
  if (const auto drain = detail::drain_service.load()) drain();
}

}  // namespace cubby
