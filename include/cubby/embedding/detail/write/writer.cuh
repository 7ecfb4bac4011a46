// The host's part in a write that waits: it asks a further tier, evicts to stay within `max_rows`,
// and makes room, so that the kernels which follow cannot fail.
#pragma once

#include <numeric>

#include <cubby/embedding/detail/arguments.cuh>
#include <cubby/embedding/detail/write/eviction.cuh>
#include <cubby/embedding/detail/write/history.cuh>
#include <cubby/embedding/detail/write/lifecycle.cuh>

namespace cubby::detail::embedding {

/// A distinct key of a batch, at its last position.
struct listed_key {
  u64 key;
  u32 position;
  bool exists;
  u8 padding[3] = {};  // It is copied to the host, and initcheck would report it.
};

/// Which of a batch's distinct keys to list.
enum class key_filter : u8 { absent, all };

struct list_key {
  key_batch keys;
  const u32* lasts;
  const row_place* places;
  key_filter filter;
  u64* count;
  listed_key* list;

  CUBBY_HD void operator()(std::size_t i) const {
    if (lasts[i] != i || (filter == key_filter::absent && places[i].exists())) return;
    list[fetch_increment(count)] = {keys[i], static_cast<u32>(i), places[i].exists()};
  }
};

/// Counts the positions whose keys have a row, or get one from a further tier.
struct count_known {
  std::size_t size;
  const u32* lasts;
  const row_place* places;
  const given_row* origins;
  u64* count;

  CUBBY_HD void operator()(std::size_t i) const {
    const u32 last = lasts[i];
    if (last != size && (places[last].exists() || (origins != nullptr && origins[last].is_set())))
      increment(*count);
  }
};

/// Counts a collection's new keys by table.
struct count_new_key {
  const table_info* tables;
  key_batch keys;
  const u32* lasts;
  const row_place* places;
  u64* counts;

  CUBBY_HD void operator()(std::size_t i) const {
    if (lasts[i] == i && !places[i].exists() && tables[keys.table_of(i)].has_initializer)
      increment(counts[keys.table_of(i)]);
  }
};

/// How a write treats the keys that the store lacks.
template <class Space>
struct write_terms {
  unknown_keys unknown;
  given_rows<Space> origins = {};
  /// Distinct keys that get a row from a further tier, and those that get a new one.
  std::size_t restored = 0;
  std::size_t added = 0;
  /// Those of both that go to the host.
  std::size_t host_rows = 0;
};

/// The caller of every member holds the write lock.
template <class T, class Space>
class batch_writer {
 public:
  batch_writer(tiered_storage<Space>& storage, const executor& workers)
      : storage_(storage), workers_(workers), all_created_(storage.tables().size()) {}

  [[nodiscard]] key_groups<Space> group(const call<Space>& call, const key_batch& keys,
                                        grouping_needs needs = {}) const {
    needs.may_repeat |= storage_.has_limits();  // An eviction looks keys up in the batch.
    return {call, workers_, storage_.view(),    static_cast<u32>(storage_.tables().size()),
            keys, needs,    storage_.resource()};
  }

  /// Waits. A write that `changes_rows` depends on those that its keys have.
  write_terms<Space> prepare(const call<Space>& call, const key_groups<Space>& groups,
                             unknown_keys unknown, bool changes_rows) {
    write_terms<Space> terms{unknown};
    std::vector<u64> absent = count_absent(call, groups);
    const u64 total = std::accumulate(absent.begin(), absent.end(), u64{0});
    if (changes_rows) lifecycle.check_can_change(call, total);
    if (lifecycle.restore && total != 0) {
      const std::vector<listed_key> listed = list(call, groups, key_filter::absent);
      const fetched_rows fetched = restore(keys_of(listed));
      std::vector<typename given_rows<Space>::use> uses;
      for (u32 i = 0; i < listed.size(); ++i) {
        if (fetched.found[i]) uses.emplace_back(listed[i].position, i);
      }
      terms.origins.add(call, storage_, groups.keys().count, fetched, uses);
      terms.restored = fetched.found_count();
    }
    if (unknown == unknown_keys::refuse) refuse_unknown(call, total - terms.restored);
    if (unknown == unknown_keys::create) {
      terms.added = total - terms.restored;
    } else {
      std::fill(absent.begin(), absent.end(), terms.restored);  // Only one table can have a tier.
    }
    terms.host_rows = make_room(call, groups, absent);
    return terms;
  }

