// LU factorisation with threshold pivoting of one small dense matrix, by a team.
#pragma once

#ifndef __CUDACC_RTC__
#include <math.h>
#endif

#include <cubby/model/detail/solve/team.cuh>

namespace cubby::detail::model {

/// Matrices are column-major with an odd leading dimension, so that a warp can read a row without
/// bank conflicts.
CUBBY_HD constexpr u32 matrix_length(u32 n) { return n * (n | 1); }

template <class T>
struct dense_matrix {
  T* items;
  u32 n;

  [[nodiscard]] CUBBY_HD T* column(u32 j) const { return items + j * (n | 1); }
  CUBBY_HD T& operator()(u32 i, u32 j) const { return column(j)[i]; }
};

/// Factors a matrix in place. A singular one gives solutions that are not finite.
template <class T, class Team>
class dense_lu {
 public:
  /// Unless `factor` finds otherwise, `solve` takes it that rows were swapped.
  CUBBY_HD dense_lu(dense_matrix<T> matrix, u32* pivots) : a_(matrix), pivots_(pivots) {}

  CUBBY_DETAIL_INLINE CUBBY_HD void factor() {
    pivoted_ = false;
    const u32 n = a_.n;
    Team::loop(0, n, [&](u32 k) {
      const u32 pivot = find_pivot(k);
      Team::each(0, 1, [&](u32) { pivots_[k] = pivot; });
      if (pivot != k) {
        pivoted_ = true;
        Team::each(0, n, [&](u32 j) { swap_rows(a_.column(j), k, pivot); });
      }
      // The diagonal keeps its inverse, so that solving needs no division.
      const T inverse = 1 / a_(k, k);
      Team::each(k, n, [&](u32 i) { a_(i, k) = i == k ? inverse : a_(i, k) * inverse; });
      Team::each(k + 1, n, [&](u32 j) {
        const T upper = a_(k, j);
        if (!Team::unrolls && upper == 0) return;  // Common in a banded matrix.
        Team::loop(k + 1, n, [&](u32 i) { a_(i, j) -= a_(i, k) * upper; });
      });
    });
  }

  /// Replaces b by the x of A x = b.
  CUBBY_DETAIL_INLINE CUBBY_HD void solve(T* b) const {
    const u32 n = a_.n;
    if (pivoted_) {
      Team::each(0, 1, [&](u32) { Team::loop(0, n, [&](u32 k) { swap_rows(b, k, pivots_[k]); }); });
    }
    Team::loop(0, n, [&](u32 k) {
      const T x = b[k];
      Team::each(k + 1, n, [&](u32 i) { b[i] -= a_(i, k) * x; });
    });
    Team::loop(0, n, [&](u32 done) {
      const u32 k = n - 1 - done;
      const T x = b[k] * a_(k, k);
      Team::each(done, n, [&](u32 from_end) {
        const u32 i = n - 1 - from_end;
        b[i] = i == k ? x : b[i] - a_(i, k) * x;
      });
    });
  }

 private:
  /// Row swaps are costly in registers, so the diagonal stays unless another entry is ten times
  /// larger.
  [[nodiscard]] CUBBY_DETAIL_INLINE CUBBY_HD u32 find_pivot(u32 k) const {
    u32 pivot = k;
    T largest = 10 * fabs(a_(k, k));
    Team::loop(k + 1, a_.n, [&](u32 i) {
      const bool larger = fabs(a_(i, k)) > largest;
      largest = larger ? fabs(a_(i, k)) : largest;
      pivot = larger ? i : pivot;
    });
    return pivot;
  }

  CUBBY_DETAIL_INLINE CUBBY_HD void swap_rows(T* x, u32 k, u32 pivot) const {
    // Registers cannot be indexed by `pivot`, so an unrolled loop tests every later row.
    Team::loop(Team::unrolls ? k + 1 : pivot, Team::unrolls ? a_.n : pivot + 1, [&](u32 i) {
      const T upper = x[k];
      const T lower = x[i];
      x[k] = i == pivot ? lower : upper;
      x[i] = i == pivot ? upper : lower;
    });
  }

  dense_matrix<T> a_;
  u32* pivots_;
  bool pivoted_ = true;
};

}  // namespace cubby::detail::model
