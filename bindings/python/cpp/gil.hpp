// Lets other Python threads run during a long call, and holds Python objects meanwhile.
#pragma once

#include <atomic>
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
      pending_decrefs::instance().apply();
    } catch (...) {
      for (;;) pause();
    }
  }

 private:
  PyThreadState* state_ = PyEval_SaveThread();
};

/// Takes the GIL back within a call, and applies the pending decrefs.
class acquired_gil {
 public:
  acquired_gil() {
    try {
      state_ = PyGILState_Ensure();
      pending_decrefs::instance().apply();
    } catch (...) {
      for (;;) pause();
    }
  }
  acquired_gil(const acquired_gil&) = delete;
  acquired_gil& operator=(const acquired_gil&) = delete;
  ~acquired_gil() { PyGILState_Release(state_); }

 private:
  PyGILState_STATE state_{};
};

}  // namespace binding
