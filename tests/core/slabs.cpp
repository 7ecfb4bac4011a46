#include <map>

#include <cubby/core/detail/runtime/slab_heap.cuh>

#include "support/test.cuh"

TEST_CASE("blocks of many sizes never overlap, and their slabs stay within a few times the peak") {
  constexpr std::size_t limit = 1 << 16;
  for (unsigned seed = 0; seed < 40; ++seed) {
    CAPTURE(seed);
    std::mt19937 random(seed);
    cubby::detail::slab_heap heap;
    std::vector<std::vector<std::byte>> slabs;
    std::map<std::byte*, std::size_t> live;
    std::size_t in_use = 0;
    std::size_t peak = 0;
    std::size_t held = 0;
    for (int round = 0; round < 2000; ++round) {
      const std::size_t size = 1 + random() % (limit >> seed % 4 * 2);
      while (in_use + size > limit) {
        const auto freed =
            std::next(live.begin(), static_cast<std::ptrdiff_t>(random() % live.size()));
        heap.give_back({freed->first, freed->second});
        in_use -= freed->second;
        live.erase(freed);
      }
      std::byte* block = heap.take(size);
      if (block == nullptr) {
        block = slabs.emplace_back(heap.slab_size_for(size)).data();
        heap.add_slab({block, slabs.back().size()}, size);
        held += slabs.back().size();
      }
      const auto next = live.lower_bound(block);
      REQUIRE(
          ((next == live.end() || block + size <= next->first) &&
           (next == live.begin() || std::prev(next)->first + std::prev(next)->second <= block)));
      live[block] = size;
      peak = std::max(peak, in_use += size);
    }
    // A slab cannot be joined to the next, which costs most when blocks are nearly as large as the
    // peak.
    CHECK(held <= (seed % 4 < 2 ? 4 : 2) * peak);
    for (const auto& [block, size] : live) heap.give_back({block, size});
    std::size_t released = 0;
    while (heap.take_unused_slab() != nullptr) ++released;
    CHECK(released == slabs.size());
  }
}
