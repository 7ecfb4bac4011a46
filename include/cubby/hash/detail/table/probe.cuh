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

/// A key tries this many groups in its home region before it tries the whole table.
inline constexpr u32 local_steps = 16;
inline constexpr u32 max_groups = max_value<u32> - 4 * region_groups;

struct table_shape {
  /// Ordinary groups. One more follows them, for the keys that look like free slots.
  u32 groups;
  /// Coprime with `groups`, so that repeating it visits every group.
  u32 far_stride;
  /// The entries that the table holds at its maximum load.
  u64 capacity;
  /// Gives each table its own order, so that one can be filled from part of another.
  u32 seed;

  [[nodiscard]] CUBBY_HD u32 regions() const { return ceil_div(groups, region_groups); }
};

/// A key's walk over buckets: both halves of one group, then the next group.
class probe_sequence {
 public:
  probe_sequence() = default;

  CUBBY_HD probe_sequence(u32 hash, const table_shape& shape) {
    const u32 mixed = mix(hash ^ shape.seed);
    group_ = fast_range(mixed, shape.groups);
    salt_ = mixed * 0x9e3779b1U;
  }

  CUBBY_HD probe_sequence(u64 hash, const table_shape& shape) {
    const u64 mixed = mix(hash ^ shape.seed);
    salt_ = static_cast<u32>(mixed);
    group_ =
        static_cast<u32>(((mixed >> 32) * shape.groups + fast_range(salt_, shape.groups)) >> 32);
  }

  CUBBY_HD void move_to(u32 group) { group_ = group; }

  [[nodiscard]] CUBBY_HD u32 group() const { return group_; }
  [[nodiscard]] CUBBY_HD u32 half() const { return (salt_ >> 31) ^ second_half_; }

  /// The groups left behind so far.
  [[nodiscard]] CUBBY_HD u32 steps() const { return steps_; }

  /// This key's bit among a group's eight overflow marks.
  [[nodiscard]] CUBBY_HD u32 mark() const { return 1U << ((salt_ >> 28) & 7); }

  /// Hash bits that say little about the position.
  [[nodiscard]] CUBBY_HD u32 salt() const { return salt_; }

  /// Moves to the group's other half. Returns false if both have been seen.
  CUBBY_HD bool next_half() { return (second_half_ ^= 1) != 0; }

  /// Returns false if every group has been seen.
  CUBBY_HD bool next_group(const table_shape& shape) {
    if (++steps_ < local_steps) {
      const u32 first = group_ & ~(region_groups - 1);
      const u32 size = min(shape.groups - first, region_groups);
      group_ = first + add_modulo(group_ - first, fast_range(salt_ << 4, size) | 1, size);
    } else if (steps_ == local_steps) {
      group_ = fast_range(mix(salt_ + group_), shape.groups);
    } else {
      group_ = add_modulo(group_, shape.far_stride, shape.groups);
    }
    return steps_ < local_steps + shape.groups;
  }

 private:
  static CUBBY_HD u32 add_modulo(u32 a, u32 b, u32 n) { return a >= n - b ? a - (n - b) : a + b; }

  u32 group_ = 0;
  u32 salt_ = 0;
  u32 steps_ = 0;
  u32 second_half_ = 0;
};

}  // namespace cubby::detail::hashing
