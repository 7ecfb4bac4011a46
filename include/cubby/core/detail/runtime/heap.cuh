// The host space's default memory resource.
#pragma once

#include <cstdlib>

#ifdef __linux__
#include <sys/mman.h>
#include <sys/sysinfo.h>
#endif

#include <cubby/core/memory_resource.cuh>

namespace cubby::detail {

/// Whether a block is larger than the machine's RAM and swap together. Linux, if set to always
/// overcommit, would grant it, and kill the program that went on to fill it.
inline bool exceeds_host_memory([[maybe_unused]] std::size_t bytes) {
#ifdef __linux__
  struct sysinfo machine{};
  return sysinfo(&machine) == 0 && bytes / machine.mem_unit > machine.totalram + machine.totalswap;
#else
  return false;
#endif
}

/// Ordinary host memory.
class heap_resource final : public memory_resource<host_space> {
 public:
  void* allocate(std::size_t bytes, cuda::stream_ref) override {
    constexpr std::size_t huge_page = std::size_t{2} << 20;
    const std::size_t unit = bytes >= 4 * huge_page ? huge_page : alignment;
    if (unit == huge_page && exceeds_host_memory(bytes)) return nullptr;
    void* memory = std::aligned_alloc(unit, round_up(bytes, unit));
#ifdef MADV_HUGEPAGE
    // Page faults and TLB misses otherwise dominate work on large arrays.
    if (memory != nullptr && unit == huge_page) madvise(memory, bytes, MADV_HUGEPAGE);
#endif
    return memory;
  }

  void deallocate(void* memory, std::size_t, cuda::stream_ref) noexcept override {
    std::free(memory);
  }
};

/// Never destroyed, so that containers in statics can still reach it at exit.
inline resource_ptr<host_space>& shared_heap() {
  static auto* const heap = new resource_ptr<host_space>(std::make_shared<heap_resource>());
  return *heap;
}

}  // namespace cubby::detail
