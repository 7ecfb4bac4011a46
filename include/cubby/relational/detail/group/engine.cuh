// The stages of a group-by, for both of its APIs:
//
//   keys -> codes -> a record for each group -> their order -> result columns
//                                               each row's group -> folds and order statistics
#pragma once

#include <cubby/relational/detail/group/device_aggregate.cuh>
#include <cubby/relational/detail/group/distinct_rows.cuh>
#include <cubby/relational/detail/group/fold.cuh>
#include <cubby/relational/detail/group/host_aggregate.cuh>
#include <cubby/relational/detail/group/order_records.cuh>
#include <cubby/relational/detail/group/order_statistics.cuh>
#include <cubby/relational/detail/group/results.cuh>
#include <cubby/relational/detail/index/id_table_owner.cuh>
#include <cubby/relational/detail/keys/range_codes.cuh>
#include <cubby/relational/detail/keys/representatives.cuh>
#include <cubby/relational/groups.cuh>

namespace cubby::detail::relational {

struct group_by_query {
  column_list keys;
  std::vector<checked_aggregate> wanted;
  std::size_t rows;
  group_by_options options;
};

/// The stages that a query may need. The typed API knows, and so compiles no others.
template <bool Orders, bool FindsRowGroups, bool Folds, bool Sorts>
struct stages {
  static constexpr bool orders = Orders;
  static constexpr bool finds_row_groups = FindsRowGroups || Folds || Sorts;
  static constexpr bool folds = Folds;
  static constexpr bool sorts = Sorts;
};

/// A batch that maps each group's code to its position.
template <class Code, class Row>
struct group_positions {
  static constexpr bool is_masked = false;
  ordered_records<Row> groups;
  std::size_t count;

  [[nodiscard]] CUBBY_HD std::size_t size() const { return count; }
  [[nodiscard]] static CUBBY_HD bool has(std::size_t) { return true; }
  [[nodiscard]] CUBBY_HD Code key(std::size_t i) const {
    return groups.records.template field<Code>(groups[i], 0);
  }
  [[nodiscard]] static CUBBY_HD Row value(std::size_t i) { return static_cast<Row>(i); }
};

/// The groups of one pass, before its results are written. `finish` points into `records` and
/// `order`.
template <class Row, class Space>
struct partial_groups {
  group_records<Space> records;
  buffer<sort_word<Row>, Space> order;
  write_results<Row> finish;
  /// Where a record has its first row, if it does.
  state_layout first_rows;
  std::vector<any_buffer<Space>> keys;
};

template <class Row, class Space, class Stages>
class group_by_engine {
  static constexpr data_type row_type = data_type_of<Row>();

 public:
  group_by_engine(const call<Space>& call, const group_by_query& query,
                  const resource_ptr<Space>& resource)
      : call_(call),
        query_(query),
        resource_(resource),
        in_order_(query.options.in_order || query.options.reproducible) {
    encode_keys();
  }

  /// Waits.
  any_groups<Space> run() {
    out_.results.resize(query_.wanted.size());
    needs_row_groups_ =
        std::any_of(query_.wanted.begin(), query_.wanted.end(),
                    [](const checked_aggregate& each) { return !is_combinable(each.kind); });
    const std::vector<aggregate_list> passes = passes_for(query_.wanted);
    in_order_ |= passes.size() > 1;  // So that they agree.
    for (const aggregate_list& chosen : passes) {
      const std::vector<checked_aggregate> wanted = chosen_from(query_.wanted, chosen);
      partial_groups<Row, Space> groups = aggregate(wanted, 0, query_.rows);
      auto results = write(groups, wanted, /*with_keys=*/out_.keys.empty());
      for (std::size_t k = 0; k < chosen.size(); ++k)
        out_.results[chosen[k]] = std::move(results[k]);
      if (out_.keys.empty()) out_.keys = std::move(groups.keys);
    }
    if constexpr (Stages::sorts) find_order_statistics();
    for (std::size_t i = 0; i < query_.wanted.size(); ++i) {
      if (query_.wanted[i].kind != aggregate_kind::group_of_row) continue;
      out_.results[i] = allocate_column(call_, row_type, query_.rows, resource_);
      call_.copy_bytes(out_.results[i].data.data(), row_groups_.data(), query_.rows * sizeof(Row));
    }
    call_.wait();
    return std::move(out_);
  }

  /// For the rows from `first_row` on of a larger table, and one pass of combinable aggregates.
  /// Gives the keys and the records.
  partial_groups<Row, Space> run_part(std::size_t first_row, std::size_t table_rows) {
    partial_groups<Row, Space> groups = aggregate(query_.wanted, first_row, table_rows);
    const write_results<Row> planned = groups.finish;
    groups.finish.result_count = 0;
    groups.finish.values.table_rows -= first_row;  // The keys are in this part's rows.
    write(groups, {}, /*with_keys=*/true);
    groups.finish = planned;
    return groups;
  }

