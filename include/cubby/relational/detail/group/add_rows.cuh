// Adds a batch of rows to their groups' records.
//
// It is a vectorised interpreter: each branch is taken once for all of a thread's rows.
#pragma once

#include <cubby/relational/detail/group/aggregation.cuh>

namespace cubby::detail::relational {

template <sharing Sharing, class Records, class Index, u32 N, class Rows>
class row_adder {
 public:
  CUBBY_HD row_adder(const aggregation& values, const Index (&targets)[N], const Rows& rows,
                     bool is_clustered)
      : values_(values), targets_(targets), rows_(rows), is_clustered_(is_clustered) {}

  CUBBY_HD void run(const Records& records, u32 chosen) {
    valid_ = chosen;
    u32 loaded = accumulator::no_column;
    CUBBY_DETAIL_NO_UNROLL
    for (u32 k = 0; k < values_.accumulator_count; ++k) {
      const accumulator& step = values_.accumulators[k];
      if (step.column != loaded) {
        loaded = step.column;
        valid_ = chosen & values_.columns[loaded].load(rows_, bits_);
      }
      add(step, records.from(step.offset));
    }
  }

 private:
  CUBBY_HD void add(const accumulator& step, const Records& states) const {
    if (step.op == operation::add32) {
      for_most_items<N>(valid_, [&](u32 i) { at(states, i).combine(0, 1U, sum{}); });
    } else if (step.op == operation::add64) {
      add_integers(step, states);
    } else if (step.op == operation::max32) {
      u32 ranks[N];
      find_ranks(step, ranks);
      combine_all(states, ranks, maximum{});
    } else if (step.op == operation::add_reals) {
      double reals[N];
      find_reals(step, reals);
      combine_all(states, reals, sum{});
    } else {
      add_wide(step, states);
    }
  }

  [[nodiscard]] CUBBY_HD auto at(const Records& states, u32 i, bool is_clustered = false) const {
    return state_at<Sharing>(states, targets_[i], is_clustered);
  }

  template <class T, class Op>
  CUBBY_HD void combine_all(const Records& states, const T (&operands)[N], const Op& op) const {
    const auto merge = [&](bool is_clustered) {
      return [&, is_clustered](u32 i) { at(states, i, is_clustered).combine(0, operands[i], op); };
    };
    if (Sharing == sharing::block && is_clustered_) return for_each_item<N>(valid_, merge(true));
    sizeof(T) == 4 ? for_most_items<N>(valid_, merge(false))
                   : for_each_item<N>(valid_, merge(false));
  }

  CUBBY_HD void add_integers(const accumulator& step, const Records& states) const {
    // A count is a digit with no bits of the column's, and the lowest one set.
    const bool counts = step.from == operand::one;
    const u32 mask = counts ? 0 : max_value<u32> >> (32 - values_.digit_bits);
    const auto sign =
        static_cast<u32>(step.from == operand::top_digit ? format(step).sign() >> step.shift : 0);
    const u32 flipped = counts ? 1 : sign;
    const auto digit = [&](u32 i) {
      return u64{(static_cast<u32>(bits_[i] >> step.shift) & mask) ^ flipped} - sign;
    };
#ifdef __CUDA_ARCH__
    // Shared memory adds 32 bits at a time, and few rows change the upper half.
    if constexpr (Sharing == sharing::block) {
      const auto half = [&](u32 i) { return &at(states, i).template at<u32>(0).word; };
      u32 uppers[N] = {};
      for_most_items<N>(valid_, [&](u32 i) {
        uppers[i] = (digit(i) + atomicAdd(half(i), static_cast<u32>(digit(i)))) >> 32;
      });
      u32 any = 0;
      for_each_item<N>([&](u32 i) { any |= uppers[i]; });
      if (any == 0) return;
      return for_most_items<N>(valid_, [&](u32 i) { atomicAdd(half(i) + 1, uppers[i]); });
    }
#endif
    for_most_items<N>(valid_, [&](u32 i) { at(states, i).combine(0, digit(i), sum{}); });
  }

