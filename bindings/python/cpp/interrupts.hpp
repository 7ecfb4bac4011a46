// Lets Ctrl-C end the library's loops on the CPU, which run without the GIL.
#pragma once

#include <chrono>

#include <nanobind/nanobind.h>
#include <unistd.h>

#include <cubby/core/loop.cuh>

namespace binding {

/// While it lives, this thread's loops run Python's signal handlers, and end if one raises.
class signal_check_scope {
 public:
  signal_check_scope() { next_check = clock::now() + interval; }

 private:
  using clock = std::chrono::steady_clock;
  /// Long, because each check may have to wait for the GIL.
  static constexpr std::chrono::milliseconds interval{50};

  static void check() {
    if (clock::now() < next_check) return;
    // Only the main thread runs handlers, and another must not ask for the GIL during the exit.
    if (gettid() == getpid()) {
      const nanobind::gil_scoped_acquire gil;
      // A handler may make calls of its own, and those must run to their end.
      const cubby::interrupt_scope suspended(nullptr);
      if (PyErr_CheckSignals() != 0) throw nanobind::python_error();
    }
    next_check = clock::now() + interval;
  }

  static inline thread_local clock::time_point next_check;
  cubby::interrupt_scope scope_{check};
};

}  // namespace binding
