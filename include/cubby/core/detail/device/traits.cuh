// Type traits, and the way in to private state.
#pragma once

#include <cubby/core/detail/device/config.cuh>

namespace cubby::detail {

template <class...>
inline constexpr bool always_false = false;

template <class T>
struct type_identity {
  using type = T;
};

/// Not the standard's, which is a built-in from g++ 13 on. nvcc would copy that into the signature
/// of a user's kernel whose extended lambda captures the type, where g++ refuses it.
template <class T>
struct remove_cv : type_identity<T> {};
template <class T>
struct remove_cv<const T> : type_identity<T> {};
template <class T>
struct remove_cv<volatile T> : type_identity<T> {};
template <class T>
struct remove_cv<const volatile T> : type_identity<T> {};

template <class T>
using remove_cv_t = typename remove_cv<T>::type;
template <class T>
using remove_cvref_t = remove_cv_t<std::remove_reference_t<T>>;

/// Keeps a parameter out of template argument deduction.
template <class T>
using non_deduced = typename type_identity<T>::type;

/// The smallest unsigned integer of at least `Bytes` bytes, up to 8.
template <std::size_t Bytes>
using uint_of = std::conditional_t<
    Bytes <= 1, u8, std::conditional_t<Bytes <= 2, u16, std::conditional_t<Bytes <= 4, u32, u64>>>;

template <class Void, template <class...> class Expression, class... Args>
struct detector : std::false_type {};
template <template <class...> class Expression, class... Args>
struct detector<std::void_t<Expression<Args...>>, Expression, Args...> : std::true_type {};

/// Whether `Expression<Args...>` is well formed.
template <template <class...> class Expression, class... Args>
inline constexpr bool detected = detector<void, Expression, Args...>::value;

template <bool>
struct condition {};
template <>
struct condition<true> {
  using type = int;
};

/// Not `enable_if`, after which nvcc 13.0 can fail to compile a user's own `std::array{1, 2}`.
template <bool Holds>
using only_if = typename condition<Holds>::type;

/// The friend through which cubby's algorithms reach a container's storage.
struct access {
  /// A container's private state, which each container calls `memory_`.
  template <class Container>
  static CUBBY_HD auto& memory(Container& container) {
    return container.memory_;
  }

#ifndef __CUDACC_RTC__
  template <class T, class... Args>
  static T make(Args&&... args) {
    return T(std::forward<Args>(args)...);
  }

  /// Calls `visit` with each buffer that an owner has.
  template <class Owner, class Visit>
  static auto for_each_buffer(const Owner& owner, const Visit& visit)
      -> decltype(owner.for_each_buffer(visit)) {
    owner.for_each_buffer(visit);
  }
#endif
};

}  // namespace cubby::detail
