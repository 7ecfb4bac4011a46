// Passes a Python function to a call that has released the GIL. It stands in for
// nanobind/stl/function.h, whose wrapper crashes a daemon thread during Python's exit.
#pragma once

#include <functional>

#include "gil.hpp"

namespace nanobind::detail {

/// The function is borrowed, so only the calling thread may use it, and only during the call.
template <class... Args>
struct type_caster<std::function<void(Args...)>> {
  NB_TYPE_CASTER(std::function<void(Args...)>, const_name("collections.abc.Callable[[") +
                                                   concat(make_caster<Args>::Name...) +
                                                   const_name("], None]"))

  bool from_python(handle function, std::uint32_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    if (PyCallable_Check(function.ptr()) == 0) return function.is_none();
    value = [function](Args... args) {
      const binding::acquired_gil gil;
      binding::call_python(function, std::move(args)...);
    };
    return true;
  }
};

}  // namespace nanobind::detail
