// Reads entries out of a store into chunks, with separate arrays of weights and of states.
#pragma once

#include <functional>

#include <cubby/embedding/detail/write/entry_scan.cuh>

namespace cubby::detail::embedding {

/// An `embedding_chunk` without its types.
struct entry_chunk {
  host_span<const u64> keys;
  const std::byte* rows;
  const float* states;
  host_span<const u64> erased;
};

using chunk_sink = std::function<void(const entry_chunk&)>;

/// The weights and the optimiser states of some keys.
struct entry_buffers {
  entry_buffers(const row_format& format, std::size_t count)
      : format(format), rows(count * format.weight_bytes), states(count * format.state_floats) {}

  void read_from(std::size_t index, const std::byte* stored) {
    copy(rows.data() + index * format.weight_bytes, stored, format.weight_bytes);
    copy(states.data() + index * format.state_floats, format.state_of(stored), state_bytes());
  }

  void write_to(std::size_t index, std::byte* stored) const {
    std::memset(stored, 0, format.bytes);
    copy(stored, rows.data() + index * format.weight_bytes, format.weight_bytes);
    copy(format.state_of(stored), states.data() + index * format.state_floats, state_bytes());
  }

  void move(std::size_t from, std::size_t to) {
    copy(rows.data() + to * format.weight_bytes, rows.data() + from * format.weight_bytes,
         format.weight_bytes);
    copy(states.data() + to * format.state_floats, states.data() + from * format.state_floats,
         state_bytes());
  }

  row_format format;
  host_buffer<std::byte> rows;
  host_buffer<float> states;

 private:
  static constexpr auto copy = &call<host_space>::copy_bytes;
  [[nodiscard]] std::size_t state_bytes() const { return format.state_floats * sizeof(float); }
};

/// Copies the whole stored rows of keys that the table has.
struct read_rows {
  static constexpr unsigned threads_per_sm = 1024;

  store_view store;
  table_info table;
  const u64* keys;
  std::size_t count;
  row_shape shape;
  std::byte* rows;

  [[nodiscard]] CUBBY_HD std::size_t size() const { return count; }

  CUBBY_HD void operator()(const warp_group& group, std::size_t i, bool has_key) const {
    row_source from;
    store.read(table, has_key ? keys[i] : 0, has_key, from, [&](const std::byte* row) {
      group.copy_rows(shape, table.format.bytes, row, rows + i * table.format.bytes);
    });
  }
};

/// Collects keys that a table has, and passes their entries to a sink a chunk at a time.
template <class Space>
class chunk_builder {
 public:
  /// A chunk has up to `capacity` entries.
  chunk_builder(const call<Space>& call, const tiered_storage<Space>& storage,
                const executor& workers, u32 table, std::size_t capacity, const chunk_sink& sink)
      : call_(call),
        storage_(storage),
        workers_(workers),
        table_(storage.tables()[table]),
        sink_(sink),
        capacity_(max(capacity, 1)),
        buffers_(table_.format, capacity_),
        staged_keys_(clamp(staged_row_bytes / table_.format.bytes, 1, capacity_),
                     storage.host_resource(), call.stream()),
        staged_rows_(staged_keys_.size() * table_.format.bytes, storage.host_resource(),
                     call.stream()) {
    keys_.reserve(capacity_);
  }

  void add(host_span<const u64> keys) {
    for (const u64 key : keys) {
      if (keys_.size() == capacity_) send();
      keys_.push_back(key);
    }
  }

  /// Sends what has been added since the last chunk, even if that is nothing.
  void send() {
    const u32 bytes = table_.format.bytes;
    for (std::size_t done = 0; done < keys_.size(); done += staged_keys_.size()) {
      const std::size_t count = min(staged_keys_.size(), keys_.size() - done);
      std::copy_n(keys_.data() + done, count, staged_keys_.data());
      for_each_key(call_, workers_, nullptr, count,
                   read_rows{storage_.view(), table_, staged_keys_.data(), count,
                             row_shape::of(bytes), staged_rows_.data()});
      call_.wait();
      workers_.parallel_for(count, 1024, [&](std::size_t first, std::size_t last) {
        for (std::size_t i = first; i < last; ++i)
          buffers_.read_from(done + i, staged_rows_.data() + i * bytes);
      });
    }
    sink_({{keys_.data(), keys_.size()}, buffers_.rows.data(), buffers_.states.data(), {}});
    keys_.clear();
  }

 private:
  const call<Space>& call_;
  const tiered_storage<Space>& storage_;
  const executor& workers_;
  const table_info& table_;
  const chunk_sink& sink_;
  std::size_t capacity_;
  entry_buffers buffers_;
  host_buffer<u64> staged_keys_;
  host_buffer<std::byte> staged_rows_;
  std::vector<u64> keys_;
};

}  // namespace cubby::detail::embedding
