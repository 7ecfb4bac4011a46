#include "dispatch.cuh"

namespace binding {
namespace {

constexpr std::size_t max_axes = 64;

/// Copies element `i`, counted in C order.
template <class T>
struct copy_element {
  struct axis {
    std::int64_t extent, from_stride, to_stride;
  };

  const T* from;
  T* to;
  std::size_t axis_count;
  axis axes[max_axes];

  CUBBY_HD void operator()(std::int64_t i) const {
    std::int64_t source = 0;
    std::int64_t target = 0;
    for (std::size_t k = axis_count; k-- > 0; i /= axes[k].extent) {
      source += i % axes[k].extent * axes[k].from_stride;
      target += i % axes[k].extent * axes[k].to_stride;
    }
    to[target] = from[source];
  }
};

struct two_words {
  std::uint64_t word[2];
};

}  // namespace

const std::map<std::string, dtype_info>& dtypes() {
  // Never destroyed, since a daemon thread may be in a call while the process exits.
  static const auto* const known = new std::map<std::string, dtype_info>{
      {"int8", {0, 1}},    {"int16", {0, 2}},     {"int32", {0, 4}},      {"int64", {0, 8}},
      {"uint8", {1, 1}},   {"uint16", {1, 2}},    {"uint32", {1, 4}},     {"uint64", {1, 8}},
      {"float16", {2, 2}}, {"float32", {2, 4}},   {"float64", {2, 8}},    {"bfloat16", {4, 2}},
      {"bool", {6, 1}},    {"complex64", {5, 8}}, {"complex128", {5, 16}}};
  return *known;
}

#ifdef __CUDACC__
bool gpu_available() { return cubby::device_available(); }

int current_gpu() {
  int device = 0;
  check(cudaGetDevice(&device));
  return device;
}
#else
bool gpu_available() { return false; }
int current_gpu() { return 0; }
#endif

array empty(const extents& shape, const extents& strides, const std::string& dtype,
            const context& ctx) {
  const std::size_t count = array{nullptr, dtype, shape, strides, host, true, nullptr}.size();
  array made = in_space(ctx.device, [&](auto space) {
    return adopt(
        cubby::buffer<std::byte, decltype(space)>(count * item_bytes(dtype), stream_of(ctx)), dtype,
        ctx);
  });
  made.shape = shape;
  made.strides = strides;
  return made;
}

void copy(const array& from, const array& to, const context& ctx) {
  if (from.size() == 0) return;
  if (from.shape.size() > max_axes)
    throw cubby::invalid_argument("cubby: an array has too many axes");
  in_space(std::max(from.device, to.device), [&](auto space) {
    const std::size_t bytes = from.size() * item_bytes(from.dtype);
    using bytes_in_space = cubby::span<std::byte, decltype(space)>;
    if (from.device != to.device) {
      const cubby::host_span<std::byte> on_host(
          static_cast<std::byte*>((to.device == host ? to : from).data), bytes);
      const bytes_in_space there(static_cast<std::byte*>((to.device == host ? from : to).data),
                                 bytes);
      return to.device == host ? cubby::copy(there, on_host, stream_of(ctx))
                               : cubby::copy(on_host, there, stream_of(ctx));
    }
    if (from.device != host && from.is_c_contiguous() && to.is_c_contiguous()) {
      const auto bytes_of = [&](const array& each) {
        return bytes_in_space(static_cast<std::byte*>(each.data), bytes);
      };
      return cubby::copy(bytes_of(from), bytes_of(to), stream_of(ctx));
    }
    with_width<std::uint8_t, std::uint16_t, std::uint32_t, std::uint64_t, two_words>(
        from.dtype, [&](auto element) {
          using T = decltype(element);
          copy_element<T> each{flat<T>(from).data(), flat<T>(to).data(), from.shape.size(), {}};
          for (std::size_t k = 0; k < from.shape.size(); ++k) {
            each.axes[k] = {from.shape[k], from.strides[k], to.strides[k]};
          }
          cubby::for_each_index<decltype(space)>(from.size(), each, stream_of(ctx));
        });
  });
}

}  // namespace binding
