// A best-fit free list over slabs of memory, which coalesces freed blocks. It never touches the
// memory itself.
#pragma once

#include <vector>

#include <cubby/core/detail/device/math.cuh>

namespace cubby::detail {

struct memory_range {
  std::byte* first;
  std::size_t size;

  [[nodiscard]] std::byte* end() const { return first + size; }
};

class slab_heap {
 public:
  /// The smallest hole that fits, or null. Only this and `reserve_bookkeeping` allocate.
  std::byte* take(std::size_t size) {
    reserve_bookkeeping();
    hole* best = nullptr;
    for (hole& each : holes_) {
      if (each.size >= size && (best == nullptr || each.size < best->size)) best = &each;
    }
    if (best == nullptr) return nullptr;
    std::byte* block = best->first;
    best->first += size;
    best->size -= size;
    if (best->size == 0) holes_.erase(holes_.begin() + (best - holes_.data()));
    ++blocks_;
    return block;
  }

  void give_back(memory_range block) noexcept {
    for (const memory_range& slab : slabs_) {
      if (!contains(slab, block.first)) continue;
      --blocks_;
      add_hole({block, slab.first});
      return;
    }
  }

  /// Lets `add_slab`, and the return of every block, do without memory.
  void reserve_bookkeeping() {
    if (slabs_.size() == slabs_.capacity()) slabs_.reserve(2 * slabs_.size() + 4);
    const std::size_t most_holes = blocks_ + slabs_.size() + 2;
    if (holes_.capacity() < most_holes) holes_.reserve(2 * most_holes);
  }

  /// The slab's first `taken` bytes are a block in use.
  void add_slab(memory_range slab, std::size_t taken) noexcept {
    slabs_.push_back(slab);
    ++blocks_;
    if (taken != slab.size) add_hole({{slab.first + taken, slab.size - taken}, slab.first});
  }

  /// Removes a slab that has no block in use and returns its address, or else null.
  std::byte* take_unused_slab() noexcept {
    for (auto slab = slabs_.begin(); slab != slabs_.end(); ++slab) {
      for (auto each = holes_.begin(); each != holes_.end(); ++each) {
        if (each->first != slab->first || each->size != slab->size) continue;
        std::byte* first = slab->first;
        holes_.erase(each);
        slabs_.erase(slab);
        return first;
      }
    }
    return nullptr;
  }

  /// The size of a new slab for a block. Slabs cannot be joined, so once a hole has been nearly
  /// enough, sizes go up to a power of two. Otherwise each slightly larger block would leave one
  /// more slab behind.
  [[nodiscard]] std::size_t slab_size_for(std::size_t size) const {
    for (const hole& each : holes_) {
      if (each.size >= size / 4 && size <= max_value<std::size_t> / 2)
        return std::size_t{1} << bit_width(size - 1);
    }
    return size;
  }

 private:
  struct hole : memory_range {
    std::byte* slab;
  };

  static bool contains(const memory_range& range, const std::byte* address) {
    return reinterpret_cast<std::uintptr_t>(address) -
               reinterpret_cast<std::uintptr_t>(range.first) <
           range.size;
  }

  void add_hole(hole added) noexcept {
    for (std::size_t i = holes_.size(); i-- > 0;) {
      const hole other = holes_[i];
      if (other.slab != added.slab || (other.end() != added.first && added.end() != other.first))
        continue;
      added.first = min(added.first, other.first);
      added.size += other.size;
      holes_.erase(holes_.begin() + static_cast<std::ptrdiff_t>(i));
    }
    holes_.push_back(added);
  }

  std::vector<memory_range> slabs_;
  std::vector<hole> holes_;
  std::size_t blocks_ = 0;
};

}  // namespace cubby::detail
