/// What `remap` does with a label that the map lacks.
#pragma once

#include <cubby/core/detail/device/convert.cuh>
#include <cubby/core/error.cuh>

namespace cubby {

/// Thrown by `remap`, before it has written anything. The message names the label.
class missing_label : public invalid_argument {
 public:
  missing_label(const std::string& what, std::size_t index)
      : invalid_argument(what), index_(index) {}

  /// The position of the first such label.
  [[nodiscard]] std::size_t index() const noexcept { return index_; }

 private:
  std::size_t index_;
};

/// The label itself is the result. It is an error if the output type cannot hold it exactly.
struct keep_missing_t {};
inline constexpr keep_missing_t keep_missing{};

/// A missing label is an error.
struct throw_on_missing_t {};
inline constexpr throw_on_missing_t throw_on_missing{};

/// `value` is the result.
template <class T>
struct fill_missing {
  explicit fill_missing(const T& fill) : value(fill) {}
  T value;
};

namespace detail::hashing {

// The policies as kernels see them.

struct keep_rule {
  template <class Out, class Label>
  static constexpr bool accepts_all = always_fits<Out, Label>;

  template <class Out, class Label>
  static CUBBY_HD bool accepts(const Label& label) {
    return fits<Out>(label);
  }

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

struct refuse_rule {
  template <class Out, class Label>
  static constexpr bool accepts_all = false;

  template <class Out, class Label>
  static CUBBY_HD bool accepts(const Label&) {
    return false;
  }
};

struct accept_rule {
  template <class Out, class Label>
  static constexpr bool accepts_all = true;
};

template <class Policy>
using check_rule = std::conditional_t<
    std::is_same_v<Policy, keep_missing_t>, keep_rule,
    std::conditional_t<std::is_same_v<Policy, throw_on_missing_t>, refuse_rule, accept_rule>>;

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

}  // namespace detail::hashing
}  // namespace cubby
