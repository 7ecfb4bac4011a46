// Finds a model's inputs and states by name, and writes one input of every member.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include <cubby/core/buffer.cuh>
#include <cubby/core/detail/runtime/launch.cuh>

namespace cubby::detail::model {

template <class Range>
inline constexpr bool is_span = false;
template <class T, class Space>
inline constexpr bool is_span<span<T, Space>> = true;

/// The indices that have `name`. Throws if there is none.
template <std::size_t Count>
std::vector<u32> places_of(const named_call& call, const char* what,
                           const char* const (&names)[Count], std::string_view name) {
  std::vector<u32> places;
  std::string known;
  for (u32 i = 0; i < Count; ++i) {
    if (*names[i] == 0) continue;
    if (names[i] == name) places.push_back(i);
    if (i == 0 || std::string_view(names[i]) != names[i - 1]) known.append(" ").append(names[i]);
  }
  if (places.empty()) {
    call.fail("the model has no ", what, " '", name, "'; it has", known.empty() ? " none" : known);
  }
  return places;
}

/// Only a `std::vector` tells `solve` to use the host space.
template <class T, class Space>
auto allocate_inputs([[maybe_unused]] const call<Space>& call, std::size_t length) {
  if constexpr (is_device<Space>) {
    return allocate<T>(call, length, nullptr);
  } else {
    return std::vector<T>(length);
  }
}

/// With no `values`, every member gets `value`.
template <class T>
struct write_input_op {
  T* inputs;
  std::size_t input_stride;
  const T* values;
  std::size_t value_stride;
  T value;

  CUBBY_HD void operator()(std::size_t member) const {
    inputs[member * input_stride] = values == nullptr ? value : values[member * value_stride];
  }
};

}  // namespace cubby::detail::model
