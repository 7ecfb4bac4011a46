// Which library's allocator a thread's large blocks of GPU memory come from.
#pragma once

#include <nanobind/nanobind.h>

#include "core.hpp"

namespace binding {

/// The context of this thread's latest call, without its `stream_owner`.
inline thread_local context current_context;

/// `library` is the module `torch` or `cupy`, which the caller keeps alive.
void prefer_allocator_of(nanobind::handle library);

/// A call policy that tells the allocators the context of a call, which is its last argument.
struct record_context {
  static void precall(PyObject** arguments, std::size_t count, nanobind::detail::cleanup_list*);
  static void postcall(PyObject**, std::size_t, nanobind::handle) {}
};

}  // namespace binding
