// Reduces each group's rows in a fixed tree, so that the result is the same in each run and space.
//
// A group's rows are cut into chunks of `fold_length`, each of which is folded from left to right.
// The chunks' results are then folded in the same way, level by level.
//
// A `Reducer` has a `state` whose zero bytes stand for no rows. It has `lift(row)`, `merged(a, b)`
// and `store(group, state)`.
#pragma once

#include <cubby/relational/detail/group/finish.cuh>
#include <cubby/relational/detail/index/row_lists.cuh>

namespace cubby::detail::relational {

/// Each chunk has a thread, and a slot in `partial` for its result.
template <class Reducer, class Row>
struct group_chunks {
  using state = typename Reducer::state;
  Reducer reducer;
  row_lists_view<Row> lists;
  std::size_t groups;
  state* partial;

  /// Leaves a gap of at most one slot after each group, which saves a scan.
  [[nodiscard]] CUBBY_HD std::size_t first_chunk(std::size_t group) const {
    return static_cast<std::size_t>(lists.starts[group]) / fold_length + group;
  }

  struct chunk {
    const Row* rows;  // Of the whole group.
    std::size_t row_count;
    std::size_t index;
  };

  [[nodiscard]] CUBBY_HD chunk at(std::size_t slot) const {
    const std::size_t group =
        partition_point(std::size_t{1}, groups,
                        [&](std::size_t next) { return first_chunk(next) <= slot; }) -
        1;
    return {lists.rows + lists.starts[group],
            static_cast<std::size_t>(lists.starts[group + 1] - lists.starts[group]),
            slot - first_chunk(group)};
  }
};

template <class Chunks>
struct fold_rows : Chunks {
  CUBBY_HD void operator()(std::size_t slot) const {
    const auto own = this->at(slot);
    typename Chunks::state total{};
    for (std::size_t i = own.index * fold_length;
         i < min((own.index + 1) * fold_length, own.row_count); ++i) {
      total = this->reducer.merged(total, this->reducer.lift(own.rows[i]));
    }
    this->partial[slot] = total;
  }
};

/// Folds the results that lie `step` chunks apart into the first of them.
template <class Chunks>
struct fold_partials : Chunks {
  std::size_t step;

  CUBBY_HD void operator()(std::size_t slot) const {
    const auto own = this->at(slot);
    if (own.index % (step * fold_length) != 0) return;
    for (std::size_t i = step;
         i < step * fold_length && (own.index + i) * fold_length < own.row_count; i += step) {
      this->partial[slot] = this->reducer.merged(this->partial[slot], this->partial[slot + i]);
    }
  }
};

template <class Chunks>
struct store_folded : Chunks {
  CUBBY_HD void operator()(std::size_t group) const {
    this->reducer.store(group, this->partial[this->first_chunk(group)]);
  }
};

template <class Row, class Space>
class group_folder {
 public:
  group_folder(const call<Space>& call, const buffer<Row, Space>& row_groups, std::size_t groups,
               const resource_ptr<Space>& resource)
      : call_(call), groups_(groups), resource_(resource) {
    lists_.sort_by_id(call, row_groups, groups, resource);
  }

  template <class Reducer>
  void fold(const Reducer& reducer) const {
    if (groups_ == 0) return;
    using Chunks = group_chunks<Reducer, Row>;
    const std::size_t rows = lists_.rows.size();
    auto partial =
        allocate<typename Reducer::state>(call_, rows / fold_length + groups_, resource_);
    const Chunks chunks{reducer, lists_.view(), groups_, partial.data()};
    for_each_index(call_, partial.size(), fold_rows<Chunks>{chunks});
    for (std::size_t step = 1; step * fold_length <= rows - groups_; step *= fold_length)
      for_each_index(call_, partial.size(), fold_partials<Chunks>{chunks, step});
    for_each_index(call_, groups_, store_folded<Chunks>{chunks});
  }

 private:
  const call<Space>& call_;
  std::size_t groups_;
  resource_ptr<Space> resource_;
  row_lists<Row, Space> lists_;
};

/// Replaces the state of an accumulator whose rounding depends on the order of its rows.
template <class State, class Row>
struct rounding_reducer {
  using state = State;
  static constexpr bool is_sum = std::is_same_v<State, double>;
  column_ref column;
  ordered_records<Row> groups;
  u32 offset;

  [[nodiscard]] CUBBY_HD State lift(u64 row) const {
    u64 bits = 0;
    if (!column.load(row, bits)) return {};
    const number_format& format = column.format;
    if constexpr (is_sum) {
      return format.widened(bits);
    } else {
      return {format.is_real() ? copy_bits<u64>(format.widened(bits)) : format.ordered(bits), 1, 0,
              0};
    }
  }

  [[nodiscard]] CUBBY_HD State merged(const State& a, const State& b) const {
    if constexpr (is_sum) {
      return a + b;
    } else {
      return moments_arithmetic{!column.format.is_real()}(a, b);
    }
  }

  CUBBY_HD void store(std::size_t group, const State& total) const {
    const auto stored = state_at(groups.records.from(offset), groups[group]);
    if constexpr (is_sum) {
      stored.template at<double>(0).set(total);
    } else {
      moments_accumulator::store(stored, total);
    }
  }
};

}  // namespace cubby::detail::relational
