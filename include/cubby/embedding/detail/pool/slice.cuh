// The bags of one slice of a batch's keys. The one bag that crosses a slice's end carries its sums
// on to the next.
#pragma once

#include <cmath>

#include <cubby/core/detail/device/floats.cuh>
#include <cubby/embedding/detail/pool/checked_bags.cuh>

namespace cubby::detail::embedding {

/// The running total of one column of a bag.
struct column_total {
  float value;
  float weight;
  u32 keys;
};

template <class Key, class T>
struct pooled_slice {
  bag_view<Key> bags;
  /// Of the keys from `first` up to `last`. Null if only the bags' sizes are wanted.
  const T* rows;
  u64 first;
  u64 last;
  u32 width;
  /// The first bag that ends in this slice, and in the next. Null if there is one slice.
  const u64* first_bags;
  const column_total* carried_in;
  column_total* carried_out;
  /// Rows, or else one float for each bag: what `mean` divides by.
  byte_rows out;

  [[nodiscard]] CUBBY_HD u64 first_bag() const { return first_bags == nullptr ? 0 : first_bags[0]; }
  [[nodiscard]] CUBBY_HD u64 end_of_bags() const {
    return first_bags == nullptr ? bags.count : min(first_bags[1] + 1, bags.count);
  }
  [[nodiscard]] CUBBY_HD u64 begin_in(u64 bag) const { return clamp(bags.start(bag), first, last); }
  [[nodiscard]] CUBBY_HD u64 end_in(u64 bag) const {
    return clamp(bags.end(bag), begin_in(bag), last);
  }

  [[nodiscard]] CUBBY_HD float identity() const {
    return bags.mode == pooling_mode::max ? -INFINITY : 0;
  }

  [[nodiscard]] CUBBY_HD column_total initial_total(u64 bag, u32 column) const {
    return bags.start(bag) < first && bags.end(bag) > first ? carried_in[column]
                                                            : column_total{identity(), 0, 0};
  }

  [[nodiscard]] CUBBY_HD float term(u64 key, u32 column, float weight) const {
    return rows == nullptr
               ? 0
               : rounded_product(weight, static_cast<float>(rows[(key - first) * width + column]));
  }

  static CUBBY_HD float max_or_nan(float so_far, float term) {
    return term > so_far || is_nan(term) ? term : so_far;
  }

  CUBBY_HD void carry_or_store(u64 bag, u32 column, const column_total& total) const {
    if (bags.end(bag) > last) {
      carried_out[column] = total;
      return;
    }
    const float divisor = bags.weights == nullptr ? static_cast<float>(total.keys) : total.weight;
    if (rows == nullptr) {
      *at_offset<float>(out.data, bag * out.stride) = divisor;
      return;
    }
    const bool is_empty = bags.mode != pooling_mode::sum && divisor == 0;
    at_offset<T>(out.data, bag * out.stride)[column] =
        static_cast<T>(is_empty                          ? 0
                       : bags.mode == pooling_mode::mean ? total.value / divisor
                                                         : total.value);
  }
};

}  // namespace cubby::detail::embedding
