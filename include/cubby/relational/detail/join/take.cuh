// The host side of `take`: gathers rows that a user gave, and so checks them on the way.
#pragma once

#include <optional>

#include <cubby/relational/detail/group/deduce_space.cuh>
#include <cubby/relational/detail/keys/gather.cuh>
#include <cubby/relational/detail/keys/row_keys.cuh>

namespace cubby::detail::relational {

template <class Row, class Space>
class checked_rows {
  static_assert(is_row_type<Row>,
                "cubby: ids and row numbers are signed integers of 32 or 64 bits");

 public:
  template <class Rows>
  checked_rows(const call<Space>& call, const Rows& rows, std::size_t column_size,
               const resource_ptr<Space>& resource)
      : call_(call),
        rows_(checked_span(call, "rows", rows).data()),
        column_size_(column_size),
        report_(allocate_zeroed<gather_report>(call, resource)) {}

  [[nodiscard]] const Row* data() const { return rows_; }
  [[nodiscard]] row_check check() { return {column_size_, report_.data()}; }

  /// Waits for the gather, and throws if it met a bad row.
  gather_report finish(const std::string& column) const {
    const gather_report report = call_.read(report_.data());
    if (!report.bad_position.has_value()) return report;
    const u64 position = report.bad_position.value();
    call_.fail("rows[", position, "] is ", call_.read(rows_ + position), ", but ", column, " has ",
               column_size_, " rows, and only -1 means a missing one");
  }

 private:
  const call<Space>& call_;
  const Row* rows_;
  std::size_t column_size_;
  buffer<gather_report, Space> report_;
};

template <class T, class Row>
struct gather_element {
  const T* from;
  const Row* rows;
  row_check check;
  T missing;
  T* out;

  CUBBY_HD void operator()(std::size_t i) const {
    new (out + i) T(check.admits(i, rows[i]) ? T(from[rows[i]]) : T(missing));
  }
};

template <class Space, class Column, class Rows, class T>
buffer<T, Space> take_elements(const Column& column, const Rows& rows, const T& missing,
                               cuda::stream_ref stream) {
  using Row = value_of<const Rows>;
  const call<Space> call("cubby::take", any_device, stream);
  const resource_ptr<Space> resource = resource_of<Space>(column);
  const T* from = checked_span(call, "column", column).data();
  checked_rows<Row, Space> chosen(call, rows, std::size(column), resource);
  auto out = allocate<T>(call, std::size(rows), resource);
  for_each_index(call, out.size(),
                 gather_element<T, Row>{from, chosen.data(), chosen.check(), missing, out.data()});
  chosen.finish("the column");
  return out;
}

template <class Space, class Rows>
any_buffer<Space> take_any_rows(const any_column& column, const Rows& rows,
                                std::optional<std::uint64_t> missing,
                                const resource_ptr<Space>& resource, cuda::stream_ref stream) {
  using Row = value_of<const Rows>;
  const call<Space> call("cubby::take", any_device, stream);
  const std::string name = column.name != nullptr ? column.name : "the column";
  const general_column from =
      checked_column(column_checker<Space>{call, column.size, nullptr, resource}, name, column);
  checked_rows<Row, Space> chosen(call, rows, column.size, resource);
  any_buffer<Space> out =
      gather(call, from, chosen.data(), std::size(rows), missing.value_or(from.format.nan_bits()),
             false, resource, chosen.check());
  const bool has_null = chosen.finish(name).has_null != 0;
  if (has_null && !missing && (from.mask != nullptr || !from.format.has_nan())) {
    out.validity = make_mask(call, out.size, chosen_rows<Row>{from, chosen.data(), {}}, resource);
    call.wait();
  }
  return out;
}

}  // namespace cubby::detail::relational
