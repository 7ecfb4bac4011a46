/// The interface between a sharded map and its transport.
#pragma once

#include <memory>
#include <vector>

#include <cubby/core/error.cuh>

namespace cubby {

/// The transport failed. Other ranks may not know of it, so the communicator is best aborted.
class communication_error : public error {
 public:
  using error::error;
};

/// How the ranks of a `sharded_hash_map` reach each other. `over_mpi` and `over_nccl` make one.
/// Every rank makes the same calls in the same order.
class rank_exchange {
 public:
  /// The bytes of a buffer that go to, or come from, one rank. They end below 2^31.
  struct piece {
    std::size_t offset;
    std::size_t bytes;
  };

  /// The most that `swap_notes` carries to a rank.
  static constexpr std::size_t max_note_bytes = 256;

  rank_exchange() = default;
  rank_exchange(const rank_exchange&) = delete;
  rank_exchange& operator=(const rank_exchange&) = delete;
  virtual ~rank_exchange() = default;

  /// This process's number, from 0, and the number of processes.
  [[nodiscard]] virtual int rank() const = 0;
  [[nodiscard]] virtual int ranks() const = 0;

  /// The device whose memory `all_to_all` takes, in the order of its stream. If it is -1, that
  /// takes host memory, and returns when it is done.
  [[nodiscard]] virtual int device() const = 0;

  /// Sends `sent[r]` of `send` to rank r, whose own piece for this rank lands in `received[r]`.
  virtual void all_to_all(const std::byte* send, const std::vector<piece>& sent, std::byte* receive,
                          const std::vector<piece>& received, cuda::stream_ref stream) = 0;

  /// The same for `bytes` to each rank, in host memory. Ranks report their failures with it, so it
  /// must not allocate or depend on a user's stream.
  virtual void swap_notes(const void* send, void* receive, std::size_t bytes) = 0;
};

/// Several maps may share an exchange.
using exchange_ptr = std::shared_ptr<rank_exchange>;

}  // namespace cubby
