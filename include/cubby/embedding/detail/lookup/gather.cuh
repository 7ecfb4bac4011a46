// CPU threads gather a lookup's misses into a contiguous pinned buffer. A kernel reads that at full
// PCIe bandwidth, and scattered rows of a large table ten times slower.
#pragma once

#include <algorithm>

#include <cubby/core/buffer.cuh>
#include <cubby/embedding/detail/lookup/exit_guard.cuh>
#include <cubby/embedding/detail/tiers/store_view.cuh>

namespace cubby::detail::embedding {

struct alignas(16) row_request {
  u64 key;
  /// It is `no_row_id` if the device has not probed the index.
  row_id row;
  u32 table;
};

/// The CPU's answer to a request. It skips one whose index has since moved to the device.
enum row_status : u8 { row_pending, row_unknown, row_staged, row_skipped };

/// The pinned memory that the device and the CPU threads share.
struct staging_area {
  u32* count;
  /// The number of leading requests that the device has reached by itself.
  u32* progress;
  /// Only the device writes these. A slow thread may still be reading them when the next lookup
  /// does.
  row_request* requests;
  u8* statuses;
  /// The row that each staged one is a copy of.
  row_id* row_ids;
  std::byte* rows;
  u32 row_bytes;
};

/// Gathers for one lookup at a time, from its last request backwards. The device polls the
/// statuses, and reads each row as soon as it is staged. It also checks that none has changed.
class gather_job final : public thread_pool::job {
 public:
  /// No table's weights take more than `row_bytes`.
  gather_job(const call<host_space>& call, std::size_t capacity, u32 row_bytes,
             const table_info* tables, const host_tier& tier,
             const resource_ptr<host_space>& resource, const executor& workers)
      : job(/*is_urgent=*/true),
        tables_(tables),
        tier_(tier),
        workers_(workers),
        capacity_(capacity) {
    arena_layout arena;
    arena.add<u32>(1);
    const std::size_t progress = arena.add<u32>(1);
    const std::size_t requests = arena.add<row_request>(capacity);
    const std::size_t statuses = arena.add<u8>(capacity);
    const std::size_t row_ids = arena.add<row_id>(capacity);
    const std::size_t rows = arena.add<std::byte>(capacity * row_bytes);
    memory_ = allocate<std::byte>(call, arena.bytes(), resource);
    std::byte* base = memory_.data();
    area_ = {at_offset<u32>(base, 0),
             at_offset<u32>(base, progress),
             at_offset<row_request>(base, requests),
             at_offset<u8>(base, statuses),
             at_offset<row_id>(base, row_ids),
             base + rows,
             row_bytes};
    std::memset(area_.statuses, row_pending, capacity);
  }

  ~gather_job() override { workers_.finish(*this); }

  [[nodiscard]] std::size_t capacity() const { return capacity_; }
  [[nodiscard]] std::size_t bytes() const { return memory_.size(); }
  [[nodiscard]] const staging_area& area() const { return area_; }

  /// Queues a host function that starts the workers. With no workers, that does the gather itself.
  void start(const call<device_space>& call) {
    const auto begin = [](void* job) {
      exit_guard::instance().unless_closed([&] {
        auto& self = *static_cast<gather_job*>(job);
        if (!self.post()) self.workers_.finish(self);
      });
    };
    check(cudaLaunchHostFunc(call.stream(), begin, this), call.name());
  }

  /// Stops gathering. The device then serves every request, present or future, by itself.
  void cancel() {
    workers_.finish(*this);
    std::memset(area_.statuses, row_pending, capacity_);
  }

  /// The host space reads the rows with the same workers, so they must be done first.
  void start(const call<host_space>&) {
    post();
    workers_.finish(*this);
  }

 private:
  bool post() {
    workers_.finish(*this);
    count_ = atomic_load(area_.count);
    atomic_store(area_.progress, 0);
    std::memset(area_.statuses, row_pending, count_);
    return workers_.post(*this, ceil_div(count_, gather_chunk));
  }

  void run(std::size_t chunk) noexcept override {
    const auto first =
        static_cast<u32>((ceil_div(count_, gather_chunk) - 1 - chunk) * gather_chunk);
    const u32 count = min(count_ - first, gather_chunk);
    if (first + count <= atomic_load(area_.progress)) return;
    const std::byte* sources[gather_chunk];
    u8 statuses[gather_chunk] = {};
    row_request requests[gather_chunk];
    std::copy_n(area_.requests + first, count, requests);
    locate(requests, count, sources, statuses);
    copy(requests, sources, first, count);
    for (u32 i = 0; i < count; ++i) area_.row_ids[first + i] = requests[i].row;
    end_streaming();
    // Eight at a time, since the device is polling these cache lines.
    for (u32 i = 0; i < count; i += 8) {
      u64 eight = 0;
      std::memcpy(&eight, statuses + i, 8);
      atomic_store(reinterpret_cast<u64*>(area_.statuses + first + i), eight);
    }
  }

  void locate(row_request* requests, u32 count, const std::byte** sources, u8* statuses) const {
    const u32 state = tier_.directory->pin();
    const bool can_probe = state % index_directory::places >= index_directory::on_host;
    const host_index& index = tier_.directory->indexes[state % index_directory::places];
    for (u32 i = 0; i < count && can_probe; ++i) {
      if (requests[i].row == no_row_id)
        __builtin_prefetch(index.cells + index.first_cell(requests[i].table, requests[i].key));
    }
    for (u32 i = 0; i < count; ++i) {
      row_request& request = requests[i];
      if (request.row == no_row_id && can_probe)
        request.row = index.find(request.table, request.key);
      // A request that the next lookup has overwritten halfway may name any row.
      const bool found =
          request.row != no_row_id && tier_.has_row(tables_[request.table], request.row);
      sources[i] = found ? tier_.row_of(tables_[request.table], request.row) : nullptr;
      statuses[i] = found ? row_staged : can_probe ? row_unknown : row_skipped;
    }
    tier_.directory->unpin(state);
  }

  /// This is bound by memory latency, so about 32 cache lines are kept in flight.
  void copy(const row_request* requests, const std::byte* const* sources, u32 first,
            u32 count) const {
    const auto bytes_of = [&](u32 i) {
      return sources[i] == nullptr ? 0 : tables_[requests[i].table].format.state_offset;
    };
    const u32 ahead = min(2048 / min(area_.row_bytes, 1024), 32);
    for (u32 i = 0; i < count + ahead; ++i) {
      for (u32 at = 0, end = i < count ? min(bytes_of(i), 1024) : 0; at < end; at += 64)
        __builtin_prefetch(sources[i] + at);
      if (i < ahead) continue;
      stream_row(bytes_of(i - ahead), sources[i - ahead],
                 area_.rows + std::size_t{first + i - ahead} * area_.row_bytes);
    }
  }

  const table_info* tables_;
  host_tier tier_;
  const executor& workers_;
  std::size_t capacity_;
  host_buffer<std::byte> memory_;
  staging_area area_{};
  u32 count_ = 0;
};

}  // namespace cubby::detail::embedding
