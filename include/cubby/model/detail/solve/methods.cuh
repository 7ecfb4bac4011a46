// The type of each `solve_method`.
#pragma once

#include <cubby/model/detail/solve/explicit_pair.cuh>
#include <cubby/model/detail/solve/rodas.cuh>
#include <cubby/model/detail/solve/tableaux.cuh>

namespace cubby::detail::model {

/// A method that may also follow a `solve_schedule`, or carry sensitivities. It is a type of its
/// own, so that a plain solve pays nothing for either.
template <class Method, bool Scheduled, bool Sensitivities>
struct extended : Method {
  static constexpr bool has_schedule = Scheduled;
  static constexpr bool has_sensitivities = Sensitivities;
};

template <solve_method Method>
struct plain_method : type_identity<rodas5p> {};
template <>
struct plain_method<solve_method::dopri5> : type_identity<explicit_pair<dopri5_tableau>> {};
template <>
struct plain_method<solve_method::tsit5> : type_identity<explicit_pair<tsit5_tableau>> {};
template <>
struct plain_method<solve_method::dop853> : type_identity<explicit_pair<dop853_tableau>> {};

template <solve_method Method, bool Scheduled, bool Sensitivities>
using method_of = extended<typename plain_method<Method>::type, Scheduled, Sensitivities>;

#ifndef __CUDACC_RTC__

/// Calls `visit` with an object of the method's type.
template <bool Scheduled, bool Sensitivities, class Visit>
auto with_method(solve_method method, const Visit& visit) {
  switch (method) {
    case solve_method::dopri5:
      return visit(method_of<solve_method::dopri5, Scheduled, Sensitivities>{});
    case solve_method::tsit5:
      return visit(method_of<solve_method::tsit5, Scheduled, Sensitivities>{});
    case solve_method::dop853:
      return visit(method_of<solve_method::dop853, Scheduled, Sensitivities>{});
    default:
      return visit(method_of<solve_method::rodas5p, Scheduled, Sensitivities>{});
  }
}

template <class T>
method_shape shape_of(solve_method method, const solve_job<T>& job) {
  auto shape =
      with_method<false, false>(method, [](auto each) { return shape_of<decltype(each)>(); });
  shape.scheduled = job.doses != nullptr;
  shape.sensitivities = job.chosen_inputs != nullptr;
  return shape;
}

#endif

}  // namespace cubby::detail::model
