// The global hash table of groups, and the dense array of records that they end up in.
#pragma once

#include <optional>

#include <cubby/core/detail/parallel/compaction.cuh>
#include <cubby/relational/detail/group/aggregation.cuh>

namespace cubby::detail::relational {

/// A record for each group, in any order.
template <class Space>
struct group_records {
  buffer<std::byte, Space> bytes;
  u32 record_bytes;
  std::size_t size;
  /// Whether each word has an array of its own.
  bool is_planar = false;

  [[nodiscard]] record_array view() {
    return is_planar ? record_array{bytes.data(), 8, 8 * size}
                     : record_array{bytes.data(), record_bytes};
  }
};

struct table_status {
  /// The dense records that have been asked for, which may be more than there are.
  u64 groups;
  u64 overflowed;
};

/// Linear probing over the records themselves, so that a row touches one cache line. A slot's tag
/// is where its code will be.
template <class Code>
struct group_table_ref {
  static constexpr u64 no_slot = max_value<u64>;
  /// A tag is a code XOR this, and 0 is the empty sentinel. So this code has a last slot of its
  /// own.
  static constexpr auto tag_mask = static_cast<Code>(0xbb67ae8584caa73bULL);

  record_array records;
  u64 probed_slots;
  u64 seed;
  /// Whether the table has room for every row, and so needs no limit on its probes.
  bool fits_all;
  record_array dense;
  u64 dense_capacity;
  table_status* status;

  [[nodiscard]] CUBBY_HD u64 home_of(Code code) const {
    return static_cast<u64>(__uint128_t{mix(code + seed)} * probed_slots >> 64);
  }

  /// Returns `no_slot` once the table is full. The work is then done again with a larger one.
  [[nodiscard]] CUBBY_HD u64 slot_of(Code code) const {
    const Code tag = code == tag_mask ? 1 : code ^ tag_mask;
    u64 slot = code == tag_mask ? probed_slots : home_of(code);
    for (u32 steps = 0;; ++steps, slot = slot + 1 == probed_slots ? 0 : slot + 1) {
      Code seen = atomic_load(&tag_at(slot));
      if (seen == 0) seen = atomic_cas(&tag_at(slot), 0, tag);
      if (seen == 0 || seen == tag) return slot;
      if (fits_all || steps < short_probe_length) continue;
      if (steps == max_probe_length) atomic_store(&status->overflowed, 1);
      if (has_overflowed()) return no_slot;
    }
  }

  [[nodiscard]] CUBBY_HD bool has_overflowed() const {
    return atomic_load(&status->overflowed) != 0;
  }

  [[nodiscard]] CUBBY_HD Code& tag_at(u64 slot) const { return records.field<Code>(slot, 0); }

  // These three let `compact_unordered` move the records to `dense`.
  [[nodiscard]] CUBBY_HD std::size_t size() const { return probed_slots + 1; }
  [[nodiscard]] CUBBY_HD bool has(std::size_t slot) const { return tag_at(slot) != 0; }
  CUBBY_HD void write(std::size_t slot, u64 group) const {
    if (group >= dense_capacity) return;
    void* out = &dense.field<u64>(group, 0);
    for (u32 word = 0; word < dense.record_stride / 8; ++word)
      store_bits(out, 8, word, load_word<u64>(&tag_at(slot), word));
    store_bits(out, sizeof(Code), 0, (slot == probed_slots ? 0 : tag_at(slot)) ^ tag_mask);
  }
};

template <class Code, class Space>
class group_table {
 public:
  /// The rows have at most `groups`. Up to `hashed` of those go through the hash table, and kernels
  /// write the others to the dense records themselves.
  group_table(const call<Space>& call, const keyed_rows& rows, std::size_t groups,
              std::size_t hashed, const resource_ptr<Space>& resource)
      : call_(call),
        dense_{allocate<std::byte>(call, checked_bytes(groups, rows.values.record_bytes), resource),
               rows.values.record_bytes, groups} {
    const std::size_t slots = 2 * hashed + 1;
    const std::size_t bytes = checked_bytes(slots + 1, dense_.record_bytes);
    memory_ = allocate<std::byte>(call, bytes + sizeof(table_status), resource);
    zero_bytes(call, memory_.data(), memory_.size());
    view_ = {{memory_.data(), dense_.record_bytes},
             slots,
             hashing::next_seed({}),
             hashed >= rows.count,
             dense_.view(),
             groups,
             at_offset<table_status>(memory_.data(), bytes)};
  }

  [[nodiscard]] const group_table_ref<Code>& view() const { return view_; }

  /// Waits. Returns nothing if the groups did not fit.
  std::optional<group_records<Space>> finish() {
    compact_unordered(call_, view_, &view_.status->groups);
    const table_status status = call_.read(view_.status);
    if (status.overflowed != 0 || status.groups > dense_.size) return {};
    dense_.size = status.groups;
    return std::move(dense_);
  }

 private:
  const call<Space>& call_;
  group_records<Space> dense_;
  buffer<std::byte, Space> memory_;
  group_table_ref<Code> view_{};
};

/// Tries `attempt(groups)` with ever more room, from an estimate on, until it returns records.
template <class Attempt>
auto with_room_for(std::size_t estimate, std::size_t rows, const Attempt& attempt) {
  for (std::size_t groups = max(estimate, min_table_groups);; groups *= 2) {
    if (auto records = attempt(min(groups, rows))) return std::move(*records);
  }
}

}  // namespace cubby::detail::relational
