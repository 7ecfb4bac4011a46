// Asks the user's function for the keys that no tier has.
#pragma once

#include <functional>

#include <cubby/embedding/detail/arguments.cuh>
#include <cubby/embedding/detail/lookup/jobs.cuh>
#include <cubby/embedding/detail/write/tiers.cuh>

namespace cubby::detail {

/// Takes keys and their number, room for their rows, and their flags.
template <class Key>
using backing_function = std::function<void(const Key*, std::size_t, std::byte*, bool*)>;

struct serve_backed {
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

/// Replaces default rows in `out`, whose mask shows them, and waits. Returns how many.
template <class Key, class Space>
std::size_t ask_backing(const call<Space>& call, thread_pool& workers,
                        const backing_function<Key>& fetch, const Key* keys, std::size_t count,
                        const lookup_target& out, std::size_t row_bytes,
                        const resource_ptr<host_space>& reachable) {
  const auto host = on_host(call);
  const host_staged all_keys(call, "keys", byte_rows::flat(keys, count * sizeof(Key)));
  const host_staged mask(call, "mask", byte_rows::flat(out.mask, count));
  call.wait();
  std::vector<std::size_t> positions;
  std::vector<Key> missing;
  for (std::size_t i = 0; i < count; ++i) {
    if (mask.row<u8>()[i] != 0) continue;
    positions.push_back(i);
    missing.push_back(all_keys.row<Key>()[i]);
  }

  const chained_groups groups(host, workers, missing.data(), missing.size());
  for (std::size_t i = 0; i < groups.size(); ++i) missing[i] = missing[groups.first(i)];
  auto rows = allocate<std::byte>(host, groups.size() * row_bytes, reachable);
  auto patches = allocate<serve_backed::patch>(host, positions.size(), reachable);
  const auto found = std::make_unique<bool[]>(groups.size());
  fetch(missing.data(), groups.size(), rows.data(), found.get());

  std::size_t patched = 0;
  for (std::size_t i = 0; i < groups.size(); ++i) {
    for (u32 at = groups.first(i); found[i] && at != groups.end; at = groups.next(at)) {
      patches[patched++] = {positions[at], i};
    }
  }
  for_each_key(call, workers, nullptr, patched,
               serve_backed{patches.data(), patched, rows.data(), out, out.shape(row_bytes)});
  call.wait();
  return patched;
}

}  // namespace cubby::detail
