// Owns both tiers, knows how full they are, and makes room in them.
#pragma once

#include <numeric>

#include <cubby/embedding/detail/tiers/deferred_errors.cuh>
#include <cubby/embedding/detail/tiers/host_memory.cuh>
#include <cubby/embedding/detail/tiers/write_mutex.cuh>

namespace cubby::detail::embedding {

/// Rows are left alone, so that host memory is not touched before it is used.
struct clear_metadata {
  std::byte* pages;
  std::size_t page_bytes;
  std::size_t words_per_page;

  CUBBY_HD void operator()(std::size_t i) const {
    at_offset<u64>(pages, i / words_per_page * page_bytes)[i % words_per_page] = 0;
  }
};

template <class Space>
class tiered_storage {
 public:
  static embedding_memory memory_for(const store_layout& layout) {
    return {layout.device_rows(), layout.bytes, layout.index_bytes,
            host_memory<Space>::bytes_for(layout) + layout.counters_end + deferred_errors::bytes,
            0};
  }

  tiered_storage(const call<Space>& call, const storage_settings& settings,
                 const resource_ptr<Space>& resource, const resource_ptr<host_space>& host_resource)
      : layout_(call, settings),
        features_(settings.features),
        reserve_bytes_(settings.reserve_bytes),
        arena_(allocate<std::byte>(call, layout_.bytes, resource)),
        index_(allocate<host_index::cell>(call, layout_.index_bytes / sizeof(host_index::cell),
                                          resource)),
        counters_(allocate<std::byte>(on_host(call), layout_.counters_end,
                                      host_resource ? host_resource : staging_resource(call))),
        errors_(on_host(call), counters_.resource()),
        view_(make_view(settings)),
        host_(view_, layout_, {index_.data(), index_.size()},
              host_resource ? host_resource : growing_resource(call)) {
    check_shared(call, counters_.data());
    initialize(call, settings);
    std::vector<u64> expected;
    expected.reserve(layout_.pools.size());
    for (const pool_size& pool : layout_.pools) expected.push_back(pool.host_rows);
    reserve_on_host(call, expected);
  }

  [[nodiscard]] const store_view& view() const { return view_; }
  [[nodiscard]] const std::vector<table_info>& tables() const { return tables_; }
  [[nodiscard]] const std::vector<feature_info>& features() const { return features_; }
  [[nodiscard]] const feature_info* device_features() const {
    return at_offset<feature_info>(arena_.data(), layout_.features);
  }
  /// A table's `max_rows`, and whether any table has one.
  [[nodiscard]] std::size_t limit_of(u32 table) const { return limits_[table]; }
  [[nodiscard]] bool has_limits() const { return has_limits_; }
  /// One for each table, if there are limits.
  [[nodiscard]] recency_sketch* sketches() const {
    return at_offset<recency_sketch>(const_cast<std::byte*>(arena_.data()), layout_.sketches);
  }
  [[nodiscard]] const buffer<std::byte, Space>& arena() const { return arena_; }
  [[nodiscard]] resource_ptr<Space> resource() const { return arena_.resource(); }
  /// For small blocks that kernels and the CPU share.
  [[nodiscard]] resource_ptr<host_space> host_resource() const { return counters_.resource(); }
  [[nodiscard]] host_memory<Space>& host() { return host_; }
  [[nodiscard]] deferred_errors& errors() { return errors_; }
  [[nodiscard]] write_mutex& mutex() const { return mutex_; }

  /// The greatest of any table.
  [[nodiscard]] u32 widest() const { return widest_; }
  [[nodiscard]] u32 most_weight_bytes() const { return most_weight_bytes_; }
  /// Of a collection's output.
  [[nodiscard]] u32 feature_columns() const {
    return features_.back().column + tables_[features_.back().table].width;
  }
  /// The OR of the tables' widths.
  [[nodiscard]] u32 width_bits() const { return width_bits_; }

