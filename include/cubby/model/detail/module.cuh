// A loaded DiffSL module, and the rules for calling into it.
#pragma once

#include <algorithm>
#include <tuple>

#include <cubby/core/buffer.cuh>
#include <cubby/core/detail/runtime/executor.cuh>
#include <cubby/model/detail/symbols.cuh>
#include <cubby/model/detail/traits.cuh>

namespace cubby {
template <class T>
class external_model;
}

namespace cubby::detail::model {

/// Guards a module's global variables, which every binding of it shares.
struct module_globals {
  shared_library library;
  /// A threaded build has one global barrier, so its calls are serialised.
  std::mutex call_mutex;
  std::once_flag constants;
  u32 model_index = 0;

  static std::shared_ptr<module_globals> of(const symbol_table& symbols, shared_library library,
                                            u32 model_index) {
    static std::mutex mutex;
    static auto* const known = new std::map<std::pair<void*, void*>, std::weak_ptr<module_globals>>;
    const std::lock_guard lock(mutex);
    auto& entry = (*known)[{symbols.at("rhs"), symbols.at("set_constants")}];
    auto globals = entry.lock();
    if (!globals) {
      entry = globals = std::make_shared<module_globals>();
      globals->model_index = model_index;
    }
    if (globals->model_index != model_index) {
      throw invalid_argument(
          message("cubby::external_model: the module is in use with model_index ",
                  globals->model_index, ", and has only one at a time"));
    }
    if (!globals->library) globals->library = std::move(library);
    return globals;
  }
};

template <class T>
class bound_module {
 public:
  bound_module(const symbol_table& given, shared_library library, std::size_t threads,
               bool serial_build, u32 model_index)
      : symbols(checked_symbols(given)),
        functions(typed_functions<T>(symbols)),
        threaded_(functions.barrier_init != nullptr && !serial_build),
        globals_(module_globals::of(symbols, std::move(library), model_index)),
        workers_(threads, own_threads_) {
    if (threads == 0 || threads > 1024) fail("threads must be from 1 to 1024, not ", threads);
    if (threads > 1 && !threaded_) fail("only a threaded build can share a call among threads");
    size = read_dimensions();
    if (size.states == 0) fail("the model has no states");
    std::call_once(globals_->constants,
                   [&] { call("set_constants", functions.set_constants, 0, 1); });
    check_precision();
  }

  /// Calls a function whose last two arguments are `thread_id` and `thread_dim`, and sets those.
  template <class... Parameters>
  void call(const char* name, void (*function)(Parameters...),
            non_deduced<Parameters>... arguments) const {
    if (function == nullptr) fail("the model has no ", name, ", which this call needs");
    if (!threaded_) return function(arguments...);
    const std::lock_guard lock(globals_->call_mutex);
    // The threads meet at barriers, so with one fewer the call would never end.
    if (workers_.start() != workers_.threads())
      fail("could not start ", workers_.threads(), " threads");
    functions.barrier_init();
    workers_.parallel_for(workers_.threads(), 1, [&](std::size_t thread, std::size_t) {
      std::tuple<Parameters...> per_thread(arguments...);
      std::get<sizeof...(Parameters) - 2>(per_thread) = static_cast<u32>(thread);
      std::get<sizeof...(Parameters) - 1>(per_thread) = static_cast<u32>(workers_.threads());
      std::apply(function, per_thread);
    });
  }

  void set_inputs(const T* inputs, T* data) const {
    functions.set_inputs != nullptr
        ? functions.set_inputs(inputs, data)
        : functions.set_inputs_indexed(inputs, data, globals_->model_index);
  }

  /// Calls `direct`. If the module lacks it, the forward derivative does the same work with du = 0.
  void input_derivative(const char* name, typename model_functions<T>::input_function* direct,
                        typename model_functions<T>::forward_function* forward, T t, const T* u,
                        const T* data, T* ddata, const T* result, T* dresult, u32 /*thread_id*/,
                        u32 /*thread_dim*/) const {
    if (direct != nullptr || forward == nullptr) {
      return call(name, direct, t, u, data, ddata, result, dresult, 0, 1);
    }
    std::vector<T> start(size.states);
    std::vector<T> du(size.states);
    call("set_u0_grad", functions.set_u0_grad, start.data(), du.data(), data, ddata, 0, 1);
    std::fill(du.begin(), du.end(), T{0});
    call(name, forward, t, u, du.data(), data, ddata, result, dresult, 0, 1);
  }

  const symbol_table symbols;
  const model_functions<T> functions;
  model_dimensions size;

 private:
  template <class... Parts>
  [[noreturn]] static void fail(const Parts&... parts) {
    throw invalid_argument(message("cubby::external_model: ", parts...));
  }

  [[nodiscard]] model_dimensions read_dimensions() const {
    u32 n[7] = {};
    functions.get_dims != nullptr
        ? functions.get_dims(n, n + 1, n + 2, n + 3, n + 4, n + 5)
        : functions.get_dims_with_reset(n, n + 1, n + 2, n + 3, n + 4, n + 5, n + 6);
    return make_dimensions(n[0], n[1], n[2], n[3], n[4], n[5], n[6]);
  }

