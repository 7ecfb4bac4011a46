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

  [[nodiscard]] record_array view() { return {bytes.data(), record_bytes}; }
};

struct table_status {
  /// The dense records that have been asked for, which may be more than there are.
  u64 groups;
  u64 overflowed;
};

template <class Code, class Space>
struct group_table_ref {
  static constexpr u64 no_slot = max_value<u64>;

  typename code_set<Code, Space>::table_type codes;
  /// One for each slot of `codes`.
  record_array records;
  record_array dense;
  u64 dense_capacity;
  table_status* status;

  /// Returns `no_slot` once the table is full. The work is then done again with a larger one.
  CUBBY_HD u64 slot_of(Code code) const {
    const auto result = codes.template insert<hashing::concurrent_writes::inserts>(code, {});
    if (result.outcome != insert_outcome::no_room) return result.slot;
    atomic_store(&status->overflowed, 1);
    return no_slot;
  }

  [[nodiscard]] CUBBY_HD bool has_overflowed() const {
    return atomic_load(&status->overflowed) != 0;
  }

  // These three let `compact_unordered` move the records to `dense`.
  [[nodiscard]] CUBBY_HD std::size_t size() const { return codes.slot_count(); }
  [[nodiscard]] CUBBY_HD bool has(std::size_t slot) const { return codes.is_occupied(slot); }
  CUBBY_HD void write(std::size_t slot, u64 group) const {
    if (group >= dense_capacity) return;
    for (u32 word = 0; word < dense.record_bytes / 8; ++word) {
      store_bits(&dense.field<u64>(group, 0), 8, word,
                 load_word<u64>(&records.field<u64>(slot, 0), word));
    }
    store_bits(&dense.field<u64>(group, 0), sizeof(Code), 0, codes.key_at(codes.at_readonly(slot)));
  }
};

template <class Code, class Space>
class group_table {
 public:
  /// There are at most `groups`. Up to `hashed` of them go through the hash table, and kernels
  /// write the others to the dense records themselves.
  group_table(const call<Space>& call, u32 record_bytes, std::size_t groups, std::size_t hashed,
              const resource_ptr<Space>& resource)
      : call_(call),
        codes_(call, hashed, 0.6, {}, {}, resource),
        records_(allocate<std::byte>(
            call, checked_bytes(codes_.get().slot_count(), record_bytes) + sizeof(table_status),
            resource)),
        dense_{allocate<std::byte>(call, checked_bytes(groups, record_bytes), resource),
               record_bytes, groups} {
    zero_bytes(call, records_.data(), records_.size());
  }

  [[nodiscard]] group_table_ref<Code, Space> view() {
    return {codes_.get().without_overflow_state(),
            {records_.data(), dense_.record_bytes},
            dense_.view(),
            dense_.size,
            at_offset<table_status>(records_.data(), records_.size() - sizeof(table_status))};
  }

  /// Waits. Returns nothing if the groups did not fit.
  std::optional<group_records<Space>> finish() {
    const auto table = view();
    compact_unordered(call_, table, &table.status->groups);
    const table_status status = call_.read(table.status);
    if (status.overflowed != 0 || status.groups > dense_.size) return {};
    dense_.size = status.groups;
    return std::move(dense_);
  }

 private:
  const call<Space>& call_;
  code_set<Code, Space> codes_;
  buffer<std::byte, Space> records_;
  group_records<Space> dense_;
};

/// Tries `attempt(groups)` with ever more room, from an estimate on, until it returns records.
template <class Attempt>
auto with_room_for(std::size_t estimate, std::size_t rows, const Attempt& attempt) {
  for (std::size_t groups = max(estimate, min_table_groups);; groups *= 2) {
    if (auto records = attempt(min(groups, rows))) return std::move(*records);
  }
}

}  // namespace cubby::detail::relational
