// Copies between host arrays and the device on the CPU's threads, while the caller does other work.
#pragma once

#include <cubby/core/buffer.cuh>
#include <cubby/core/detail/runtime/executor.cuh>

namespace cubby::detail {

struct byte_copy {
  void* to;
  const void* from;
  std::size_t bytes;
};

/// Each thread takes a piece of pageable memory at a time through a pinned buffer of its own, so
/// the threads' copying overlaps the link's. The call's stream may use the data after `finish`.
class background_copy final : thread_pool::job {
 public:
  background_copy(const call<device_space>& call, const std::vector<byte_copy>& copies)
      : call_(call), workers_(min(available_threads(), pageable_staging.threads) + 1) {
    constexpr std::size_t piece = pageable_staging.chunk_bytes;
    std::size_t total = 0;
    for (const byte_copy& each : copies) total += each.bytes;
    if (total <= piece) {
      for (const byte_copy& each : copies) call.copy_bytes(each.to, each.from, each.bytes);
      return;
    }
    call.wait();  // For earlier work on the arrays, and stream-ordered allocations.
    stream_ = make_stream();
    std::vector<byte_copy> direct;
    for (const byte_copy& each : copies) {
      const bool is_from_pageable = call.kind_of(each.from) == memory_kind::pageable;
      if (!is_from_pageable && call.kind_of(each.to) != memory_kind::pageable) {
        direct.push_back(each);
        continue;
      }
      for (std::size_t done = 0; done < each.bytes; done += piece) {
        pieces_.push_back(
            {{static_cast<std::byte*>(each.to) + done,
              static_cast<const std::byte*>(each.from) + done, min(piece, each.bytes - done)},
             is_from_pageable});
      }
    }
    const std::size_t tasks = min(pieces_.size(), workers_.threads() - 1);
    staging_ = staging_for<std::byte>(call, tasks * piece);
    for (const byte_copy& each : direct) queue(each.to, each.from, each.bytes);
    if (tasks != 0) workers_.start();
    workers_.post(*this, tasks);
  }

  ~background_copy() override {
    next_ = pieces_.size();
    workers_.finish(*this);
    if (stream_) clear_error(cudaStreamSynchronize(stream_.get()));
  }

  void finish() {
    workers_.finish(*this);
    if (failure_) std::rethrow_exception(failure_);
    if (stream_) check(cudaStreamSynchronize(stream_.get()), call_.name());
  }

 private:
  struct piece_copy : byte_copy {
    /// Otherwise the destination is pageable.
    bool is_from_pageable;
  };

  void queue(void* to, const void* from, std::size_t bytes) const {
    check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream_.get()), call_.name());
  }

  void run(std::size_t task) noexcept override try {
    if (std::this_thread::get_id() != caller_) bind_thread(call_.device());
    std::byte* pinned = staging_.data() + task * pageable_staging.chunk_bytes;
    for (std::size_t i = next_++; i < pieces_.size(); i = next_++) {
      const piece_copy& piece = pieces_[i];
      piece.is_from_pageable
          ? queue(piece.to, std::memcpy(pinned, piece.from, piece.bytes), piece.bytes)
          : queue(pinned, piece.from, piece.bytes);
      check(cudaEventSynchronize(call_.context().events.record(stream_.get()).get()), call_.name());
      if (!piece.is_from_pageable) std::memcpy(piece.to, pinned, piece.bytes);
    }
  } catch (...) {
    next_ = pieces_.size();
    if (!has_failed_.exchange(true)) failure_ = std::current_exception();
  }

  const call<device_space>& call_;
  executor workers_;
  std::thread::id caller_ = std::this_thread::get_id();
  owned_stream stream_;
  std::vector<piece_copy> pieces_;
  host_buffer<std::byte> staging_;
  std::atomic<std::size_t> next_{0};
  std::atomic<bool> has_failed_{false};
  std::exception_ptr failure_;
};

/// `call.copy_bytes` for a call that may wait. A large copy between pageable and device memory is
/// made at once on several threads, where the driver would take one. It cannot run out of memory.
inline void copy_any_memory(const call<device_space>& call, const byte_copy& copy) {
  const auto crosses = [](const void* host, const void* device) {
    return detail::call<device_space>::kind_of(host) == memory_kind::pageable &&
           detail::call<device_space>::kind_of(device) == memory_kind::device;
  };
  if (copy.bytes >= min_threaded_copy_bytes && available_threads() > 2 &&
      (crosses(copy.from, copy.to) || crosses(copy.to, copy.from))) {
    // NOLINTBEGIN(bugprone-empty-catch): the driver needs no staging of ours.
    try {
      return background_copy(call, {copy}).finish();
    } catch (const out_of_memory&) {
    } catch (const std::bad_alloc&) {
    }
    // NOLINTEND(bugprone-empty-catch)
  }
  call.copy_bytes(copy.to, copy.from, copy.bytes);
}

inline void copy_any_memory(const call<host_space>&, const byte_copy& copy) {
  call<host_space>::copy_bytes(copy.to, copy.from, copy.bytes);
}

}  // namespace cubby::detail
