// Inserts or erases with a thread for each key.
//
// Threads with equal keys would all race for one cell, and atomics on one word queue up. So a block
// lets the first of them lead. The rest follow after a barrier, if they still have anything to do.
#pragma once

#ifdef __CUDACC__

#include <cubby/core/detail/runtime/launch.cuh>
#include <cubby/hash/detail/bulk/batches.cuh>
#include <cubby/hash/detail/tuning.cuh>

namespace cubby::detail::hashing {

enum class first_try : u8 { changed_size, finished, unfinished };

template <class Table, class Op>
struct insertion_steps {
  Op op;
  insert_outcome* outcomes;

  [[nodiscard]] __device__ bool repeats_matter() const {
    return updates<Op> || outcomes != nullptr;
  }
  static __device__ u64& count_in(table_counters::stripe& counts) { return counts.inserted; }

  __device__ first_try lead(const Table& table, std::size_t i, const batch_item<Table>& item,
                            const probe_sequence& walk) const {
    const auto result =
        table.template insert_nearby<writers::inserts>(item.key.get(), item.value.get(), walk);
    if (result.outcome == insert_outcome::no_room) return first_try::unfinished;
    if (outcomes != nullptr) outcomes[i] = result.outcome;
    if (result.outcome == insert_outcome::inserted) return first_try::changed_size;
    table.combine(result.slot, item.value.get(), op);
    return first_try::finished;
  }

  template <class Batch>
  __device__ void follow(const Table& table, const Batch& batch, std::size_t i) const {
    const insert_outcome outcome =
        table.template insert_or_apply<writers::inserts>(batch.key(i), batch.value(i), op);
    if (outcomes != nullptr) outcomes[i] = outcome;
  }
};

/// Other erasures only turn entries into erased slots, and `vacate` checks that it is first.
template <class Table>
struct erasure_steps {
  [[nodiscard]] static __device__ bool repeats_matter() { return false; }
  static __device__ u64& count_in(table_counters::stripe& counts) { return counts.erased; }

  static __device__ first_try lead(const Table& table, std::size_t, const batch_item<Table>& item,
                                   const probe_sequence& walk) {
    const auto where = table.template find<writers::none>(item.key.get(), walk);
    return table.template vacate<writers::any>(where) ? first_try::changed_size
                                                      : first_try::finished;
  }

  template <class Batch>
  static __device__ void follow(const Table& table, const Batch& batch, std::size_t i) {
    table.erase(table.template find<writers::none>(batch.key(i)));
  }
};

/// Remembers a block's latest keys: packed ones exactly, and wide ones by fingerprint.
template <class Table>
class recent_keys {
  using word = typename Table::word;

 public:
  __device__ void clear() {
    for (u32 i = threadIdx.x; i < size; i += direct_threads) names_[i] = 0;
    __syncthreads();
  }

  __device__ bool repeats([[maybe_unused]] const typename Table::key_type& key,
                          const probe_sequence& walk) {
    word name = walk.salt();
    // The name 0 never counts as a repeat, so it goes to a key that nobody favours.
    if constexpr (Table::packed) name = key_bits(key) ^ static_cast<word>(0x6a09e667f3bcc908ULL);
    return atomicExch(&names_[(walk.salt() >> 16) % size], name) == name && name != 0;
  }

 private:
  static constexpr u32 size = 2 * direct_threads;

  word names_[size];
};

/// Lets an earlier kernel decide whether a later one does anything.
struct gate {
  const u32* flag = nullptr;

  [[nodiscard]] __device__ bool is_shut() const { return flag != nullptr && *flag == 0; }
};

/// A block takes `rounds` items for each thread at a time, or one for every 2^lane_shift threads.
template <class Table, class Batch, class Steps>
__global__ void __launch_bounds__(direct_threads, resident_blocks(direct_threads, 1536))
    leaders_first_kernel(Table table, Batch batch, Steps steps, u32 rounds, u32 lane_shift,
                         gate wanted) {
  __shared__ recent_keys<Table> recent;
  if (wanted.is_shut()) return;
  recent.clear();
  const std::size_t count = batch.size();
  const std::size_t tile = (rounds * direct_threads) >> lane_shift;
  bool all_must_follow = !Table::packed || steps.repeats_matter();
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
        const probe_sequence walk = table.home(item.key.get());
        if (recent.repeats(item.key.get(), walk)) {
          followers |= 1U << round;
        } else if (const first_try result = steps.lead(table, i, item, walk);
                   result == first_try::unfinished) {
          followers |= 1U << round;
          all_must_follow = true;
        } else {
          changes += result == first_try::changed_size ? 1 : 0;
        }
      }
      __syncwarp();
    }
    changes = warp_sum(changes);
    if (lane_id() == 0 && changes != 0)
      atomic_add(&Steps::count_in(table.counters()->mine()), changes);
    if (__syncthreads_or(all_must_follow) == 0) continue;
    for (; followers != 0; followers &= followers - 1) {
      steps.follow(table, batch, first + countr_zero(followers) * direct_threads);
    }
  }
}

/// `expected` is about the batch's size, which may be known only on the device. Behind a gate the
/// grid is small, so that doing nothing costs little.
template <class Table, class Batch, class Steps>
void run_leaders_first(const call<device_space>& call, const Table& table, const Batch& batch,
                       const Steps& steps, std::size_t expected, gate wanted = {}) {
  const std::size_t wave = call.context().resident_threads();
  const u32 rounds = direct_rounds(expected / wave);
  const u32 lane_shift = direct_lane_shift(expected, wave);
  std::size_t blocks = blocks_for(expected, (rounds * direct_threads) >> lane_shift);
  if (wanted.flag != nullptr) blocks = min(blocks, gated_waves * wave / direct_threads);
  launch(call, leaders_first_kernel<Table, Batch, Steps>, {blocks, direct_threads}, table, batch,
         steps, rounds, lane_shift, wanted);
}

}  // namespace cubby::detail::hashing

#endif
