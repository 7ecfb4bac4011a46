#pragma once

#include <cubby/core/buffer.cuh>
#include <cubby/core/detail/runtime/completion.cuh>

namespace cubby {

/// A `T` on its way to the host, as `to_host_async` and `when_done` return it. Dropping the handle,
/// or the owner that is being copied, is safe at any time and does not wait. One thread uses a
/// handle at a time.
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
  /// Unlike a function given to `cudaLaunchHostFunc`, a callback may call CUDA, does not hold up
  /// the stream, and also runs after a kernel has faulted. Callbacks run one at a time, so one must
  /// not wait for another. An exception that escapes is rethrown by `drain_transfers`. It is safe
  /// to exit with transfers pending, but callbacks that have not started by then do not run.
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

  transfer(std::shared_ptr<T> result, std::unique_ptr<detail::completion> done)
      : done_(std::move(done)), result_(std::move(result)) {}

  [[nodiscard]] detail::completion& completion() const {
    if (!done_) throw invalid_argument("cubby::transfer: the handle is empty or already consumed");
    return *done_;
  }

  std::unique_ptr<detail::completion> done_;
  std::shared_ptr<T> result_;
};

/// Gives `product` back once `stream` is past the work that it has now, such as the replay of a
/// graph that ends in a copy to the host. If that work fails, the handle gives the error instead.
///
///     cudaGraphLaunch(event_graph, stream);
///     cubby::when_done(&clusters, stream).then([](auto done) { publish(*done.get()); });
///
/// @tparam Space In the host space the handle is ready at once.
/// @param product Anything movable. Even if the handle is dropped, it lives until the work is over.
/// @throws capture_error If `stream` is being captured. Call it after each replay instead.
template <class Space = device_space, class Product>
[[nodiscard]] auto when_done(Product&& product, cuda::stream_ref stream = cudaStream_t{}) {
  using namespace detail;
  std::shared_ptr<std::decay_t<Product>> boxed;
  const auto box = [&] {
    if (!boxed) boxed = std::make_shared<std::decay_t<Product>>(std::forward<Product>(product));
    return boxed;
  };
  auto& service = completion_service<>::instance();
  std::unique_ptr<completion> done;
  if constexpr (is_device<Space>) {
    try {
      const call<Space> call("cubby::when_done", any_device, stream);
      held_memory held{box()};
      done = std::make_unique<stream_completion>(service, call.context(), call.stream(), held);
    } catch (const cuda_error&) {
      // Earlier work may still be writing to the product.
      clear_error(cudaStreamSynchronize(stream.get()));
      done = std::make_unique<failed_completion>(service, std::current_exception());
    }
  } else {
    done = std::make_unique<completion>(service);
  }
  return access::make<transfer<std::decay_t<Product>>>(box(), std::move(done));
}

/// Waits until every callback has run and every dropped transfer is over, then ends the completion
/// thread until it is next needed. Call it before unloading a shared library that uses cubby, since
/// each has its own thread, and before exit if pending callbacks must run. Rethrows the first
/// exception that left a callback.
///
/// @throws invalid_argument If a callback calls it.
inline void drain_transfers() {
  if (const auto drain = detail::drain_service.load()) drain();
}

}  // namespace cubby