  /// A module does not declare its precision, and the wrong one would overrun every array. So have
  /// it write to an array of doubles, and see how many bytes it changes.
  void check_precision() const {
    constexpr u32 canary = 0xa5c3e187;
    const std::size_t count = size.inputs != 0 ? size.inputs : size.states;
    std::vector<double> data(std::size_t{size.data} + 1);
    std::vector<double> result(count, copy_bits<double>(u64{canary} << 32 | canary));
    T* written = reinterpret_cast<T*>(result.data());
    if (size.inputs != 0) {
      functions.get_inputs(written, reinterpret_cast<const T*>(data.data()));
    } else {
      call("set_u0", functions.set_u0, written, reinterpret_cast<T*>(data.data()), 0, 1);
    }
    std::vector<u32> words(2 * count);
    std::memcpy(words.data(), result.data(), count * sizeof(double));
    const auto untouched = [&](std::size_t first) {
      const u32* half = words.data() + first;
      return static_cast<std::size_t>(std::count(half, half + count, canary));
    };
    const bool doubles = untouched(count) != count;
    const bool floats = !doubles && untouched(0) == 0;
    if (sizeof(T) == 4 && doubles) fail("the module is for double, not float");
    if (sizeof(T) == 8 && floats) fail("the module is for float, not double");
  }

  bool threaded_;
  std::shared_ptr<module_globals> globals_;
  /// A call needs all its threads at once, which the shared pool cannot promise.
  mutable thread_pool own_threads_;
  executor workers_;
};

/// Gives a module the member functions of a C++ model, so that the same call sequences serve both.
/// They are only ever called on the host.
template <class T>
struct module_adapter {
  using value_type = T;

  const bound_module<T>* bound;

#define CUBBY_DETAIL_FORWARD(name)                                                 \
  template <class... Arguments>                                                    \
  CUBBY_HD void name([[maybe_unused]] Arguments... arguments) const {              \
    CUBBY_DETAIL_ON_HOST(bound->call(#name, bound->functions.name, arguments...);) \
  }

#define CUBBY_DETAIL_FORWARD_ALL(name)                                                          \
  CUBBY_DETAIL_FORWARD(name)                                                                    \
  CUBBY_DETAIL_FORWARD(name##_grad)                                                             \
  CUBBY_DETAIL_FORWARD(name##_rgrad)                                                            \
  CUBBY_DETAIL_FORWARD(name##_srgrad)                                                           \
  template <class... Arguments>                                                                 \
  CUBBY_HD void name##_sgrad([[maybe_unused]] Arguments... arguments) const {                   \
    CUBBY_DETAIL_ON_HOST(bound->input_derivative(#name "_sgrad", bound->functions.name##_sgrad, \
                                                 bound->functions.name##_grad, arguments...);)  \
  }

  CUBBY_DETAIL_FORWARD_ALL(rhs)
  CUBBY_DETAIL_FORWARD_ALL(calc_out)
  CUBBY_DETAIL_FORWARD_ALL(calc_stop)
  CUBBY_DETAIL_FORWARD_ALL(reset)
  CUBBY_DETAIL_FORWARD(mass)
  CUBBY_DETAIL_FORWARD(mass_rgrad)
  CUBBY_DETAIL_FORWARD(set_u0)
  CUBBY_DETAIL_FORWARD(set_u0_rgrad)

  template <class... Arguments>
  CUBBY_HD void set_u0_sgrad([[maybe_unused]] Arguments... arguments) const {
    CUBBY_DETAIL_ON_HOST(const model_functions<T>& all = bound->functions; bound->call(
        "set_u0_sgrad", all.set_u0_sgrad != nullptr ? all.set_u0_sgrad : all.set_u0_grad,
        arguments...);)
  }

  CUBBY_HD void set_inputs([[maybe_unused]] const T* inputs, [[maybe_unused]] T* data) const {
    CUBBY_DETAIL_ON_HOST(bound->set_inputs(inputs, data);)
  }

  CUBBY_HD void get_inputs([[maybe_unused]] T* inputs, [[maybe_unused]] const T* data) const {
    CUBBY_DETAIL_ON_HOST(bound->functions.get_inputs(inputs, data);)
  }

#undef CUBBY_DETAIL_FORWARD_ALL
#undef CUBBY_DETAIL_FORWARD
};

template <class T>
CUBBY_HD model_dimensions dimensions_of(const module_adapter<T>& calls) {
  return calls.bound->size;
}

template <class Model>
inline constexpr bool is_external = false;
template <class T>
inline constexpr bool is_external<external_model<T>> = true;

/// The object whose members are called: a C++ model itself, or an adapter for an external one.
template <class Model>
auto adapt(const Model& model) {
  if constexpr (is_external<Model>) {
    return module_adapter<typename Model::value_type>{access::memory(model).get()};
  } else {
    return model;
  }
}

}  // namespace cubby::detail::model
