// Joins columns whose types are known only at run time: checks them, and chooses the build side and
// its table.
#pragma once

#include <memory>

#include <cubby/relational/detail/join/dense_table.cuh>
#include <cubby/relational/detail/join/probe.cuh>
#include <cubby/relational/detail/join/row_table.cuh>
#include <cubby/relational/detail/join/wide_digit_sort.cuh>

namespace cubby::detail::relational {

/// One side's columns as the user gave them, and what errors call one that has no name.
struct given_keys {
  const std::vector<any_column>& columns;
  const char* role;

  [[nodiscard]] std::string name(std::size_t i) const { return name_of(columns[i], role, i); }
};

/// Makes the checks that need no look at the data.
template <class Row>
void check_sides(const named_call& call, const given_keys& left, const given_keys& right) {
  const std::size_t count = left.columns.size();
  if (count != right.columns.size())
    call.fail("one side has ", count, " key columns, and the other has ", right.columns.size());
  if (count == 0 || count > wide_keys::max_columns)
    call.fail("a key has 1 to ", wide_keys::max_columns, " columns, not ", count);
  for (std::size_t i = 0; i < count; ++i) {
    const auto format_in = [&](const given_keys& side) {
      return checked_format(call, side.name(i), side.columns[i], side.columns[0].size);
    };
    const number_format a = format_in(left);
    const number_format b = format_in(right);
    if (a.type != b.type && !(a.is_string() && b.is_string()))
      call.fail(left.name(i), " and ", right.name(i), " have different types");
  }
  check_row_count<Row>(call, max(left.columns[0].size, right.columns[0].size), "rows");
}

template <class Space>
join_keys checked_keys(const call<Space>& call, const given_keys& given,
                       const resource_ptr<Space>& resource) {
  join_keys keys{{}, given.columns[0].size};
  const column_checker<Space> check{call, keys.rows, nullptr, resource};
  for (std::size_t i = 0; i < given.columns.size(); ++i)
    keys.columns.push_back(checked_column(check, given.name(i), given.columns[i]));
  return keys;
}

template <class Row>
struct write_match {
  const Row* values;
  match_output<Row> out;

  CUBBY_HD void operator()(std::size_t row) const { out.write(row, values[row]); }
};

/// The members queue their last work, and the caller waits.
template <class Row, class Space>
class column_join {
  using table_type = key_table<Row, Space>;
  using pairs_type = pair_buffers<Row, Space>;

 public:
  column_join(const call<Space>& call, join_keys left, join_keys right,
              resource_ptr<Space> resource)
      : call_(call),
        left_(std::move(left)),
        right_(std::move(right)),
        resource_(std::move(resource)),
        interned_(intern_strings(call, resource_, left_, right_)) {}

  /// The left rows are the result's probe rows. A right join is a left one of the swapped sides.
  [[nodiscard]] pairs_type join(join_kind kind) const {
    if (!gives_pairs(kind)) {
      auto found = allocate<Row>(call_, left_.rows, resource_);
      find_matches({found.data(), nullptr});
      return join_probe<Row, Space>(call_, std::move(found), {}, kind, resource_).pairs();
    }
    if (is_left_cheaper()) {
      if (std::optional<pairs_type> pairs = join_mirrored(kind)) return std::move(*pairs);
    }
    const auto table = build(right_, true);
    if (is_small() && kind != join_kind::outer) {
      // Most keys are unique, and to count on that saves a wait.
      pairs_type pairs = probe(*table, left_, kind).pairs();
      if (!table->list_repeats()) return pairs;
    }
    table->list_repeats();
    return probe(*table, left_, kind).pairs();
  }

  /// Tells which left rows have a match.
  void find_matches(const match_output<Row>& out) const {
    if (is_small() || !is_left_cheaper()) return build(right_, false)->find(left_, out);
    const auto table = build(left_, true);
    table->list_repeats();
    const auto matched = find_matched_rows(call_, find(*table, right_), table->side(), resource_);
    for_each_index(call_, left_.rows, write_match<Row>{matched.data(), out});
  }

 private:
  [[nodiscard]] bool is_small() const {
    return max(left_.rows, right_.rows) <= small_join_rows<Space>;
  }

  [[nodiscard]] bool is_left_cheaper() const {
    return left_.rows * mirrored_join_ratio < right_.rows;
  }

  /// Without `lists_rows`, the table may tell only which rows have a match.
  [[nodiscard]] std::unique_ptr<table_type> build(const join_keys& keys, bool lists_rows) const {
    const u32 bits = packed_keys::bits_for(keys.columns, null_rows::skipped);
    if (bits > 64 || is_small())
      return std::make_unique<row_table<Row, Space>>(call_, keys, lists_rows, resource_);
    return bits <= 32 ? build_packed<u32>(keys, lists_rows) : build_packed<u64>(keys, lists_rows);
  }

