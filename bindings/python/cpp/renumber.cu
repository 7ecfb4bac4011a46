#include <cubby/hash/renumber.cuh>

#include "dispatch.cuh"

namespace binding {

array renumber(const array& labels, const array& out, bool keep_zero, const context& ctx) {
  const auto zero = keep_zero ? cubby::zero_label::keep : cubby::zero_label::renumber;
  return in_space(ctx.device, [&](auto space) {
    const auto run = [&](auto label) {
      using Label = decltype(label);
      auto mapping = cubby::renumber<decltype(space)>(flat<const Label>(labels), flat<Label>(out),
                                                      zero, stream_of(ctx));
      return adopt(std::move(mapping.labels), labels.dtype, ctx);
    };
    if (labels.dtype[0] == 'u') return with_bits(labels.dtype, run);
    return with_width<std::int8_t, std::int16_t, std::int32_t, std::int64_t>(labels.dtype, run);
  });
}

}  // namespace binding
