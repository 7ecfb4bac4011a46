// What a merge computes for each entry of its result. A merge whose values `intersect` leaves out
// the entries that only one side has.
#pragma once

#include <cubby/sparse/detail/scalar.cuh>

namespace cubby::detail::sparse {

template <class T>
struct scaled_values {
  using result = number_of<T>;
  static constexpr bool intersect = false;

  scalar<T> alpha;
  scalar<T> beta;
  const T* a;
  const T* b;

  /// Reads the scalars, and makes `a_first` and `b_first` entry 0.
  [[nodiscard]] CUBBY_HD scaled_values from(i64 a_first, i64 b_first,
                                            std::size_t member = 0) const {
    return {{alpha.get(member), nullptr, 0},
            {beta.get(member), nullptr, 0},
            opaque(a + a_first),
            opaque(b + b_first)};
  }

  template <class I>
  CUBBY_HD result operator()(bool from_a, I a_entry, bool from_b, I b_entry) const {
    return scaled_sum(alpha.value, from_a, from_a ? to_number(a[a_entry]) : result{}, beta.value,
                      from_b, from_b ? to_number(b[b_entry]) : result{});
  }

  static CUBBY_HD T finish(const result& number) { return from_number<T>(number); }
};

/// An absent side is a zero.
template <class T, class Space, class Op, bool Intersect>
struct combined_values {
  using result = number_of<T>;
  static constexpr bool intersect = Intersect;

  Op op;
  const T* a;
  const T* b;

  [[nodiscard]] CUBBY_HD combined_values from(i64 a_first, i64 b_first) const {
    return {op, opaque(a + a_first), opaque(b + b_first)};
  }

  template <class I>
  CUBBY_HD result operator()(bool from_a, I a_entry, bool from_b, I b_entry) const {
    if (!from_a && !from_b) return {};
    const T left = finish(from_a ? to_number(a[a_entry]) : result{});
    const T right = finish(from_b ? to_number(b[b_entry]) : result{});
    return to_number(static_cast<T>(invoke_in(Space{}, op, left, right)));
  }

  static CUBBY_HD T finish(const result& number) { return from_number<T>(number); }
};

struct multiply {
  template <class T>
  CUBBY_HD T operator()(const T& a, const T& b) const {
    return from_number<T>(times(to_number(a), to_number(b)));
  }
};

/// For a plan: which operands each entry comes from.
struct source_flags {
  using result = u8;
  static constexpr bool intersect = false;
  static constexpr u8 in_a = 1;
  static constexpr u8 in_b = 2;
  static constexpr const u8* a = nullptr;
  static constexpr const u8* b = nullptr;

  [[nodiscard]] CUBBY_HD source_flags from(i64, i64) const { return *this; }

  template <class I>
  CUBBY_HD result operator()(bool from_a, I, bool from_b, I) const {
    return (from_a ? in_a : 0) | (from_b ? in_b : 0);
  }

  static CUBBY_HD u8 finish(u8 flags) { return flags; }
};

}  // namespace cubby::detail::sparse
