// LU factorisation of one sparse matrix by one thread, with its pivots in a fixed order.
#pragma once

#ifndef __CUDACC_RTC__
#include <math.h>
#endif

#include <cubby/model/detail/solve/pattern.cuh>

namespace cubby::detail::model {

/// What a factorisation must keep to. Both compare with what elimination subtracts from a diagonal
/// entry, and so do not depend on the units of the states or of the equations.
template <class T>
struct pivot_limits {
  /// That may be so many times the entry itself. More means that an earlier pivot was small.
  T growth;
  /// The pivot must be more than this share of it. With 0, only a zero before the last row fails.
  T cancellation;
};

/// `a` has the entries of `Pattern`. The diagonal keeps its inverse, so that solving needs no
/// division.
template <class T, class Pattern, class Vector>
class sparse_lu {
 public:
  /// Factors `a` in place, a row at a time in `row`. Returns whether it kept to the limits, or was
  /// not finite to begin with, which no pivoting would mend.
  template <class Work>
  static CUBBY_DETAIL_INLINE CUBBY_HD bool factor(Vector a, Work row, pivot_limits<T> limits) {
    bool is_stable = true;
    T zero_if_finite = 0;
    Pattern::each_row(factor_row<Work>{a, row, limits, is_stable, zero_if_finite});
    return is_stable || zero_if_finite != 0;
  }

  /// Solves L y = b.
  static CUBBY_DETAIL_INLINE CUBBY_HD void substitute_forwards(Vector a, Vector b, Vector y) {
    Pattern::each_row(forward_row{a, b, y});
  }

  /// Solves U x = y, and overwrites y.
  static CUBBY_DETAIL_INLINE CUBBY_HD void substitute_backwards(Vector a, Vector y, Vector x) {
    Pattern::template each_row</*Backwards=*/true>(backward_row{a, y, x});
  }

 private:
  /// Subtracts a multiple of row k from row `i`, and adds to `subtracted` what its diagonal loses.
  template <class Work>
  struct eliminate {
    Vector a;
    Work row;
    u32 i;
    T& subtracted;

    template <class Row>
    CUBBY_DETAIL_INLINE CUBBY_HD void operator()(u32 lower, Row k) const {
      const T multiplier = row[k] * a[Pattern::diagonal(k)];
      a[lower] = multiplier;
      Pattern::each(Pattern::first_upper(k), Pattern::end(k), [&](u32 upper, u32 j) {
        if (j == i) subtracted += fabs(multiplier) * fabs(a[upper]);
        row[j] -= multiplier * a[upper];
      });
    }
  };

  template <class Work>
  struct factor_row {
    Vector a;
    Work row;
    pivot_limits<T> limits;
    bool& is_stable;
    T& zero_if_finite;

    template <class Row>
    CUBBY_DETAIL_INLINE CUBBY_HD void operator()(Row i) const {
      Pattern::each(Pattern::first(i), Pattern::end(i), [&](u32 e, u32 j) {
        row[j] = a[e];
        zero_if_finite += 0 * row[j];
      });
      const T allowed = limits.growth * fabs(row[i]);
      T subtracted = -T{0};
      Pattern::each(Pattern::first(i), Pattern::diagonal(i),
                    eliminate<Work>{a, row, i, subtracted});
      const bool may_vanish = i + 1 == Pattern::size && limits.cancellation == 0;
      const bool vanishes = fabs(row[i]) <= limits.cancellation * subtracted;
      is_stable = is_stable && subtracted <= allowed && (may_vanish || !vanishes);
      a[Pattern::diagonal(i)] = 1 / row[i];
      Pattern::each(Pattern::first_upper(i), Pattern::end(i), [&](u32 e, u32 j) { a[e] = row[j]; });
    }
  };

  struct forward_row {
    Vector a, b, y;

    template <class Row>
    CUBBY_DETAIL_INLINE CUBBY_HD void operator()(Row i) const {
      T sum = b[Pattern::equation(i)];
      Pattern::each(Pattern::first(i), Pattern::diagonal(i),
                    [&](u32 e, u32 j) { sum -= a[e] * y[j]; });
      y[i] = sum;
    }
  };

  struct backward_row {
    Vector a, y, x;

    template <class Row>
    CUBBY_DETAIL_INLINE CUBBY_HD void operator()(Row i) const {
      T sum = y[i];
      Pattern::each(Pattern::first_upper(i), Pattern::end(i),
                    [&](u32 e, u32 j) { sum -= a[e] * y[j]; });
      sum *= a[Pattern::diagonal(i)];
      y[i] = sum;
      x[Pattern::state(i)] = sum;
    }
  };
};

}  // namespace cubby::detail::model
