// The result columns of one pass: plans them, and has them written from the groups' records.
#pragma once

#include <cubby/relational/detail/group/finish.cuh>
#include <cubby/relational/detail/keys/gather.cuh>

namespace cubby::detail::relational {

/// Whether a record holds the row of the result, whose value is then gathered.
constexpr bool gathers(aggregate_kind kind) {
  return kind == aggregate_kind::first || kind == aggregate_kind::last;
}

/// Whether the result of a nullable column has a validity mask.
inline bool has_masked_result(const checked_aggregate& wanted) {
  const general_column& column = wanted.column;
  return picks_value(wanted.kind) && column.is_nullable() &&
         (column.mask != nullptr || !column.format.has_nan());
}

inline std::string in_decimal(__int128_t number) {
  const __int128_t magnitude = number < 0 ? -number : number;
  return message(number < 0 ? "-" : "", magnitude < 10 ? "" : in_decimal(magnitude / 10),
                 static_cast<int>(magnitude % 10));
}

template <class Row>
data_type type_to_write(const checked_aggregate& wanted) {
  const number_format& format = wanted.column.format;
  if (gathers(wanted.kind)) return data_type_of<Row>();
  if (wanted.kind == aggregate_kind::sum && wanted.widens_sum && format.is_real() &&
      format.bytes < 4)
    return data_type::float64;
  return result_type(wanted.kind, format.type, data_type_of<Row>());
}

/// Returns the result of each `wanted[k]`, whose states `finish.layouts[k]` describes.
/// `gather_rows(wanted, rows, count)` gives that of a `first` or a `last`.
template <class Row, class Space, class GatherRows>
std::vector<any_buffer<Space>> write_columns(const call<Space>& call, write_results<Row>& finish,
                                             std::size_t groups,
                                             const std::vector<checked_aggregate>& wanted,
                                             const GatherRows& gather_rows,
                                             const resource_ptr<Space>& resource) {
  std::vector<any_buffer<Space>> out;
  buffer<atomic_minimum, Space> overflow;
  for (u32 k = 0; k < wanted.size(); ++k) {
    const aggregate_kind kind = wanted[k].kind;
    const data_type type = type_to_write<Row>(wanted[k]);
    out.push_back(allocate_column(call, type, groups, resource));
    finish.results[k] = {out[k].data.data(), format_of(type).bytes};
    if (kind == aggregate_kind::sum && finish.layouts[k].digits > 1 && overflow.empty())
      overflow = allocate_zeroed<atomic_minimum>(call, resource);
  }
  finish.overflow = overflow.data();
  for_each_index(call, groups, finish);

  for (u32 k = 0; k < wanted.size(); ++k) {
    if (gathers(wanted[k].kind)) {
      out[k] = gather_rows(wanted[k], at_offset<Row>(out[k].data.data(), 0), groups);
    } else if (has_masked_result(wanted[k])) {
      const has_values<Row> valid{finish.groups, finish.layouts[k].count,
                                  finish.values.counter_bytes};
      out[k].validity = make_mask(call, groups, valid, resource);
    }
  }
  if (overflow.empty()) return out;
  const atomic_minimum first = call.read(overflow.data());
  if (!first.has_value()) return out;
  const std::size_t group = first.value() / finish.max_results;
  const auto k = static_cast<u32>(first.value() % finish.max_results);
  auto total = allocate<__int128_t>(call, 1, resource);
  for_each_index(call, 1, read_exact_sum<Row>{finish, group, k, total.data()});
  call.template fail<capacity_error>(
      "in group ", group, ", ", wanted[k].name, " adds up to ", in_decimal(call.read(total.data())),
      ", which ", out[k].type == data_type::uint64 ? "uint64" : "int64", " cannot hold");
}

template <class Space, class Row>
any_buffer<Space> gather_result(const call<Space>& call, const checked_aggregate& wanted,
                                const Row* rows, std::size_t count,
                                const resource_ptr<Space>& resource) {
  return gather(call, wanted.column, rows, count, wanted.column.format.nan_bits(),
                has_masked_result(wanted), resource);
}

/// The positions of some of a query's aggregates.
using aggregate_list = std::vector<std::size_t>;

/// Divides those that records can hold into passes, of which there is at least one.
inline std::vector<aggregate_list> passes_for(const std::vector<checked_aggregate>& wanted) {
  std::vector<aggregate_list> passes(1);
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    if (!is_combinable(wanted[i].kind)) continue;
    if (passes.back().size() == aggregation_plan::max_aggregates) passes.emplace_back();
    passes.back().push_back(i);
  }
  return passes;
}

inline std::vector<checked_aggregate> chosen_from(const std::vector<checked_aggregate>& wanted,
                                                  const aggregate_list& chosen) {
  std::vector<checked_aggregate> some;
  for (const std::size_t i : chosen) some.push_back(wanted[i]);
  return some;
}

}  // namespace cubby::detail::relational
