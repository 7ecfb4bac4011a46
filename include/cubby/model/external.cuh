/// Loads models compiled by DiffSL. This header needs neither nvcc nor a CUDA library.
#pragma once

#include <cubby/model/detail/module.cuh>

namespace cubby {

/// A module's functions, bound and checked, with its constants set. Copies share the module, which
/// stays loaded for as long as any copy, instance or batch uses it.
///
/// Binding throws `invalid_argument` for missing symbols, which it lists, and for a module of the
/// other precision or with no states. So it does for `threads` outside 1 to 1,024, or above 1
/// without a threaded build, and for a module that is in use with another `model_index`.
///
/// The symbols that every DiffSL back end produces are required. The reverse and input derivatives,
/// and `barrier_init`, are optional, so ask `has`.
template <class T>
class external_model {
  static_assert(std::is_same_v<T, float> || std::is_same_v<T, double>,
                "cubby: a model computes in float or double");

 public:
  /// The precision.
  using value_type = T;

  /// Every option has a default.
  struct options {
    /// The threads that share each call of a threaded build.
    std::size_t threads = 1;
    /// A module with `barrier_init` is taken for a threaded build, whose calls are serialised. Set
    /// this if that function is only a stub, so that instances and batches can run in parallel.
    bool serial_build = false;
    /// DiffSL's `N`, in the later forms. It is a global of the module, so a module has one value at
    /// a time, and the resets of `solve` do not change it.
    std::uint32_t model_index = 0;
  };

  /// Binds the model that is linked into this program, also from a static library.
  static external_model linked(const options& settings = {}) {
    return {detail::model::linked_symbols<T>(), nullptr, settings};
  }

  /// Loads a shared library, and binds its model.
  ///
  /// To make one, use `pydiffsol` with its LLVM back end. `Ode.__getstate__()` gives JSON whose
  /// `equation` is JSON again. That holds an `object` file, built for the CPU that made it, which
  /// `cc -shared -lm` links. It also holds `rhs_state_deps` and `mass_state_deps`, the lists for a
  /// `model_sparsity`.
  ///
  /// @throws io_error If the library cannot be loaded.
  static external_model from_library(const std::filesystem::path& path,
                                     const options& settings = {}) {
    const detail::model::shared_library library =
        detail::model::open_library("cubby::external_model", path);
    return {detail::model::symbols_in(library), library, settings};
  }

  /// Binds functions by name and address. Ignores null addresses, and names that are not part of
  /// the interface.
  static external_model from_symbols(const symbol_table& symbols, const options& settings = {}) {
    return {symbols, nullptr, settings};
  }

  /// A move copies, so a moved-from object stays usable.
  external_model(const external_model&) = default;
  external_model& operator=(const external_model&) = default;
  ~external_model() = default;

  /// What the module declares, its functions by type and by name, and whether it has one.
  [[nodiscard]] model_dimensions dimensions() const { return memory_->size; }
  [[nodiscard]] const model_functions<T>& functions() const& { return memory_->functions; }
  [[nodiscard]] const symbol_table& symbols() const& { return memory_->symbols; }
  [[nodiscard]] bool has(std::string_view symbol) const { return symbols().count(symbol) != 0; }

  /// A temporary might unload the library that these point into.
  void functions() const&& = delete;
  void symbols() const&& = delete;

  /// The form of the interface, by its full number of symbols: 25, 30 (DiffSL 0.10) or 34 (0.11
  /// on). Binding works it out before any call, since four signatures changed under the same names.
  [[nodiscard]] int form() const { return has("calc_stop_grad") ? 34 : has("reset") ? 30 : 25; }

 private:
  friend struct detail::access;

  external_model(const symbol_table& symbols, const detail::model::shared_library& library,
                 const options& settings)
      : memory_(std::make_shared<detail::model::bound_module<T>>(
            symbols, library, settings.threads, settings.serial_build, settings.model_index)) {}

  std::shared_ptr<const detail::model::bound_module<T>> memory_;
};

}  // namespace cubby
