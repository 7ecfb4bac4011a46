// Comparisons that say where two values first differ, for use inside CHECK.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstring>
#include <functional>
#include <iomanip>
#include <iterator>
#include <sstream>
#include <string>
#include <tuple>
#include <type_traits>
#include <vector>

namespace test {

/// True if no difference was found. A failed CHECK prints the difference.
class comparison {
 public:
  comparison() = default;
  explicit comparison(std::string difference) : difference_(std::move(difference)) {}

  operator bool() const { return difference_.empty(); }

  /// Names the place of the difference, if there is one.
  [[nodiscard]] comparison in(const std::string& place) const {
    return *this ? comparison() : comparison(place + ": " + difference_);
  }

  /// The earlier of two differences. Both sides are evaluated.
  friend comparison operator&&(const comparison& a, const comparison& b) { return a ? b : a; }

  friend std::ostream& operator<<(std::ostream& out, const comparison& result) {
    return out << (result ? "no difference" : result.difference_);
  }

 private:
  std::string difference_;
};

namespace comparing {

template <class T, class = void>
inline constexpr bool is_printable = false;
template <class T>
inline constexpr bool
    is_printable<T, std::void_t<decltype(std::declval<std::ostream&>() << std::declval<T>())>> =
        true;

template <class T, class = void>
inline constexpr bool is_range = false;
template <class T>
inline constexpr bool is_range<T, std::void_t<typename T::const_iterator>> = !is_printable<T>;

template <class T, class = void>
inline constexpr bool is_tuple = false;
template <class T>
inline constexpr bool is_tuple<T, std::void_t<decltype(std::tuple_size<T>::value)>> = true;

inline std::string bytes_of(const void* value, std::size_t size) {
  std::ostringstream out;
  out << "bytes" << std::hex << std::setfill('0');
  for (std::size_t i = 0; i < size; ++i)
    out << ' ' << std::setw(2) << +static_cast<const unsigned char*>(value)[i];
  return out.str();
}

template <class T>
std::string text_of(const T& value) {
  std::ostringstream out;
  out.precision(std::is_same_v<T, float> ? 9 : 17);  // Enough to tell any two apart.
  if constexpr (std::is_enum_v<T>) {
    out << +static_cast<std::underlying_type_t<T>>(value);
  } else if constexpr (std::is_arithmetic_v<T>) {
    out << +value;
  } else if constexpr (is_printable<T>) {
    out << value;
  } else {
    out << bytes_of(&value, sizeof value);
  }
  return out.str();
}

template <class A, class B, class Agree>
comparison compare(const A& a, const B& b, const Agree& agree);

template <class A, class B, class Agree, std::size_t... I>
comparison compare_members(const A& a, const B& b, const Agree& agree, std::index_sequence<I...>) {
  using std::get;
  return (compare(get<I>(a), get<I>(b), agree).in("member " + std::to_string(I)) && ...);
}

/// Descends through containers and tuples to single values, which `agree` compares.
template <class A, class B, class Agree>
comparison compare(const A& a, const B& b, const Agree& agree) {
  if constexpr (is_range<A>) {
    comparison found;
    auto other = b.begin();
    std::size_t index = 0;
    for (auto one = a.begin(); found && one != a.end() && other != b.end();
         ++one, ++other, ++index) {
      found = compare(*one, *other, agree);
      if (!found) found = found.in("element " + text_of(index) + " of " + text_of(a.size()));
    }
    if (a.size() == b.size()) return found;
    const std::string sizes = "size " + text_of(a.size()) + " != " + text_of(b.size());
    return found ? comparison(sizes) : found.in(sizes);
  } else if constexpr (is_tuple<A>) {
    return compare_members(a, b, agree, std::make_index_sequence<std::tuple_size_v<A>>());
  } else {
    return agree(a, b) ? comparison() : comparison(text_of(a) + " != " + text_of(b));
  }
}

inline bool same_bytes(const void* a, const void* b, std::size_t size) {
  return size == 0 || std::memcmp(a, b, size) == 0;
}

}  // namespace comparing

/// Compares with `==`. Takes single values, and containers and tuples to any depth.
template <class T>
comparison equal(const T& actual, const std::common_type_t<T>& expected) {
  return actual == expected ? comparison() : comparing::compare(actual, expected, std::equal_to());
}

/// Compares bit for bit, so a NaN is the same as itself and the two zeros differ.
template <class T>
comparison same(const std::vector<T>& actual, const std::vector<T>& expected) {
  using comparing::same_bytes;
  if (actual.size() == expected.size() &&
      same_bytes(actual.data(), expected.data(), actual.size() * sizeof(T)))
    return {};
  const comparison found = comparing::compare(
      actual, expected, [](const auto& a, const auto& b) { return same_bytes(&a, &b, sizeof a); });
  return found && comparison("the padding of an element differs");
}

/// Whether the vectors agree to within `tolerance`, absolutely or relatively.
template <class A, class B>
comparison near(const std::vector<A>& actual, const std::vector<B>& expected, double tolerance) {
  return comparing::compare(actual, expected, [&](double x, double y) {
    return std::abs(x - y) <= tolerance * std::max(1.0, std::abs(y));
  });
}

}  // namespace test
