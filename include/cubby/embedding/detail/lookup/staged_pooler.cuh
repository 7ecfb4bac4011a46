// Pools any bags, from any tier, by way of a tile.
//
// A block takes some bags of one feature. Its threads each find a key, its warps copy a tile of
// those rows into shared memory and see that they are consistent, and then it adds the tile up. The
// one bag that crosses a tile's end carries its sums on. On the host a block is one thread.
#pragma once

#include <cubby/embedding/detail/lookup/pooling_job.cuh>

namespace cubby::detail::embedding {

template <class T>
class staged_pooler {
  using key_term = tile_layout::key_term;
#ifdef __CUDA_ARCH__
  static constexpr u32 lanes = warp_size;
  static __device__ u32 rank() { return threadIdx.x; }
  static __device__ u32 threads() { return blockDim.x; }
  static __device__ bool barrier(bool vote = false) { return __syncthreads_or(vote ? 1 : 0) != 0; }
  static __device__ u32 floor_log2(u32 number) { return 31 - __clz(static_cast<int>(number)); }
#else
  static constexpr u32 lanes = 1;
  static CUBBY_HD u32 rank() { return 0; }
  static CUBBY_HD u32 threads() { return 1; }
  static CUBBY_HD bool barrier(bool vote = false) { return vote; }
  static CUBBY_HD u32 floor_log2(u32 number) { return bit_width(number) - 1; }
#endif

 public:
  CUBBY_HD staged_pooler(const pooling_job<T>& job, u32 block, std::byte* scratch)
      : job_(job),
        feature_index_(block % job.features),
        feature_(job.bags.feature(feature_index_)),
        table_(job.batch.store.tables[feature_.table]),
        first_sample_(u64{block / job.features} * job.bags_per_block),
        bag_count_(static_cast<u32>(min(job.bags.samples - first_sample_, job.bags_per_block))),
        row_bytes_(table_.format.state_offset),
        scratch_(scratch) {}

  CUBBY_HD void run(hit_counts& counted) {
    if (job_.argmax != nullptr && feature_.mode != pooling_mode::max) return;
    load_starts();
    const u32 group_shift =
        min(log2_of_lanes(ceil_div(table_.width, quad::size)), floor_log2(threads()));
    bag_ = rank() >> group_shift;

    // In each round a thread has one key, and in each tile a warp has `rows` of them.
    const u32 rows = min(1U << floor_log2(job_.tile.warp_bytes / row_bytes_), lanes);
    const u32 tile_keys = threads() / lanes * rows;
    const u32 first_lane = rank() % lanes & ~(rows - 1);
    const u32 place = rank() / lanes * rows + (rank() & (rows - 1));
    const u32 end = starts()[bag_count_];
    u32 first = starts()[0];
    do {
      const u64 own = u64{first} + first_lane * (threads() / lanes) + place;
      const u64 key = own < end ? job_.batch.keys[own] : 0;
      row_source from = own < end ? find(own, key) : row_source{};
      u32 lane = 0;
      do {
        const bool mine = own < end && lane == first_lane;
        std::byte* tile = scratch_ + job_.tile.rows + rank() / lanes * rows * row_bytes_;
        job_.batch.template fetch<T>(
            table_, key, mine, from, tile + (rank() & (rows - 1)) * row_bytes_, true,
            [&](const std::byte* row) {
              const u32 row_lanes = min(1U << log2_of_lanes(row_bytes_ / vector_bytes), lanes);
              warp_group::stage_rows(lane, rows, row_lanes, row_bytes_, row, tile);
            });
        if (mine) {
          terms()[place] = {job_.bags.weight(own), job_.batch.keys.is_padding(key) ? 0U : 1U};
          counted.count(job_.batch.report(own, from.tier));
        }
        barrier();
        const u32 last = first + min(end - first, tile_keys);
        add_tile(first, last, last == end, group_shift);
        barrier();
        first = last;
        lane += rows;
      } while (lane < lanes && first < end);
    } while (first < end);
  }

 private:
  static CUBBY_HD u32 log2_of_lanes(u32 items) { return floor_log2(2 * items - 1); }

  [[nodiscard]] CUBBY_HD u32* starts() const { return at_offset<u32>(scratch_, 0); }
  [[nodiscard]] CUBBY_HD key_term* terms() const {
    return at_offset<key_term>(scratch_, job_.tile.terms);
  }

