// Inserts or erases with a thread for each key.
//
// Threads with equal keys would all race for one cell, and atomics on one word serialise. So in
// each block the first of them is the leader. The others follow after a barrier, if they still have
// anything to do.
#pragma once

#ifdef __CUDACC__

#include <cubby/core/detail/runtime/launch.cuh>
#include <cubby/hash/detail/bulk/batches.cuh>
#include <cubby/hash/detail/tuning.cuh>

namespace cubby::detail::hashing {

/// A leader is `unfinished` if its home region is full, and then tries again as a follower.
enum class leader_result : u8 { changed_size, finished, unfinished };

/// The kernel's `Steps` for an insertion.
template <class Table, class Op>
struct insertion_steps {
  Op op;
  insert_outcome* outcomes;

  [[nodiscard]] __device__ bool followers_have_work() const {
    return updates<Op> || outcomes != nullptr;
  }
  static __device__ u64& counter_of(table_counters::stripe& counts) { return counts.inserted; }

  __device__ leader_result lead(const Table& table, std::size_t i, const batch_item<Table>& item,
                                const probe_sequence& probe) const {
    const auto result = table.template insert_in_region<concurrent_writes::inserts>(
        item.key.get(), item.value.get(), probe);
    if (result.outcome == insert_outcome::no_room) return leader_result::unfinished;
    if (outcomes != nullptr) outcomes[i] = result.outcome;
    if (result.outcome == insert_outcome::inserted) return leader_result::changed_size;
    table.combine(result.slot, item.value.get(), op);
    return leader_result::finished;
  }

  template <class Batch>
  __device__ void follow(const Table& table, const Batch& batch, std::size_t i) const {
    const insert_outcome outcome = table.template insert_or_apply<concurrent_writes::inserts>(
        batch.key(i), batch.value(i), op);
    if (outcomes != nullptr) outcomes[i] = outcome;
  }
};

/// Needs no coherent reads: other erasures only make tombstones, and the erasure itself is a CAS.
template <class Table>
struct erasure_steps {
  [[nodiscard]] static __device__ bool followers_have_work() { return false; }
  static __device__ u64& counter_of(table_counters::stripe& counts) { return counts.erased; }

  static __device__ leader_result lead(const Table& table, std::size_t,
                                       const batch_item<Table>& item, const probe_sequence& probe) {
    const auto where = table.template find<concurrent_writes::none>(item.key.get(), probe);
    return table.template erase_uncounted<concurrent_writes::any>(where)
               ? leader_result::changed_size
               : leader_result::finished;
  }

  template <class Batch>
  static __device__ void follow(const Table& table, const Batch& batch, std::size_t i) {
    table.erase(table.template find<concurrent_writes::none>(batch.key(i)));
  }
};

/// A direct-mapped cache of a block's latest keys: packed ones exactly, and wide ones by
/// fingerprint.
template <class Table>
class recent_keys {
  using word = typename Table::word;

 public:
  __device__ void clear() {
    for (u32 i = threadIdx.x; i < size; i += direct_threads) tags_[i] = 0;
    __syncthreads();
  }

  __device__ bool repeats([[maybe_unused]] const typename Table::key_type& key,
                          const probe_sequence& probe) {
    word tag = probe.secondary_hash();
    // 0 is the empty sentinel. The XOR makes it stand for an unlikely key, rather than for key 0.
    if constexpr (Table::packed) tag = key_bits(key) ^ static_cast<word>(0x6a09e667f3bcc908ULL);
    return atomicExch(&tags_[(probe.secondary_hash() >> 16) % size], tag) == tag && tag != 0;
  }

 private:
  static constexpr u32 size = 2 * direct_threads;

  word tags_[size];
};

/// A flag in device memory, with which an earlier kernel turns a later one off. Null means on.
struct launch_condition {
  const u32* flag = nullptr;

  [[nodiscard]] __device__ bool is_off() const { return flag != nullptr && *flag == 0; }
};

/// A block takes `rounds` items for each thread at a time, or one for every 2^lane_shift threads.
template <class Table, class Batch, class Steps>
__global__ void __launch_bounds__(direct_threads, resident_blocks(direct_threads, 1536))
    thread_per_key_kernel(Table table, Batch batch, Steps steps, u32 rounds, u32 lane_shift,
                          launch_condition condition) {
  __shared__ recent_keys<Table> recent;
  if (condition.is_off()) return;
  recent.clear();
  const std::size_t count = batch.size();
  const std::size_t tile = (rounds * direct_threads) >> lane_shift;
  bool all_must_follow = !Table::packed || steps.followers_have_work();
  for (std::size_t start = blockIdx.x * tile; start < count; start += gridDim.x * tile) {
    const std::size_t first =
        threadIdx.x % (1U << lane_shift) == 0 ? start + (threadIdx.x >> lane_shift) : count;
    u32 followers = 0;
    u32 changes = 0;
    CUBBY_DETAIL_NO_UNROLL
    for (u32 round = 0; round < rounds; ++round) {
      const std::size_t i = first + round * direct_threads;
      batch_item<Table> item{};
      if (item.read(batch, i, i < count)) {
        const probe_sequence probe = table.home(item.key.get());
        if (recent.repeats(item.key.get(), probe)) {
          followers |= 1U << round;
        } else if (const leader_result result = steps.lead(table, i, item, probe);
                   result == leader_result::unfinished) {
          followers |= 1U << round;
          all_must_follow = true;
        } else {
          changes += result == leader_result::changed_size ? 1 : 0;
        }
      }
      __syncwarp();
    }
    changes = warp_sum(changes);
    if (lane_id() == 0 && changes != 0)
      atomic_add(&Steps::counter_of(table.counters()->local_stripe()), changes);
    if (__syncthreads_or(all_must_follow) == 0) continue;
    for (; followers != 0; followers &= followers - 1) {
      steps.follow(table, batch, first + countr_zero(followers) * direct_threads);
    }
  }
}

/// `expected` estimates the batch's size, which may be known only on the device. A conditional
/// launch has a small grid, so that doing nothing costs little.
template <class Table, class Batch, class Steps>
void launch_thread_per_key(const call<device_space>& call, const Table& table, const Batch& batch,
                           const Steps& steps, std::size_t expected,
                           launch_condition condition = {}) {
  const std::size_t wave = call.context().resident_threads();
  const u32 rounds = direct_rounds(expected / wave);
  const u32 lane_shift = direct_lane_shift(expected, wave);
  std::size_t blocks = blocks_for(expected, (rounds * direct_threads) >> lane_shift);
  if (condition.flag != nullptr) blocks = min(blocks, conditional_waves * wave / direct_threads);
  launch(call, thread_per_key_kernel<Table, Batch, Steps>, {blocks, direct_threads}, table, batch,
         steps, rounds, lane_shift, condition);
}

}  // namespace cubby::detail::hashing

#endif
