// The policies that compute the value of each merged entry. One with `intersect` set drops the
// entries that only one operand has.
#pragma once

#include <cubby/sparse/detail/scalar.cuh>

namespace cubby::detail::sparse {

/// alpha a + beta b.
template <class T>
struct scaled_values {
  using result = compute_type<T>;
  static constexpr bool intersect = false;

  scalar<T> alpha;
  scalar<T> beta;
  const T* a;
  const T* b;

  /// A copy with the scalars loaded, and the arrays advanced to `a_first` and `b_first`.
  [[nodiscard]] CUBBY_HD scaled_values from(i64 a_first, i64 b_first,
                                            std::size_t member = 0) const {
    return {{alpha.get(member), nullptr, 0},
            {beta.get(member), nullptr, 0},
            opaque(a + a_first),
            opaque(b + b_first)};
  }

  template <class I>
  CUBBY_HD result operator()(bool from_a, I a_entry, bool from_b, I b_entry) const {
    return scaled_sum(alpha.value, from_a, from_a ? to_compute(a[a_entry]) : result{}, beta.value,
                      from_b, from_b ? to_compute(b[b_entry]) : result{});
  }

  static CUBBY_HD T finish(const result& number) { return from_compute<T>(number); }
};

/// Applies `op`, with a zero for an absent operand.
template <class T, class Space, class Op, bool Intersect>
struct combined_values {
  using result = compute_type<T>;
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
    const T left = finish(from_a ? to_compute(a[a_entry]) : result{});
    const T right = finish(from_b ? to_compute(b[b_entry]) : result{});
    return to_compute(static_cast<T>(invoke_in(Space{}, op, left, right)));
  }

  static CUBBY_HD T finish(const result& number) { return from_compute<T>(number); }
};

struct multiply {
  template <class T>
  CUBBY_HD T operator()(const T& a, const T& b) const {
    return from_compute<T>(times(to_compute(a), to_compute(b)));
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
