#include "remap.cuh"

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
  typed_table(const array& keys, const array& values, const context& ctx)
      : table_(make_map<Space, Label, Value>(keys, values, stream_of(ctx)), stream_of(ctx)) {
    // It may outlive the stream.
    table_.set_stream(cudaStream_t{});
  }

  [[nodiscard]] std::optional<std::size_t> remap(const array& labels, const array& out,
                                                 std::optional<std::uint64_t> fill, bool keep,
                                                 const context& ctx) const override {
    return remap_with<Label, std::is_same_v<Label, Value>>(table_, labels, out, fill, keep, ctx);
  }

 private:
  cubby::remap_table<key_for<Label>, Value, Space> table_;
};

}  // namespace

std::unique_ptr<remap_table> remap_table::build(const array& keys, const array& values,
                                                const context& ctx) {
  return in_space(ctx.device, [&](auto space) {
    return with_bits(keys.dtype, [&](auto label) {
      return with_bits(values.dtype, [&](auto value) -> std::unique_ptr<remap_table> {
        return std::make_unique<typed_table<decltype(space), decltype(label), decltype(value)>>(
            keys, values, ctx);
      });
    });
  });
}

}  // namespace binding