  [[nodiscard]] plan_write plan(const key_groups<Space>& groups,
                                const write_terms<Space>& terms) const {
    return {storage_.view(), groups.status(), terms.unknown, terms.restored,
            storage_.errors().counts()};
  }

  [[nodiscard]] row_editor<T> editor(const key_groups<Space>& groups,
                                     write_terms<Space>& terms) const {
    return {storage_.view(),
            groups.keys(),
            groups.places(),
            groups.status(),
            terms.origins.data(),
            terms.unknown == unknown_keys::create,
            groups.needs().without_initializer != unknown_keys::create};
  }

  /// Waits. The rows have changed by now, so it is no error if there is no memory to rebalance.
  void finish(const call<Space>& call) {
    storage_.refresh(call);
    try {
      storage_.rebalance(call);
    } catch (const out_of_memory&) {   // NOLINT(bugprone-empty-catch): a later write tries again
    } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the same
    }
  }

  /// Waits. It must come before the groups are sorted.
  [[nodiscard]] std::size_t count_matches(const call<Space>& call, const key_groups<Space>& groups,
                                          write_terms<Space>& terms) const {
    u64* count = &groups.status()->counted;
    call.fill_bytes(count, 0, sizeof(u64));
    for_each_index(call, groups.keys().count,
                   count_known{groups.keys().count, groups.lasts(), groups.places(),
                               terms.origins.data(), count});
    return call.read(count);
  }

  /// Stores `rows`, which may be in any memory, and `states` as for `assign_rows`.
  void assign(const call<Space>& call, const key_groups<Space>& groups, write_terms<Space>& terms,
              const byte_rows& rows, const float* states = nullptr, u32 state_stride = 0) {
    const std::size_t state_bytes = state_stride * sizeof(float);
    const byte_rows given_states{byte_rows::flat(states, 0).data,
                                 state_stride == 0 ? 0 : rows.count, state_bytes, state_bytes};
    const std::size_t slice = max(staged_row_bytes / (rows.bytes + state_bytes), 1);
    sliced_rows<Space> weights(call, "rows", rows, slice, storage_.resource());
    sliced_rows<Space> of_states(call, "states", given_states, slice, storage_.resource());
    const bool crosses_link = terms.host_rows > rows.count / 4 ||
                              storage_.host_rows() > storage_.size_of(groups.keys().only_table) / 4;
    for_each_index(call, 1, plan(groups, terms));
    for (std::size_t first = 0; first < rows.count; first += slice) {
      const byte_rows part = weights.slice(call, first);
      const auto address = reinterpret_cast<std::uintptr_t>(part.data);
      if (state_stride != 0) states = at_offset<float>(of_states.slice(call, first).data, 0);
      for_each_key(call, workers_, nullptr,
                   min(part.count, crosses_link ? host_rows_in_flight : slice),
                   assign_rows<T>{editor(groups, terms), groups.lasts(), static_cast<u32>(first),
                                  part, row_shape::of(part.bytes, address | part.stride).word_bytes,
                                  states, state_stride});
    }
    finish(call);
  }

  /// Returns the number of distinct keys that the store held, or that `restore` had.
  std::size_t erase(const call<Space>& call, const key_batch& keys) {
    if (keys.count == 0) return 0;
    if (lifecycle.has_tier() && !lifecycle.erase)
      call.fail("rows would come back from ", lifecycle.tier_name(), "; set options.erase");
    const key_groups<Space> groups = group(call, keys);
    std::ignore = count_absent(call, groups);
    std::size_t restorable = 0;
    if (lifecycle.erase || log.records_erasures()) {
      std::vector<listed_key> listed = list(call, groups, key_filter::all);
      const std::vector<u64> distinct = keys_of(listed);
      const auto held =
          std::partition(listed.begin(), listed.end(), [](auto& each) { return !each.exists; });
      if (lifecycle.restore) restorable = restore(keys_of({listed.begin(), held})).found_count();
      // An export asks `restore` which of the logged keys have gone.
      log.record_erasures(keys.only_table,
                          view_of(lifecycle.restore ? distinct : keys_of({held, listed.end()})));
      // The tier goes first, or a lookup could find its older copies.
      if (lifecycle.erase) lifecycle.erase(view_of(distinct));
    }
    const std::size_t before = storage_.size_of(keys.only_table);
    remove(call, groups);
    finish(call);
    return before - storage_.size_of(keys.only_table) + restorable;
  }

