// Which library's allocator a thread's large blocks of GPU memory come from.
#pragma once

#include <nanobind/nanobind.h>

namespace binding {

/// `library` is the module `torch` or `cupy`, which the caller keeps alive.
void prefer_allocator_of(nanobind::handle library);

}  // namespace binding
