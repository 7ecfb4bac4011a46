#include <cubby/hash/remap.cuh>

#include "dispatch.cuh"

namespace binding {
namespace {

/// Narrow labels share the 32-bit map.
template <class Label>
using key_for = std::conditional_t<sizeof(Label) == 8, std::uint64_t, std::uint32_t>;

/// Built on the host, where Python has checked the table.
template <class Space, class Label, class Value>
auto make_map(const array& keys, const array& values, cudaStream_t stream) {
  const std::vector<key_for<Label>> widened(flat<Label>(keys).begin(), flat<Label>(keys).end());
  cubby::host_hash_map<key_for<Label>, Value> map(widened.size());
  map.insert(widened, flat<Value>(values));
  if constexpr (std::is_same_v<Space, cubby::host_space>) {
    return map;
  } else {
    return cubby::to_device(map, stream);
  }
}

template <class Space, class Label, class Value>
void remap_as(const array& labels, const array& keys, const array& values, const array& out,
              std::optional<std::uint64_t> fill, bool keep, cudaStream_t stream) {
  const auto map = make_map<Space, Label, Value>(keys, values, stream);
  const auto run = [&](const auto& policy) {
    cubby::remap(map, flat<const Label>(labels), flat<Value>(out), policy, stream);
  };
  if (fill) return run(cubby::fill_missing(static_cast<Value>(*fill)));
  if constexpr (std::is_same_v<Label, Value>) {
    if (keep) return run(cubby::keep_missing);
  }
  run(cubby::throw_on_missing);
}

}  // namespace

std::optional<std::size_t> remap(const array& labels, const array& keys, const array& values,
                                 const array& out, std::optional<std::uint64_t> fill, bool keep,
                                 const place& at) try {
  in_space(at.device, [&](auto space) {
    with_bits(labels.dtype, [&](auto label) {
      with_bits(out.dtype, [&](auto value) {
        remap_as<decltype(space), decltype(label), decltype(value)>(labels, keys, values, out, fill,
                                                                    keep, stream_of(at));
      });
    });
  });
  return {};
} catch (const cubby::missing_label& missing) {
  return missing.index();
}

}  // namespace binding
