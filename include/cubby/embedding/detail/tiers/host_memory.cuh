// Owns the host tier's memory, and grows it while lookups run. One writer at a time.
#pragma once

#include <cubby/embedding/detail/tiers/placement.cuh>
#include <cubby/embedding/detail/tiers/sizing.cuh>

namespace cubby::detail::embedding {

/// A host-space `call` with the name and stream of `outer`, for host allocations and errors.
inline call<host_space> on_host(const named_call& outer) {
  return {outer.name(), any_device, outer.stream()};
}

/// A copy engine might tear a word under its readers.
template <class Word>
struct store_word {
  Word* word;
  Word value;

  CUBBY_HD void operator()(std::size_t) const { atomic_store(word, value); }
};

struct clear_cell {
  host_index index;

  CUBBY_HD void operator()(std::size_t i) const { atomic_store(&index.cells[i].tag, 0); }
};

struct reinsert_cell {
  host_index from;
  host_index to;

  CUBBY_HD void operator()(std::size_t i) const {
    const host_index::cell seen = hashing::load_cell(from.cells + i);
    if (host_index::has_row(seen))
      static_cast<void>(to.set(host_index::table_of(seen), seen.value, host_index::row_of(seen)));
  }
};

struct drain_index {
  const index_directory* directory;
  u32 place;

  CUBBY_HD void operator()(std::size_t) const { directory->wait_until_unpinned(place); }
};

template <class Space>
class host_memory {
  using cell = host_index::cell;
  using place = index_directory::place;

 public:
  /// What `bytes()` is once the expected rows are reserved.
  static std::size_t bytes_for(const store_layout& layout) {
    std::size_t bytes = 0;
    std::size_t rows = 0;
    for (const pool_size& pool : layout.pools) {
      std::size_t capacity = 0;
      while (capacity < pool.host_rows) capacity += row_segments::segment_size(capacity);
      bytes += capacity * (pool.row_bytes + sizeof(host_record));
      rows += pool.host_rows;
    }
    return bytes +
           (rows == 0 || layout.index_bytes != 0 ? 0 : index_cells_for(rows) * sizeof(cell));
  }

  /// `device_index` may have no cells.
  host_memory(const store_view& store, const store_layout& layout, const host_index& device_index,
              resource_ptr<host_space> resource)
      : store_(store),
        pools_(layout.pools),
        resource_(std::move(resource)),
        capacities_(pools_.size()),
        addresses_(pools_.size() * row_segments::count) {
    directory_.indexes[place::on_device] = device_index;
  }

  /// For the CPU's threads, which cannot read an index on the device.
  [[nodiscard]] host_tier for_cpu() { return {&directory_, addresses_.data()}; }
  [[nodiscard]] const host_index& index() const { return directory_.current(); }
  [[nodiscard]] bool is_indexed_on_host() const {
    return directory_.load_state() % place::places >= place::on_host;
  }

  [[nodiscard]] std::size_t bytes() const {
    std::size_t total = (cells_.size() + old_cells_.size()) * sizeof(cell);
    for (const auto& segment : segments_) total += segment.size();
    return total;
  }

  /// Makes room for `added[pool]` more rows than `pools` have, of which the index has `used_cells`.
  /// If it throws, the tier holds what it did. Waits if it grows, and returns whether it did.
  bool reserve(const call<Space>& call, const pool_state* pools, u64 used_cells,
               const std::vector<u64>& added) {
    u64 rows = 0;
    u64 all_added = 0;
    bool has_grown = false;
    for (u32 pool = 0; pool < pools_.size(); ++pool) {
      has_grown |= add_segments(call, pool, pools[pool].host_used + added[pool]);
      rows += pools[pool].host_used;
      all_added += added[pool];
    }
    if (used_cells + all_added <= index().limit()) return has_grown;
    rebuild_index(call, rows, all_added);
    return true;
  }

  /// For a tier with no rows. It keeps their memory, and its index goes back to the first size.
  void shrink_index(const call<Space>& call) {
    if (index().size > first_cells() && is_indexed_on_host()) rebuild_index(call, 0, 0);
  }

  /// Frees in stream order, for when the destructor cannot wait.
  void free_after(cudaStream_t stream) noexcept {
    for (auto& segment : segments_) segment.set_stream(stream);
    cells_.set_stream(stream);
    old_cells_.set_stream(stream);
  }

