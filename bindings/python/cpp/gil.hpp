// Lets other Python threads run during a long call, and holds Python objects meanwhile.
#pragma once

#include <atomic>
#include <exception>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include <nanobind/nanobind.h>
#include <unistd.h>

namespace binding {

/// References that were dropped without the GIL. To wait for it there could deadlock, since a
/// thread that has it may be joining the one that drops them.
class pending_decrefs {
 public:
  /// Never destroyed, since a daemon thread may be in a call while the process exits.
  static pending_decrefs& instance() {
    static auto* const pending = new pending_decrefs;
    return *pending;
  }

  void add(PyObject* object) {
    const std::lock_guard lock(mutex_);
    objects_.push_back(object);
    has_objects_ = true;
  }

  /// Needs the GIL.
  void apply() {
    if (!has_objects_) return;
    for (PyObject* object : take()) Py_DECREF(object);
  }

 private:
  std::vector<PyObject*> take() {
    const std::lock_guard lock(mutex_);
    has_objects_ = false;
    return std::exchange(objects_, {});
  }

  std::atomic<bool> has_objects_{false};
  std::mutex mutex_;
  std::vector<PyObject*> objects_;
};

inline bool has_gil() {
#ifdef Py_LIMITED_API
  return PyThreadState_GetDict() != nullptr;  // Only since 3.12 is that state the thread's own.
#else
  return PyGILState_Check() != 0;
#endif
}

/// A reference that may be dropped without the GIL. The decref is then deferred to the end of a
/// call.
inline std::shared_ptr<void> hold(nanobind::object object) {
  return {object.release().ptr(), [](PyObject* held) {
            if (!nanobind::is_alive()) return;
            if (!has_gil()) return pending_decrefs::instance().add(held);
            Py_DECREF(held);
          }};
}

/// During its exit, Python before 3.14 ends a daemon thread that asks for the GIL by unwinding it,
/// which crashes in a destructor or in nanobind. Called in a catch block, this stops the thread
/// instead, as later versions do. That unwinding is no C++ exception.
inline void hang_if_thread_is_exiting() {
  while (!std::current_exception()) pause();
}

/// Every call into Python goes through here, since any bytecode may ask for the GIL.
template <class... Args>
nanobind::object call_python(nanobind::handle function, Args&&... args) try {
  return function(std::forward<Args>(args)...);
} catch (...) {
  hang_if_thread_is_exiting();
  throw;
}

/// Takes the GIL, and applies the pending decrefs. Unlike `PyGILState_Ensure`, it is safe after the
/// interpreter has gone.
inline void restore_thread(PyThreadState* state) noexcept try {
  PyEval_RestoreThread(state);
  pending_decrefs::instance().apply();
} catch (...) {
  hang_if_thread_is_exiting();
  std::terminate();
}

/// Null unless this thread has released the GIL for a call.
inline thread_local PyThreadState* released_state = nullptr;

class released_gil {
 public:
  released_gil() = default;
  released_gil(const released_gil&) = delete;
  released_gil& operator=(const released_gil&) = delete;
  ~released_gil() { restore_thread(std::exchange(released_state, outer_)); }

 private:
  PyThreadState* outer_ = std::exchange(released_state, PyEval_SaveThread());
};

/// Takes the GIL back within a call. It needs a `released_state`.
class acquired_gil {
 public:
  acquired_gil() { restore_thread(std::exchange(released_state, nullptr)); }
  acquired_gil(const acquired_gil&) = delete;
  acquired_gil& operator=(const acquired_gil&) = delete;
  ~acquired_gil() { released_state = PyEval_SaveThread(); }
};

}  // namespace binding