  /// The most rows that any pool had on the host when the counters were last read.
  [[nodiscard]] u64 host_rows() const { return host_rows_; }

  /// Lookups leave no hints until there has been a step to use them.
  [[nodiscard]] store_view view_for_lookup() const {
    store_view view = view_;
    if (!is_trained_) view.hints.count = 0;
    return view;
  }

  [[nodiscard]] embedding_memory memory() const {
    const auto lock = mutex_.acquire_for_read();
    return {layout_.device_rows(), layout_.bytes, layout_.index_bytes,
            host_.bytes() + counters_.size() + deferred_errors::bytes, 0};
  }

  void set_stream(cuda::stream_ref stream) noexcept { set_streams<Space>(stream, arena_, index_); }

  void free_after(cudaStream_t stream) noexcept {
    host_.free_after(stream);
    errors_.free_after(stream);
  }

  // For the members below, the caller holds the write lock.

  /// Waits, and reads the counters.
  void refresh(const call<Space>& call) {
    constexpr std::size_t first = offsetof(store_counters, steps);
    call.copy_bytes(counters_.data() + first, arena_.data() + first, counters_.size() - first);
    call.wait();
    u64 most = 0;
    for (u32 pool = 0; pool < view_.pool_count; ++pool) most = max(most, pools()[pool].host_used);
    host_rows_ = most;
    sure_room_ = room_in_any_pools();
    if (counters().steps != 0) is_trained_ = true;
  }

  [[nodiscard]] const store_counters& counters() const {
    return *at_offset<store_counters>(counters_.data(), 0);
  }
  [[nodiscard]] const pool_state* pools() const {
    return at_offset<pool_state>(counters_.data(), layout_.pool_states);
  }
  [[nodiscard]] std::size_t size_of(u32 table) const {
    return at_offset<u64>(counters_.data(), layout_.table_sizes)[table];
  }

  /// Makes sure that `added[pool]` new rows have a place, and returns how many go to the host.
  u64 reserve(const call<Space>& call, std::vector<u64> added) {
    u32 free_pages = layout_.page_count - counters().pages_used;
    for (u32 pool = 0; pool < view_.pool_count; ++pool) {
      const pool_growth growth(pools()[pool], added[pool], free_pages);
      free_pages -= growth.pages;
      added[pool] = growth.host_rows;
    }
    reserve_on_host(call, added);
    return std::accumulate(added.begin(), added.end(), u64{0});
  }

  /// Returns whether a step with this many keys needs nothing of the host, even if they are all
  /// new. It counts them as new from then on. The replays of a graph cannot be counted.
  bool take_sure_room(u64 keys) {
    const bool fits = keys <= sure_room_ && !keeps_reserve_ && !has_limits_;
    sure_room_ -= min(keys, sure_room_);
    return fits;
  }

  /// Whether the counters may be behind.
  [[nodiscard]] bool has_async_steps() const { return has_async_steps_; }
  void note_async_step() {
    has_async_steps_ = true;
    is_trained_ = true;
  }

  [[nodiscard]] bool keeps_reserve() const { return keeps_reserve_; }

  /// From now on, the host tier has spare rows for steps that cannot wait.
  void keep_reserve(const call<Space>& call) {
    std::vector<u64> spare;
    spare.reserve(layout_.pools.size());
    for (const pool_size& pool : layout_.pools)
      spare.push_back(ceil_div(reserve_bytes_ / view_.pool_count, pool.row_bytes));
    reserve_on_host(call, spare);
    keeps_reserve_ = true;
  }

