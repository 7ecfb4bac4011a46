// Chooses how the device aggregates rows: as they are if a block can hold the common
// groups, and otherwise after partitioning them.
#pragma once

#include <cubby/relational/detail/group/block_aggregate.cuh>
#include <cubby/relational/detail/group/group_table.cuh>
#include <cubby/relational/detail/group/partition.cuh>

namespace cubby::detail::relational {

#ifdef __CUDACC__

template <class Code>
class device_aggregator {
  using records = group_records<device_space>;
  using table_type = group_table<Code, device_space>;

 public:
  device_aggregator(const call<device_space>& call, const keyed_rows& rows,
                    const resource_ptr<device_space>& resource)
      : call_(call),
        gpu_(call.context()),
        rows_(rows),
        resource_(resource),
        record_bytes_(rows.values.record_bytes),
        block_groups_(block_layout::capacity(gpu_, record_bytes_)) {}

  [[nodiscard]] records run() const {
    const std::size_t count = rows_.count;
    const bool is_small = count < min_sampled_rows<device_space>;
    if (is_small && count * record_bytes_ <= max_unsampled_table_bytes) return run_direct(count);

    const code_batch<Code> codes(rows_.keys, count);
    const std::size_t seen = sample_codes(call_, codes, resource_);
    if (const std::size_t common = common_groups(codes, seen); fits_block(common)) {
      // Each code of the sample may stand for as many rare ones as each of its rows does for rows.
      std::size_t room = seen * ceil_div(count, sampled_rows);
      if (common == seen) room = min(room, max_unsampled_table_bytes / record_bytes_);
      if (auto found = try_direct(common, max(room, 2 * seen + 1))) return std::move(*found);
    }
    if (is_small) return run_direct(count_codes(call_, codes, 1, resource_));
    if (count > partitioned_chunk_rows)
      return run_in_chunks(count_codes(call_, codes, 1, resource_));
    return run_in_bins();
  }

 private:
  [[nodiscard]] bool fits_block(std::size_t groups) const { return groups <= block_groups_; }

  /// The groups that a block's table should be sized for. If most of the `seen` are rare, it is
  /// better to flush them often, and to spend the memory on private copies of the others.
  [[nodiscard]] std::size_t common_groups(const code_batch<Code>& codes, std::size_t seen) const {
    const std::size_t few = block_groups_ / 4;
    if (seen <= few || seen == rows_.count) return seen;
    const std::size_t stride = ceil_div(rows_.count, sampled_rows) * hot_sample_ratio;
    const std::size_t common = count_codes(call_, codes, stride, resource_);
    return common <= few && common * 4 <= seen ? few : seen;
  }

  [[nodiscard]] records run_direct(std::size_t estimate) const {
    return with_room_for(estimate, rows_.count,
                         [&](std::size_t room) { return try_direct(estimate, room); });
  }

  /// The global table does without the scratch of a partition, if that cannot be had.
  template <class Attempt>
  [[nodiscard]] records or_direct(std::size_t estimate, const Attempt& attempt) const {
    try {
      return with_room_for(estimate, rows_.count, attempt);
    } catch (const out_of_memory&) {
      return run_direct(estimate);
    }
  }

  [[nodiscard]] std::optional<records> try_direct(std::size_t groups, std::size_t room) const {
    const std::size_t even = ceil_div(rows_.count, gpu_.multiprocessors);
    const auto share = static_cast<u32>(clamp(round_up(even, 128), min_rows_per_block, 1 << 30));
    const auto layout = block_layout::of(gpu_, record_bytes_, groups, min(share, rows_.count));
    table_type table(call_, rows_, room, room, resource_);
    aggregate_segments<Code>(call_, {rows_, {nullptr, rows_.count, share}, 1, layout, table.view()},
                             ceil_div(rows_.count, share));
    return table.finish();
  }

  /// Rows in bins, and the blocks that will read them.
  struct binned_rows {
    partitioned_rows rows;
    std::vector<segment> parts;
    std::size_t groups_per_bin;
    std::size_t rows_per_bin;
    /// Those that several segments share.
    std::size_t split_bins;
  };

