// Aggregates rows on the CPU. The threads share the table of codes, but never a record: with few
// groups each has a copy of them all, and with many each owns some.
#pragma once

#include <cubby/relational/detail/group/add_rows.cuh>
#include <cubby/relational/detail/group/group_table.cuh>

namespace cubby::detail::relational {

template <class Code>
class host_aggregator {
  using table_type = group_table_ref<Code>;
  static constexpr u32 items = group_items<host_space>;

 public:
  host_aggregator(const call<host_space>& call, const keyed_rows& rows, const table_type& table,
                  const resource_ptr<host_space>& resource)
      : call_(call),
        rows_(rows),
        table_(table),
        resource_(resource),
        workers_(runs_in_parallel(rows.count) ? min(available_threads(), max_value<u8>) : 1) {}

  void run() const {
    const std::size_t copied_records =
        workers_.threads() == 1 ? 0 : workers_.threads() * table_.size();
    copied_records <= rows_.count / 2 ? run_with_copies(copied_records) : run_with_owners();
  }

 private:
  /// Calls `visit(batch, slots)` for the rows in [first, last).
  template <class Visit>
  void for_each_batch(std::size_t first, std::size_t last, const Visit& visit) const {
    const table_type table = table_;  // Cannot alias, so it stays in registers.
    for (; first < last && !table.has_overflowed(); first += items) {
      auto batch = strided_rows<items, 1>::within(first, min(last - first, items), 0);
      Code codes[items];
      batch.present = rows_.keys.load(batch, codes);
      if (table.size() > max_cached_slots)
        for_each_item<items>(
            [&](u32 i) { __builtin_prefetch(&table.tag_at(table.home_of(codes[i]))); });
      u64 slots[items] = {};
      for_each_item<items>(batch.present, [&](u32 i) {
        slots[i] = table.slot_of(codes[i]);
        if (slots[i] == table_type::no_slot) batch.present &= ~(1U << i);
      });
      visit(batch, slots);
    }
  }

  void run_with_copies(std::size_t copied_records) const {
    const u32 record_bytes = rows_.values.record_bytes;
    auto copies = allocate<std::byte>(call_, copied_records * record_bytes, resource_);
    zero_bytes(call_, copies.data(), copies.size());
    const auto records_of = [&](std::size_t worker) {
      return copies.empty() ? table_.records
                            : record_array{copies.data() + worker * table_.size() * record_bytes,
                                           record_bytes};
    };
    workers_.for_each_task(ceil_div(rows_.count, host_grain), [&](std::size_t task, auto worker) {
      for_each_batch(task * host_grain, min((task + 1) * host_grain, rows_.count),
                     [&, records = records_of(worker)](const auto& batch, const auto& slots) {
                       add_rows<sharing::none>(rows_.values, records, slots, batch, batch.present);
                     });
    });
    for_each_index(call_, copies.empty() ? 0 : table_.size(), [&](std::size_t slot) {
      for (std::size_t worker = 0; worker < workers_.threads() && table_.has(slot); ++worker)
        rows_.values.merge<sharing::none>(table_.records, slot, records_of(worker), slot);
    });
  }

  void run_with_owners() const {
    const auto threads = static_cast<u32>(workers_.threads());
    auto slots = allocate<u64>(call_, min(rows_.count, host_chunk_rows), resource_);
    auto owners = allocate<u8>(call_, slots.size(), resource_);
    for (std::size_t start = 0; start < rows_.count && !table_.has_overflowed();
         start += slots.size()) {
      const std::size_t count = min(slots.size(), rows_.count - start);
      call_.fill_bytes(owners.data(), max_value<u8>, count);
      parallel_for(count, [&](std::size_t first, std::size_t last) {
        for_each_batch(start + first, start + last, [&](const auto& batch, const auto& found) {
          for_each_item<items>(batch.present, [&](u32 i) {
            slots[batch.first - start + i] = found[i];
            // Records that share a cache line share an owner.
            owners[batch.first - start + i] =
                static_cast<u8>(fast_range(mix(static_cast<u32>(found[i] / 8)), threads));
          });
        });
      });
      for_each_task(threads, [&](std::size_t owner) {
        add_owned(start, count, slots.data(), owners.data(), owner);
      });
    }
  }

  void add_owned(std::size_t start, std::size_t count, const u64* slots, const u8* owners,
                 std::size_t owner) const {
    for (u32 row = 0; row < count;) {
      row_batch<items> batch{start, {}, 0};
      u32 filled = 0;
      for (; row < count && filled < items; ++row) {
        batch.offsets[filled] = row;
        filled += owners[row] == owner ? 1 : 0;
      }
      batch.present = static_cast<u32>((u64{1} << filled) - 1);
      u64 targets[items] = {};
      for_each_item<items>(batch.present, [&](u32 i) {
        targets[i] = slots[batch.offsets[i]];
        __builtin_prefetch(&table_.records.template field<u64>(targets[i], 0));
      });
      add_rows<sharing::none>(rows_.values, table_.records, targets, batch, batch.present);
    }
  }

  const call<host_space>& call_;
  const keyed_rows& rows_;
  table_type table_;
  const resource_ptr<host_space>& resource_;
  executor workers_;
};

template <class Code>
group_records<host_space> aggregate_rows(const call<host_space>& call, const keyed_rows& rows,
                                         const resource_ptr<host_space>& resource) {
  const auto attempt = [&](std::size_t groups) {
    group_table<Code, host_space> table(call, rows, groups, groups, resource);
    host_aggregator<Code>(call, rows, table.view(), resource).run();
    return table.finish();
  };
  if (rows.count < min_sampled_rows<host_space>) return with_room_for(0, rows.count, attempt);
  const code_batch<Code> codes(rows.keys, rows.count);
  if (const std::size_t seen = sample_codes(call, codes, resource); seen < rows.count) {
    if (auto records = attempt(2 * seen + 1024)) return std::move(*records);
  }
  return with_room_for(count_codes(call, codes, 1, resource), rows.count, attempt);
}

}  // namespace cubby::detail::relational