  void clear(const call<Space>& call, u32 table) {
    if (lifecycle.has_tier() && (!lifecycle.erase || !lifecycle.list)) {
      call.fail("rows would come back from ", lifecycle.tier_name(),
                "; set options.erase and options.list");
    }
    storage_.refresh(call);
    if (log.records_erasures()) {
      scan_keys(call, storage_, table, changed_after{-1},
                [&](host_span<const u64> keys) { log.record_erasures(table, keys); });
    }
    if (lifecycle.has_tier()) {
      const std::vector<u64> listed = lifecycle.list();
      if (lifecycle.restore) log.record_erasures(table, view_of(listed));
      if (!listed.empty()) lifecycle.erase(view_of(listed));
    }
    const auto entries = entry_range::of(storage_, table);
    for_each_index(call, entries.size(), erase_entry{entries});
    finish(call);
  }

  /// Those of `keys` that the table lacks, each once. Waits.
  [[nodiscard]] std::vector<u64> absent_among(const call<Space>& call, u32 table,
                                              const std::vector<u64>& keys) const {
    if (keys.empty()) return {};
    const auto staged = copy_of(call, view_of(keys));
    return keys_of(list(call, group(call, key_batch::of(staged.data(), keys.size(), table)),
                        key_filter::absent));
  }

  [[nodiscard]] fetched_rows restore(host_span<const u64> keys) const {
    fetched_rows fetched(storage_.tables()[0].format, keys.size(), lifecycle.initial_state);
    if (!keys.empty()) lifecycle.restore(keys, fetched);
    return fetched;
  }

  row_lifecycle lifecycle;
  change_log log;

 private:
  static void refuse_unknown(const named_call& call, u64 count) {
    if (count == 0) return;
    call.fail("the store has no row for ", count,
              " of the keys; insert them, or set an initializer or skip_unknown_keys");
  }

  static host_span<const u64> view_of(const std::vector<u64>& keys) {
    return {keys.data(), keys.size()};
  }

  static std::vector<u64> keys_of(const std::vector<listed_key>& listed) {
    std::vector<u64> keys(listed.size());
    for (std::size_t i = 0; i < keys.size(); ++i) keys[i] = listed[i].key;
    return keys;
  }

  [[nodiscard]] fetched_rows restore(const std::vector<u64>& keys) const {
    return restore(view_of(keys));
  }

  [[nodiscard]] buffer<u64, Space> copy_of(const call<Space>& call,
                                           host_span<const u64> keys) const {
    auto copy = allocate<u64>(call, keys.size(), storage_.resource());
    call.copy_bytes(copy.data(), keys.data(), keys.size() * sizeof(u64));
    return copy;
  }

  /// For each pool. Waits, reads the store's counters, and throws what `_async` calls could not.
  [[nodiscard]] std::vector<u64> count_absent(const call<Space>& call,
                                              const key_groups<Space>& groups) const {
    const u32 pools = storage_.view().pool_count;
    host_buffer<std::byte> copy(sizeof(write_status) + pools * sizeof(u64),
                                storage_.host_resource(), call.stream());
    call.copy_bytes(copy.data(), groups.status(), copy.size());
    storage_.refresh(call);
    storage_.errors().report(call);
    write_status& status = *at_offset<write_status>(copy.data(), 0);
    if (status.foreign_keys != 0)
      call.fail(status.foreign_keys, " of the keys belong to tables that the store does not have");
    if (status.has_bad_gradients != 0) call.fail("the gradients or weights are not finite");
    refuse_unknown(call, status.refused_keys);
    return {status.absent(), status.absent() + pools};
  }

  /// In the order of their positions. Waits.
  [[nodiscard]] std::vector<listed_key> list(const call<Space>& call,
                                             const key_groups<Space>& groups,
                                             key_filter filter) const {
    auto found = allocate<listed_key>(call, groups.keys().count, storage_.resource());
    u64* count = &groups.status()->counted;
    call.fill_bytes(count, 0, sizeof(u64));
    for_each_index(
        call, found.size(),
        list_key{groups.keys(), groups.lasts(), groups.places(), filter, count, found.data()});
    std::vector<listed_key> listed(call.read(count));
    call.copy_bytes(listed.data(), found.data(), listed.size() * sizeof(listed_key));
    call.wait();
    std::sort(listed.begin(), listed.end(),
              [](auto& a, auto& b) { return a.position < b.position; });
    return listed;
  }