  [[nodiscard]] binned_rows partition(const keyed_rows& rows, const code_histogram& histogram,
                                      std::size_t groups) const {
    const auto bits_for = [](std::size_t bins) { return static_cast<u32>(bit_width(bins - 1)); };
    const std::size_t needed = ceil_div(groups, block_groups_);
    u32 bits = bits_for(max(needed, max(gpu_.multiprocessors * 3 / 4, 2)));
    // In two passes more bins cost little, and emptier tables have shorter probes.
    const bool moves_twice = bits > max_single_pass_bits;
    if (moves_twice) bits = max(bits, min(bits + 2, bits_for(rows.count / min_bin_rows + 1)));
    bits = min(bits, histogram.bits);
    const u32 first_bits = moves_twice ? bits / 2 : bits;
    binned_rows out{partition_rows<Code>(call_, rows, histogram, 0, first_bits, resource_),
                    {},
                    (groups >> bits) + 1,
                    (histogram.starts.back() >> bits) + 1,
                    0};
    if (first_bits != bits)
      out.rows = partition_rows<Code>(call_, out.rows, histogram, first_bits, bits, resource_);

    // A bin that hot keys have made long is cut into short pieces, which run last.
    const auto piece = static_cast<u32>(max(rows.count / (8 * gpu_.multiprocessors), 1 << 14));
    std::vector<segment> pieces;
    for (u32 bin = 0; bin < 1U << bits; ++bin) {
      const u32 first = histogram.start(bin, bits);
      const u32 count = histogram.start(bin + 1, bits) - first;
      if (count <= max(out.rows_per_bin * 5 / 4, piece)) {
        if (count != 0) out.parts.push_back({first, count, 0, true});
        continue;
      }
      ++out.split_bins;
      for (u32 done = 0; done < count; done += piece)
        pieces.push_back({first + done, min(count - done, piece), 0, false});
    }
    out.parts.insert(out.parts.end(), pieces.begin(), pieces.end());
    return out;
  }

  void aggregate(const binned_rows& bins, table_type& table) const {
    const std::size_t passes = ceil_div(bins.groups_per_bin, block_groups_);
    const auto layout = block_layout::of(gpu_, record_bytes_, ceil_div(bins.groups_per_bin, passes),
                                         bins.rows_per_bin * 5 / 4 + 64);
    const auto list = uploaded(call_, bins.parts, resource_);
    aggregate_segments<Code>(
        call_, {bins.rows, {list.data(), 0, 0}, static_cast<u32>(passes), layout, table.view()},
        list.size());
  }

  [[nodiscard]] records run_in_bins() const {
    const auto histogram = code_histogram::of<Code>(call_, rows_, resource_);
    if (fits_block(histogram.groups)) return run_direct(histogram.groups);
    bool is_retry = false;
    return or_direct(histogram.groups, [&](std::size_t groups) {
      const binned_rows bins = partition(rows_, histogram, groups);
      // Chance takes some bins past their block's capacity, the more so the smaller that is.
      const std::size_t spilled = max(groups * 16 / block_groups_, min_table_groups);
      const std::size_t hashed = bins.split_bins * bins.groups_per_bin * 5 / 4 + spilled;
      table_type table(call_, rows_, groups,
                       std::exchange(is_retry, true) ? groups : min(hashed, groups), resource_);
      aggregate(bins, table);
      return table.finish();
    });
  }

  /// The chunks meet in the global table.
  [[nodiscard]] records run_in_chunks(std::size_t estimate) const {
    if (fits_block(estimate)) return run_direct(estimate);
    const std::size_t longest =
        clamp(min_chunk_rows_per_group * estimate, partitioned_chunk_rows, std::size_t{1} << 31);
    const std::size_t chunk = round_up(ceil_div(rows_.count, ceil_div(rows_.count, longest)), 128);
    if (chunk >= rows_.count) return run_in_bins();
    return or_direct(estimate, [&](std::size_t groups) {
      table_type table(call_, rows_, groups, groups, resource_);
      for (std::size_t first = 0; first < rows_.count; first += chunk) {
        const keyed_rows part = rows_.slice(first, chunk);
        const auto histogram = code_histogram::of<Code>(call_, part, resource_);
        binned_rows bins = partition(part, histogram, histogram.groups);
        for (segment& each : bins.parts) each.owns_groups = false;
        aggregate(bins, table);
      }
      return table.finish();
    });
  }

  const call<device_space>& call_;
  const device_properties& gpu_;
  const keyed_rows& rows_;
  const resource_ptr<device_space>& resource_;
  u32 record_bytes_;
  std::size_t block_groups_;
};

template <class Code>
group_records<device_space> aggregate_rows(const call<device_space>& call, const keyed_rows& rows,
                                           const resource_ptr<device_space>& resource) {
  return device_aggregator<Code>(call, rows, resource).run();
}

#else

template <class Code>
group_records<device_space> aggregate_rows(const call<device_space>&, const keyed_rows&,
                                           const resource_ptr<device_space>&) {
  static_assert(require_nvcc<Code>());
  return {};
}

#endif

}  // namespace cubby::detail::relational
