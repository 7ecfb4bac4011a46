// Groups a table that is in host memory, and may be larger than the device's, a chunk at a time.
//
// Each chunk gives the keys and records of its own groups. Grouping those keys together with the
// ones so far then tells which records to merge.
#pragma once

#include <cubby/relational/detail/group/engine.cuh>
#include <cubby/relational/detail/keys/column_chunks.cuh>
#include <cubby/relational/detail/keys/concatenate.cuh>

namespace cubby::detail::relational {

using all_stages = stages<true, true, true, true>;

/// No two of the records have one target.
template <class Row>
struct merge_record {
  aggregation values;
  ordered_records<Row> from;
  const Row* targets;
  record_array to;

  CUBBY_HD void operator()(std::size_t i) const {
    values.merge<sharing::none>(to, targets[i], from.records, from[i]);
  }
};

template <class Row, class Space>
class streamed_group_by {
  using engine = group_by_engine<Row, Space, all_stages>;

 public:
  /// The columns of `query` may be in host memory. They go in chunks of at least `chunk_bytes`.
  streamed_group_by(const call<Space>& call, const group_by_query& query, std::size_t chunk_bytes,
                    const resource_ptr<Space>& resource)
      : call_(call), query_(query), chunk_bytes_(chunk_bytes), resource_(resource) {}

  any_groups<Space> run() const {
    const column_chunks<Space> columns = columns_of(query_);
    if (columns.host_bytes() == 0) return engine(call_, query_, resource_).run();
    if (columns.host_bytes() <= 2 * chunk_bytes_ || query_.options.reproducible)
      return run_whole(query_);

    // An aggregate that needs whole columns gets its own alone. The parts agree by their order.
    std::vector<aggregate_list> parts = passes_for(query_.wanted);
    const std::size_t passes = parts.size();
    for (std::size_t i = 0; i < query_.wanted.size(); ++i) {
      if (!is_combinable(query_.wanted[i].kind)) parts.push_back({i});
    }
    any_groups<Space> out;
    out.results.resize(query_.wanted.size());
    for (std::size_t p = parts[0].empty() && parts.size() > 1 ? 1 : 0; p < parts.size(); ++p) {
      group_by_query part{query_.keys, chosen_from(query_.wanted, parts[p]), query_.rows,
                          query_.options};
      part.options.in_order |= parts.size() > 1;
      any_groups<Space> found = p < passes ? run_in_chunks(part) : run_whole(part);
      for (std::size_t k = 0; k < parts[p].size(); ++k)
        out.results[parts[p][k]] = std::move(found.results[k]);
      out.keys = std::move(found.keys);
      out.size = found.size;
    }
    return out;
  }

 private:
  [[nodiscard]] column_chunks<Space> columns_of(const group_by_query& query) const {
    column_list columns = query.keys;
    for (const checked_aggregate& each : query.wanted) columns.push_back(each.column);
    return {call_, std::move(columns), query.rows, resource_};
  }

  static group_by_query over(const column_chunk<Space>& chunk, group_by_query query) {
    std::copy_n(chunk.columns.begin(), query.keys.size(), query.keys.begin());
    for (std::size_t k = 0; k < query.wanted.size(); ++k)
      query.wanted[k].column = chunk.columns[query.keys.size() + k];
    query.rows = chunk.rows;
    return query;
  }

  [[nodiscard]] any_groups<Space> run_whole(const group_by_query& query) const {
    const column_chunk<Space> all = columns_of(query).whole();
    return engine(call_, over(all, query), resource_).run();
  }

  [[nodiscard]] any_groups<Space> run_in_chunks(const group_by_query& query) const {
    const column_chunks<Space> columns = columns_of(query);
    if (columns.host_bytes() == 0) return run_whole(query);
    partial_groups<Row, Space> total{};
    // A merge costs as much as the groups so far, so chunks grow with those.
    const auto bytes = [&] { return max(chunk_bytes_, total.records.bytes.size()); };
    columns.for_each(bytes, [&](const column_chunk<Space>& chunk) {
      auto part = engine(call_, over(chunk, query), resource_).run_part(chunk.first, query.rows);
      if (chunk.first == 0 || total.records.size == 0) {
        total = std::move(part);
      } else if (part.records.size != 0) {
        merge(total, part, query.options.in_order);
      }
    });
    const auto gather_rows = [&](auto&&... arguments) { return gather_anywhere(arguments...); };
    any_groups<Space> out{total.records.size, std::move(total.keys),
                          write_columns(call_, total.finish, total.records.size, query.wanted,
                                        gather_rows, resource_)};
    call_.wait();
    return out;
  }

  void merge(partial_groups<Row, Space>& total, partial_groups<Row, Space>& part,
             bool in_order) const {
    const std::size_t earlier = total.records.size;
    group_by_query both{
        {}, {{aggregate_kind::group_of_row, {}, 0, {}}}, earlier + part.records.size, {in_order}};
    for (std::size_t k = 0; k < total.keys.size(); ++k) {
      total.keys[k] = concatenate(call_, total.keys[k], part.keys[k], resource_);
      both.keys.push_back(trusted_column(total.keys[k].view()));
      both.keys[k].has_long_strings = query_.keys[k].has_long_strings;
    }
    any_groups<Space> merged = engine(call_, both, resource_).run();
    const aggregation& values = total.finish.values;
    group_records<Space> records{
        allocate<std::byte>(call_, checked_bytes(merged.size, values.record_bytes), resource_),
        values.record_bytes, merged.size};
    zero_bytes(call_, records.bytes.data(), records.bytes.size());
    const Row* targets = at_offset<Row>(merged.results[0].data.data(), 0);
    for_each_index(call_, earlier,
                   merge_record<Row>{values, total.finish.groups, targets, records.view()});
    for_each_index(
        call_, part.records.size,
        merge_record<Row>{values, part.finish.groups, targets + earlier, records.view()});
    total.keys = std::move(merged.keys);
    total.records = std::move(records);
    total.order = {};
    total.finish.groups = {total.records.view(), nullptr};
  }

  /// The CPU gathers from a column in host memory.
  any_buffer<Space> gather_anywhere(const checked_aggregate& wanted, const Row* rows,
                                    std::size_t count) const {
    const general_column& column = wanted.column;
    const bool is_all_on_host =
        is_on_host(call_, column.data) &&
        (column.mask == nullptr || is_on_host(call_, column.mask)) &&
        (!column.format.is_string() || is_on_host(call_, column.text.first));
    if (!is_all_on_host) {
      const auto all =
          column_chunks<Space>(call_, column_list{column}, query_.rows, resource_).whole();
      return gather_result(call_, {wanted.kind, all.columns[0], 0, {}}, rows, count, resource_);
    }
    const call<host_space> on_cpu(call_.name(), any_device, call_.stream());
    auto chosen = allocate<Row>(on_cpu, count, nullptr);
    call_.copy_bytes(chosen.data(), rows, count * sizeof(Row));
    call_.wait();
    const any_buffer<host_space> found =
        gather_result<host_space>(on_cpu, wanted, chosen.data(), count, nullptr);
    const auto copy = [&](const auto& array) {
      auto out = allocate<value_of<decltype(array)>>(call_, array.size(), resource_);
      call_.copy_bytes(out.data(), array.data(), array.size());
      call_.wait();
      return out;
    };
    return {found.type, found.size, copy(found.data), copy(found.offsets), copy(found.validity)};
  }

  const call<Space>& call_;
  const group_by_query& query_;
  std::size_t chunk_bytes_;
  const resource_ptr<Space>& resource_;
};

}  // namespace cubby::detail::relational
