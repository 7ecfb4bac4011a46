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
class typed_table final : public remap_table {
 public:
  typed_table(const array& keys, const array& values, const place& at)
      : table_(make_map<Space, Label, Value>(keys, values, stream_of(at)), stream_of(at)) {
    // It may outlive the stream.
    table_.set_stream(cudaStream_t{});
  }

  [[nodiscard]] std::optional<std::size_t> apply(const array& labels, const array& out,
                                                 std::optional<std::uint64_t> fill,
                                                 [[maybe_unused]] bool keep,
                                                 const place& at) const override try {
    const auto run = [&](const auto& policy) {
      cubby::remap(table_, flat<const Label>(labels), flat<Value>(out), policy, stream_of(at));
      return std::nullopt;
    };
    if (fill) return run(cubby::fill_missing(static_cast<Value>(*fill)));
    if constexpr (std::is_same_v<Label, Value>) {
      if (keep) return run(cubby::keep_missing);
    }
    return run(cubby::throw_on_missing);
  } catch (const cubby::missing_label& missing) {
    return missing.index();
  }

 private:
  cubby::remap_table<key_for<Label>, Value, Space> table_;
};

}  // namespace

std::unique_ptr<remap_table> remap_table::make(const array& keys, const array& values,
                                               const place& at) {
  return in_space(at.device, [&](auto space) {
    return with_bits(keys.dtype, [&](auto label) {
      return with_bits(values.dtype, [&](auto value) -> std::unique_ptr<remap_table> {
        return std::make_unique<typed_table<decltype(space), decltype(label), decltype(value)>>(
            keys, values, at);
      });
    });
  });
}

}  // namespace binding
