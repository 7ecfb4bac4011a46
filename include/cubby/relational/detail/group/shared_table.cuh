// A block's hash table of groups in shared memory. Rows that do not fit spill to the global table.
//
// Every state starts as zero bytes, so a thread that has found or claimed a slot can use it at
// once. With few groups there are several replicas of the table, interleaved so that lanes do not
// contend.
#pragma once

#ifdef __CUDACC__

#include <cubby/hash/detail/table_ref.cuh>
#include <cubby/relational/detail/group/global_table.cuh>

namespace cubby::detail::relational {

struct shared_table_shape {
  /// The buckets in each replica. A bucket has two slots.
  u32 buckets;
  u32 replica_shift;

  /// Each replica has one more bucket, for the code whose tag equals the empty sentinel.
  [[nodiscard]] CUBBY_HD u32 slots() const {
    return round_up((2 * buckets + 2) << replica_shift, 4);
  }
};

/// What the aggregates need of a row.
template <class Code, class Inputs>
struct row_fields : Inputs {
  Code code;
};

/// Aligned to its size, so that it moves in wide words.
template <class Table,
          class Fields = row_fields<typename Table::code, typename Table::aggregation_type::inputs>>
struct alignas(Fields) alignas(sizeof(Fields) % 16 == 0  ? 16
                               : sizeof(Fields) % 8 == 0 ? 8
                                                         : 4) group_row : Fields {};

template <class Table>
class shared_table {
  using code = typename Table::code;
  using states = typename Table::states;
  using row = group_row<Table>;
  static constexpr u32 items = group_items<sizeof(row)>;
  static constexpr u32 invalid_slot = max_value<u32>;
  /// A slot's tag is its code XOR this, so that no common code equals the empty sentinel, 0.
  static constexpr auto tag_mask = static_cast<code>(0x6a09e667f3bcc908ULL);

 public:
  static constexpr std::size_t slot_bytes = sizeof(code) + Table::aggregation_type::state_bytes;

  __device__ shared_table(const Table& table, const shared_table_shape& shape)
      : table_(table), shape_(shape) {}

  /// Aggregates the rows whose groups hash to `pass`, of `passes`. The whole block calls this.
  template <class Rows>
  __device__ void aggregate(const Rows& rows, u32 count, u32 pass, u32 passes) {
    __syncthreads();
    for (u32 i = threadIdx.x; i < shape_.slots() * slot_bytes / 16; i += group_threads)
      shared()[i] = {};
    __syncthreads();
    const u32 lane = threadIdx.x % warp_size;

    for (u32 first = threadIdx.x; first - lane < count && __all_sync(full_mask, has_room_) != 0;
         first += items * group_threads) {
      const u32 spilled = aggregate_tile(rows, first, count, pass, passes);
      if (__any_sync(full_mask, spilled != 0) != 0) spill_to_global(rows, first, spilled);
    }
    flush();
  }

 private:
  static __device__ uint4* shared() {
    extern __shared__ uint4 dynamic_shared[];
    return dynamic_shared;
  }
  static __device__ code* tags() { return reinterpret_cast<code*>(shared()); }
  [[nodiscard]] __device__ state_arrays<u32> totals() const {
    return {reinterpret_cast<std::byte*>(tags() + shape_.slots()), shape_.slots()};
  }
  [[nodiscard]] __device__ u32 replicas() const { return 1U << shape_.replica_shift; }
  [[nodiscard]] __device__ u32 first_slot(u32 bucket, u32 replica) const {
    return 2 * ((bucket << shape_.replica_shift) + replica);
  }

  /// Returns a bit for each of this thread's rows that found no slot.
  template <class Rows>
  __device__ u32 aggregate_tile(const Rows& rows, u32 first, u32 count, u32 pass, u32 passes) {
    in_words<row> loaded[items];
    CUBBY_DETAIL_UNROLL
    for (u32 i = 0; i < items; ++i) loaded[i].set(rows[min(first + i * group_threads, count - 1)]);
    u32 spilled = 0;
    CUBBY_DETAIL_UNROLL
    for (u32 i = 0; i < items; ++i) {
      const row own = loaded[i].get();
      const u32 hashed = hash_of(own.code);
      const bool is_in_pass =
          first + i * group_threads < count && ((hashed & 0xffff) * passes) >> 16 == pass;
      const u32 slot =
          is_in_pass ? find_or_add(own.code, hashed, threadIdx.x % replicas()) : invalid_slot;
      if (is_in_pass && slot == invalid_slot) spilled |= 1U << i;
      __syncwarp();
      states state = table_.aggregation.lift(own);
      if (replicas() >= warp_size ? slot != invalid_slot
                                  : merge_hot_key(own.code, slot != invalid_slot, i == 0, state)) {
        table_.aggregation.template merge_into<hashing::sharing::block>(totals(), slot, state);
      }
    }
    return spilled;
  }

