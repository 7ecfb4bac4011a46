// The stages of a group-by, for both of its APIs:
//
//   keys -> codes -> a record for each group -> their order -> result columns
//                                               each row's group -> folds and order statistics
#pragma once

#include <cubby/relational/detail/group/device_aggregate.cuh>
#include <cubby/relational/detail/group/fold.cuh>
#include <cubby/relational/detail/group/host_aggregate.cuh>
#include <cubby/relational/detail/group/order_statistics.cuh>
#include <cubby/relational/detail/index/id_table_owner.cuh>
#include <cubby/relational/detail/keys/gather.cuh>
#include <cubby/relational/detail/keys/wide_keys.cuh>
#include <cubby/relational/groups.cuh>

namespace cubby::detail::relational {

struct group_by_query {
  column_list keys;
  std::vector<requested> wanted;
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

template <class Row>
struct load_first_row {
  record_array records;
  u32 offset;
  u32 bytes;
  u64 table_rows;
  sort_word<Row>* first_rows;
  sort_word<Row>* order;

  CUBBY_HD void operator()(std::size_t record) const {
    first_rows[record] = table_rows - records.number(record, offset, bytes);
    order[record] = record;
  }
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

template <class Row, class Space, class Stages>
class group_by_engine {
  static constexpr data_type row_type = data_type_of<Row>();

 public:
  group_by_engine(const call<Space>& call, const group_by_query& query,
                  const resource_ptr<Space>& resource)
      : call_(call), query_(query), resource_(resource) {}

  /// Waits.
  any_groups<Space> run() {
    encode_keys();
    out_.results.resize(query_.wanted.size());
    std::vector<std::size_t> combinable;
    for (std::size_t i = 0; i < query_.wanted.size(); ++i) {
      const aggregate_kind kind = query_.wanted[i].kind;
      const bool needs_groups = kind == aggregate_kind::group_of_row || takes_sort(kind);
      needs_row_groups_ |= needs_groups;
      if (!needs_groups) combinable.push_back(i);
    }
    // Several passes agree on the order of their groups by sorting them.
    constexpr std::size_t per_pass = aggregation_plan::max_aggregates;
    in_order_ =
        query_.options.in_order || query_.options.reproducible || combinable.size() > per_pass;
    for (std::size_t first = 0; first == 0 || first < combinable.size(); first += per_pass)
      run_pass({combinable.data() + first, min(combinable.size() - first, per_pass)});
    if constexpr (Stages::sorts) find_order_statistics();
    for (std::size_t i = 0; i < query_.wanted.size(); ++i) {
      if (query_.wanted[i].kind != aggregate_kind::group_of_row) continue;
      out_.results[i] = allocate_column(call_, row_type, query_.rows, resource_);
      call_.copy_bytes(out_.results[i].data.data(), row_groups_.data(), query_.rows * sizeof(Row));
    }
    call_.wait();
    return std::move(out_);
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
    representatives_ =
        find_representatives<Row>(call_, wide_keys::of(query_.keys, query_.rows, nulls), resource_);
    const bool may_skip = nulls == null_rows::skipped &&
                          std::any_of(query_.keys.begin(), query_.keys.end(),
                                      [](const column_ref& key) { return key.is_nullable(); });
    const null_marker marker = may_skip ? null_marker::negative : null_marker::none;
    codes_ = packed_keys::of(column_list{column_over(representatives_.data(), marker)},
                             null_rows::skipped);
    code_bits_ = 8 * sizeof(Row);
  }

  template <class Use>
  auto with_code(const Use& use) const {
    return code_bits_ <= 32 ? use(u32{}) : use(u64{});
  }

  /// Codes do not show a null's bit apart, and in order a float key is its first row's, as it is.
  [[nodiscard]] bool unpacks_keys() const {
    return is_packed_ && std::none_of(query_.keys.begin(), query_.keys.end(), [&](auto& key) {
             return has_null_keys(key) || (in_order_ && key.format.is_real());
           });
  }

  [[nodiscard]] bool has_null_keys(const column_ref& key) const {
    return key.is_nullable() && !query_.options.drops_null_keys;
  }

