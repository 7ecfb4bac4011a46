// Chooses the build side of a join of run-time columns, and its table.
#pragma once

#include <memory>

#include <cubby/relational/detail/join/code_tables.cuh>
#include <cubby/relational/detail/join/dense_table.cuh>
#include <cubby/relational/detail/join/probe.cuh>
#include <cubby/relational/detail/join/row_table.cuh>

namespace cubby::detail::relational {

template <class Row>
struct write_match {
  const Row* values;
  match_output<Row> out;

  CUBBY_HD void operator()(std::size_t row) const { out.write(row, values[row]); }
};

/// The sort is stable, and in `bits` bits the row -1 comes after every other.
template <class Row, class Space>
void sort_by_build_row(const call<Space>& call, pair_buffers<Row, Space>& pairs, int bits) {
  if (pairs.build.empty()) return;
  pairs.number_probe_rows(call);
  auto words = retyped<sort_word<Row>>(std::move(pairs.build));
  sort_pairs(call, words, pairs.probe, bits);
  pairs.build = retyped<Row>(std::move(words));
}

/// Its members may return with work still queued.
template <class Row, class Space>
class column_join {
  using table_type = key_table<Row, Space>;
  using dense_type = dense_table<Row, Space>;
  using pairs_type = pair_buffers<Row, Space>;

 public:
  column_join(const call<Space>& call, table_keys left, table_keys right,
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
    // To build on the left side, the join must then sort its pairs by left row.
    if (is_left_cheaper()) {
      const join_kind mirror = kind == join_kind::left ? join_kind::right : kind;
      if (auto pairs = pair_up(right_, left_, mirror, max_sorted_pairs_per_row * right_.rows)) {
        sort_by_build_row(call_, *pairs, bit_width(left_.rows));
        return {std::move(pairs->build), std::move(pairs->probe)};
      }
    }
    pairs_type pairs = pair_up(left_, right_, kind, max_value<std::size_t>).value_or(pairs_type{});
    pairs.number_probe_rows(call_);
    return pairs;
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
  [[nodiscard]] std::unique_ptr<table_type> build(const table_keys& keys, bool lists_rows) const {
    const std::optional<code_layout> layout =
        is_small() ? std::nullopt : choose_layout(keys, lists_rows);
    if (!layout) return std::make_unique<row_table<Row, Space>>(call_, keys, lists_rows, resource_);
    if (dense_type::suits(keys.rows, layout->last_code, lists_rows)) {
      auto dense = std::make_unique<dense_type>(call_, keys, *layout, lists_rows, resource_);
      if (dense->is_usable()) return dense;
    }
    return layout->fits_32_bits() ? build_hashed<u32>(keys, *layout, lists_rows)
                                  : build_hashed<u64>(keys, *layout, lists_rows);
  }

  /// Prefers the types' layout, in which one column needs no coding, unless the values' allows a
  /// smaller table.
  [[nodiscard]] std::optional<code_layout> choose_layout(const table_keys& keys,
                                                         bool lists_rows) const {
    const std::optional<code_layout> typed = code_layout::of_types(keys.columns);
    const bool is_short = typed && typed->fits_32_bits();
    if (is_short && lists_rows && keys.rows > max_dense_words) return typed;
    const std::optional<code_layout> measured = code_layout::of_values(call_, keys, resource_);
    if (!typed || !measured) return typed ? typed : measured;
    const bool pays = is_short ? dense_type::suits(keys.rows, measured->last_code, lists_rows)
                               : measured->fits_32_bits();
    return pays ? measured : typed;
  }

  template <class Code>
  [[nodiscard]] std::unique_ptr<table_type> build_hashed(const table_keys& keys,
                                                         const code_layout& layout,
                                                         bool lists_rows) const {
    if (!lists_rows && keys.rows <= max_set_rows<Space>)
      return std::make_unique<code_set_table<Code, Row, Space>>(call_, keys, layout, resource_);
    return std::make_unique<code_table<Code, Row, Space>>(call_, keys, layout, resource_);
  }

  [[nodiscard]] buffer<Row, Space> find(const table_type& table, const table_keys& keys) const {
    auto found = allocate<Row>(call_, keys.rows, resource_);
    table.find(keys, {found.data(), nullptr});
    return found;
  }

  /// Gives `unnumbered_pairs`, or nothing if repeated keys make more than `most` of them.
  [[nodiscard]] std::optional<pairs_type> pair_up(const table_keys& probe_keys,
                                                  const table_keys& build_keys, join_kind kind,
                                                  std::size_t most) const {
    const auto table = build(build_keys, true);
    const auto probe = [&] {
      return join_probe<Row, Space>(call_, find(*table, probe_keys), table->side(), kind,
                                    resource_);
    };
    if (is_small() && (kind == join_kind::inner || kind == join_kind::left)) {
      // Most build keys are unique, and to count on that saves a wait.
      pairs_type pairs = probe().unnumbered_pairs();
      if (!table->list_repeats()) return pairs;
    }
    table->list_repeats();
    auto matches = probe();
    if (!table->side().rows.are_unique() && matches.size() > most) return std::nullopt;
    return std::move(matches).unnumbered_pairs();
  }

  const call<Space>& call_;
  table_keys left_;
  table_keys right_;
  resource_ptr<Space> resource_;
  interned_strings<Space> interned_;
};

}  // namespace cubby::detail::relational