  template <class Rows>
  __device__ void spill_to_global(const Rows& rows, u32 first, u32 spilled) {
    CUBBY_DETAIL_NO_UNROLL
    for (u32 i = 0; i < items; ++i) {
      const bool is_spilled = (spilled >> i & 1) != 0;
      const row own = rows[is_spilled ? first + i * group_threads : 0];
      states state = table_.aggregation.lift(own);
      if (merge_hot_key(own.code, is_spilled, true, state))
        has_room_ &= table_.template add<hashing::sharing::any>(own.code, state);
    }
  }

  /// Warp aggregation for skewed keys. If several lanes have the last hot key, or else lane 0's
  /// key, reduces their states into the lowest of them. Returns whether this lane still has a
  /// state.
  __device__ bool merge_hot_key(code own, bool has_state, bool may_pick, states& state) {
    u32 peers = __ballot_sync(full_mask, has_state && own == hot_key_);
    if (__popc(peers) < hot_key_lanes) {
      if (!may_pick) return has_state;
      const code picked = shuffle(full_mask, own, 0);
      peers = __ballot_sync(full_mask, has_state && own == picked);
      if (__popc(peers) < hot_key_lanes) return has_state;
      hot_key_ = picked;
    }
    const bool is_peer = has_state && own == hot_key_;
    const states total = warp_reduce(
        is_peer ? state : states{},
        [&](const states& a, const states& b) { return table_.aggregation.merged(a, b); });
    if (is_peer) state = total;
    return is_peer ? lane_id() == countr_zero(peers) : has_state;
  }

  /// Independent of the hash that the rows were partitioned by.
  static __device__ u32 hash_of(code group) { return static_cast<u32>(mix(group)); }

  [[nodiscard]] __device__ u32 find_or_add(code group, u32 hashed, u32 replica) const {
    if (shape_.buckets == 0) return invalid_slot;
    const bool is_sentinel = group == tag_mask;
    const code tag = is_sentinel ? 1 : group ^ tag_mask;
    u32 bucket = is_sentinel ? shape_.buckets : fast_range(hashed, shape_.buckets);
    CUBBY_DETAIL_NO_UNROLL
    for (u32 step = 0; step < shared_probe_limit;
         ++step, bucket = bucket + 1 == shape_.buckets ? 0 : bucket + 1) {
      const u32 slot = first_slot(bucket, replica);
      const hashing::pair_cell<code> seen = load_tags(slot);
      if (seen.tag == tag || seen.value == tag) return seen.tag == tag ? slot : slot + 1;
      if (seen.tag == 0 && try_claim(slot, tag)) return slot;
      if (seen.value == 0 && try_claim(slot + 1, tag)) return slot + 1;
    }
    return invalid_slot;
  }

  static __device__ hashing::pair_cell<code> load_tags(u32 slot) {
    if constexpr (sizeof(code) == 4) {
      return hashing::load_cell(reinterpret_cast<const hashing::pair_cell<code>*>(tags() + slot));
    } else {
      return {atomic_load(tags() + slot), atomic_load(tags() + slot + 1)};
    }
  }

  static __device__ bool try_claim(u32 slot, code tag) {
    const code previous = atomic_cas(tags() + slot, 0, tag);
    return previous == 0 || previous == tag;
  }

  /// Merges the other replicas into the first, and then the first into the global table.
  __device__ void flush() {
    CUBBY_DETAIL_NO_UNROLL
    for (int is_last = replicas() == 1 ? 1 : 0; is_last < 2; ++is_last) {
      __syncthreads();
      for (u32 slot = threadIdx.x; slot < shape_.slots(); slot += group_threads) {
        if ((slot / 2 % replicas() == 0) != (is_last != 0) || tags()[slot] == 0) continue;
        const code group =
            slot >= first_slot(shape_.buckets, 0) ? tag_mask : tags()[slot] ^ tag_mask;
        const states state = table_.aggregation.load(totals(), slot);
        if (const u32 target = is_last != 0 ? invalid_slot : find_or_add(group, hash_of(group), 0);
            target != invalid_slot) {
          table_.aggregation.template merge_into<hashing::sharing::block>(totals(), target, state);
        } else {
          has_room_ = has_room_ && table_.template add<hashing::sharing::any>(group, state);
        }
      }
    }
  }

  const Table& table_;
  const shared_table_shape& shape_;
  code hot_key_ = 0;
  bool has_room_ = true;  // Once the global table is full, the work will be done again anyway.
};

}  // namespace cubby::detail::relational

#endif
