// Host memory that a call's kernels write to directly, which saves a copy on a round trip.
#pragma once

#include <cubby/core/buffer.cuh>

namespace cubby::detail {

template <class Space>
class kernel_report {
 public:
  /// The bytes start as zeros.
  kernel_report(const call<Space>& owner, std::size_t bytes)
      : call_(owner),
        memory_(allocate<std::byte>(call<host_space>(owner.name(), any_device, owner.stream()),
                                    bytes, staging_resource(owner))) {
    std::memset(memory_.data(), 0, bytes);
  }
  kernel_report(const kernel_report&) = delete;
  kernel_report& operator=(const kernel_report&) = delete;

  ~kernel_report() {
    if constexpr (is_device<Space>) {
      if (is_lent_) handled(cudaStreamSynchronize(call_.stream()));
    }
  }

  /// For work that is about to be queued.
  template <class T>
  [[nodiscard]] T* lend(std::size_t offset = 0) {
    is_lent_ = true;
    return at_offset<T>(memory_.data(), offset);
  }

  /// Waits, if work may still write.
  template <class T>
  [[nodiscard]] const T* read(std::size_t offset = 0) {
    if (is_lent_) call_.wait();
    is_lent_ = false;
    return at_offset<T>(memory_.data(), offset);
  }

 private:
  const call<Space>& call_;
  host_buffer<std::byte> memory_;
  bool is_lent_ = false;
};

}  // namespace cubby::detail
