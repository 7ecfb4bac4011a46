// Finds the keys that a lookup has missed in both tiers, for a further tier to give.
#pragma once

#include <cubby/core/detail/parallel/chained_groups.cuh>
#include <cubby/core/detail/parallel/staging.cuh>
#include <cubby/embedding/detail/tiers/host_memory.cuh>

namespace cubby::detail::embedding {

struct missed_keys {
  /// In the order of their first appearance.
  std::vector<u64> distinct;
  /// Each position that has one, and which.
  std::vector<std::pair<u32, u32>> uses;
};

/// Those that `mask` shows as missing, but for padding and for the positions that `are_settled`.
/// Waits.
template <class Space>
missed_keys find_missed(const call<Space>& call, const executor& workers, key_batch keys,
                        const u8* mask, const std::vector<bool>& are_settled) {
  const host_staged all_keys(call, "keys", byte_rows::flat(keys.keys, keys.count * keys.key_bytes));
  const host_staged flags(call, "mask", byte_rows::flat(mask, keys.count));
  call.wait();
  keys.keys = all_keys.row<std::byte>();
  std::vector<u32> positions;
  std::vector<u64> missing;
  for (u32 i = 0; i < keys.count; ++i) {
    if (flags.row<u8>()[i] != 0 || are_settled[i] || keys.is_padding(keys[i])) continue;
    positions.push_back(i);
    missing.push_back(keys[i]);
  }
  missed_keys missed;
  const chained_groups groups(on_host(call), workers, missing.data(), missing.size());
  for (u32 i = 0; i < groups.size(); ++i) {
    missed.distinct.push_back(missing[groups.first(i)]);
    for (u32 at = groups.first(i); at != chained_groups::end; at = groups.next(at))
      missed.uses.emplace_back(positions[at], i);
  }
  return missed;
}

}  // namespace cubby::detail::embedding
