// Finds a module's symbols, and gives each its type.
#pragma once

#include <filesystem>
#include <memory>

#include <dlfcn.h>

#include <cubby/core/error.cuh>
#include <cubby/model/functions.cuh>

// clang-format off

/// What every DiffSL back end produces, except for get_dims.
#define CUBBY_DETAIL_REQUIRED_SYMBOLS(X) \
  X(set_constants) X(set_inputs) X(get_inputs) X(set_u0) X(set_id) X(rhs) X(mass) X(calc_out) \
  X(calc_stop) X(rhs_grad) X(set_u0_grad) X(calc_out_grad) X(set_inputs_grad)

#define CUBBY_DETAIL_OPTIONAL_SYMBOLS(X) \
  X(barrier_init) X(rhs_rgrad) X(rhs_sgrad) X(rhs_srgrad) X(mass_rgrad) X(set_u0_rgrad) \
  X(set_u0_sgrad) X(calc_out_rgrad) X(calc_out_sgrad) X(calc_out_srgrad) X(set_inputs_rgrad)

/// Those of the 30- and 34-symbol forms.
#define CUBBY_DETAIL_LATER_SYMBOLS(X) \
  X(reset) X(reset_grad) X(reset_rgrad) X(reset_sgrad) X(reset_srgrad) \
  X(calc_stop_grad) X(calc_stop_rgrad) X(calc_stop_sgrad) X(calc_stop_srgrad)

#define CUBBY_DETAIL_OTHER_SYMBOLS(X) \
  CUBBY_DETAIL_REQUIRED_SYMBOLS(X) CUBBY_DETAIL_OPTIONAL_SYMBOLS(X) CUBBY_DETAIL_LATER_SYMBOLS(X)

#define CUBBY_DETAIL_NAME(name) #name,

// clang-format on

namespace cubby::detail::model {

inline constexpr const char* all_symbols[] = {
    CUBBY_DETAIL_OTHER_SYMBOLS(CUBBY_DETAIL_NAME) "get_dims"};
inline constexpr const char* required_symbols[] = {
    CUBBY_DETAIL_REQUIRED_SYMBOLS(CUBBY_DETAIL_NAME) "get_dims"};
inline constexpr const char* later_symbols[] = {CUBBY_DETAIL_LATER_SYMBOLS(CUBBY_DETAIL_NAME)};

/// Declared by assembler name, so that these short names stay free in the user's program.
namespace linked {
/// The one strong reference makes the linker take the model out of a static library.
void get_dims() __asm__("get_dims");
#define CUBBY_DETAIL_DECLARE(name) __attribute__((weak)) void name() __asm__(#name);
CUBBY_DETAIL_OTHER_SYMBOLS(CUBBY_DETAIL_DECLARE)
#undef CUBBY_DETAIL_DECLARE
}  // namespace linked

/// A template, so that only a program that calls it has to link a model.
template <class>
symbol_table linked_symbols() {
#define CUBBY_DETAIL_ENTRY(name) {#name, reinterpret_cast<void*>(&linked::name)},
  return {CUBBY_DETAIL_ENTRY(get_dims) CUBBY_DETAIL_OTHER_SYMBOLS(CUBBY_DETAIL_ENTRY)};
#undef CUBBY_DETAIL_ENTRY
}

using shared_library = std::shared_ptr<void>;

inline shared_library open_library(const char* caller, const std::filesystem::path& path) {
  // dlopen does not look in the working directory for a name without a slash.
  std::error_code unknown;
  const auto file = std::filesystem::exists(path, unknown) ? "." / path : path;
  void* handle = path.empty() ? nullptr : dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) {
    throw io_error(message(caller, ": cannot load '", path.string(),
                           "': ", path.empty() ? "the path is empty" : dlerror()));
  }
  return {handle, dlclose};
}

inline symbol_table symbols_in(const shared_library& library) {
  symbol_table found;
  for (const char* name : all_symbols) found[name] = dlsym(library.get(), name);
  return found;
}

/// The model's own symbols among `given`. Throws if a required one is not there.
inline symbol_table checked_symbols(const symbol_table& given) {
  symbol_table kept;
  for (const char* name : all_symbols) {
    const auto entry = given.find(name);
    if (entry != given.end() && entry->second != nullptr) kept.insert(*entry);
  }
  std::string missing;
  const auto require = [&](const char* name) {
    if (kept.count(name) == 0) missing += message(missing.empty() ? "" : ", ", name);
  };
  for (const char* name : required_symbols) require(name);
  // Only `reset` tells which signatures a module has, so a later form cannot do without it.
  std::size_t later = 0;
  for (const char* name : later_symbols) later += kept.count(name);
  if (later != 0) require("reset");
  if (missing.empty()) return kept;
  throw invalid_argument(message("cubby::external_model: required symbols are missing: ", missing));
}

template <class T>
model_functions<T> typed_functions(const symbol_table& symbols) {
  model_functions<T> functions{};
  const auto bind = [&](const char* name, auto*& function) {
    const auto entry = symbols.find(name);
    if (entry == symbols.end()) return;
    function = reinterpret_cast<std::remove_reference_t<decltype(function)>>(entry->second);
  };
#define CUBBY_DETAIL_BIND(name) bind(#name, functions.name);
  CUBBY_DETAIL_BIND(get_dims)
  CUBBY_DETAIL_OTHER_SYMBOLS(CUBBY_DETAIL_BIND)
#undef CUBBY_DETAIL_BIND
  if (functions.reset == nullptr) return functions;

  const auto rebind = [&](const char* name, auto*& early, auto*& later) {
    early = nullptr;
    bind(name, later);
  };
  rebind("get_dims", functions.get_dims, functions.get_dims_with_reset);
  rebind("set_inputs", functions.set_inputs, functions.set_inputs_indexed);
  rebind("set_inputs_grad", functions.set_inputs_grad, functions.set_inputs_grad_indexed);
  rebind("set_inputs_rgrad", functions.set_inputs_rgrad, functions.set_inputs_rgrad_indexed);
  return functions;
}

}  // namespace cubby::detail::model

#undef CUBBY_DETAIL_REQUIRED_SYMBOLS
#undef CUBBY_DETAIL_OPTIONAL_SYMBOLS
#undef CUBBY_DETAIL_LATER_SYMBOLS
#undef CUBBY_DETAIL_OTHER_SYMBOLS
#undef CUBBY_DETAIL_NAME