  /// Opens or closes slots to suit the rows on the host, and refills the reserve.
  void rebalance(const call<Space>& call) {
    for (u32 index = 0; index < view_.pool_count; ++index) {
      const pool_state pool = pools()[index];
      if (pool.host_used == 0 && pool.open != 0) {
        for_each_index(call, pool.open, close_slot{view_.device, index, pool.closed()});
        refresh(call);
      } else if (const u32 count = slots_to_open(pool); count != 0) {
        std::vector<u64> homes(view_.pool_count);
        homes[index] = count;
        reserve_on_host(call, homes);
        for_each_index(call, count, give_home{view_, index});
        for_each_index(call, 1, open_slots{view_.device.pools + index, count});
        refresh(call);
      }
    }
    if (host_rows_ == 0 && !keeps_reserve_) host_.shrink_index(call);
    if (keeps_reserve_) keep_reserve(call);
  }

 private:
  /// Throws unless the CPU and kernels can access `memory` concurrently, at the same address.
  static void check_shared([[maybe_unused]] const call<Space>& call,
                           [[maybe_unused]] const void* memory) {
    if constexpr (is_device<Space>) {
      call.check_memory("the memory of host_resource", memory, 1);
      if (call.kind_of(memory) == memory_kind::managed && !call.context().shares_managed_memory) {
        call.fail(
            "host_resource gives managed memory, which the CPU cannot use while this device runs "
            "kernels");
      }
    }
  }

  static resource_ptr<host_space> growing_resource([[maybe_unused]] const call<Space>& call) {
    if constexpr (is_device<Space>) {
      return call.context().registered;
    } else {
      return default_resource<host_space>();
    }
  }

  /// The new rows that the device can take, however they are spread. Each pool but one may leave a
  /// page nearly empty.
  [[nodiscard]] u64 room_in_any_pools() const {
    u64 slots = max_value<u64>;
    u64 page_rows = max_value<u64>;
    for (u32 pool = 0; pool < view_.pool_count; ++pool) {
      slots = min(slots, pools()[pool].closed() - pools()[pool].used);
      page_rows = min(page_rows, pools()[pool].page_rows);
    }
    const u32 pages = layout_.page_count - counters().pages_used;
    return slots + (pages - min(pages, view_.pool_count - 1)) * page_rows;
  }

  /// Slots open in steps of an eighth, so that a growing table seldom pays for it.
  static u32 slots_to_open(const pool_state& pool) {
    const u64 only_on_host = pool.host_used - min(pool.host_used, pool.open);
    const u64 wanted = round_up(open_slots_per_host_row * only_on_host, usage_set::ways);
    if (pool.used != pool.closed() || wanted <= pool.open) return 0;
    const u64 step = max(wanted - pool.open, round_up(pool.open / 8, usage_set::ways));
    return static_cast<u32>(min(step, pool.closed()));
  }

  void reserve_on_host(const call<Space>& call, const std::vector<u64>& added) {
    if (host_.reserve(call, pools(), counters().index_cells, added)) refresh(call);
  }

  store_view make_view(const storage_settings& settings) {
    std::byte* base = arena_.data();
    const std::byte* initial_row = base + layout_.initial_rows;
    for (const table_settings& table : settings.tables) {
      const u32 pool = layout_.pool_of(table);
      const auto width = static_cast<u32>(table.width);
      tables_.push_back({static_cast<u32>(tables_.size()), pool, width,
                         layout_.pools[pool].page_rows, table.format, initial_row,
                         table.initializer.has_value(),
                         table.initializer.value_or(embedding_initializer{})});
      initial_row += table.format.bytes;
      widest_ = max(widest_, width);
      most_weight_bytes_ = max(most_weight_bytes_, table.format.state_offset);
      width_bits_ |= width;
      limits_.push_back(table.max_rows);
      has_limits_ |= table.max_rows != 0;
    }
    return {{at_offset<slot_record>(base, layout_.pages), layout_.page_shift, layout_.page_count,
             layout_.head_count, at_offset<u32>(base, layout_.heads),
             at_offset<u32>(base, layout_.stripes), at_offset<u32>(base, layout_.page_lists),
             at_offset<pool_state>(base, layout_.pool_states)},
            {at_offset<index_directory>(base, layout_.directory),
             at_offset<std::byte*>(base, layout_.segments)},
            {at_offset<u32>(base, layout_.hints), static_cast<u32>(layout_.hint_count)},
            at_offset<table_info>(base, layout_.tables),
            at_offset<store_counters>(base, 0),
            at_offset<u64>(base, layout_.table_sizes),
            static_cast<u32>(layout_.pools.size()),
            lanes_for(widest_)};
  }

