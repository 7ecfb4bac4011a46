// Bulk work on the CPU, with software prefetching of each key's bucket.
#pragma once

#include <cubby/core/detail/runtime/launch.cuh>
#include <cubby/hash/detail/bulk/batches.cuh>
#include <cubby/hash/detail/bulk/host_group.cuh>
#include <cubby/hash/detail/tuning.cuh>

namespace cubby::detail::hashing {

/// Calls `visit(i, key, probe)` for each item in [first, last) that the batch has, and `skip(i)`
/// for the others. Given `repeat`, an item with the last visited key may go to `repeat(i)` instead,
/// unhashed. Labels and sorted keys come in such runs.
template <class Table, class Batch, class Visit, class Skip, class Repeat = std::nullptr_t>
void for_each_prefetched(const Table& shared_table, const Batch& batch, std::size_t first,
                         std::size_t last, const Visit& visit, const Skip& skip,
                         [[maybe_unused]] const Repeat& repeat = nullptr) {
  constexpr bool finds_runs = Table::packed && !std::is_null_pointer_v<Repeat>;
  struct pending {
    uninitialized<typename Table::key_type> key;
    probe_sequence probe;
    bool present;
    bool repeats;
  } ring[prefetch_distance]{};
  const Table table = shared_table;  // Cannot alias, so it stays in registers.
  [[maybe_unused]] auto last_tag = empty_tag<typename Table::word>;
  for (std::size_t i = first; i < last + prefetch_distance; ++i) {
    pending& item = ring[i % prefetch_distance];
    if (const std::size_t due = i - prefetch_distance; i >= first + prefetch_distance) {
      if (!item.present) {
        skip(due);
      } else if (!finds_runs || !item.repeats) {
        visit(due, item.key.get(), item.probe);
      } else if constexpr (finds_runs) {
        repeat(due);
      }
    }
    if (i >= last) continue;
    item.present = batch.has(i);
    if (!item.present) continue;
    item.key = copy_bits<decltype(item.key)>(batch.key(i));
    if constexpr (finds_runs) {
      const typename Table::word tag = key_bits(item.key.get());
      item.repeats = std::exchange(last_tag, tag) == tag && !is_sentinel(tag);
      if (item.repeats) continue;
    }
    item.probe = table.home(item.key.get());
    table.prefetch(item.probe);
  }
}

/// Calls `task(exclusive, first, last)` over [0, count). `exclusive` is `std::true_type` if there
/// is only one task, which then needs no atomics.
template <class Task>
void for_each_host_range(std::size_t count, const Task& task) {
  if (!runs_in_parallel(count)) return task(std::true_type{}, 0, count);
  parallel_for(count,
               [&](std::size_t first, std::size_t last) { task(std::false_type{}, first, last); });
}

/// A thread's share of a count. It reaches the total even if a user's function throws.
class local_count {
 public:
  explicit local_count(u64& total) : total_(total) {}
  local_count(const local_count&) = delete;
  local_count& operator=(const local_count&) = delete;
  ~local_count() { publish(); }

  void add(bool counts) { count_ += static_cast<u64>(counts); }
  void publish() { atomic_add(&total_, std::exchange(count_, 0)); }

 private:
  u64& total_;
  u64 count_ = 0;
};

/// A direct-mapped, write-back cache of one thread's updates. Without it, threads that share a hot
/// key would contend for one cache line.
template <class Table, class Op>
class update_cache {
  using V = typename Table::mapped_type;

 public:
  update_cache(const Table& table, const Op& op) : table_(table), op_(op) {
    for (line& each : lines_) each.slot = Table::absent;
  }

  void combine(u64 slot, const V& value) {
    line& cached = lines_[fast_range(static_cast<u32>(slot) * 0x9e3779b1U, size)];
    if (cached.slot == slot)
      return cached.value.set(apply_op<host_space>(op_, cached.value.get(), value));
    write_back(cached);
    cached.slot = slot;
    cached.value.set(value);
  }

  void flush() const {
    for (const line& each : lines_) write_back(each);
  }

 private:
  struct line {
    u64 slot;
    in_words<V> value;
  };
  static constexpr u32 size = max(update_cache_bytes / sizeof(line), 1);

  void write_back(const line& cached) const {
    if (cached.slot != Table::absent) table_.combine(cached.slot, cached.value.get(), op_);
  }

  const Table& table_;
  const Op& op_;
  line lines_[size];
};

/// Calls `existed(slot, value)` for each item whose key is there already.
template <concurrent_writes Writes, class Table, class Batch, class Existed>
void insert_range(const Table& table, const Batch& batch, std::size_t first, std::size_t last,
                  insert_outcome* outcomes, const Existed& existed) {
  local_count added(table.counters()->local_stripe().inserted);
  typename Table::insert_result result{};
  const auto insert = [&](std::size_t i, const auto& key, const probe_sequence& probe) {
    const typename Table::mapped_type value = batch.value(i);
    result = insert_on_host<Writes>(table, key, value, probe);
    added.add(result.outcome == insert_outcome::inserted);
    if (result.outcome == insert_outcome::no_room) {
      added.publish();  // A long probe needs an up-to-date size.
      result = table.template insert<Writes>(key, value);
    }
    if (result.outcome == insert_outcome::existed) existed(result.slot, value);
    if (outcomes != nullptr) outcomes[i] = result.outcome;
  };
  const auto repeat = [&](std::size_t i) {
    const bool is_held = result.outcome != insert_outcome::no_room;
    is_held ? existed(result.slot, batch.value(i)) : table.count_rejected();
    if (outcomes != nullptr) outcomes[i] = is_held ? insert_outcome::existed : result.outcome;
  };
  for_each_prefetched(table, batch, first, last, insert, [](std::size_t) {}, repeat);
}

template <class Table, class Batch, class Op>
void insert_direct(const call<host_space>&, const Table& table, const Batch& batch, const Op& op,
                   insert_outcome* outcomes = nullptr) {
  for_each_host_range(batch.size(), [&](auto exclusive, std::size_t first, std::size_t last) {
    constexpr concurrent_writes others =
        decltype(exclusive)::value ? concurrent_writes::none : concurrent_writes::inserts;
    if constexpr (others == concurrent_writes::none || !updates<Op>) {
      insert_range<others>(table, batch, first, last, outcomes, [&](u64 slot, const auto& value) {
        table.template combine<sharing::none>(slot, value, op);
      });
    } else {
      update_cache<Table, Op> cache(table, op);
      insert_range<others>(table, batch, first, last, outcomes,
                           [&](u64 slot, const auto& value) { cache.combine(slot, value); });
      cache.flush();
    }
  });
}

template <class Table, class Batch>
void erase_direct(const call<host_space>&, const Table& table, const Batch& batch) {
  for_each_host_range(batch.size(), [&](auto exclusive, std::size_t first, std::size_t last) {
    constexpr concurrent_writes others =
        decltype(exclusive)::value ? concurrent_writes::none : concurrent_writes::any;
    local_count removed(table.counters()->local_stripe().erased);
    const auto erase = [&](std::size_t, const auto& key, const probe_sequence& probe) {
      const auto where = others == concurrent_writes::none
                             ? find_on_host(table, key, probe)
                             : table.template find<concurrent_writes::none>(key, probe);
      removed.add(table.template erase_uncounted<others>(where));
    };
    for_each_prefetched(table, batch, first, last, erase, [](std::size_t) {});
  });
}

}  // namespace cubby::detail::hashing