  void remove(const call<Space>& call, const key_groups<Space>& groups) const {
    for_each_index(call, groups.keys().count,
                   erase_key{storage_.view(), groups.keys(), groups.lasts(), groups.places()});
  }

  /// For `created[pool]` rows. Returns how many of them go to the host.
  u64 make_room(const call<Space>& call, const key_groups<Space>& groups,
                const std::vector<u64>& created) {
    if (!storage_.has_limits()) return storage_.reserve(call, created);
    const std::vector<u64> added = by_table(call, groups, created);
    // No table loses a row if another cannot take its keys.
    std::vector<std::vector<u64>> victims(added.size());
    for (u32 table = 0; table < added.size(); ++table)
      victims[table] = choose_victims(call, table, groups.set(), added[table]);
    for (u32 table = 0; table < added.size(); ++table) evict(call, table, victims[table]);
    const u64 host_rows = storage_.reserve(call, created);
    for (u32 table = 0; table < added.size(); ++table) advance_clock(call, table, added[table]);
    for_each_index(call, groups.keys().count, touch_keys{storage_.sketches(), groups.keys(), true});
    return host_rows;
  }

  /// Splits the rows that each pool gets among the tables. Waits.
  [[nodiscard]] std::vector<u64> by_table(const call<Space>& call, const key_groups<Space>& groups,
                                          const std::vector<u64>& created) const {
    const key_batch& keys = groups.keys();
    const u64 total = std::accumulate(created.begin(), created.end(), u64{0});
    std::vector<u64> added(storage_.tables().size());
    if (keys.tables == nullptr) added[keys.only_table] = total;
    if (keys.tables == nullptr || total == 0) return added;
    auto counts = copy_of(call, view_of(added));
    for_each_index(call, keys.count,
                   count_new_key{storage_.view().tables, keys, groups.lasts(), groups.places(),
                                 counts.data()});
    call.copy_bytes(added.data(), counts.data(), added.size() * sizeof(u64));
    call.wait();
    return added;
  }

  /// The clock ticks twice for each 32nd of the limit that is added.
  void advance_clock(const call<Space>& call, u32 table, u64 added) {
    const std::size_t limit = storage_.limit_of(table);
    if (limit == 0 || added == 0) return;
    all_created_[table] += added;
    const u64 now = 2 * (all_created_[table] / max(limit / evictions_per_turnover, 1)) + 3;
    for_each_index(call, 1,
                   store_word<u32>{&storage_.sketches()[table].clock, static_cast<u32>(now)});
  }

  std::vector<u64> choose_victims(const call<Space>& call, u32 table, const key_set& batch,
                                  u64 added) {
    const std::size_t limit = storage_.limit_of(table);
    if (limit == 0 || storage_.size_of(table) + added <= limit) return {};
    const std::size_t excess = storage_.size_of(table) + added - limit;
    std::vector<u64> victims = least_recent_keys(call, storage_, table, batch, excess,
                                                 max(excess, limit / evictions_per_turnover));
    if (victims.empty()) {
      call.template fail<capacity_error>(
          "the batch has more distinct keys than max_rows, which is ", limit);
    }
    return victims;
  }

  /// A chunk is removed only after `evict` has returned.
  void evict(const call<Space>& call, u32 table, const std::vector<u64>& victims) {
    if (victims.empty()) return;
    const auto drop = [&](host_span<const u64> keys) {
      const auto staged = copy_of(call, keys);
      const key_groups<Space> groups =
          group(call, key_batch::of(staged.data(), keys.size(), table));
      log.record_erasures(table, keys);
      remove(call, groups);
      storage_.refresh(call);
    };
    if (!lifecycle.evict) return drop(view_of(victims));
    const chunk_sink hand_over = [&](const entry_chunk& chunk) {
      lifecycle.evict(chunk);
      drop(chunk.keys);
    };
    const std::size_t capacity = staged_row_bytes / storage_.tables()[table].format.bytes;
    chunk_builder<Space> chunks(call, storage_, workers_, table, min(capacity, victims.size()),
                                hand_over);
    chunks.add(view_of(victims));
    chunks.send();
  }

  tiered_storage<Space>& storage_;
  const executor& workers_;
  /// For each table.
  std::vector<u64> all_created_;
};

}  // namespace cubby::detail::embedding
