// Applies all the accumulators of one group-by as one.
#pragma once

#include <cubby/relational/detail/group/accumulators.cuh>

namespace cubby::detail::relational {

/// An array of `length` states for each accumulator, one after another. The length is a multiple of
/// 4, to keep them aligned.
template <class Index>
struct state_arrays {
  std::byte* base;
  Index length;
};

template <class State>
inline constexpr std::size_t stored_bytes =
    std::is_empty_v<State> ? 0 : sizeof(hashing::atomic_value<State>);

template <class Space, class Counter, class Indices, class... Accumulators>
struct aggregation_of;

/// The counter's state comes after those of the user's aggregates.
template <class Space, class Counter, std::size_t... I, class... Accumulators>
struct aggregation_of<Space, Counter, std::index_sequence<I...>, Accumulators...> {
  static constexpr std::size_t counter = sizeof...(I);
  using space = Space;
  using inputs = trivial_tuple<typename Accumulators::input...>;
  using states = trivial_tuple<typename Accumulators::state..., typename Counter::state>;
  using result_buffers =
      std::tuple<buffer<decltype(std::declval<Accumulators>().finish({}, 0)), Space>...>;
  using result_pointers = trivial_tuple<decltype(std::declval<Accumulators>().finish({}, 0))*...>;

  static constexpr std::size_t state_bytes =
      (stored_bytes<typename Accumulators::state> + ... + stored_bytes<typename Counter::state>);
  static constexpr bool gives_row_groups = (Accumulators::is_per_row || ...);

  trivial_tuple<Accumulators..., Counter> each;

  [[nodiscard]] CUBBY_HD inputs read([[maybe_unused]] std::size_t row) const {
    return inputs::of(field_at<I>(each).read(row)...);
  }

  [[nodiscard]] CUBBY_HD states lift([[maybe_unused]] const inputs& row) const {
    return states::of(field_at<I>(each).lift(field_at<I>(row))..., Counter::lift({}));
  }

  [[nodiscard]] CUBBY_HD states merged(const states& a, const states& b) const {
    return states::of(merged_one<I>(a, b)..., merged_one<counter>(a, b));
  }

  template <hashing::sharing Sharing, class Index>
  CUBBY_HD void merge_into(const state_arrays<Index>& arrays, Index index,
                           const states& rows) const {
    (merge_one_into<I, Sharing>(arrays, index, rows), ...,
     merge_one_into<counter, Sharing>(arrays, index, rows));
  }

  template <class Index>
  static CUBBY_HD states load(const state_arrays<Index>& arrays, Index index) {
    return states::of(load_one<I>(arrays, index)..., load_one<counter>(arrays, index));
  }

  CUBBY_HD void finish([[maybe_unused]] const result_pointers& out, [[maybe_unused]] u64 group,
                       [[maybe_unused]] const states& totals) const {
    [[maybe_unused]] u64 rows = 0;
    if constexpr (!std::is_empty_v<typename Counter::state>) rows = field_at<counter>(totals);
    ((Accumulators::is_per_row
          ? void()
          : void(field_at<I>(out)[group] = field_at<I>(each).finish(field_at<I>(totals), rows))),
     ...);
  }

  static result_buffers allocate_results([[maybe_unused]] const call<Space>& call,
                                         [[maybe_unused]] std::size_t groups,
                                         [[maybe_unused]] std::size_t rows,
                                         [[maybe_unused]] const resource_ptr<Space>& resource) {
    return {allocate<typename std::tuple_element_t<I, result_buffers>::value_type>(
        call, Accumulators::is_per_row ? rows : groups, resource)...};
  }

  static result_pointers pointers_to([[maybe_unused]] result_buffers& results) {
    return result_pointers::of(std::get<I>(results).data()...);
  }

  /// Calls `fill` with each result that has a value for each row.
  template <class Fill>
  static void for_each_row_result([[maybe_unused]] result_buffers& results, const Fill& fill) {
    [[maybe_unused]] const auto visit = [&](auto is_per_row, [[maybe_unused]] auto& result) {
      if constexpr (decltype(is_per_row)::value) fill(result.data());
    };
    (visit(std::bool_constant<Accumulators::is_per_row>{}, std::get<I>(results)), ...);
  }

  /// Calls `visit(index, accumulator)` for each sum that may overflow.
  template <class Visit>
  void for_each_checked_sum(const Visit& visit) {
    [[maybe_unused]] const auto consider = [&]([[maybe_unused]] std::size_t index,
                                               [[maybe_unused]] auto&& accumulator) {
      if constexpr (remove_cvref_t<decltype(accumulator)>::may_overflow) visit(index, accumulator);
    };
    (consider(I, field_at<I>(each)), ...);
  }

 private:
  template <std::size_t Which>
  using state_at = type_at<Which, typename Accumulators::state..., typename Counter::state>;

  template <std::size_t Which, class Index>
  static CUBBY_HD auto& stored(const state_arrays<Index>& arrays, Index index) {
    constexpr auto bytes_before =
        static_cast<u32>(sum_of_first<stored_bytes<typename Accumulators::state>..., 0>(Which));
    return at_offset<hashing::atomic_value<state_at<Which>>>(arrays.base,
                                                             arrays.length * bytes_before)[index];
  }

  template <std::size_t Which>
  [[nodiscard]] CUBBY_HD state_at<Which> merged_one([[maybe_unused]] const states& a,
                                                    [[maybe_unused]] const states& b) const {
    if constexpr (std::is_empty_v<state_at<Which>>) {
      return {};
    } else {
      return field_at<Which>(each).op()(field_at<Which>(a), field_at<Which>(b));
    }
  }

  template <std::size_t Which, hashing::sharing Sharing, class Index>
  CUBBY_HD void merge_one_into([[maybe_unused]] const state_arrays<Index>& arrays,
                               [[maybe_unused]] Index index,
                               [[maybe_unused]] const states& rows) const {
    if constexpr (!std::is_empty_v<state_at<Which>>) {
      hashing::atomic_combine<Sharing, Space>(stored<Which>(arrays, index), field_at<Which>(rows),
                                              field_at<Which>(each).op());
    }
  }

  template <std::size_t Which, class Index>
  static CUBBY_HD state_at<Which> load_one([[maybe_unused]] const state_arrays<Index>& arrays,
                                           [[maybe_unused]] Index index) {
    if constexpr (std::is_empty_v<state_at<Which>>) {
      return {};
    } else {
      return stored<Which>(arrays, index).template get<false>();
    }
  }
};

template <class Row, class Space, class... Accumulators>
auto make_aggregation(const Accumulators&... each) {
  using Counter = std::conditional_t<(Accumulators::needs_count || ...), row_counter<Row>,
                                     stateless_accumulator>;
  return aggregation_of<Space, Counter, std::index_sequence_for<Accumulators...>, Accumulators...>{
      trivial_tuple<Accumulators..., Counter>::of(each..., {})};
}

template <class Row, class Space, class... Each>
auto read_aggregates(const column_checker<Space>& check, const aggregates<Each...>& given) {
  return std::apply(
      [&](const auto&... each) {
        return make_aggregation<Row, Space>(accumulator_maker<Row, Space>{check}(each)...);
      },
      given.list);
}

}  // namespace cubby::detail::relational
