// Shares a GPU's memory with PyTorch and CuPy, so that no idle cache starves another.
#include <mutex>
#include <unordered_map>

#include "dispatch.cuh"

namespace binding {

#ifdef __CUDACC__
namespace {

/// Takes large blocks from the array library's allocator, and small ones from cubby's pool, which
/// needs no GIL. When the pool cannot grow, the memory may be idle in a library's cache.
class shared_resource final : public cubby::memory_resource<cubby::device_space> {
 public:
  shared_resource(int device, cubby::resource_ptr<cubby::device_space> pool)
      : device_(device), pool_(std::move(pool)) {}

  void* allocate(std::size_t bytes, cuda::stream_ref stream) override {
    if (bytes >= large_bytes) {
      if (const auto block = allocate_from_preferred_library(bytes, device_))
        return borrow(*block, stream.get());
    }
    if (void* memory = pool_->allocate(bytes, stream)) return memory;
    pool_->release_unused();
    const auto block = allocate_from_any_library(bytes, device_);
    return block ? borrow(*block, stream.get()) : nullptr;
  }

  void deallocate(void* memory, std::size_t bytes, cuda::stream_ref stream) noexcept override {
    const auto borrowed = take(memory);
    if (borrowed.empty()) return pool_->deallocate(memory, bytes, stream);
    // The library will reuse the block as soon as the stream that it was allocated on is ready.
    if (is_on(borrowed.mapped(), stream.get())) return;
    if (cudaStreamSynchronize(stream.get()) != cudaSuccess) static_cast<void>(cudaGetLastError());
  }

  void release_unused() override { pool_->release_unused(); }

  std::shared_ptr<void> lender_of(void* memory) {
    const std::lock_guard lock(mutex_);
    const auto found = borrowed_.find(memory);
    return found == borrowed_.end() ? nullptr : found->second.owner;
  }

 private:
  using blocks = std::unordered_map<void*, library_block>;

  /// Work on a block this large hides the microseconds of a call into Python.
  static constexpr std::size_t large_bytes = std::size_t{16} << 20;

  static bool is_on(const library_block& block, cudaStream_t stream) {
    return block.stream == reinterpret_cast<std::uintptr_t>(stream);
  }

  void* borrow(const library_block& block, cudaStream_t stream) {
    // Work that was queued before the library freed the block may still be using it.
    if (!block.stream) {
      check(cudaDeviceSynchronize());
    } else if (!is_on(block, stream)) {
      check(cudaStreamSynchronize(stream_of({device_, *block.stream, nullptr})));
    }
    const std::lock_guard lock(mutex_);
    borrowed_.emplace(block.data, block);
    return block.data;
  }

  blocks::node_type take(void* memory) {
    const std::lock_guard lock(mutex_);
    return borrowed_.extract(memory);
  }

  int device_;
  cubby::resource_ptr<cubby::device_space> pool_;
  std::mutex mutex_;
  blocks borrowed_;
};

}  // namespace

void share_memory(int device) {
  static auto* const shared = [] {
    int devices = 0;
    check(cudaGetDeviceCount(&devices));
    return new std::once_flag[devices];
  }();
  std::call_once(shared[device], [device] {
    const auto pool = cubby::default_resource<cubby::device_space>();
    cubby::set_default_resource(std::make_shared<shared_resource>(device, pool));
  });
}

std::shared_ptr<void> lender_of(const array& given) {
  if (given.device == host) return nullptr;
  return in_space(given.device, [&](auto) {
    const auto shared =
        std::dynamic_pointer_cast<shared_resource>(cubby::default_resource<cubby::device_space>());
    return shared ? shared->lender_of(given.data) : nullptr;
  });
}

void release_memory() {
  if (!gpu_available()) return;
  in_space(current_gpu(), [](auto) {
    // The pools take a block back only once its stream has passed it.
    check(cudaDeviceSynchronize());
    cubby::default_resource<cubby::device_space>()->release_unused();
    cubby::pinned_resource()->release_unused();
  });
}
#else
std::shared_ptr<void> lender_of(const array&) { return nullptr; }
void release_memory() {}
#endif

}  // namespace binding
