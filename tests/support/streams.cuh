// The stream discipline that every `_async` call must keep.
#pragma once

#include "support/test.cuh"

#ifdef __CUDACC__
namespace test {

using cubby::detail::capture;

/// Runs the rest of a test once on each kind of stream.
inline gpu on_each_stream() {
  const int kind = GENERATE(0, 1, 2);
  if (kind == 0) return {};
  return gpu(kind == 1 ? cudaStreamPerThread : cudaStream_t{});
}

template <class T>
struct write_sequence {
  T* out;
  int first;
  __device__ void operator()(std::size_t i) const {
    out[i] = static_cast<T>(first + static_cast<int>(i));
  }
};

/// Queues the writing of `first`, `first + 1`, ... to `out`.
template <class Range>
void count_from(const gpu& on, int first, Range&& out) {
  on.for_each_index(out.size(), write_sequence<cubby::detail::value_of<Range>>{out.data(), first});
}

/// `feed(round)` queues different input for each round, `queue()` makes the call, and
/// `is_right(round)` compares its result with the expected one.
inline void check_async(const gpu& on, const char* name, const std::function<void(int)>& feed,
                        const std::function<void()>& queue,
                        const std::function<comparison(int)>& is_right,
                        capture rule = capture::allowed) {
  unsigned flags = 0;
  cuda_ok(cudaStreamGetFlags(on.stream, &flags));
  CAPTURE(name, on.stream);
  feed(0);
  queue();
  on.wait();
  CHECK(is_right(0));

  // The input is queued behind the gate, so work on any other stream would see the last round's.
  // Sanitizers run one kernel at a time, and so cannot pass a gate.
  if (!is_brief()) {
    std::optional<gate> bystander;
    if (flags == cudaStreamNonBlocking) bystander.emplace(cudaStreamLegacy);
    gate held(on.stream);
    feed(1);
    queue();
    CHECK(held.holding());
    held.open();
    on.wait();
    if (bystander) CHECK(bystander->holding());
    bystander.reset();
    CHECK(is_right(1));
  }

#ifndef CUDA_API_PER_THREAD_DEFAULT_STREAM
  if (on.stream == nullptr) return;  // CUDA cannot capture the legacy stream.
#endif
  if (rule == capture::refused) {
    CHECK(graph(on.stream, [&] { CHECK_THROWS_AS(queue(), cubby::capture_error); }).nodes() == 0);
    return;
  }
  const graph captured(on.stream, queue);
  for (const int round : {2, 3}) {
    feed(round);
    captured.replay();
    CHECK(is_right(round));
  }
}

/// The same for a call that returns a `transfer`, and so refuses capture.
template <class Start, class IsRight>
void check_transfer(const gpu& on, const std::function<void(int)>& feed, const Start& start,
                    const IsRight& is_right) {
  decltype(start()) pending;
  check_async(
      on, "to_host_async", feed, [&] { pending = start(); },
      [&](int round) { return is_right(round, pending.get()); }, capture::refused);
}

/// `make(resource, stream)` returns an owner.
template <class Make>
void check_set_stream(const Make& make) {
  const gpu first;
  const gpu second;
  const auto resource = watch<device_space>();
  {
    auto owner = make(resource, first.stream);
    owner.set_stream(second.stream);
    resource->forbidden_stream = first.stream;
  }
  CHECK(resource->peak_bytes > 0);
  CHECK(resource->live_bytes == 0);
  CHECK_FALSE(resource->freed_on_forbidden_stream);
}

}  // namespace test
#endif
