// Copies entries of the host table into chunks, with rows and states apart.
#pragma once

#include <functional>

#include <cubby/embedding/detail/write/tiers.cuh>

namespace cubby::detail {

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

/// Room for the weights and the states of some keys.
struct entry_buffers {
  entry_buffers(const row_format& format, std::size_t count,
                const resource_ptr<host_space>& resource = nullptr)
      : rows(allocate<std::byte>(call<host_space>("cubby", any_device, cudaStream_t{}),
                                 count * format.weight_bytes, resource)),
        states(count * format.state_floats) {}

  host_buffer<std::byte> rows;
  host_buffer<float> states;
};

/// Collects entries, none of them dirty, and hands them on a chunk at a time.
template <class Key>
class chunk_builder {
 public:
  /// There will be `most` entries at most.
  chunk_builder(const host_table<Key>& table, const row_format& format, const executor& workers,
                std::size_t chunk_bytes, std::size_t most, const chunk_sink<Key>& sink)
      : table_(table),
        format_(format),
        workers_(workers),
        sink_(sink),
        room_(clamp(chunk_bytes / (sizeof(Key) + format.bytes), 1, most)),
        buffers_(format, room_) {
    keys_.reserve(room_);
    ids_.reserve(room_);
  }

  void add(Key key, row_id row) {
    if (keys_.size() == room_) send();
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
  std::size_t room_;
  entry_buffers buffers_;
  std::vector<Key> keys_;
  std::vector<row_id> ids_;
};

}  // namespace cubby::detail
