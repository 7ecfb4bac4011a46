// CPU threads copy a lookup's misses into one run of pinned memory. A kernel reads such a run at
// the link's speed, and scattered rows of a large table ten times slower.
#pragma once

#include <cubby/core/buffer.cuh>
#include <cubby/embedding/detail/directory.cuh>
#include <cubby/embedding/detail/team.cuh>

namespace cubby::detail {

/// The rows that a thread gathers at a time.
inline constexpr u32 gather_chunk = 128;
/// The device reads each part of a gather while the CPU fills the next.
inline constexpr u32 max_gather_parts = 8;

template <class Key>
struct alignas(16) row_request {
  Key key;
  /// The device's answer from its own index, good for `epoch` alone.
  row_id row;
  u32 epoch;
};

inline constexpr u32 no_epoch = largest<u32>;

struct gather_order {
  u32 count;
  u32 parts;

  [[nodiscard]] CUBBY_HD u32 part_size() const {
    return round_up(ceil_div(count, parts), gather_chunk);
  }
  [[nodiscard]] CUBBY_HD u32 begin_of(u32 part) const { return lesser(part * part_size(), count); }
};

/// The pinned memory that the device and the CPU threads share.
template <class Key>
struct staging_area {
  gather_order* order;
  row_request<Key>* requests;
  u8* found;
  std::byte* rows;
};

/// One lookup's gather at a time. `begin` and `wait` are host functions for its stream.
template <class Key>
class gather_job final : public worker_pool::job {
 public:
  struct part {
    gather_job* whole;
    u32 number;
    std::atomic<u32> rows_done;
  };

  gather_job(const call<host_space>& call, std::size_t room, std::size_t row_bytes,
             const directory<Key>& table, const resource_ptr<host_space>& resource,
             worker_pool& workers)
      : table_(table), workers_(workers), shape_(row_shape::of(row_bytes)), room_(room) {
    arena_layout arena;
    arena.add<gather_order>(1);
    const std::size_t requests = arena.add<row_request<Key>>(room);
    const std::size_t found = arena.add<u8>(room);
    const std::size_t rows = arena.add<std::byte>(room * row_bytes);
    memory_ = allocate<std::byte>(call, arena.bytes(), resource);
    std::byte* base = memory_.data();
    area_ = {at_offset<gather_order>(base, 0), at_offset<row_request<Key>>(base, requests),
             at_offset<u8>(base, found), base + rows};
    for (u32 i = 0; i < max_gather_parts; ++i) {
      parts_[i].whole = this;
      parts_[i].number = i;
    }
  }

  ~gather_job() override { workers_.finish(*this); }

  [[nodiscard]] std::size_t room() const { return room_; }
  [[nodiscard]] std::size_t bytes() const { return memory_.size(); }
  [[nodiscard]] const staging_area<Key>& area() const { return area_; }
  [[nodiscard]] part* part_at(u32 number) { return &parts_[number]; }

  /// Takes the job, and returns while the workers are at it.
  static void begin(void* job) {
    auto& self = *static_cast<gather_job*>(job);
    self.workers_.finish(self);  // In case a failed launch cut the last lookup short.
    self.order_ = *self.area_.order;
    for (part& each : self.parts_) each.rows_done = 0;
    self.workers_.post(self, ceil_div(self.order_.count, gather_chunk));
  }

  /// Takes a `part`, and returns when its rows are there.
  static void wait(void* which) {
    const part& awaited = *static_cast<part*>(which);
    gather_job& self = *awaited.whole;
    const u32 end = self.order_.begin_of(awaited.number + 1);
    self.help(ceil_div(end, gather_chunk));
    const u32 rows = end - self.order_.begin_of(awaited.number);
    while (awaited.rows_done.load(std::memory_order_acquire) != rows) std::this_thread::yield();
    if (awaited.number + 1 == self.order_.parts) self.workers_.finish(self);
  }

 private:
  void run(std::size_t chunk) noexcept override {
    const auto first = static_cast<u32>(chunk * gather_chunk);
    const u32 count = lesser(order_.count - first, gather_chunk);
    const std::byte* sources[gather_chunk];
    for (bool intact = false; !intact;) {
      const u32 state = table_.enter();
      locate(state, area_.requests + first, count, sources);
      copy(sources, first, count);
      intact = atomic_load(&table_.state) == state;
    }
    parts_[first / order_.part_size()].rows_done.fetch_add(count, std::memory_order_release);
  }

  void locate(u32 state, const row_request<Key>* requests, u32 count,
              const std::byte** sources) const {
    const u32 epoch = directory<Key>::epoch_of(state);
    const auto& index = table_.indexes[directory<Key>::index_of(state)];
    for (u32 i = 0; i < count; ++i) {
      if (requests[i].epoch == epoch) continue;
      __builtin_prefetch(index.slots.cells + index.first_slot(index.home(requests[i].key)));
    }
    for (u32 i = 0; i < count; ++i) {
      const row_request<Key>& request = requests[i];
      const row_id row = request.epoch == epoch ? request.row : table_.find(state, request.key);
      sources[i] = table_.address_of(row, shape_.bytes());
    }
  }

  /// Memory latency sets the pace, so about 32 cache lines are always on their way.
  void copy(const std::byte* const* sources, u32 first, u32 count) const {
    const std::size_t bytes = shape_.bytes();
    const std::size_t fetched = lesser(bytes, 1024);
    const auto ahead = static_cast<u32>(lesser(2048 / fetched, 32));
    for (u32 i = 0; i < count + ahead; ++i) {
      for (std::size_t at = 0; i < count && sources[i] != nullptr && at < fetched; at += 64) {
        __builtin_prefetch(sources[i] + at);
      }
      if (i < ahead) continue;
      const std::byte* source = sources[i - ahead];
      const std::size_t place = first + i - ahead;
      area_.found[place] = source != nullptr ? 1 : 0;
      if (source != nullptr) copy_row(shape_, source, area_.rows + place * bytes);
    }
  }

  const directory<Key>& table_;
  worker_pool& workers_;
  row_shape shape_;
  std::size_t room_;
  host_buffer<std::byte> memory_;
  staging_area<Key> area_{};
  gather_order order_{};
  part parts_[max_gather_parts]{};
};

}  // namespace cubby::detail
