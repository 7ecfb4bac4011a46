// Several arrays in one run of bytes.
#pragma once

#include <cubby/core/detail/runtime/stream_call.cuh>
#include <cubby/core/span.cuh>

namespace cubby::detail {

/// Lays several arrays out in one allocation.
class arena_layout {
 public:
  static constexpr std::size_t alignment = 128;

  /// Returns the array's offset in bytes.
  template <class T>
  std::size_t add(std::size_t count) {
    static_assert(alignof(T) <= alignment, "cubby: a type may be aligned to at most 128 bytes");
    return std::exchange(bytes_, round_up(bytes_ + checked_bytes(count, sizeof(T)), alignment));
  }

  [[nodiscard]] std::size_t bytes() const { return bytes_; }

 private:
  std::size_t bytes_ = 0;
};

/// Checks a user's memory that an arena of `bytes` is to lie in.
template <class Space>
void check_arena(const named_call& call, span<std::byte, Space> memory, std::size_t bytes) {
  const auto address = reinterpret_cast<std::uintptr_t>(memory.data());
  if (address == 0 || address % arena_layout::alignment != 0 || memory.size() < bytes) {
    call.fail("needs ", bytes, " bytes aligned to ", arena_layout::alignment, ", and was given ",
              memory.size());
  }
}

}  // namespace cubby::detail
