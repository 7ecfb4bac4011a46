// Interface: a scalar argument, which is given by value or read from memory when the work runs.
#pragma once

#include <cubby/core/detail/device/convert.cuh>
#include <cubby/core/detail/runtime/call.cuh>
#include <cubby/sparse/detail/arithmetic.cuh>

namespace cubby::detail::sparse {

/// If `address` is not null, the value is read from there.
template <class T>
struct scalar {
  compute_type<T> value;
  const T* address;
  std::size_t stride;  // 1 if each member of a batch has its own.

  [[nodiscard]] CUBBY_HD compute_type<T> get(std::size_t member = 0) const {
    return address == nullptr ? value : to_compute(address[member * stride]);
  }
};

template <class T, class Given>
compute_type<T> convert_scalar(const named_call& call, const char* what, const Given& given) {
  if constexpr (is_complex<Given>) {
    static_assert(is_complex<T>, "cubby: a real matrix cannot take a complex scalar");
    return {static_cast<real_of<T>>(to_compute(given).re),
            static_cast<real_of<T>>(to_compute(given).im)};
  } else if constexpr (is_half<Given>) {
    return convert_scalar<T>(call, what, to_compute(given));
  } else if constexpr (std::is_integral_v<T>) {
    // A negative factor is meaningful for unsigned values too: the result wraps.
    if (!fits<i64>(given) && !fits<u64>(given)) {
      call.fail(what, " is ", given, ", but an integer matrix needs a whole number");
    }
    return static_cast<compute_type<T>>(fits<i64>(given) ? static_cast<u64>(static_cast<i64>(given))
                                                         : static_cast<u64>(given));
  } else if constexpr (is_complex<T>) {
    return {static_cast<real_of<T>>(given), 0};
  } else {
    return static_cast<real_of<T>>(given);
  }
}

/// `given` is a number, a pointer to one `T`, or a range of one `T` or of one for each member.
template <class T, class Space, class Given>
scalar<T> make_scalar(const call<Space>& call, const char* what, const Given& given,
                      std::size_t members = 1) {
  if constexpr (std::is_pointer_v<Given>) {
    return make_scalar<T>(call, what, span<const T, Space>(given, 1));
  } else if constexpr (is_contiguous<const Given>) {
    const bool shared = std::size(given) == 1;
    return {{}, input_of<T>(call, what, given, shared ? 1 : members), shared ? 0U : 1U};
  } else {
    return {convert_scalar<T>(call, what, given), nullptr, 0};
  }
}

}  // namespace cubby::detail::sparse