  CUBBY_HD void add_wide(const accumulator& step, const Records& states) const {
    u64 operands[N];
    if (step.op == operation::real_moments) {
      find_reals(step, operands);
    } else {
      find_ranks(step, operands);
    }
    if (step.op == operation::max64) {
      for_each_item<N>(valid_, [&](u32 i) { at(states, i).combine(0, operands[i], maximum{}); });
    } else if (step.op == operation::argmax) {
      for_each_item<N>(valid_, [&](u32 i) {
        if (argmax_accumulator::may_win(at(states, i), operands[i]))
          argmax_accumulator::merge(at(states, i),
                                    {operands[i], values_.table_rows - row_number(i)});
      });
    } else {
      const moments_accumulator variance{{step.op == operation::integer_moments}};
      for_each_item<N>(valid_, [&](u32 i) {
        variance.merge(at(states, i, is_clustered_), {operands[i], 1, 0, 0});
      });
    }
  }

  [[nodiscard]] CUBBY_HD const number_format& format(const accumulator& step) const {
    return values_.columns[step.column].format;
  }

  [[nodiscard]] CUBBY_HD u64 row_number(u32 i) const {
    const u32* numbers = values_.row_numbers;
    return values_.first_row + (numbers == nullptr ? rows_[i] : load_word<u32>(numbers, rows_[i]));
  }

  /// `T` is `double`, or holds its bits.
  template <class T>
  CUBBY_HD void find_reals(const accumulator& step, T (&out)[N]) const {
    const auto widen = [&](const number_format& type) {
      for_each_item<N>([&](u32 i) { out[i] = copy_bits<T>(type.widened(bits_[i])); });
    };
    // The usual formats are constants, which leaves one instruction for each row.
    const u32 bytes = format(step).bytes;
    bytes == 8   ? widen({0, data_type::float64, number_kind::real, 8, 52})
    : bytes == 4 ? widen({0, data_type::float32, number_kind::real, 4, 23})
                 : widen(format(step));
  }

  template <class T>
  CUBBY_HD void find_ranks(const accumulator& step, T (&out)[N]) const {
    const auto set = [&](const auto& of) { for_each_item<N>([&](u32 i) { out[i] = of(i); }); };
    if (step.from >= operand::row) {
      if (values_.row_numbers == nullptr) {
        const auto own = static_cast<T>(rows_[0]);
        set([&](u32 i) { return own + rows_.offset(i) - rows_.offset(0); });
      } else {
        rows_.load(values_.row_numbers, out);
      }
      const auto first = static_cast<T>(values_.first_row);
      if (step.from == operand::row) return set([&](u32 i) { return first + 1 + out[i]; });
      return set([&](u32 i) { return static_cast<T>(values_.table_rows - first) - out[i]; });
    }
    const number_format& type = format(step);
    const auto all = static_cast<T>(type.all_bits());
    const auto sign = static_cast<T>(type.sign());
    const T flip = step.from == operand::rank_down ? all : 0;
    if (!type.is_real()) return set([&](u32 i) { return static_cast<T>(bits_[i]) ^ sign ^ flip; });
    // The two zeros tie for a row, but not for a value.
    const T first_negative = sign + (step.op == operation::argmax ? 1 : 0);
    set([&](u32 i) {
      const auto bits = static_cast<T>(bits_[i]);
      const T rank = bits >= first_negative ? bits ^ all : bits | sign;
      return (bits & (sign - 1)) > static_cast<T>(type.largest) ? all : rank ^ flip;
    });
  }

  const aggregation& values_;
  const Index (&targets_)[N];
  const Rows& rows_;
  bool is_clustered_;
  u64 bits_[N] = {};
  u32 valid_ = 0;
};

/// Adds each chosen row to its record in `targets`.
template <sharing Sharing, class Records, class Index, u32 N, class Rows>
CUBBY_HD void add_rows(const aggregation& values, const Records& records, const Index (&targets)[N],
                       const Rows& rows, u32 chosen, bool is_clustered = false) {
  row_adder<Sharing, Records, Index, N, Rows>(values, targets, rows, is_clustered)
      .run(records, chosen);
}

}  // namespace cubby::detail::relational
