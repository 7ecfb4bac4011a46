// Streams host arrays of any size through the GPU.
#pragma once

#include <cubby/core/buffer.cuh>
#include <cubby/core/detail/runtime/executor.cuh>
#include <cubby/core/detail/tuning.cuh>

namespace cubby::detail {

/// Presents an input, and an output of the same length, to a function that works on memory of
/// `Space`. `for_each_chunk(writes, work)` calls `work(call, in, out, count, offset)`, maybe from
/// several threads at once, and waits. The constructor makes every allocation.
template <class Space, class In, class Out>
class staged_arrays;

template <class In, class Out>
class staged_arrays<host_space, In, Out> {
 public:
  staged_arrays(const call<host_space>& call, const In* in, Out* out, std::size_t count,
                const resource_ptr<host_space>&)
      : call_(call), in_(in), out_(out), count_(count) {}

  template <class Work>
  void for_each_chunk(bool /*writes*/, const Work& work) const {
    work(call_, in_, out_, count_, std::size_t{0});
  }

 private:
  const call<host_space>& call_;
  const In* in_;
  Out* out_;
  std::size_t count_;
};

/// Each thread has a slot, with a stream and buffers, in which it takes a chunk in, works on it and
/// takes it out, so threads overlap each other's steps. Work that writes needs no slots if nothing
/// is pageable: a kernel on pinned memory keeps the link as busy as two copy engines do.
template <class In, class Out>
class staged_arrays<device_space, In, Out> {
 public:
  staged_arrays(const call<device_space>& call, const In* in, Out* out, std::size_t count,
                const resource_ptr<device_space>& resource)
      : call_(call), in_(in, count), out_(out, count), count_(count) {
    if (!in_.on_host && !out_.on_host) return;

    const bool pageable = in_.pageable || out_.pageable;
    const staging_shape shape = pageable ? pageable_staging : pinned_staging;
    chunk_ = min(count, max(shape.chunk_bytes / max(sizeof(In), sizeof(Out)), 1));
    slots_.resize(min(ceil_div(count, chunk_),
                      pageable ? min(available_threads() + 1, shape.threads) : shape.threads));
    for (slot& each : slots_) {
      if (in_.on_host) each.device_in = allocate<In>(call, chunk_, resource);
      if (out_.on_host && pageable) each.device_out = allocate<Out>(call, chunk_, resource);
      if (in_.pageable) each.in = pinned_chunk<In>();
      if (out_.pageable) each.out = pinned_chunk<Out>();
      if (slots_.size() > 1) each.stream = make_stream();
    }
  }

  template <class Work>
  void for_each_chunk(bool writes, const Work& work) {
    const bool staged = writes ? in_.pageable || out_.pageable : in_.on_host;
    if (!staged) work(call_, in_.data, out_.data, count_, std::size_t{0});
    call_.wait();
    if (!staged) return;
    const auto caller = std::this_thread::get_id();
    executor(slots_.size())
        .for_each_task(ceil_div(count_, chunk_), [&](std::size_t chunk, std::size_t worker) {
          if (std::this_thread::get_id() != caller) bind_thread(call_.context().device);
          slot& mine = slots_[worker];
          const call<device_space> call(call_.name(), call_.context().device,
                                        mine.stream ? mine.stream.get() : call_.stream());
          try {
            run_chunk(call, mine, chunk * chunk_, writes, work);
          } catch (...) {
            clear_error(
                cudaStreamSynchronize(call.stream()));  // The slot's buffers are about to go.
            throw;
          }
        });
  }

 private:
  template <class T>
  struct array {
    array(T* address, std::size_t count) : data(address) {
      if (count == 0) return;
      const memory_kind kind = call<device_space>::kind_of(address);
      pageable = kind == memory_kind::pageable;
      on_host = pageable || kind == memory_kind::pinned;
    }
    T* data;
    bool pageable = false;
    bool on_host = false;
  };

  struct slot {
    host_buffer<In> in;
    host_buffer<Out> out;
    buffer<In> device_in;
    buffer<Out> device_out;
    owned_stream stream;
  };

  template <class T>
  [[nodiscard]] host_buffer<T> pinned_chunk() const {
    return allocate<T>(call<host_space>(call_.name(), any_device, call_.stream()), chunk_,
                       call_.context().pinned);
  }

  template <class Work>
  void run_chunk(const call<device_space>& call, slot& mine, std::size_t first, bool writes,
                 const Work& work) const {
    const std::size_t count = min(chunk_, count_ - first);
    const In* in = in_.data + first;
    Out* out = out_.data + first;
    if (in_.pageable) in = static_cast<In*>(std::memcpy(mine.in.data(), in, count * sizeof(In)));
    if (in_.on_host) call.copy_bytes(mine.device_in.data(), in, count * sizeof(In));
    work(call, in_.on_host ? mine.device_in.data() : in,
         out_.on_host ? mine.device_out.data() : out, count, first);
    if (writes && out_.on_host) {
      call.copy_bytes(out_.pageable ? mine.out.data() : out, mine.device_out.data(),
                      count * sizeof(Out));
    }
    call.wait();
    if (writes && out_.pageable) std::memcpy(out, mine.out.data(), count * sizeof(Out));
  }

  const call<device_space>& call_;
  array<const In> in_;
  array<Out> out_;
  std::size_t count_;
  std::size_t chunk_ = 0;
  std::vector<slot> slots_;
};

}  // namespace cubby::detail
