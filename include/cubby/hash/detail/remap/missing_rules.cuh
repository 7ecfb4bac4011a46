// `remap`'s policies for missing labels, as kernels see them.
#pragma once

#include <cubby/core/detail/device/convert.cuh>
#include <cubby/hash/missing.cuh>

namespace cubby::detail::hashing {

/// Whether `Policy` can refuse a label, and so needs a checking pass before anything is written.
template <class Policy, class Out, class Label>
inline constexpr bool can_refuse =
    std::is_same_v<Policy, throw_on_missing_t> ||
    (std::is_same_v<Policy, keep_missing_t> && !always_fits<Out, Label>);

/// For such a policy: whether it accepts this label being missing.
template <class Policy, class Out, class Label>
CUBBY_HD bool may_be_missing([[maybe_unused]] const Label& label) {
  if constexpr (std::is_same_v<Policy, keep_missing_t>) {
    return fits<Out>(label);
  } else {
    return false;
  }
}

struct keep_rule {
  template <class Out, class Label>
  static CUBBY_HD Out result(const Label& label) {
    return static_cast<Out>(label);
  }
};

/// Also serves `throw_on_missing`, whose check leaves no label to fill.
template <class T>
struct fill_rule {
  uninitialized<T> value;

  template <class Out, class Label>
  [[nodiscard]] CUBBY_HD Out result(const Label&) const {
    return value.get();
  }
};

template <class Out>
keep_rule write_rule(keep_missing_t) {
  return {};
}

template <class Out>
fill_rule<Out> write_rule(throw_on_missing_t) {
  return {};
}

template <class Out, class T>
fill_rule<Out> write_rule(const fill_missing<T>& policy) {
  // Rounding 0.1 to a float is what its author means. Wrapping -1 to an unsigned type may not be.
  if constexpr (std::is_integral_v<Out> && std::is_arithmetic_v<T>) {
    if (!fits<Out>(policy.value)) {
      throw invalid_argument(
          message("cubby::remap: the fill value ", policy.value, " does not fit the output type"));
    }
  }
  return {copy_bits<uninitialized<Out>>(static_cast<Out>(policy.value))};
}

}  // namespace cubby::detail::hashing
