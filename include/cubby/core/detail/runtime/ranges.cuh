// What cubby can learn about a range from its type.
#pragma once

#include <iterator>
#include <memory>

#include <cubby/core/detail/device/convert.cuh>
#include <cubby/core/iterator_range.cuh>
#include <cubby/core/span.cuh>

namespace cubby::detail {

template <class R>
using data_result = decltype(std::data(std::declval<R&>()));
template <class R>
using size_result = decltype(std::size(std::declval<R&>()));
template <class R>
using declared_space = typename R::space_type;
template <class R>
using declared_allocator = typename R::allocator_type;

template <class R>
inline constexpr bool is_contiguous = detected<data_result, R> && detected<size_result, R>;

template <class R>
inline constexpr bool is_iterator_range = false;
template <class Iterator>
inline constexpr bool is_iterator_range<iterator_range<Iterator>> = true;

template <class R>
inline constexpr bool is_range = is_contiguous<R> || is_iterator_range<remove_cvref_t<R>>;

template <class R>
struct require_contiguous : std::true_type {
  static_assert(is_contiguous<R>,
                "cubby: expected a contiguous range, such as a buffer, a span or a vector");
};

/// The address of a contiguous range, unwrapping Thrust's pointers.
template <class R>
auto* address_of(R& range) {
  static_assert(require_contiguous<remove_cv_t<R>>());
  if constexpr (!is_contiguous<R>) {
    return static_cast<std::byte*>(nullptr);
  } else if constexpr (std::is_pointer_v<data_result<R>>) {
    return std::data(range);
  } else {
    return std::data(range).get();
  }
}

template <class R>
using element_of = std::remove_pointer_t<decltype(address_of(std::declval<R&>()))>;
template <class R>
using value_of = remove_cv_t<element_of<R>>;

template <class R>
constexpr bool find_is_flag_range() {
  if constexpr (is_contiguous<R>) {
    return std::is_integral_v<element_of<R>> && sizeof(element_of<R>) == 1;
  } else {
    return false;
  }
}

/// A range of `bool`, or of bytes, since `std::vector<bool>` is not an array.
template <class R>
inline constexpr bool is_flag_range = find_is_flag_range<std::remove_reference_t<R>>();

template <class R>
using if_range = only_if<is_range<std::remove_reference_t<R>>>;

/// Tells a range of flags from a value `V`, which might be an array of bytes.
template <class R, class V>
using if_flags = only_if<is_flag_range<R> && !std::is_same_v<remove_cvref_t<R>, V>>;

/// Constrains a constructor's stream. A plain `stream_ref` parameter also matches a braced number,
/// through its deleted constructor, which would make braced arguments to other overloads ambiguous.
template <class Stream>
using if_stream = only_if<std::is_convertible_v<Stream, cuda::stream_ref>>;

struct unknown_space {};

template <class R>
constexpr auto find_space() {
  if constexpr (detected<declared_space, R>) {
    return typename R::space_type{};
  } else if constexpr (!is_contiguous<R>) {
    return unknown_space{};
  } else if constexpr (!std::is_pointer_v<data_result<R>>) {
    return device_space{};  // Thrust's device and universal vectors.
  } else if constexpr (detected<declared_allocator, R>) {
    constexpr bool ordinary = std::is_same_v<declared_allocator<R>, std::allocator<value_of<R>>>;
    return std::conditional_t<ordinary, host_space, unknown_space>{};
  } else {
    // An array holds its elements itself, while a span could point anywhere.
    constexpr bool is_array = std::is_array_v<R> || std::is_aggregate_v<R>;
    return std::conditional_t<is_array, host_space, unknown_space>{};
  }
}

template <class R>
using space_of = decltype(find_space<remove_cvref_t<R>>());

/// Rejects a temporary that would free its memory while an `_async` call still reads it. Views do
/// not own, and `keep_temporaries` sees to cubby's own.
template <class R>
constexpr void refuse_dangling() {
  using plain = remove_cvref_t<R>;
  static_assert(std::is_lvalue_reference_v<R> || std::is_trivially_destructible_v<plain> ||
                    is_iterator_range<plain> || detected<declared_space, plain>,
                "cubby: a temporary container would be freed before this _async call has run");
}

/// Whether two contiguous ranges have a byte in common.
template <class A, class B>
bool overlap(const A& a, const B& b) {
  const auto a_begin = reinterpret_cast<std::uintptr_t>(address_of(a));
  const auto b_begin = reinterpret_cast<std::uintptr_t>(address_of(b));
  return std::size(a) != 0 && std::size(b) != 0 &&
         a_begin < b_begin + std::size(b) * sizeof *address_of(b) &&
         b_begin < a_begin + std::size(a) * sizeof *address_of(a);
}

/// Lets code that both spaces share read an iterator that works only on the host.
template <class Iterator>
struct host_input {
  Iterator first;

  CUBBY_DETAIL_ALLOW_HOST_CALLEE
  CUBBY_HD decltype(auto) operator[](std::ptrdiff_t index) const { return first[index]; }
};

/// Reads element `index` of an input, whether that is a pointer or a user's iterator.
template <class T, class Iterator>
CUBBY_HD T read_as(const Iterator& input, std::size_t index) {
  return static_cast<T>(input[static_cast<std::ptrdiff_t>(index)]);
}

template <class Iterator>
using declared_value = typename std::iterator_traits<Iterator>::value_type;

/// What an input holds. Indexing one of Thrust's iterators may give a proxy for that.
template <class Iterator, bool = detected<declared_value, Iterator>>
struct input_value {
  using type = remove_cvref_t<decltype(std::declval<const Iterator&>()[0])>;
};
template <class Iterator>
struct input_value<Iterator, true> {
  using type = remove_cvref_t<declared_value<Iterator>>;
};
template <class Iterator>
struct input_value<host_input<Iterator>, false> : input_value<Iterator> {};

/// Whether `read_as<T>` might change one of an input's numbers.
template <class T, class Iterator, class From = typename input_value<Iterator>::type>
inline constexpr bool may_narrow =
    std::is_arithmetic_v<T> && std::is_arithmetic_v<From> && !always_fits<T, From>;

template <class T, class Iterator>
CUBBY_HD bool reads_exactly([[maybe_unused]] const Iterator& input,
                            [[maybe_unused]] std::size_t index) {
  if constexpr (may_narrow<T, Iterator>) {
    return fits<T>(read_as<typename input_value<Iterator>::type>(input, index));
  } else {
    return true;
  }
}

}  // namespace cubby::detail