 private:
  void encode_keys() {
    const null_rows nulls = query_.options.drops_null_keys ? null_rows::skipped : null_rows::kept;
    code_bits_ = packed_keys::bits_for(query_.keys, nulls);
    is_packed_ = code_bits_ <= 64;
    if (is_packed_) {
      codes_ = packed_keys::of(query_.keys, nulls);
      return;
    }
    const bool has_nulls = std::any_of(query_.keys.begin(), query_.keys.end(),
                                       [](const column_ref& key) { return key.is_nullable(); });
    const bool skips = has_nulls && nulls == null_rows::skipped;
    stored_codes_ = encode_wide_keys(nulls, /*keeps_nulls=*/has_nulls && !skips);
    any_column codes = stored_codes_.view();
    codes.nulls = skips ? null_marker::negative : null_marker::none;
    codes_ = packed_keys::of(column_list{trusted_column(codes)}, null_rows::skipped);
    code_bits_ = 8 * codes_.columns[0].format.bytes;
  }

  any_buffer<Space> encode_wide_keys(null_rows nulls, bool keeps_nulls) {
    if (query_.rows >= min_sampled_rows<Space> && !keeps_nulls) {
      if (auto codes = store_range_codes(call_, {query_.keys, query_.rows}, resource_))
        return std::move(*codes);
    }
    auto found =
        find_representatives<Row>(call_, wide_keys::of(query_.keys, query_.rows, nulls), resource_);
    if (found.most_keys + max_repeated_rows(query_.rows) >= query_.rows) {
      if (distinct_rows<Row, Space> rows(call_, found.rows, resource_); rows.applies())
        distinct_.emplace(std::move(rows));
    }
    any_buffer<Space> codes;
    codes.type = row_type;
    codes.data = retyped<std::byte>(std::move(found.rows));
    return codes;
  }

  template <class Use>
  auto with_code(const Use& use) const {
    return code_bits_ <= 32 ? use(u32{}) : use(u64{});
  }

  /// Keys are gathered instead if they may be null, or are floats that keep their first row's bits.
  [[nodiscard]] bool unpacks_keys() const {
    return is_packed_ && std::none_of(query_.keys.begin(), query_.keys.end(), [&](auto& key) {
             return has_null_keys(key) || (in_order_ && key.format.is_real());
           });
  }

  [[nodiscard]] bool has_null_keys(const column_ref& key) const {
    return key.is_nullable() && !query_.options.drops_null_keys;
  }

  partial_groups<Row, Space> aggregate(const std::vector<checked_aggregate>& wanted,
                                       std::size_t first_row, std::size_t table_rows) {
    const u32 code_bytes = code_bits_ <= 32 ? 4 : 8;
    // The parts of a table must have one layout, though their values decide the width of stored
    // codes.
    const bool may_differ = !is_packed_ && table_rows != query_.rows;
    aggregation_plan plan(first_row, table_rows, code_bytes, may_differ ? 8 : code_bytes);
    partial_groups<Row, Space> groups{};
    write_results<Row>& finish = groups.finish;
    for (const checked_aggregate& each : wanted)
      finish.layouts[finish.result_count++] = plan.add(each);
    if (in_order_ || !unpacks_keys())
      groups.first_rows = plan.add({aggregate_kind::first_row, {}, 0, {}});
    finish.values = plan.values();

    if (distinct_) {
      if (needs_row_groups_ || query_.options.reproducible)
        row_groups_ = allocate<Row>(call_, query_.rows, resource_);
      groups.records = distinct_->aggregate(finish.values, row_groups_.data());
    } else {
      groups.records = with_code([&](auto code) {
        return aggregate_rows<decltype(code)>(call_, {codes_, finish.values, query_.rows},
                                              resource_);
      });
      if constexpr (Stages::orders) {
        if (in_order_) sort_by_first_row(groups);
      }
    }
    out_.size = groups.records.size;
    finish.groups = {groups.records.view(), groups.order.data()};
    if constexpr (Stages::finds_row_groups) {
      if (needs_row_groups_) find_row_groups(finish.groups);
    }
    if constexpr (Stages::folds) {
      if (query_.options.reproducible) fold_floats(finish.values, finish.groups);
    }
    return groups;
  }

  void sort_by_first_row(partial_groups<Row, Space>& groups) const {
    const aggregation& values = groups.finish.values;
    const first_row_reader first_rows{groups.records.view(), groups.first_rows.state,
                                      values.counter_bytes, values.table_rows - values.first_row};
    groups.order = order_records<sort_word<Row>>(call_, first_rows, groups.records.size,
                                                 query_.rows, resource_);
  }