  /// Computes these aggregates. The first pass also gives the keys, and each row's group.
  void run_pass(host_span<const std::size_t> chosen) {
    const bool is_first = out_.keys.empty();
    const bool gathers_keys = is_first && !unpacks_keys();
    aggregation_plan plan(query_.rows, code_bits_ <= 32 ? 4 : 8);
    write_results<Row> finish{};
    for (const std::size_t i : chosen)
      finish.layouts[finish.result_count++] = plan.add(query_.wanted[i]);
    state_layout first_rows{};
    if (in_order_ || gathers_keys) first_rows = plan.add({aggregate_kind::first_row, {}, 0, {}});
    finish.values = plan.values();

    group_records<Space> records = with_code([&](auto code) {
      return aggregate_rows<decltype(code)>(call_, {codes_, finish.values, query_.rows}, resource_);
    });
    out_.size = records.size;
    const buffer<sort_word<Row>, Space> order = order_of(records, first_rows);
    finish.groups = {records.view(), in_order_ ? order.data() : nullptr};
    if constexpr (Stages::finds_row_groups) {
      if (needs_row_groups_) find_row_groups(finish.groups);
    }
    if constexpr (Stages::folds) {
      if (query_.options.reproducible) fold_floats(finish.values, finish.groups);
    }

    auto key_rows = allocate<Row>(call_, gathers_keys ? out_.size : 0, resource_);
    if (gathers_keys) {
      finish.layouts[finish.result_count] = first_rows;
      finish.results[finish.result_count++] = {key_rows.data(), sizeof(Row)};
    }
    for (std::size_t k = 0; is_first && !gathers_keys && k < query_.keys.size(); ++k) {
      out_.keys.push_back(allocate_column(call_, query_.keys[k].format.type, out_.size, resource_));
      finish.keys[finish.key_count++] = {out_.keys[k].data.data(), query_.keys[k].format.bytes};
    }
    write(finish, chosen);
    for (std::size_t k = 0; gathers_keys && k < query_.keys.size(); ++k) {
      const general_column& key = query_.keys[k];
      out_.keys.push_back(gather(call_, key, key_rows.data(), out_.size, key.format.nan_bits(),
                                 has_null_keys(key), resource_));
    }
  }

  buffer<sort_word<Row>, Space> order_of([[maybe_unused]] group_records<Space>& records,
                                         [[maybe_unused]] const state_layout& first_rows) const {
    if constexpr (Stages::orders) {
      if (!in_order_) return {};
      auto rows = allocate<sort_word<Row>>(call_, records.size, resource_);
      auto order = allocate<sort_word<Row>>(call_, records.size, resource_);
      for_each_index(call_, records.size,
                     load_first_row<Row>{records.view(), first_rows.state, counter_bytes(),
                                         query_.rows, rows.data(), order.data()});
      sort_pairs(call_, rows, order, bit_width(query_.rows));
      return order;
    } else {
      return {};
    }
  }

  [[nodiscard]] u32 counter_bytes() const { return query_.rows <= max_value<u32> ? 4 : 8; }

  void write(write_results<Row>& finish, host_span<const std::size_t> chosen) {
    buffer<atomic_minimum, Space> overflow;
    for (u32 k = 0; k < chosen.size(); ++k) {
      const requested& wanted = query_.wanted[chosen[k]];
      const data_type type = gathers(wanted.kind)
                                 ? row_type
                                 : result_type(wanted.kind, wanted.column.format.type, row_type);
      out_.results[chosen[k]] = allocate_column(call_, type, out_.size, resource_);
      finish.results[k] = {out_.results[chosen[k]].data.data(), format_of(type).bytes};
      if (wanted.kind == aggregate_kind::sum && finish.layouts[k].digits > 1 && overflow.empty())
        overflow = allocate_zeroed<atomic_minimum>(call_, resource_);
    }
    finish.overflow = overflow.data();
    for_each_index(call_, out_.size, finish);

    for (u32 k = 0; k < chosen.size(); ++k) {
      const requested& wanted = query_.wanted[chosen[k]];
      const general_column& column = wanted.column;
      any_buffer<Space>& result = out_.results[chosen[k]];
      const bool is_masked = picks_value(wanted.kind) && column.is_nullable() &&
                             (column.mask != nullptr || !column.format.has_nan());
      if (gathers(wanted.kind)) {
        result = gather(call_, column, at_offset<Row>(result.data.data(), 0), out_.size,
                        column.format.nan_bits(), is_masked, resource_);
      } else if (is_masked) {
        const has_values<Row> valid{finish.groups, finish.layouts[k].count, counter_bytes()};
        result.validity = make_mask(call_, out_.size, valid, resource_);
      }
    }
    if (overflow.empty()) return;
    if (const atomic_minimum first = call_.read(overflow.data()); first.has_value()) {
      call_.template fail<capacity_error>(
          "in group ", first.value() / finish.max_results, ", the sum of ",
          query_.wanted[chosen[first.value() % finish.max_results]].name, " does not fit 64 bits");
    }
  }

  static bool gathers(aggregate_kind kind) {
    return kind == aggregate_kind::first || kind == aggregate_kind::last;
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
        const requested& other = query_.wanted[k];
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
            call_, wide_keys::of(column_list{column}, query_.rows, null_rows::skipped), resource_);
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
  packed_keys codes_{};
  u32 code_bits_ = 0;
  bool is_packed_ = false;
  bool in_order_ = false;
  bool needs_row_groups_ = false;
  buffer<Row, Space> representatives_;
  buffer<Row, Space> row_groups_;
  std::optional<group_folder<Row, Space>> folder_;
  any_groups<Space> out_;
};

}  // namespace cubby::detail::relational
