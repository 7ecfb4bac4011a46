// The stable counting partition of the CPU, on one thread or on several.
#pragma once

#include <vector>

#include <cubby/core/detail/runtime/executor.cuh>

namespace cubby::detail {

/// `each_item(visit)` calls `visit(bin, item)` for every item, and `place(item, position)` stores
/// one. Positions begin at `first`, and `ends` receives where each of the `bins` ends.
template <class Count, class EachItem, class Place>
void partition_serially(Count* ends, std::size_t bins, non_deduced<Count> first,
                        const EachItem& each_item, const Place& place) {
  for (std::size_t bin = 0; bin < bins; ++bin) ends[bin] = 0;
  each_item([&](std::size_t bin, const auto&) { ++ends[bin]; });
  for (std::size_t bin = 0; bin < bins; ++bin) first += std::exchange(ends[bin], first);
  each_item([&](std::size_t bin, const auto& item) { place(item, ends[bin]++); });
}

/// Partitions `count` items, as often as need be, with a cursor for each bin in each tile.
class host_partition {
 public:
  host_partition(std::size_t count, std::size_t bins)
      : count_(count),
        bins_(bins),
        tile_(max(ceil_div(count, 64), max(32 * bins, 4096))),
        tiles_(max(ceil_div(count, tile_), 1)),
        cursors_(tiles_ * bins) {}

  /// Calls `place(from, to)` for each item.
  template <class BinOf, class Place>
  void run(const executor& workers, const BinOf& bin_of, const Place& place) {
    const auto visit = [&](const auto& use) {
      workers.for_each_task(tiles_, [&](std::size_t tile, std::size_t) {
        std::size_t* cursors = &cursors_[tile * bins_];
        for (std::size_t i = tile * tile_, end = min(count_, i + tile_); i < end; ++i) {
          use(i, cursors[bin_of(i)]++);
        }
      });
    };
    cursors_.assign(cursors_.size(), 0);
    visit([](std::size_t, std::size_t) {});
    for (std::size_t bin = 0, sum = 0; bin < bins_; ++bin) {
      for (std::size_t tile = 0; tile < tiles_; ++tile)
        sum += std::exchange(cursors_[tile * bins_ + bin], sum);
    }
    visit(place);
  }

  /// Where a bin lies, after a run.
  [[nodiscard]] std::size_t begin(std::size_t bin) const { return bin == 0 ? 0 : end(bin - 1); }
  [[nodiscard]] std::size_t end(std::size_t bin) const {
    return cursors_[(tiles_ - 1) * bins_ + bin];
  }

 private:
  std::size_t count_;
  std::size_t bins_;
  std::size_t tile_;
  std::size_t tiles_;
  std::vector<std::size_t> cursors_;
};

}  // namespace cubby::detail
