// The shape of a table, and the order in which a key visits it.
//
// A bucket is 32 bytes, one memory sector. A group is two buckets, one DRAM access. A region is the
// 512 groups that one block can build in shared memory.
#pragma once

#include <cubby/hash/functional.cuh>

namespace cubby::detail::hashing {

inline constexpr u32 bucket_bytes = 32;
inline constexpr u32 group_bytes = 2 * bucket_bytes;
inline constexpr u32 region_shift = 9;
inline constexpr u32 region_groups = 1U << region_shift;

/// A key probes this many groups in its home region before it probes the whole table.
inline constexpr u32 max_local_probes = 16;
inline constexpr u32 max_groups = max_value<u32> - 4 * region_groups;

struct table_shape {
  /// Ordinary groups. One more follows them, for the keys whose bits equal a sentinel.
  u32 groups;
  /// Coprime with `groups`, so that repeating it visits every group.
  u32 global_stride;
  /// The entries that the table holds at its maximum load.
  u64 capacity;
  /// Gives each table its own hash order, so that filling one from part of another does not
  /// cluster.
  u32 seed;

  [[nodiscard]] CUBBY_HD u32 regions() const { return ceil_div(groups, region_groups); }
};

/// The buckets that a key probes: both halves of a group, then the next group. It uses double
/// hashing within the home region, and then a fixed stride over the whole table.
class probe_sequence {
 public:
  probe_sequence() = default;

  CUBBY_HD probe_sequence(u32 hash, const table_shape& shape) {
    const u32 mixed = mix(hash ^ shape.seed);
    group_ = fast_range(mixed, shape.groups);
    secondary_ = mixed * 0x9e3779b1U;
  }

  CUBBY_HD probe_sequence(u64 hash, const table_shape& shape) {
    const u64 mixed = mix(hash ^ shape.seed);
    secondary_ = static_cast<u32>(mixed);
    group_ = static_cast<u32>(
        ((mixed >> 32) * shape.groups + fast_range(secondary_, shape.groups)) >> 32);
  }

  CUBBY_HD void move_to(u32 group) { group_ = group; }

  [[nodiscard]] CUBBY_HD u32 group() const { return group_; }
  [[nodiscard]] CUBBY_HD u32 half() const { return (secondary_ >> 31) ^ second_half_; }

  /// The groups probed before this one.
  [[nodiscard]] CUBBY_HD u32 steps() const { return steps_; }

  /// This key's bit among a group's eight overflow bits.
  [[nodiscard]] CUBBY_HD u32 overflow_bit() const { return 1U << ((secondary_ >> 28) & 7); }

  /// Hash bits that are nearly independent of the position.
  [[nodiscard]] CUBBY_HD u32 secondary_hash() const { return secondary_; }

  /// Moves to the group's other half. Returns false if both have been seen.
  CUBBY_HD bool next_half() { return (second_half_ ^= 1) != 0; }

  /// Returns false if every group has been seen.
  CUBBY_HD bool next_group(const table_shape& shape) {
    if (++steps_ < max_local_probes) {
      const u32 first = group_ & ~(region_groups - 1);
      const u32 size = min(shape.groups - first, region_groups);
      group_ = first + add_modulo(group_ - first, fast_range(secondary_ << 4, size) | 1, size);
    } else if (steps_ == max_local_probes) {
      group_ = fast_range(mix(secondary_ + group_), shape.groups);
    } else {
      group_ = add_modulo(group_, shape.global_stride, shape.groups);
    }
    return steps_ < max_local_probes + shape.groups;
  }

 private:
  static CUBBY_HD u32 add_modulo(u32 a, u32 b, u32 n) { return a >= n - b ? a - (n - b) : a + b; }

  u32 group_ = 0;
  u32 secondary_ = 0;
  u32 steps_ = 0;
  u32 second_half_ = 0;
};

}  // namespace cubby::detail::hashing
