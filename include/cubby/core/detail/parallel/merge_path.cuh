// Cuts the merge of two sorted sequences at any position, without merging them.
#pragma once

#include <cubby/core/detail/device/math.cuh>

namespace cubby::detail {

/// How many of the merge's first `position` items come from A. `a_first(i, j)` tells whether A's
/// item i comes before B's item j.
template <int Ways = 2, class I, class AFirst>
CUBBY_HD I merge_path(I position, non_deduced<I> a_length, non_deduced<I> b_length,
                      const AFirst& a_first) {
  return partition_point<Ways>(position - min(position, b_length), min(position, a_length),
                               [&](I i) { return a_first(i, position - 1 - i); });
}

}  // namespace cubby::detail
