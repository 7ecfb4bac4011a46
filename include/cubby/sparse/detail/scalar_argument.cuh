// Interface: the type-erased scalar parameter of an `_async` call.
#pragma once

#include <cubby/core/detail/memory/temporaries.cuh>
#include <cubby/sparse/detail/scalar.cuh>

namespace cubby::detail::sparse {

/// Detects a temporary buffer, as a forwarding reference would, but can also bind to a bit-field.
/// It refers to the argument, so it must not outlive the call.
template <class T, class Space>
class scalar_argument {
 public:
  template <class Given>
  scalar_argument(const Given& given) : given_(&given), convert_(&convert<Given>) {}

  template <class Given, only_if<is_temporary_owner<Given>> = 0>
  // NOLINTNEXTLINE(bugprone-forwarding-reference-overload): it takes only temporary owners.
  scalar_argument(Given&& given) : scalar_argument(std::as_const(given)) {
    keep_ = [](const void* owner, int device, cuda::stream_ref stream) {
      keep_temporaries<Space, Given>(device, stream, *static_cast<const Given*>(owner));
    };
  }

  [[nodiscard]] scalar<T> get(const call<Space>& call, const char* what,
                              std::size_t members) const {
    return convert_(call, what, given_, members);
  }

  /// `keep_temporaries` for this argument.
  void keep(int device, cuda::stream_ref stream) const {
    if (keep_ != nullptr) keep_(given_, device, stream);
  }

 private:
  template <class Given>
  static scalar<T> convert(const call<Space>& call, const char* what, const void* given,
                           std::size_t members) {
    return make_scalar<T>(call, what, *static_cast<const Given*>(given), members);
  }

  const void* given_;
  scalar<T> (*convert_)(const call<Space>&, const char*, const void*, std::size_t);
  void (*keep_)(const void*, int, cuda::stream_ref) = nullptr;
};

template <class T, class Space>
scalar<T> make_scalar(const call<Space>& call, const char* what,
                      const scalar_argument<T, Space>& given, std::size_t members = 1) {
  return given.get(call, what, members);
}

/// The scalar that goes with a matrix or its view.
template <class Matrix>
using scalar_for = scalar_argument<typename remove_cvref_t<Matrix>::value_type,
                                   typename remove_cvref_t<Matrix>::space_type>;

}  // namespace cubby::detail::sparse
