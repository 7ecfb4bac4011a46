// CPU threads gather a lookup's misses into a contiguous pinned buffer. A kernel reads that at full
// PCIe bandwidth, and scattered rows of a large table ten times slower.
#pragma once

#include <cubby/core/buffer.cuh>
#include <cubby/embedding/detail/cache/for_each_key.cuh>
#include <cubby/embedding/detail/host/directory.cuh>
#include <cubby/embedding/detail/lookup/exit_guard.cuh>

namespace cubby::detail::embedding {

template <class Key>
struct alignas(16) row_request {
  Key key;
  /// The result of the device's own probe, valid only in `epoch`.
  row_id row;
  u32 epoch;
};

inline constexpr u32 no_epoch = max_value<u32>;

/// The CPU's answer to a request.
enum row_status : u8 { row_pending, row_unknown, row_staged };

/// The pinned memory that the device and the CPU threads share.
template <class Key>
struct staging_area {
  u32* count;
  /// The number of leading requests that the device has reached by itself.
  u32* progress;
  row_request<Key>* requests;
  u8* statuses;
  std::byte* rows;
};

/// Gathers for one lookup at a time, from its last request backwards. The device polls the
/// statuses, and reads each row as soon as it is staged.
template <class Key>
class gather_job final : public thread_pool::job {
 public:
  gather_job(const call<host_space>& call, std::size_t capacity, const row_format& format,
             const directory<Key>& table, const resource_ptr<host_space>& resource,
             const executor& workers)
      : job(/*is_urgent=*/true),
        table_(table),
        workers_(workers),
        shape_(format.weights()),
        row_bytes_(format.bytes),
        capacity_(capacity) {
    arena_layout arena;
    arena.add<u32>(1);
    const std::size_t progress = arena.add<u32>(1);
    const std::size_t requests = arena.add<row_request<Key>>(capacity);
    const std::size_t statuses = arena.add<u8>(capacity);
    const std::size_t rows = arena.add<std::byte>(capacity * shape_.bytes());
    memory_ = allocate<std::byte>(call, arena.bytes(), resource);
    std::byte* base = memory_.data();
    area_ = {at_offset<u32>(base, 0), at_offset<u32>(base, progress),
             at_offset<row_request<Key>>(base, requests), at_offset<u8>(base, statuses),
             base + rows};
    std::memset(area_.statuses, row_pending, capacity);
  }

  ~gather_job() override { workers_.finish(*this); }

  [[nodiscard]] std::size_t capacity() const { return capacity_; }
  [[nodiscard]] std::size_t bytes() const { return memory_.size(); }
  [[nodiscard]] const staging_area<Key>& area() const { return area_; }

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
    for (bool consistent = false; !consistent;) {
      const u32 state = table_.pin();
      locate(state, area_.requests + first, count, sources);
      table_.unpin(state);
      copy(sources, first, count);
      end_streaming();
      consistent = atomic_load(&table_.state) == state;
    }
    publish(sources, first, count);
  }

  /// Stores eight statuses at a time, since the device is polling these cache lines.
  void publish(const std::byte* const* sources, u32 first, u32 count) const {
    u8 statuses[gather_chunk] = {};
    for (u32 i = 0; i < count; ++i) statuses[i] = sources[i] != nullptr ? row_staged : row_unknown;
    for (u32 i = 0; i < count; i += 8) {
      u64 eight = 0;
      std::memcpy(&eight, statuses + i, 8);
      atomic_store(reinterpret_cast<u64*>(area_.statuses + first + i), eight);
    }
  }

  void locate(u32 state, const row_request<Key>* requests, u32 count,
              const std::byte** sources) const {
    const u32 epoch = directory<Key>::epoch_of(state);
    const auto& index = table_.indexes[directory<Key>::index_of(state)];
    for (u32 i = 0; i < count; ++i) {
      if (requests[i].epoch == epoch) continue;
      index.prefetch(index.home(requests[i].key));
    }
    for (u32 i = 0; i < count; ++i) {
      const row_request<Key>& request = requests[i];
      const row_id row = request.epoch == epoch ? request.row : table_.find(state, request.key);
      sources[i] = table_.address_of(row, row_bytes_);
    }
  }

  /// This is bound by memory latency, so about 32 cache lines are kept in flight.
  void copy(const std::byte* const* sources, u32 first, u32 count) const {
    const std::size_t bytes = shape_.bytes();
    const std::size_t fetched = min(bytes, 1024);
    const auto ahead = static_cast<u32>(min(2048 / fetched, 32));
    for (u32 i = 0; i < count + ahead; ++i) {
      for (std::size_t at = 0; i < count && sources[i] != nullptr && at < fetched; at += 64) {
        __builtin_prefetch(sources[i] + at);
      }
      if (i < ahead) continue;
      const std::byte* source = sources[i - ahead];
      if (source != nullptr) stream_row(shape_, source, area_.rows + (first + i - ahead) * bytes);
    }
  }

  const directory<Key>& table_;
  const executor& workers_;
  row_shape shape_;
  std::size_t row_bytes_;
  std::size_t capacity_;
  host_buffer<std::byte> memory_;
  staging_area<Key> area_{};
  u32 count_ = 0;
};

}  // namespace cubby::detail::embedding
