// The one call of cubby::remap, for a prepared table or a map.
#pragma once

#include <cstring>

#include <cubby/hash/remap.cuh>

#include "dispatch.cuh"

namespace binding {

template <class T>
T from_bits(std::uint64_t bits) {
  T value{};
  std::memcpy(&value, &bits, sizeof value);  // CUDA runs only on little-endian hosts.
  return value;
}

/// As `remap_table::remap`. Without `CanKeep`, the kernels for `keep` are not compiled.
template <class Label, bool CanKeep, class Table>
std::optional<std::size_t> remap_with(const Table& table, const array& labels, const array& out,
                                      std::optional<std::uint64_t> fill, [[maybe_unused]] bool keep,
                                      const context& ctx) try {
  using Value = typename Table::mapped_type;
  const auto run = [&](const auto& policy) {
    cubby::remap(table, flat<const Label>(labels), flat<Value>(out), policy, stream_of(ctx));
    return std::nullopt;
  };
  if (fill) return run(cubby::fill_missing(from_bits<Value>(*fill)));
  if constexpr (CanKeep) {
    if (keep) return run(cubby::keep_missing);
  }
  return run(cubby::throw_on_missing);
} catch (const cubby::missing_label& missing) {
  return missing.index();
}

}  // namespace binding
