// Lets other Python threads run during a long call.
#pragma once

#include <Python.h>
#include <unistd.h>

namespace binding {

/// During its exit, Python before 3.14 unwinds a daemon thread that asks for the GIL, which aborts
/// the process from a destructor. The thread stops here instead, as it does in later versions.
class released_gil {
 public:
  released_gil() = default;
  released_gil(const released_gil&) = delete;
  released_gil& operator=(const released_gil&) = delete;

  ~released_gil() {
    try {
      PyEval_RestoreThread(state_);
    } catch (...) {
      for (;;) pause();
    }
  }

 private:
  PyThreadState* state_ = PyEval_SaveThread();
};

}  // namespace binding
