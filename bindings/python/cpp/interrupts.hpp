// Lets Ctrl-C end the library's loops on the CPU, which run without the GIL.
#pragma once

#include <chrono>

#include <nanobind/nanobind.h>
#include <unistd.h>

#include <cubby/core/loop.cuh>

#include "allocators.hpp"

namespace binding {

/// While it lives, this thread's loops run Python's signal handlers, and end if one raises.
class signal_check_scope {
 public:
  signal_check_scope() { next_check = clock::now() + interval; }
  signal_check_scope(const signal_check_scope&) = delete;
  signal_check_scope& operator=(const signal_check_scope&) = delete;
  ~signal_check_scope() { is_open = was_open_; }

  /// False within a handler too.
  static inline thread_local bool is_open = false;

  static void check() {
    if (clock::now() < next_check) return;
    // Only the main thread runs handlers, and another must not ask for the GIL during the exit.
    if (gettid() == getpid()) {
      const nanobind::gil_scoped_acquire gil;
      // A handler may make calls of its own, and those must run to their end.
      const cubby::interrupt_scope suspended(nullptr);
      const context interrupted = current_context;
      is_open = false;
      const bool raised = PyErr_CheckSignals() != 0;
      is_open = true;
      current_context = interrupted;
      if (raised) throw nanobind::python_error();
    }
    next_check = clock::now() + interval;
  }

 private:
  using clock = std::chrono::steady_clock;
  /// Long, because each check may have to wait for the GIL.
  static constexpr std::chrono::milliseconds interval{50};

  static inline thread_local clock::time_point next_check;
  bool was_open_ = std::exchange(is_open, true);
  cubby::interrupt_scope scope_{check};
};

/// A multiple of 8, so that validity masks are cut between bytes. Only tests change it.
inline std::size_t slice_keys = std::size_t{1} << 23;

/// Of each argument of a call with `total` keys, the part for `count` of them from `first` on.
struct slice {
  std::size_t first, count, total;

  static array cut(const array& all, std::size_t from, std::size_t size) {
    void* data = static_cast<std::byte*>(all.data) + from * dtypes().at(all.dtype).bytes;
    return {data, all.dtype, {static_cast<std::int64_t>(size)}, {1}, all.device, all.writable, {}};
  }

  template <class T>
  T operator()(const T& all) const {
    if constexpr (std::is_same_v<T, array>) {
      if (!all.shape.empty())
        return cut(all, all.size() / total * first, all.size() / total * count);
    } else if constexpr (std::is_same_v<T, std::optional<array>>) {
      if (all) return (*this)(*all);
    } else if constexpr (std::is_same_v<T, key_column>) {
      const array valid = all.valid.size() ? cut(all.valid, first / 8, (count + 7) / 8) : all.valid;
      if (all.offsets) return {all.data, cut(*all.offsets, first, count + 1), valid};
      return {cut(all.data, first, count), {}, valid};
    }
    return all;
  }
};

/// Runs a container's method on the CPU in slices, and adds up their counts. Signals are checked
/// only between them, since a handler may need the container's lock, and a rehash cannot stop.
/// The argument at `Keys` has an item for each key. With `OnCpu`, the CPU works for any device.
template <auto Method, std::size_t Keys, bool OnCpu, class R, class Self, class... Args>
R in_slices(Self& self, Args... args) {
  const cubby::interrupt_scope suspended(nullptr);
  const std::size_t total = std::get<Keys>(std::tie(args...)).size();
  const bool on_cpu = OnCpu || std::get<const context&>(std::tie(args...)).device == host;
  if (!signal_check_scope::is_open || !on_cpu || total <= slice_keys)
    return (self.*Method)(args...);
  std::conditional_t<std::is_void_v<R>, int, R> sum{};
  for (std::size_t first = 0; first < total; first += slice_keys) {
    if (first != 0) signal_check_scope::check();
    const slice part{first, std::min(slice_keys, total - first), total};
    if constexpr (std::is_void_v<R>) {
      (self.*Method)(part(args)...);
    } else if constexpr (std::is_integral_v<R>) {
      sum += (self.*Method)(part(args)...);
    } else {
      for (const auto& [name, count] : (self.*Method)(part(args)...)) sum[name] += count;
    }
  }
  return static_cast<R>(sum);
}

template <class R, class Self, class... Args>
auto as_function(R (Self::*)(Args...)) -> R (*)(Self&, Args...);
template <class R, class Self, class... Args>
auto as_function(R (Self::*)(Args...) const) -> R (*)(Self&, Args...);

template <auto Method, std::size_t Keys = 0, bool OnCpu = false>
inline constexpr decltype(as_function(Method)) sliced = in_slices<Method, Keys, OnCpu>;

}  // namespace binding