 private:
  [[nodiscard]] u64 first_cells() const {
    if (const u64 size = directory_.indexes[place::on_device].size; size != 0) return size;
    u64 rows = 0;
    for (const pool_size& pool : pools_) rows += pool.host_rows;
    return index_cells_for(rows);
  }

  bool add_segments(const call<Space>& call, u32 pool, u64 rows) {
    if (rows > max_pool_rows)
      call.template fail<capacity_error>("a store holds at most ", max_pool_rows, " rows, not ",
                                         rows);
    if (rows <= capacities_[pool]) return false;
    const std::size_t row_bytes = pools_[pool].row_bytes;
    const std::size_t first =
        pool * row_segments::count + row_segments::segment_of(capacities_[pool]);
    std::vector<host_buffer<std::byte>> made;
    u64 end = capacities_[pool];
    try {
      for (; end < rows; end += row_segments::segment_size(end)) {
        const std::size_t size = row_segments::segment_size(end);
        made.push_back(allocate<std::byte>(on_host(call), size * (row_bytes + sizeof(host_record)),
                                           resource_));
        std::memset(made.back().data() + size * row_bytes, 0, size * sizeof(host_record));
      }
    } catch (const out_of_memory&) {
      // Release the segments made so far, or a pool would keep nearly all of the machine's memory.
      made.clear();
      resource_->release_unused();
      throw;
    }
    segments_.reserve(segments_.size() + made.size());
    for (std::size_t i = 0; i < made.size(); ++i) addresses_[first + i] = made[i].data();
    call.copy_bytes(static_cast<void*>(store_.host.segments + first),
                    static_cast<const void*>(&addresses_[first]), made.size() * sizeof(std::byte*));
    for_each_index(
        call, 1, store_word<u32>{&store_.device.pools[pool].host_capacity, static_cast<u32>(end)});
    std::move(made.begin(), made.end(), std::back_inserter(segments_));
    capacities_[pool] = static_cast<u32>(end);
    call.wait();
    return true;
  }

  /// Sizes grow by half. The index on the device is refilled by way of one on the host.
  void rebuild_index(const call<Space>& call, u64 rows, u64 added) {
    host_index next{nullptr, first_cells()};
    while (next.limit() - next.limit() / 12 < rows + added) next.size += next.size / 2;
    const host_index& on_device = directory_.indexes[place::on_device];
    if (next.size != on_device.size || index().cells == on_device.cells) {
      auto cells = allocate<cell>(on_host(call), next.size, resource_);
      zero_bytes(on_host(call), cells.data(), next.size * sizeof(cell));
      next.cells = cells.data();
      const bool is_second = directory_.state % place::places == place::on_host;
      move_index(call, place::on_host + (is_second ? 1 : 0), next, std::move(cells));
    }
    if (next.size == on_device.size) {
      for_each_index(call, on_device.size, clear_cell{on_device});
      move_index(call, place::on_device, on_device, {});
    }
    for_each_index(call, 1, store_word<u64>{&store_.counters->index_cells, rows});
    call.wait();
  }

  void move_index(const call<Space>& call, u32 to, const host_index& next,
                  host_buffer<cell> cells) {
    for_each_index(call, index().size, reinsert_cell{index(), next});
    if (to != place::on_device) {
      directory_.indexes[to] = next;
      call.copy_bytes(store_.host.directory->indexes + to, &next, sizeof next);
    }
    call.wait();
    const u32 from = directory_.state % place::places;
    const u32 state = directory_.state - from + place::places + to;
    old_cells_ = std::exchange(cells_, std::move(cells));
    atomic_store(&directory_.state, state);
    for_each_index(call, 1, store_word<u32>{&store_.host.directory->state, state});
    for_each_index(call, 1, drain_index{store_.host.directory, from});
    call.wait();
    directory_.wait_until_unpinned(from);
    old_cells_ = {};
  }

  index_directory directory_{};
  const store_view& store_;
  std::vector<pool_size> pools_;
  resource_ptr<host_space> resource_;
  std::vector<u32> capacities_;
  std::vector<std::byte*> addresses_;
  std::vector<host_buffer<std::byte>> segments_;
  host_buffer<cell> cells_;
  host_buffer<cell> old_cells_;
};

}  // namespace cubby::detail::embedding