  /// One kernel writes the results, and the keys or else the rows to gather them from.
  std::vector<any_buffer<Space>> write(partial_groups<Row, Space>& groups,
                                       const std::vector<checked_aggregate>& wanted,
                                       bool with_keys) const {
    write_results<Row>& finish = groups.finish;
    const bool gathers_keys = with_keys && !unpacks_keys();
    buffer<Row, Space> key_rows;
    if (gathers_keys) {
      key_rows = allocate<Row>(call_, out_.size, resource_);
      finish.layouts[finish.result_count] = groups.first_rows;
      finish.results[finish.result_count++] = {key_rows.data(), sizeof(Row)};
    }
    for (std::size_t k = 0; with_keys && !gathers_keys && k < query_.keys.size(); ++k) {
      groups.keys.push_back(
          allocate_column(call_, query_.keys[k].format.type, out_.size, resource_));
      finish.keys[finish.key_count++] = {groups.keys[k].data.data(), query_.keys[k].format.bytes};
    }
    const auto gather_rows = [&](const checked_aggregate& each, const Row* rows,
                                 std::size_t count) {
      return gather_result(call_, each, rows, count, resource_);
    };
    auto results = write_columns(call_, finish, out_.size, wanted, gather_rows, resource_);
    for (std::size_t k = 0; gathers_keys && k < query_.keys.size(); ++k) {
      const general_column& key = query_.keys[k];
      groups.keys.push_back(gather(call_, key, key_rows.data(), out_.size, key.format.nan_bits(),
                                   has_null_keys(key), resource_));
    }
    return results;
  }

  void find_row_groups(const ordered_records<Row>& groups) {
    if (row_groups_.size() == query_.rows) return;
    row_groups_ = allocate<Row>(call_, query_.rows, resource_);
    with_code([&](auto code) {
      using Code = decltype(code);
      hashing::table_owner<Code, Row, Space, hash<Code>, equal_to<Code>> positions(
          call_, out_.size, 0.5, {}, {}, resource_);
      hashing::bulk_insert(call_, positions.get(), group_positions<Code, Row>{groups, out_.size},
                           hashing::keep_existing{}, positions.workspace());
      look_up_ids(call_, positions, code_batch<Code>(codes_, query_.rows), row_groups_.data());
    });
  }

  void fold_floats(const aggregation& values, const ordered_records<Row>& groups) {
    for (u32 k = 0; k < values.accumulator_count; ++k) {
      const accumulator& each = values.accumulators[k];
      if (each.op != operation::add_reals && each.op < operation::real_moments) continue;
      find_row_groups(groups);
      if (!folder_) folder_.emplace(call_, row_groups_, out_.size, resource_);
      const column_ref& column = values.columns[each.column];
      each.op == operation::add_reals
          ? folder_->fold(rounding_reducer<double, Row>{column, groups, each.offset})
          : folder_->fold(rounding_reducer<moments, Row>{column, groups, each.offset});
    }
  }

  /// One sort serves a column's median and its distinct count.
  void find_order_statistics() {
    std::vector<bool> is_done(query_.wanted.size());
    for (std::size_t i = 0; i < query_.wanted.size(); ++i) {
      if (!takes_sort(query_.wanted[i].kind) || is_done[i]) continue;
      general_column column = query_.wanted[i].column;
      void* medians = nullptr;
      void* counts = nullptr;
      for (std::size_t k = i; k < query_.wanted.size(); ++k) {
        const checked_aggregate& other = query_.wanted[k];
        void*& result = other.kind == aggregate_kind::median ? medians : counts;
        if (!takes_sort(other.kind) || is_done[k] || result != nullptr ||
            !(other.column == column) || other.column.text.first != column.text.first)
          continue;
        const data_type type = result_type(other.kind, column.format.type, row_type);
        out_.results[k] = allocate_column(call_, type, out_.size, resource_);
        result = out_.results[k].data.data();
        is_done[k] = true;
      }
      buffer<Row, Space> codes;
      if (column.format.is_string()) {
        codes = find_representatives<Row>(
                    call_, wide_keys::of(column_list{column}, query_.rows, null_rows::skipped),
                    resource_)
                    .rows;
        column = column_over(codes.data(), null_marker::negative);
      }
      const auto sort_as = [&](auto rank) {
        order_statistics<decltype(rank)>(call_, column, row_groups_, out_.size, medians, counts,
                                         resource_);
      };
      column.format.bytes <= 4 ? sort_as(u32{}) : sort_as(u64{});
    }
  }

  const call<Space>& call_;
  const group_by_query& query_;
  const resource_ptr<Space>& resource_;
  bool in_order_;
  packed_keys codes_{};
  u32 code_bits_ = 0;
  bool is_packed_ = false;
  bool needs_row_groups_ = false;
  any_buffer<Space> stored_codes_;
  std::optional<distinct_rows<Row, Space>> distinct_;
  buffer<Row, Space> row_groups_;
  std::optional<group_folder<Row, Space>> folder_;
  any_groups<Space> out_;
};

}  // namespace cubby::detail::relational
