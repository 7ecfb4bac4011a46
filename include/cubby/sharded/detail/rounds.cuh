// Sends a partitioned slice of a batch to its owners, and results back, in all-to-alls of bounded
// size.
//
// A round takes at most a fixed number of keys from any rank to any other. So however skewed the
// keys are, a rank receives little more than a slice at a time; skew only adds rounds.
#pragma once

#include <cubby/core/buffer.cuh>
#include <cubby/sharded/detail/rank_group.cuh>
#include <cubby/sharded/detail/tuning.cuh>

namespace cubby::detail::sharded {

template <class Space>
class round_exchange {
  using pieces = std::vector<rank_exchange::piece>;

 public:
  /// `slice` is the most keys that any rank partitions at a time, and `item_bytes` the size of the
  /// widest array's elements. `counts` are this rank's keys for each rank.
  round_exchange(const call<Space>& call, rank_group& group, std::size_t slice,
                 std::size_t item_bytes, const u32* counts,
                 const std::vector<rank_group::header>& headers)
      : call_(call),
        group_(group),
        per_pair_(keys_per_pair(slice, group.ranks())),
        outgoing_(counts, counts + group.ranks()),
        local_pieces_(group.ranks()),
        remote_pieces_(group.ranks()) {
    std::size_t sent = 0;
    for (std::size_t rank = 0; rank < group.ranks(); ++rank) {
      incoming_.push_back(headers[rank].count);
      count_ = max(count_, ceil_div(static_cast<std::size_t>(headers[rank].max_count), per_pair_));
      sent += counts[rank];
    }
    if (!is_device<Space> || group.transport().device() != any_device) return;
    local_staging_ = staging_for<std::byte>(call, sent * item_bytes);
    remote_staging_ = staging_for<std::byte>(call, received(0) * item_bytes);
    staged_ = true;
  }

  /// The number of rounds, which is the same on every rank.
  [[nodiscard]] std::size_t count() const { return count_; }

  /// The keys that this rank receives in a round. The first round has the most.
  [[nodiscard]] std::size_t received(std::size_t round) const {
    std::size_t total = 0;
    for (const std::size_t count : incoming_) total += count_in_round(count, round);
    return total;
  }

  /// From this rank's partitioned array into the owners' arrays of `received(round)` elements.
  template <class T>
  void send_to_owners(std::size_t round, const T* partitioned, T* arrived) {
    plan_round(round, sizeof(T));
    all_to_all(partitioned, local_pieces_, local_staging_, arrived, remote_pieces_,
               remote_staging_);
  }

  /// The reverse: from the owners' arrays into this rank's partitioned one.
  template <class T>
  void send_back(std::size_t round, const T* results, T* partitioned) {
    plan_round(round, sizeof(T));
    all_to_all(results, remote_pieces_, remote_staging_, partitioned, local_pieces_,
               local_staging_);
  }

 private:
  [[nodiscard]] std::size_t count_in_round(std::size_t count, std::size_t round) const {
    return min(count - min(round * per_pair_, count), per_pair_);
  }

  /// Sets the all-to-all's byte offsets and sizes: `local_pieces_` in this rank's partitioned
  /// array, and `remote_pieces_` in the array of what it receives as an owner.
  void plan_round(std::size_t round, std::size_t item_bytes) {
    std::size_t part = 0;
    std::size_t arrived = 0;
    for (std::size_t rank = 0; rank < outgoing_.size(); ++rank) {
      const std::size_t done = min(round * per_pair_, outgoing_[rank]);
      local_pieces_[rank] = {(part + done) * item_bytes,
                             count_in_round(outgoing_[rank], round) * item_bytes};
      remote_pieces_[rank] = {arrived * item_bytes,
                              count_in_round(incoming_[rank], round) * item_bytes};
      part += outgoing_[rank];
      arrived += count_in_round(incoming_[rank], round);
    }
  }

  /// A rank takes part even after it has failed, or the others would wait for it for ever.
  void all_to_all(const void* send, const pieces& sent, host_buffer<std::byte>& send_staging,
                  void* receive, const pieces& received, host_buffer<std::byte>& receive_staging) {
    const auto* from = static_cast<const std::byte*>(send);
    auto* to = static_cast<std::byte*>(receive);
    rank_exchange& transport = group_.transport();
    if (!staged_) return transport.all_to_all(from, sent, to, received, call_.stream());
    group_.run_always([&] {
      copy_pieces(from, sent, send_staging.data());
      call_.wait();  // Also waits for the previous copy out of `receive_staging`.
    });
    transport.all_to_all(send_staging.data(), sent, receive_staging.data(), received,
                         call_.stream());
    group_.run_always([&] { copy_pieces(receive_staging.data(), received, to); });
  }

  /// Adjacent pieces go in one copy.
  void copy_pieces(const std::byte* from, const pieces& all, std::byte* to) const {
    for (std::size_t i = 0; i < all.size();) {
      rank_exchange::piece run = all[i];
      for (++i; i < all.size() && all[i].offset == run.offset + run.bytes; ++i) {
        run.bytes += all[i].bytes;
      }
      call_.copy_bytes(to + run.offset, from + run.offset, run.bytes);
    }
  }

  const call<Space>& call_;
  rank_group& group_;
  std::size_t per_pair_;
  std::size_t count_ = 0;
  std::vector<std::size_t> outgoing_;
  std::vector<std::size_t> incoming_;
  pieces local_pieces_;
  pieces remote_pieces_;
  /// Whether device data is staged through host memory, for a transport that cannot read it.
  bool staged_ = false;
  host_buffer<std::byte> local_staging_;
  host_buffer<std::byte> remote_staging_;
};

}  // namespace cubby::detail::sharded
