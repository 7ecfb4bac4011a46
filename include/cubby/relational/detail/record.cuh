// A tuple that is trivially copyable, so that kernels can take it and move it as bytes.
#pragma once

#include <cubby/core/space.cuh>

namespace cubby::detail {

template <std::size_t I, class T, bool = std::is_empty_v<T>>
struct record_field {
  T value;

  [[nodiscard]] CUBBY_HD const T& get() const { return value; }
  CUBBY_HD void set(const T& next) { value = next; }
  static CUBBY_HD record_field of(const T& first) { return {first}; }
};

/// An empty field takes no room.
template <std::size_t I, class T>
struct record_field<I, T, true> {
  [[nodiscard]] static CUBBY_HD T get() { return {}; }
  static CUBBY_HD void set(const T&) {}
  static CUBBY_HD record_field of(const T&) { return {}; }
};

template <class Indices, class... Fields>
struct record_of;

template <std::size_t... I, class... Fields>
struct record_of<std::index_sequence<I...>, Fields...> : record_field<I, Fields>... {
  static CUBBY_HD record_of of(const Fields&... fields) {
    return {record_field<I, Fields>::of(fields)...};
  }
};

template <class... Fields>
using record = record_of<std::index_sequence_for<Fields...>, Fields...>;

template <std::size_t I, class T, bool IsEmpty>
CUBBY_HD decltype(auto) field_at(const record_field<I, T, IsEmpty>& from) {
  return from.get();
}

template <std::size_t I, class T>
CUBBY_HD T& field_at(record_field<I, T, false>& from) {
  return from.value;
}

template <std::size_t I, class T, bool IsEmpty>
CUBBY_HD void set_field(record_field<I, T, IsEmpty>& into, const non_deduced<T>& value) {
  into.set(value);
}

template <std::size_t I, class T, bool IsEmpty>
T field_type_of(const record_field<I, T, IsEmpty>&);

template <std::size_t I, class... Types>
using type_at = decltype(field_type_of<I>(std::declval<record<Types...>>()));

/// The sum of the first `count` sizes.
template <std::size_t... Sizes>
CUBBY_HD constexpr std::size_t sum_of_first(std::size_t count) {
  std::size_t sum = 0;
  std::size_t index = 0;
  ((sum += index++ < count ? Sizes : 0), ...);
  return sum;
}

}  // namespace cubby::detail
