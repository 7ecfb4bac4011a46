/// What `remap` does with a label that the map lacks.
#pragma once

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

}  // namespace cubby
