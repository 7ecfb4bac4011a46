// The end of a transfer, and the memory that must live until then.
#pragma once

#include <cubby/core/detail/runtime/completion_service.cuh>
#include <cubby/core/detail/runtime/device_context.cuh>

namespace cubby::detail {

/// The end of a transfer. This base stands for a host-space copy, which is over at once; CUDA
/// calls sit behind virtual functions so that host-only programs need not link them.
class completion : public completion_job {
 public:
  explicit completion(completion_service<>& its_service) : service(its_service) {}
  bool ready() noexcept override { return true; }

  /// As a job, it only holds a dropped transfer's memory until the copy is over.
  void run() override {}

  /// Returns when the copy is over, or throws why it never will be.
  virtual void wait() {}
  virtual void make_wait(cuda::stream_ref) {}

  completion_service<>& service;
};

/// Destroys `done`, and so frees what it holds, once its copy is over. Does not wait for that.
template <class Completion>
void hold_until_done(std::unique_ptr<Completion> done) noexcept {
  if (!done || done->ready()) return;
  auto& service = done->service;
  std::unique_ptr<completion_job> job = std::move(done);
  try {
    service.post(job);
  } catch (...) {
    while (!job->ready()) std::this_thread::yield();
  }
}

/// Memory that must stay allocated while a copy runs.
using held_memory = std::vector<std::shared_ptr<const void>>;

class stream_completion final : public completion {
 public:
  /// Takes `held` unless it throws.
  stream_completion(completion_service<>& its_service, device_context& context, cudaStream_t stream,
                    held_memory& held)
      : completion(its_service),
        gpu_(context),
        event_(context.events.record(stream)),
        held_(std::move(held)) {}

  void enter() noexcept override {
    if (gpu_.alive()) bind_thread(gpu_.device);
  }

  bool ready() noexcept override {
    if (pending()) {
      const device_guard guard(gpu_.device);
      const relaxed_capture relaxed;
      const cudaError_t status = cudaEventQuery(event_.get());
      if (status != cudaErrorNotReady) status_ = clear_error(status);
    }
    return status_ != cudaErrorNotReady;
  }

  void wait() override {
    if (pending()) {
      const device_guard guard(gpu_.device);
      const relaxed_capture relaxed;
      status_ = cudaEventSynchronize(event_.get());
    }
    check(status_, "a transfer, or the work before it,");
  }

  void make_wait(cuda::stream_ref stream) override {
    if (is_capturing(stream.get())) {
      throw capture_error("cubby::transfer::make_wait: cannot be captured in a graph");
    }
    check(cudaStreamWaitEvent(stream.get(), event_.get()), "cudaStreamWaitEvent");
  }

 private:
  bool pending() noexcept {
    if (status_ == cudaErrorNotReady && !gpu_.alive()) status_ = cudaErrorContextIsDestroyed;
    return status_ == cudaErrorNotReady;
  }

  const device_state& gpu_;
  event_pool::event event_;
  held_memory held_;
  cudaError_t status_ = cudaErrorNotReady;
};

/// For work that had failed before anything could be queued behind it.
class failed_completion final : public completion {
 public:
  failed_completion(completion_service<>& its_service, std::exception_ptr error)
      : completion(its_service), error_(std::move(error)) {}

  void wait() override { std::rethrow_exception(error_); }

 private:
  std::exception_ptr error_;
};

}  // namespace cubby::detail