  template <class Code>
  [[nodiscard]] std::unique_ptr<table_type> build_packed(const join_keys& keys,
                                                         bool lists_rows) const {
    if (auto dense = dense_table<Code, Row, Space>::try_build(call_, keys, lists_rows, resource_))
      return dense;
    if (!lists_rows && keys.rows <= max_set_rows<Space>)
      return std::make_unique<code_set_table<Code, Row, Space>>(call_, keys, resource_);
    return std::make_unique<code_table<Code, Row, Space>>(call_, keys, resource_);
  }

  [[nodiscard]] buffer<Row, Space> find(const table_type& table, const join_keys& keys) const {
    auto found = allocate<Row>(call_, keys.rows, resource_);
    table.find(keys, {found.data(), nullptr});
    return found;
  }

  [[nodiscard]] join_probe<Row, Space> probe(const table_type& table, const join_keys& keys,
                                             join_kind kind) const {
    return {call_, find(table, keys), table.side(), kind, resource_};
  }

  /// Builds on the left side, and sorts the pairs by left row. Gives up if they are too many.
  [[nodiscard]] std::optional<pairs_type> join_mirrored(join_kind kind) const {
    std::optional<pairs_type> pairs =
        probe_with_right(kind == join_kind::left ? join_kind::right : kind);
    if (!pairs) return pairs;
    // The sort is stable, and in these bits the row -1 comes after every other.
    sort_by_build_row(*pairs, bit_width(left_.rows));
    pairs->probe.swap(pairs->build);
    return pairs;
  }

  [[nodiscard]] std::optional<pairs_type> probe_with_right(join_kind kind) const {
    const auto table = build(left_, true);
    table->list_repeats();
    auto matches = probe(*table, right_, kind);
    if (!table->side().rows.are_unique() && matches.size() > max_sorted_pairs_per_row * right_.rows)
      return std::nullopt;
    return std::move(matches).unnumbered_pairs();
  }

  void sort_by_build_row(pairs_type& pairs, int bits) const {
    if (pairs.build.empty()) return;
    const auto sort_words = [&](const auto& sort) {
      auto words = retyped<sort_word<Row>>(std::move(pairs.build));
      sort(words);
      pairs.build = retyped<Row>(std::move(words));
    };
#ifdef __CUDACC__
    if constexpr (is_device<Space> && sizeof(Row) == 4) {
      if (wide_digits_pay(pairs.build.size(), bits))
        return sort_words(
            [&](auto& words) { sort_by_wide_digits(call_, words, pairs.probe, bits); });
    }
#endif
    pairs.number_probe_rows(call_);
    sort_words([&](auto& words) { sort_pairs(call_, words, pairs.probe, bits); });
  }

  template <class To, class From>
  static buffer<To, Space> retyped(buffer<From, Space> from) {
    const span<To, Space> elements(reinterpret_cast<To*>(from.data()), from.size());
    return keep(std::move(from), elements);
  }

  const call<Space>& call_;
  join_keys left_;
  join_keys right_;
  resource_ptr<Space> resource_;
  interned_strings<Space> interned_;
};

template <class Space, class Row>
row_pairs<Row, Space> join_any_rows(const given_keys& left, const given_keys& right, join_kind kind,
                                    const resource_ptr<Space>& resource, cuda::stream_ref stream) {
  const call<Space> call("cubby::join", any_device, stream);
  if (kind > join_kind::anti) call.fail("the join_kind is not valid");
  check_sides<Row>(call, left, right);
  const bool swaps = kind == join_kind::right;
  const column_join<Row, Space> sides{call, checked_keys(call, swaps ? right : left, resource),
                                      checked_keys(call, swaps ? left : right, resource), resource};
  pair_buffers<Row, Space> pairs = sides.join(swaps ? join_kind::left : kind);
  if (swaps) pairs.probe.swap(pairs.build);
  call.wait();
  return access::make<row_pairs<Row, Space>>(std::move(pairs.probe), std::move(pairs.build));
}

template <class Space, class Row, class Flags>
void flag_any_rows(const given_keys& keys, const given_keys& wanted, Flags& found,
                   const resource_ptr<Space>& resource, cuda::stream_ref stream) {
  const call<Space> call("cubby::isin", any_device, stream);
  check_sides<Row>(call, keys, wanted);
  u8* flags = flags_of(call, found, keys.columns[0].size);
  const column_join<Row, Space> sides{call, checked_keys(call, keys, resource),
                                      checked_keys(call, wanted, resource), resource};
  sides.find_matches({nullptr, flags});
  call.wait();
}

}  // namespace cubby::detail::relational
