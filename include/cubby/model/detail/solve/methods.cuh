// The type of each `solve_method`.
#pragma once

#include <cubby/model/detail/solve/explicit_pair.cuh>
#include <cubby/model/detail/solve/rodas.cuh>
#include <cubby/model/detail/solve/tableaux.cuh>

namespace cubby::detail::model {

/// A method that also follows a `solve_schedule`. It is a type of its own, so that a plain solve
/// pays nothing for doses.
template <class Method>
struct scheduled : Method {
  static constexpr bool has_schedule = true;
};

template <solve_method Method>
struct plain_method : type_identity<rodas5p> {};
template <>
struct plain_method<solve_method::dopri5> : type_identity<explicit_pair<dopri5_tableau>> {};
template <>
struct plain_method<solve_method::tsit5> : type_identity<explicit_pair<tsit5_tableau>> {};
template <>
struct plain_method<solve_method::dop853> : type_identity<explicit_pair<dop853_tableau>> {};

template <solve_method Method, bool Scheduled>
using method_of = std::conditional_t<Scheduled, scheduled<typename plain_method<Method>::type>,
                                     typename plain_method<Method>::type>;

#ifndef __CUDACC_RTC__

/// Calls `visit` with an object of the method's type.
template <bool Scheduled, class Visit>
auto with_method(solve_method method, const Visit& visit) {
  switch (method) {
    case solve_method::dopri5:
      return visit(method_of<solve_method::dopri5, Scheduled>{});
    case solve_method::tsit5:
      return visit(method_of<solve_method::tsit5, Scheduled>{});
    case solve_method::dop853:
      return visit(method_of<solve_method::dop853, Scheduled>{});
    default:
      return visit(method_of<solve_method::rodas5p, Scheduled>{});
  }
}

inline method_shape shape_of(solve_method method, bool scheduled) {
  auto shape = with_method<false>(method, [](auto each) { return shape_of<decltype(each)>(); });
  shape.scheduled = scheduled;
  return shape;
}

#endif

}  // namespace cubby::detail::model