  void initialize(const call<Space>& call, const storage_settings& settings) {
    auto image = allocate<std::byte>(on_host(call), layout_.timestamps, nullptr);
    std::byte* base = image.data();
    std::memset(base, 0, image.size());
    u32 pages = 0;
    std::size_t metadata = 0;
    for (u32 pool = 0; pool < view_.pool_count; ++pool) {
      const u32 rows = layout_.pools[pool].page_rows;
      const u32 own = layout_.pools[pool].first_pages;
      at_offset<pool_state>(base, layout_.pool_states)[pool] = {0, 0, own * rows, 0, 0, rows};
      u32* list = at_offset<u32>(base, layout_.page_lists) + pool * layout_.page_count;
      std::iota(list, list + own, std::exchange(pages, pages + own));
      metadata = max(metadata, page_layout{rows}.first_row());
    }
    at_offset<store_counters>(base, 0)->pages_used = pages;
    std::copy(tables_.begin(), tables_.end(), at_offset<table_info>(base, layout_.tables));
    std::copy(features_.begin(), features_.end(), at_offset<feature_info>(base, layout_.features));
    u16* timestamps = at_offset<u16>(arena_.data(), layout_.timestamps);
    for (std::size_t table = 0; has_limits_ && table < tables_.size(); ++table) {
      const u32 count = layout_.timestamp_counts[table];
      at_offset<recency_sketch>(base, layout_.sketches)[table] = {timestamps, count, 1};
      timestamps += count;
    }
    std::byte* next = base + layout_.initial_rows;
    for (const table_settings& table : settings.tables)
      next = std::copy(table.initial_row.begin(), table.initial_row.end(), next);
    at_offset<index_directory>(base, layout_.directory)->indexes[index_directory::on_device] = {
        index_.data(), index_.size()};

    call.copy_bytes(arena_.data(), base, image.size());
    // Vector loads read the padding of rows and the keys of empty cells, which initcheck would
    // report in a user's program.
    const auto is_padded = [](const table_info& table) {
      return table.format.bytes !=
             table.format.weight_bytes + table.format.state_floats * sizeof(float);
    };
    const bool clears_rows =
        is_device<Space> && std::any_of(tables_.begin(), tables_.end(), is_padded);
    zero_bytes(call, arena_.data() + image.size(),
               (clears_rows ? arena_.size() : layout_.pages) - image.size());
    zero_bytes(call, index_.data(), layout_.index_bytes);
    for_each_index(
        call, layout_.page_count * metadata / sizeof(u64),
        clear_metadata{arena_.data() + layout_.pages, layout_.page_bytes, metadata / sizeof(u64)});
    refresh(call);
  }

  store_layout layout_;
  std::vector<table_info> tables_;
  std::vector<feature_info> features_;
  u32 widest_ = 0;
  u32 most_weight_bytes_ = 0;
  u32 width_bits_ = 0;
  std::vector<std::size_t> limits_;
  bool has_limits_ = false;
  std::size_t reserve_bytes_;
  buffer<std::byte, Space> arena_;
  buffer<host_index::cell, Space> index_;
  /// A copy of the device's.
  host_buffer<std::byte> counters_;
  deferred_errors errors_;
  store_view view_;
  host_memory<Space> host_;
  std::atomic<u64> host_rows_{0};
  std::atomic<bool> is_trained_{false};
  u64 sure_room_ = 0;
  bool has_async_steps_ = false;
  bool keeps_reserve_ = false;
  mutable write_mutex mutex_;
};

}  // namespace cubby::detail::embedding
