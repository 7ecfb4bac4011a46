// A tuple that is trivially copyable, so that kernels can take it and move it as bytes.
#pragma once

#include <cubby/core/space.cuh>

namespace cubby::detail::relational {

template <std::size_t I, class T, bool = std::is_empty_v<T>>
struct tuple_field {
  T value;

  [[nodiscard]] CUBBY_HD const T& get() const { return value; }
  static CUBBY_HD tuple_field of(const T& first) { return {first}; }
};

/// An empty field takes no room.
template <std::size_t I, class T>
struct tuple_field<I, T, true> {
  [[nodiscard]] static CUBBY_HD T get() { return {}; }
  static CUBBY_HD tuple_field of(const T&) { return {}; }
};

template <class Indices, class... Fields>
struct trivial_tuple_of;

template <std::size_t... I, class... Fields>
struct trivial_tuple_of<std::index_sequence<I...>, Fields...> : tuple_field<I, Fields>... {
  static CUBBY_HD trivial_tuple_of of(const Fields&... fields) {
    return {tuple_field<I, Fields>::of(fields)...};
  }
};

template <class... Fields>
using trivial_tuple = trivial_tuple_of<std::index_sequence_for<Fields...>, Fields...>;

template <std::size_t I, class T, bool IsEmpty>
CUBBY_HD decltype(auto) field_at(const tuple_field<I, T, IsEmpty>& from) {
  return from.get();
}

template <std::size_t I, class T>
CUBBY_HD T& field_at(tuple_field<I, T, false>& from) {
  return from.value;
}

template <std::size_t I, class T, bool IsEmpty>
T field_type_of(const tuple_field<I, T, IsEmpty>&);

template <std::size_t I, class... Types>
using type_at = decltype(field_type_of<I>(std::declval<trivial_tuple<Types...>>()));

/// The sum of the first `count` sizes.
template <std::size_t... Sizes>
CUBBY_HD constexpr std::size_t sum_of_first(std::size_t count) {
  std::size_t sum = 0;
  std::size_t index = 0;
  ((sum += index++ < count ? Sizes : 0), ...);
  return sum;
}

}  // namespace cubby::detail::relational
