// Keeps the memory of an `_async` call's temporary arguments until its work has run.
#pragma once

#include <cubby/core/buffer.cuh>
#include <cubby/core/detail/runtime/completion_service.cuh>

namespace cubby::detail {

/// Frees what a graph was holding, on a thread that may call CUDA.
class graph_release final : public completion_job {
 public:
  graph_release(const device_state& gpu, std::shared_ptr<const void> memory)
      : gpu_(gpu), memory_(std::move(memory)) {}

  void enter() noexcept override {
    if (gpu_.alive()) bind_thread(gpu_.device);
  }
  bool ready() noexcept override { return true; }
  void run() override {}

 private:
  const device_state& gpu_;
  std::shared_ptr<const void> memory_;
};

template <class Memory>
void hold_for_graph(const call<device_space>& call, const Memory& memory) {
  using job = std::unique_ptr<completion_job>;
  job release = std::make_unique<graph_release>(call.context(), memory);
  when_graph_ends(call.stream(), [release = std::move(release)]() mutable {
    try {
      completion_service<>::instance().post(release);
    } catch (...) {
      release.release();  // NOLINT(bugprone-unused-return-value): this thread may not free it
    }
  });
}

/// Orders the free of a buffer's memory after the work that `call` has queued.
struct keep_buffer {
  const detail::call<device_space>& call;

  template <class T, class Space>
  void operator()(const buffer<T, Space>& owner) const {
    const auto& memory = access::memory(owner);
    if (!memory || memory->data == nullptr) return;
    device_context* gpu = &call.context();
    if constexpr (is_device<Space>) {
      if (!call.capturing() && memory->stream == call.stream()) return;
      gpu = &memory->context;
    }
    if (call.capturing()) {
      hold_for_graph(call, memory);
    } else {
      gpu->retire_after(call.stream(), call.context().events);
    }
    memory->free_on_retire_stream(*gpu);
  }
};

template <class T>
using buffers_result =
    decltype(access::for_each_buffer(std::declval<const T&>(), std::declval<keep_buffer>()));

template <class Given>
inline constexpr bool is_temporary_owner =
    !std::is_lvalue_reference_v<Given> && detected<buffers_result, remove_cvref_t<Given>>;

/// Ends an `_async` call. `Given` are the deduced types of its forwarding references.
template <class Space, class... Given>
void keep_temporaries([[maybe_unused]] int device, [[maybe_unused]] cuda::stream_ref stream,
                      [[maybe_unused]] const std::remove_reference_t<Given>&... arguments) {
  if constexpr (is_device<Space> && (is_temporary_owner<Given> || ...)) {
    const call<device_space> call("cubby", device, stream, capture::allowed);
    const auto keep = [&](auto is_temporary, [[maybe_unused]] const auto& argument) {
      if constexpr (decltype(is_temporary)::value)
        access::for_each_buffer(argument, keep_buffer{call});
    };
    try {
      (keep(std::bool_constant<is_temporary_owner<Given>>{}, arguments), ...);
    } catch (const std::bad_alloc&) {
      if (call.capturing()) throw;
      call.wait();
    }
  }
}

}  // namespace cubby::detail
