// A block's own groups, in shared memory. Rows that find no room go to the global table.
//
// Every state starts as zero bytes, so a thread that has found or claimed a slot can use it at
// once. With few groups there are several copies of the table, interleaved so that lanes do not
// collide.
#pragma once

#ifdef __CUDACC__

#include <cubby/hash/detail/table_ref.cuh>
#include <cubby/relational/detail/group/group_table.cuh>

namespace cubby::detail {

struct block_groups_shape {
  /// Of two slots each, in each copy.
  u32 buckets;
  u32 copy_shift;

  /// Each copy has one more bucket, for the code whose tag would mark a free slot.
  [[nodiscard]] CUBBY_HD u32 slots() const { return round_up((2 * buckets + 2) << copy_shift, 4); }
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
class block_groups {
  using code = typename Table::code;
  using states = typename Table::states;
  using row = group_row<Table>;
  static constexpr u32 items = group_items<sizeof(row)>;
  static constexpr u32 nowhere = max_value<u32>;
  /// A tag is a code with these bits flipped, so that no common code has the free tag, 0.
  static constexpr auto flipped = static_cast<code>(0x6a09e667f3bcc908ULL);

 public:
  static constexpr std::size_t slot_bytes = sizeof(code) + Table::aggregation_type::state_bytes;

  __device__ block_groups(const Table& table, const block_groups_shape& shape)
      : table_(table), shape_(shape) {}