  /// Bad offsets are reported only later, so a block that has any takes its bags for empty.
  CUBBY_HD void load_starts() const {
    const u64 first_bag = feature_index_ * job_.bags.samples + first_sample_;
    bool is_bad = false;
    for (u32 i = rank(); i <= bag_count_; i += threads()) {
      starts()[i] = static_cast<u32>(job_.bags.bounds.start_of(first_bag + i));
      if (i == bag_count_ || !job_.bags.is_bad(first_bag + i)) continue;
      is_bad = true;
      if (job_.bags.bad_bags != nullptr) increment(*job_.bags.bad_bags);
    }
    if (!barrier(is_bad)) return;
    for (u32 i = rank(); i <= bag_count_; i += threads()) starts()[i] = 0;
    barrier();
  }

  [[nodiscard]] CUBBY_HD row_source find(u64 position, u64 key) const {
    const row_source from = job_.batch.find_quickly(table_, position, key);
    return from.tier != no_tier ? from : job_.batch.store.locate(table_, key);
  }

  /// Each group of threads has its own bags, and takes those that begin before `last`.
  CUBBY_HD void add_tile(u32 first, u32 last, bool is_final, u32 group_shift) {
    const u32 quads = ceil_div(table_.width, quad::size);
    auto* carries = at_offset<quad>(scratch_, job_.tile.carries);
    side_ ^= 1;
    for (; bag_ < bag_count_; bag_ += threads() >> group_shift) {
      const u32 begin = starts()[bag_];
      const u32 end = starts()[bag_ + 1];
      if (begin >= last && !is_final) return;
      const key_term before = begin < first ? size_ : key_term{0, 0};
      for (u32 i = rank() & ((1U << group_shift) - 1); i < quads; i += 1U << group_shift) {
        size_ = before;
        quad total = begin < first ? carries[(side_ ^ 1) * quads + i] : quad{};
        add_rows(total, i * quad::size, first, max(begin, first) - first, min(end, last) - first);
        if (end > last) {
          carries[side_ * quads + i] = total;
        } else if (job_.argmax == nullptr) {
          store(total, i * quad::size);
        }
      }
      if (end > last) return;
    }
  }

  /// Adds the tile's rows from `begin` up to `end`. Its first is that of key `first`.
  CUBBY_HD void add_rows(quad& total, u32 column, u32 first, u32 begin, u32 end) {
    const std::byte* rows = scratch_ + job_.tile.rows + column * sizeof(T);
    const auto row_at = [&](u32 i) {
      return quad::load(at_offset<T>(rows, i * row_bytes_), quad::size, true);
    };
    const bool takes_max = feature_.mode == pooling_mode::max;
    if (!takes_max && job_.is_plain_sum()) {
      CUBBY_DETAIL_UNROLL_8
      for (u32 i = begin; i < end; ++i) {
        const quad row = row_at(i);
        quad::for_each([&](u32 j) { total.at[j] += row.at[j]; });
      }
      size_.count += end - begin;
      return;
    }
    CUBBY_DETAIL_NO_UNROLL
    for (u32 i = begin; i < end; ++i) {
      const key_term term = terms()[i];
      const quad row = row_at(i);
      if (term.count == 0) continue;
      quad::for_each([&](u32 j) {
        if (!takes_max) {
          total.at[j] += rounded_product(term.weight, row.at[j]);
        } else if (size_.count == 0 || is_new_max(row.at[j], total.at[j])) {
          total.at[j] = row.at[j];
          if (job_.argmax != nullptr && column + j < table_.width)
            job_.argmax[out_offset(column + j)] = first + i;
        }
      });
      size_ = {size_.weight + term.weight, size_.count + 1};
    }
  }

  static CUBBY_HD bool is_new_max(float value, float so_far) {
    return value > so_far || (is_nan(value) && !is_nan(so_far));
  }

  [[nodiscard]] CUBBY_HD u64 out_offset(u32 column) const {
    return (first_sample_ + bag_) * job_.out.stride + feature_.column + column;
  }

  CUBBY_HD void store(quad total, u32 column) const {
    if (feature_.mode == pooling_mode::mean) {
      const float divisor =
          job_.bags.weights == nullptr ? static_cast<float>(size_.count) : size_.weight;
      quad::for_each([&](u32 j) { total.at[j] = divisor == 0 ? 0 : total.at[j] / divisor; });
    }
    total.store(job_.out.data + out_offset(column), table_.width - column, job_.out.holds_quads);
  }

  const pooling_job<T>& job_;
  u32 feature_index_;
  feature_info feature_;
  const table_info& table_;
  u64 first_sample_;
  u32 bag_count_;
  u32 row_bytes_;
  std::byte* scratch_;
  u32 bag_ = 0;
  /// Which of the two carries this tile writes.
  u32 side_ = 0;
  /// The sums of the current bag's terms so far.
  key_term size_{0, 0};
};

}  // namespace cubby::detail::embedding
