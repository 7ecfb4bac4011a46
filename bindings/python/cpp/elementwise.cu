// Elementwise steps between cubby's calls. They are memory-bound, so one kernel serves all types.
#include <cuda/atomic>
#include <cuda/std/cmath>
#include <cuda/std/limits>
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include "dispatch.cuh"

namespace binding {
namespace {

/// An array of real numbers, or one number that is broadcast.
class any_numbers {
 public:
  explicit any_numbers(const array& given)
      : data_(given.data), type_(dtypes().at(given.dtype)), step_(given.size() == 1 ? 0 : 1) {
    if (type_.dlpack_code == complex_code)
      throw cubby::invalid_argument("cubby: this call does not take " + given.dtype);
  }

  [[nodiscard]] CUBBY_HD bool is_float() const {
    return type_.dlpack_code == float_code || type_.dlpack_code == bfloat_code;
  }

  [[nodiscard]] CUBBY_HD std::int64_t integer(std::int64_t i) const {
    const bool is_signed = type_.dlpack_code == signed_code;
    if (type_.bytes == 1)
      return is_signed ? std::int64_t{element<std::int8_t>(i)} : element<std::uint8_t>(i);
    if (type_.bytes == 2)
      return is_signed ? std::int64_t{element<std::int16_t>(i)} : element<std::uint16_t>(i);
    if (type_.bytes == 4)
      return is_signed ? std::int64_t{element<std::int32_t>(i)} : element<std::uint32_t>(i);
    return element<std::int64_t>(i);
  }

  [[nodiscard]] CUBBY_HD double real(std::int64_t i) const {
    if (type_.dlpack_code == signed_code) return static_cast<double>(integer(i));
    if (!is_float()) return static_cast<double>(static_cast<std::uint64_t>(integer(i)));
    if (type_.dlpack_code == bfloat_code) return __bfloat162float(element<__nv_bfloat16>(i));
    if (type_.bytes == 2) return __half2float(element<__half>(i));
    return type_.bytes == 4 ? element<float>(i) : element<double>(i);
  }

  CUBBY_HD void set_integer(std::int64_t i, std::int64_t value) const {
    if (type_.bytes == 1) element<std::uint8_t>(i) = static_cast<std::uint8_t>(value);
    if (type_.bytes == 2) element<std::uint16_t>(i) = static_cast<std::uint16_t>(value);
    if (type_.bytes == 4) element<std::uint32_t>(i) = static_cast<std::uint32_t>(value);
    if (type_.bytes == 8) element<std::int64_t>(i) = value;
  }

  CUBBY_HD void set_real(std::int64_t i, double value) const {
    if (type_.dlpack_code == bfloat_code) {
      element<__nv_bfloat16>(i) = __double2bfloat16(value);
    } else if (type_.bytes == 2) {
      element<__half>(i) = __double2half(value);
    } else if (type_.bytes == 4) {
      element<float>(i) = static_cast<float>(value);
    } else {
      element<double>(i) = value;
    }
  }

  /// The bits of a NaN that has been cast differ between the spaces, so a key gets one canonical
  /// NaN.
  CUBBY_HD void set_nan(std::int64_t i) const {
    set_integer(i, type_.bytes == 8 ? 0x7ff8000000000000 : type_.bytes == 4 ? 0x7fc00000 : 0x7fc0);
  }

 private:
  static constexpr std::uint8_t signed_code = 0, float_code = 2, bfloat_code = 4, complex_code = 5;

  template <class T>
  [[nodiscard]] CUBBY_HD T& element(std::int64_t i) const {
    return static_cast<T*>(data_)[i * step_];
  }

  void* data_;
  dtype_info type_;
  std::int64_t step_;
};

CUBBY_HD bool is_set(const std::uint8_t* mask, std::int64_t i) {
  return mask == nullptr || (mask[i / 8] >> i % 8 & 1) != 0;
}

const std::uint8_t* mask_of(const array& valid) {
  return valid.size() == 0 ? nullptr : flat<std::uint8_t>(valid).data();
}

struct cast_element {
  any_numbers from;
  any_numbers to;
  bool as_keys;

  CUBBY_HD void operator()(std::int64_t i) const {
    if (!to.is_float()) return to.set_integer(i, from.integer(i));
    const double value = from.real(i);
    if (as_keys && cuda::std::isnan(value)) return to.set_nan(i);
    to.set_real(i, as_keys && value == 0 ? 0 : value);
  }
};

struct validity_byte {
  any_numbers values;
  std::int64_t count;
  bool has_sentinel;
  std::int64_t sentinel;
  const std::uint8_t* valid;
  std::uint8_t* out;

  CUBBY_HD void operator()(std::int64_t byte) const {
    unsigned bits = 0;
    for (std::int64_t i = 8 * byte; i < 8 * byte + 8 && i < count; ++i) {
      const bool is_missing = values.is_float() ? cuda::std::isnan(values.real(i))
                                                : has_sentinel && values.integer(i) == sentinel;
      if (!is_missing && is_set(valid, i)) bits |= 1U << i % 8;
    }
    out[byte] = static_cast<std::uint8_t>(bits);
  }
};

struct find_missing {
  const bool* found;
  std::int64_t* first;

  CUBBY_HD void operator()(std::int64_t i) const {
    if (found[i]) return;
    const cuda::atomic_ref<std::int64_t, cuda::thread_scope_device> least(*first);
    if (i < least.load(cuda::memory_order_relaxed)) least.fetch_min(i, cuda::memory_order_relaxed);
  }
};

template <class Body>
void for_each_element(std::size_t count, const Body& body, const context& ctx) {
  in_space(ctx.device, [&](auto space) {
    cubby::for_each_index<decltype(space)>(count, body, stream_of(ctx));
  });
}

array flat_array(std::size_t count, const std::string& dtype, const context& ctx) {
  return empty({static_cast<std::int64_t>(count)}, {1}, dtype, ctx);
}

}  // namespace

void convert(const array& from, const array& to, bool as_keys, const context& ctx) {
  for_each_element(to.size(), cast_element{any_numbers(from), any_numbers(to), as_keys}, ctx);
}

std::optional<std::size_t> first_missing(const array& found, const context& ctx) {
  auto first = static_cast<std::int64_t>(found.size());
  const array here{&first, "int64", {1}, {1}, host, true, nullptr};
  const array there = flat_array(1, "int64", ctx);
  copy(here, there, ctx);
  for_each_element(found.size(),
                   find_missing{flat<bool>(found).data(), flat<std::int64_t>(there).data()}, ctx);
  copy(there, here, ctx);
  if (static_cast<std::size_t>(first) == found.size()) return {};
  return first;
}

array validity_of(const array& values, std::optional<std::int64_t> sentinel, const array& valid,
                  const context& ctx) {
  array out = flat_array((values.size() + 7) / 8, "uint8", ctx);
  for_each_element(out.size(),
                   validity_byte{any_numbers(values), static_cast<std::int64_t>(values.size()),
                                 sentinel.has_value(), sentinel.value_or(0), mask_of(valid),
                                 flat<std::uint8_t>(out).data()},
                   ctx);
  return out;
}

}  // namespace binding
