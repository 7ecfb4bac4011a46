// Copies entries of the host table into chunks, with separate arrays of weights and of states.
#pragma once

#include <functional>

#include <cubby/embedding/detail/write/storage.cuh>

namespace cubby::detail::embedding {

/// An `embedding_chunk` without its element type.
template <class Key>
struct entry_chunk {
  host_span<const Key> keys;
  const std::byte* rows;
  const float* states;
  host_span<const Key> erased;
};

template <class Key>
using chunk_sink = std::function<void(const entry_chunk<Key>&)>;

/// The weights and the optimiser states of some keys.
struct entry_buffers {
  entry_buffers(const row_format& format, std::size_t count,
                const resource_ptr<host_space>& resource = nullptr)
      : rows(allocate<std::byte>(
            call<host_space>("cubby::embedding_store", any_device, cudaStream_t{}),
            count * format.weight_bytes, resource)),
        states(count * format.state_floats) {}

  host_buffer<std::byte> rows;
  host_buffer<float> states;
};

/// Collects entries, none of them dirty, and passes them to a sink a chunk at a time.
template <class Key>
class chunk_builder {
 public:
  /// There will be `max_count` entries at most.
  chunk_builder(const host_table<Key>& table, const row_format& format, const executor& workers,
                std::size_t chunk_bytes, std::size_t max_count, const chunk_sink<Key>& sink)
      : table_(table),
        format_(format),
        workers_(workers),
        sink_(sink),
        capacity_(clamp(chunk_bytes / (sizeof(Key) + format.bytes), 1, max_count)),
        buffers_(format, capacity_) {
    keys_.reserve(capacity_);
    ids_.reserve(capacity_);
  }

  void add(Key key, row_id row) {
    if (keys_.size() == capacity_) send();
    keys_.push_back(key);
    ids_.push_back(row);
  }

  /// Sends what has been added since the last chunk, even if that is nothing.
  void send() {
    workers_.parallel_for(keys_.size(), 1024, [&](std::size_t first, std::size_t last) {
      for (std::size_t i = first; i < last; ++i) {
        const std::byte* row = table_.row(ids_[i]);
        std::memcpy(buffers_.rows.data() + i * format_.weight_bytes, row, format_.weight_bytes);
        call<host_space>::copy_bytes(buffers_.states.data() + i * format_.state_floats,
                                     format_.state_of(row), format_.state_floats * sizeof(float));
      }
    });
    sink_({{keys_.data(), keys_.size()}, buffers_.rows.data(), buffers_.states.data(), {}});
    keys_.clear();
    ids_.clear();
  }

 private:
  const host_table<Key>& table_;
  const row_format& format_;
  const executor& workers_;
  const chunk_sink<Key>& sink_;
  std::size_t capacity_;
  entry_buffers buffers_;
  std::vector<Key> keys_;
  std::vector<row_id> ids_;
};

}  // namespace cubby::detail::embedding
