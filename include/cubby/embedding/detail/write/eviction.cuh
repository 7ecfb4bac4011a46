// Chooses the keys that leave a table with `max_rows`: the least recently used.
#pragma once

#include <array>

#include <cubby/embedding/detail/write/entry_scan.cuh>

namespace cubby::detail::embedding {

inline constexpr u32 age_count = 256;

/// Chooses the entries whose ages are in a range. A key of the batch that is being written has the
/// age 0, and no other has.
struct aged_between {
  const recency_sketch* sketches;
  u32 table;
  key_set batch;
  u32 least;
  u32 most;

  [[nodiscard]] CUBBY_HD u32 age_of(u64 key) const {
    if (batch.size != 0 && batch.find(table, key) != no_slot) return 0;
    return min(1U + sketches[table].age_of(key), age_count - 1);
  }

  CUBBY_HD bool operator()(const entry_range&, u64 key, const row_place&) const {
    const u32 age = age_of(key);
    return age >= least && age <= most;
  }
};

struct count_age {
  entry_range entries;
  aged_between ages;
  u64* counts;

  CUBBY_HD void operator()(std::size_t i) const {
    u64 key = 0;
    if (row_place place; entries.read(i, key, place)) increment(counts[ages.age_of(key)]);
  }
};

/// Returns from `least` to `most` keys that are not in `batch`, or else none. Among keys of one age
/// it goes by their hashes, so that the choice is repeatable.
template <class Space>
std::vector<u64> least_recent_keys(const call<Space>& call, tiered_storage<Space>& storage,
                                   u32 table, const key_set& batch, std::size_t least,
                                   std::size_t most) {
  using histogram = std::array<u64, age_count>;
  const auto entries = entry_range::of(storage, table);
  const aged_between any{storage.sketches(), table, batch, 1, age_count};
  auto counted = allocate_zeroed<histogram>(call, storage.resource());
  for_each_index(call, entries.size(),
                 count_age{entries, any, reinterpret_cast<u64*>(counted.data())});
  const histogram counts = call.read(counted.data());
  u32 youngest = age_count - 1;
  for (u64 total = counts[youngest]; youngest > 1 && total < most;) total += counts[--youngest];

  // Lookups may make keys younger meanwhile, and then all are candidates.
  std::vector<u64> chosen;
  for (const auto& [from, to] :
       {std::pair{youngest + 1, age_count}, {youngest, youngest}, {1, youngest - 1}}) {
    if (chosen.size() >= (to < youngest ? least : most)) break;
    const auto older = static_cast<std::ptrdiff_t>(chosen.size());
    scan_keys(
        call, storage, table, aged_between{any.sketches, table, batch, from, to},
        [&](host_span<const u64> keys) { chosen.insert(chosen.end(), keys.begin(), keys.end()); });
    std::sort(chosen.begin(), chosen.begin() + older);
    const auto is_chosen = [&](u64 key) {
      return std::binary_search(chosen.begin(), chosen.begin() + older, key);
    };
    chosen.erase(std::remove_if(chosen.begin() + older, chosen.end(), is_chosen), chosen.end());
    if (chosen.size() <= most) continue;
    std::nth_element(chosen.begin() + older, chosen.begin() + static_cast<std::ptrdiff_t>(most),
                     chosen.end(), [](u64 a, u64 b) { return mix(a) < mix(b); });
    chosen.resize(most);
  }
  if (chosen.size() < least) chosen.clear();
  return chosen;
}

struct aged_key {
  u64 key;
  u64 age;
};

struct find_age {
  const recency_sketch* recency;
  aged_key* keys;

  CUBBY_HD void operator()(std::size_t i) const { keys[i].age = recency->age_of(keys[i].key); }
};

/// Returns the keys that `chooses` does, from the least recently used on.
template <class Space, class Chooses>
std::vector<u64> keys_by_recency(const call<Space>& call, tiered_storage<Space>& storage, u32 table,
                                 const Chooses& chooses) {
  std::vector<aged_key> aged;
  scan_keys(call, storage, table, chooses, [&](host_span<const u64> keys) {
    host_buffer<aged_key> part(keys.size(), storage.host_resource(), call.stream());
    for (std::size_t i = 0; i < keys.size(); ++i) part[i].key = keys[i];
    for_each_index(call, part.size(), find_age{storage.sketches() + table, part.data()});
    call.wait();
    aged.insert(aged.end(), part.begin(), part.end());
  });
  std::sort(aged.begin(), aged.end(), [](const aged_key& a, const aged_key& b) {
    return a.age != b.age ? a.age > b.age : mix(a.key) < mix(b.key);
  });
  std::vector<u64> keys(aged.size());
  for (std::size_t i = 0; i < keys.size(); ++i) keys[i] = aged[i].key;
  return keys;
}

}  // namespace cubby::detail::embedding