  /// Takes the rows whose groups fall to this one of `rounds` rounds. The whole block calls this.
  template <class Rows>
  __device__ void aggregate(const Rows& rows, u32 count, u32 round, u32 rounds) {
    __syncthreads();
    for (u32 i = threadIdx.x; i < shape_.slots() * slot_bytes / 16; i += group_threads)
      shared()[i] = {};
    __syncthreads();
    const u32 lane = threadIdx.x % warp_size;

    for (u32 first = threadIdx.x; first - lane < count && __all_sync(full_mask, has_room_) != 0;
         first += items * group_threads) {
      const u32 left_out = absorb(rows, first, count, round, rounds);
      if (__any_sync(full_mask, left_out != 0) != 0) send_to_global(rows, first, left_out);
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
  [[nodiscard]] __device__ u32 copies() const { return 1U << shape_.copy_shift; }
  [[nodiscard]] __device__ u32 first_slot(u32 bucket, u32 copy) const {
    return 2 * ((bucket << shape_.copy_shift) + copy);
  }

  /// Returns a bit for each of this thread's rows that found no slot.
  template <class Rows>
  __device__ u32 absorb(const Rows& rows, u32 first, u32 count, u32 round, u32 rounds) {
    in_words<row> loaded[items];
    CUBBY_DETAIL_UNROLL
    for (u32 i = 0; i < items; ++i) loaded[i].set(rows[min(first + i * group_threads, count - 1)]);
    u32 left_out = 0;
    CUBBY_DETAIL_UNROLL
    for (u32 i = 0; i < items; ++i) {
      const row own = loaded[i].get();
      const u32 hashed = hash_of(own.code);
      const bool is_due =
          first + i * group_threads < count && ((hashed & 0xffff) * rounds) >> 16 == round;
      const u32 slot = is_due ? find_or_add(own.code, hashed, threadIdx.x % copies()) : nowhere;
      if (is_due && slot == nowhere) left_out |= 1U << i;
      __syncwarp();
      states state = table_.aggregation.lift(own);
      if (copies() >= warp_size ? slot != nowhere
                                : merge_popular(own.code, slot != nowhere, i == 0, state)) {
        table_.aggregation.template merge_into<hashing::sharing::block>(totals(), slot, state);
      }
    }
    return left_out;
  }

  template <class Rows>
  __device__ void send_to_global(const Rows& rows, u32 first, u32 left_out) {
    CUBBY_DETAIL_NO_UNROLL
    for (u32 i = 0; i < items; ++i) {
      const bool is_left_out = (left_out >> i & 1) != 0;
      const row own = rows[is_left_out ? first + i * group_threads : 0];
      states state = table_.aggregation.lift(own);
      if (merge_popular(own.code, is_left_out, true, state))
        has_room_ &= table_.template add<hashing::sharing::any>(own.code, state);
    }
  }

  /// If several lanes have the code that was last popular, or else the first lane's,
  /// gives their merged state to the first. Returns whether this lane still has one.
  __device__ bool merge_popular(code own, bool has_state, bool may_pick, states& state) {
    u32 peers = __ballot_sync(full_mask, has_state && own == popular_);
    if (__popc(peers) < popular_lanes) {
      if (!may_pick) return has_state;
      const code picked = shuffle(full_mask, own, 0);
      peers = __ballot_sync(full_mask, has_state && own == picked);
      if (__popc(peers) < popular_lanes) return has_state;
      popular_ = picked;
    }
    const bool shares = has_state && own == popular_;
    const states total = warp_reduce(
        shares ? state : states{},
        [&](const states& a, const states& b) { return table_.aggregation.merged(a, b); });
    if (shares) state = total;
    return shares ? lane_id() == countr_zero(peers) : has_state;
  }

  /// Independent of the hash that the rows were partitioned by.
  static __device__ u32 hash_of(code group) { return static_cast<u32>(mix(group)); }

  [[nodiscard]] __device__ u32 find_or_add(code group, u32 hashed, u32 copy) const {
    if (shape_.buckets == 0) return nowhere;
    const bool is_special = group == flipped;
    const code tag = is_special ? 1 : group ^ flipped;
    u32 bucket = is_special ? shape_.buckets : fast_range(hashed, shape_.buckets);
    CUBBY_DETAIL_NO_UNROLL
    for (u32 step = 0; step < block_probe_limit;
         ++step, bucket = bucket + 1 == shape_.buckets ? 0 : bucket + 1) {
      const u32 slot = first_slot(bucket, copy);
      const hashing::pair_cell<code> seen = load_tags(slot);
      if (seen.tag == tag || seen.value == tag) return seen.tag == tag ? slot : slot + 1;
      if (seen.tag == 0 && claims(slot, tag)) return slot;
      if (seen.value == 0 && claims(slot + 1, tag)) return slot + 1;
    }
    return nowhere;
  }

  static __device__ hashing::pair_cell<code> load_tags(u32 slot) {
    if constexpr (sizeof(code) == 4) {
      return hashing::load_cell(reinterpret_cast<const hashing::pair_cell<code>*>(tags() + slot));
    } else {
      return {atomic_load(tags() + slot), atomic_load(tags() + slot + 1)};
    }
  }

  static __device__ bool claims(u32 slot, code tag) {
    const code rival = atomic_cas(tags() + slot, 0, tag);
    return rival == 0 || rival == tag;
  }

  /// The other copies go into the first, and then that goes into the global table.
  __device__ void flush() {
    CUBBY_DETAIL_NO_UNROLL
    for (int is_last = copies() == 1 ? 1 : 0; is_last < 2; ++is_last) {
      __syncthreads();
      for (u32 slot = threadIdx.x; slot < shape_.slots(); slot += group_threads) {
        if ((slot / 2 % copies() == 0) != (is_last != 0) || tags()[slot] == 0) continue;
        const code group = slot >= first_slot(shape_.buckets, 0) ? flipped : tags()[slot] ^ flipped;
        const states state = table_.aggregation.load(totals(), slot);
        if (const u32 target = is_last != 0 ? nowhere : find_or_add(group, hash_of(group), 0);
            target != nowhere) {
          table_.aggregation.template merge_into<hashing::sharing::block>(totals(), target, state);
        } else {
          has_room_ = has_room_ && table_.template add<hashing::sharing::any>(group, state);
        }
      }
    }
  }

  const Table& table_;
  const block_groups_shape& shape_;
  code popular_ = 0;
  bool has_room_ = true;  // Once the global table is full, the work will be done again anyway.
};

}  // namespace cubby::detail

#endif
