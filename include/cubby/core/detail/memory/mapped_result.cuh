// Host memory that a call's kernels write to directly, which saves a copy on a round trip.
#pragma once

#include <cubby/core/buffer.cuh>

namespace cubby::detail {

template <class Space>
class mapped_result {
 public:
  /// The bytes start as zeros.
  mapped_result(const call<Space>& owner, std::size_t bytes)
      : call_(owner),
        memory_(allocate<std::byte>(call<host_space>(owner.name(), any_device, owner.stream()),
                                    bytes, staging_resource(owner))) {
    std::memset(memory_.data(), 0, bytes);
  }
  mapped_result(const mapped_result&) = delete;
  mapped_result& operator=(const mapped_result&) = delete;

  ~mapped_result() {
    if constexpr (is_device<Space>) {
      if (is_in_use_) clear_error(cudaStreamSynchronize(call_.stream()));
    }
  }

  /// The address for a kernel that is about to be launched.
  template <class T>
  [[nodiscard]] T* device_pointer(std::size_t offset = 0) {
    is_in_use_ = true;
    return at_offset<T>(memory_.data(), offset);
  }

  /// Waits, if work may still write.
  template <class T>
  [[nodiscard]] const T* read(std::size_t offset = 0) {
    if (is_in_use_) call_.wait();
    is_in_use_ = false;
    return at_offset<T>(memory_.data(), offset);
  }

 private:
  const call<Space>& call_;
  host_buffer<std::byte> memory_;
  bool is_in_use_ = false;
};

}  // namespace cubby::detail
