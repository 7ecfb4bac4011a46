// Serves the keys that neither the cache nor the host table has, from rows that a miss handler
// gives.
#pragma once

#include <functional>

#include <cubby/embedding/bags.cuh>
#include <cubby/embedding/detail/arguments.cuh>
#include <cubby/embedding/detail/lookup/jobs.cuh>
#include <cubby/embedding/detail/write/writer.cuh>

namespace cubby::detail::embedding {

/// Takes distinct keys, and fills in their rows.
template <class Key>
using miss_handler = std::function<void(host_span<const Key>, fetched_rows&)>;

struct scatter_fetched_rows {
  static constexpr unsigned threads_per_sm = 1024;

  struct patch {
    std::size_t position;
    std::size_t row;
  };

  const patch* patches;
  std::size_t count;
  const std::byte* rows;
  lookup_target out;
  row_shape shape;

  [[nodiscard]] CUBBY_HD std::size_t size() const { return count; }

  CUBBY_HD embedding_tier operator()(const warp_group& group, std::size_t i, bool has_key) const {
    const patch mine = has_key ? patches[i] : patch{};
    group.copy_rows(shape, has_key ? rows + mine.row * shape.bytes() : nullptr,
                    out.row(mine.position));
    if (has_key) out.mark(mine.position, embedding_tier::backing);
    return no_tier;
  }
};

/// Replaces the default rows in `out`, which its mask marks, and waits. Returns how many it
/// replaced.
template <class Key, class Space>
std::size_t serve_from_backing(const call<Space>& call, const executor& workers,
                               const miss_handler<Key>& fetch, const Key* keys, std::size_t count,
                               padding_key padding, const lookup_target& out,
                               const row_format& format, float initial_state,
                               const resource_ptr<host_space>& host_resource) {
  const auto host = on_host(call);
  const host_staged all_keys(call, "keys", byte_rows::flat(keys, count * sizeof(Key)));
  const host_staged mask(call, "mask", byte_rows::flat(out.mask, count));
  call.wait();
  std::vector<std::size_t> positions;
  std::vector<Key> missing;
  for (std::size_t i = 0; i < count; ++i) {
    if (mask.row<u8>()[i] != 0 || padding.matches(all_keys.row<Key>()[i])) continue;
    positions.push_back(i);
    missing.push_back(all_keys.row<Key>()[i]);
  }

  if (missing.empty()) return 0;
  const chained_groups groups(host, workers, missing.data(), missing.size());
  for (std::size_t i = 0; i < groups.size(); ++i) missing[i] = missing[groups.first(i)];
  fetched_rows fetched(format, groups.size(), initial_state, host_resource);
  auto patches = allocate<scatter_fetched_rows::patch>(host, positions.size(), host_resource);
  fetch({missing.data(), groups.size()}, fetched);

  std::size_t patched = 0;
  for (std::size_t i = 0; i < groups.size(); ++i) {
    for (u32 at = groups.first(i); fetched.found[i] && at != groups.end; at = groups.next(at)) {
      patches[patched++] = {positions[at], i};
    }
  }
  for_each_key(
      call, workers, nullptr, patched,
      scatter_fetched_rows{patches.data(), patched, fetched.rows.data(), out, out.shape(format)});
  call.wait();
  return patched;
}

}  // namespace cubby::detail::embedding
