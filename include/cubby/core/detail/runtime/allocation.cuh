// One block of memory, shared between its owner and the transfers that are reading it.
#pragma once

#include <cubby/core/detail/runtime/device_context.cuh>

namespace cubby::detail {

template <class Space>
void* allocate_from(memory_resource<Space>& resource, std::size_t bytes, cudaStream_t stream) {
  if (bytes == 0) return nullptr;
  void* memory = nullptr;
  try {
    memory = resource.allocate(bytes, stream);
  } catch (const std::bad_alloc&) {
    memory = nullptr;
  }
  if (memory == nullptr) {
    throw out_of_memory(message("cubby: cannot allocate ", bytes, " bytes of ",
                                is_device<Space> ? "device" : "host", " memory"));
  }
  if (reinterpret_cast<std::uintptr_t>(memory) % memory_resource<Space>::alignment != 0) {
    resource.deallocate(memory, bytes, stream);
    throw invalid_argument("cubby: a memory resource must align its memory to 256 bytes");
  }
  return memory;
}

template <class Space>
struct allocation;

template <>
struct allocation<host_space> {
  allocation(std::size_t size, resource_ptr<host_space> source, cudaStream_t order, bool in_order)
      : resource(std::move(source)),
        data(allocate_from(*resource, size, order)),
        bytes(size),
        stream(order),
        ordered(in_order) {}
  allocation(const allocation&) = delete;
  allocation& operator=(const allocation&) = delete;

  ~allocation() {
    if (data == nullptr) return;
    ordered ? resource->deallocate(data, bytes, stream) : resource->deallocate_idle(data, bytes);
  }

  [[nodiscard]] static int device() { return any_device; }

  /// Drops the owner's reference. Transfers in flight may still hold theirs.
  static void release(std::shared_ptr<allocation> owned) noexcept {
    if (owned && owned->retire_ != nullptr) owned->retire_.load()(*owned);
    owned.reset();
  }

  /// Moves the free to the retire stream of `gpu`: cubby's own stream for frees, which waits on the
  /// events of the work that uses the block.
  void free_on_retire_stream(device_context& gpu) noexcept {
    gpu_ = &gpu;
    retire_ = &retire;
  }

  resource_ptr<host_space> resource;
  void* data;
  std::size_t bytes;
  cudaStream_t stream;
  /// Whether the free is ordered on `stream`. If not, the block must be idle by then.
  bool ordered;

 private:
  static void retire(allocation& owned) noexcept {
    device_context& gpu = *owned.gpu_;
    if (!gpu.alive()) return;
    const device_guard guard(gpu.device);
    try {
      // Under capture, free on the capturing stream: the resource keeps the block for the graph.
      if (owned.ordered && is_capturing(owned.stream)) return;
      if (owned.ordered) gpu.retire_after(owned.stream);
      owned.stream = gpu.retire_stream.get();
      owned.ordered = true;
    } catch (...) {
      owned.data = nullptr;  // A leak is safer than an early free.
    }
  }

  /// `retire`, once `free_on_retire_stream` has been called. It is called through a pointer so that
  /// host-only programs need not link CUDA.
  std::atomic<void (*)(allocation&) noexcept> retire_{nullptr};
  std::atomic<device_context*> gpu_{nullptr};
};

template <>
struct allocation<device_space> {
  allocation(std::size_t size, resource_ptr<device_space> source, cudaStream_t order,
             device_context& where)
      : resource(std::move(source)),
        data(allocate_from(*resource, size, order)),
        bytes(size),
        stream(order),
        context(where) {}
  allocation(const allocation&) = delete;
  allocation& operator=(const allocation&) = delete;

  ~allocation() {
    if (data == nullptr || !context.alive()) return;
    const device_guard guard(context.device);
    const relaxed_capture relaxed;
    resource->deallocate(data, bytes, stream);
  }

  [[nodiscard]] int device() const { return context.device; }

  /// Drops the owner's reference. The owner's stream is not used afterwards, unless it is
  /// capturing.
  static void release(std::shared_ptr<allocation> owned) noexcept {
    if (!owned || owned->data == nullptr || owned->resource == owned->context.graph_memory) return;
    if (!owned->context.alive()) return;
    const device_guard guard(owned->device());
    try {
      if (is_capturing(owned->stream)) {
        deferred().add(std::move(owned));
        return;
      }
      deferred().release_all_on(*owned);
      if (owned.use_count() > 1 || owned->retires_) owned->retire();
    } catch (...) {
      // Only a dead context or an exhausted heap leads here. A leak is safer than an early free.
      owned->data = nullptr;
    }
  }

  /// Makes `release` move the free to the retire stream, which waits on the events of the work that
  /// uses the block.
  void free_on_retire_stream(device_context& /*its_own*/) noexcept { retires_ = true; }

  resource_ptr<device_space> resource;
  void* data;
  std::size_t bytes;
  cudaStream_t stream;
  device_context& context;

 private:
  /// Moves the eventual free to cubby's own stream, behind the owner's last work.
  void retire() {
    context.retire_after(stream);
    stream = context.retire_stream.get();
  }

  /// A free cannot be queued on a capturing stream, so it waits for that stream's next free.
  class deferred_frees {
   public:
    void add(std::shared_ptr<allocation>&& owned) {
      const std::lock_guard lock(mutex_);
      waiting_.push_back(std::move(owned));
      occupied_ = true;
    }

    void release_all_on(const allocation& other) {
      if (!occupied_) return;
      const std::lock_guard lock(mutex_);
      for (std::size_t i = waiting_.size(); i-- > 0;) {
        if (waiting_[i]->stream != other.stream || waiting_[i]->device() != other.device())
          continue;
        waiting_[i]->retire();
        waiting_[i] = std::move(waiting_.back());
        waiting_.pop_back();
      }
      occupied_ = !waiting_.empty();
    }

   private:
    std::atomic<bool> occupied_{false};
    std::mutex mutex_;
    std::vector<std::shared_ptr<allocation>> waiting_;
  };

  static deferred_frees& deferred() {
    static auto* const frees = new deferred_frees;
    return *frees;
  }

  std::atomic<bool> retires_{false};
};

}  // namespace cubby::detail
