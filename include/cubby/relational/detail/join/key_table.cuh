// The build side of a join of run-time columns, whatever its keys are.
#pragma once

#include <cubby/relational/detail/join/build.cuh>
#include <cubby/relational/detail/keys/wide_keys.cuh>

namespace cubby::detail::relational {

/// The checked key columns of one side, or of some of its rows.
struct join_keys {
  column_list columns;
  std::size_t rows;
};

template <class Visit>
void for_each_long_column(join_keys& keys, const Visit& visit) {
  for (general_column& column : keys.columns) visit_if_long(column, keys.rows, visit);
}

/// Where a probe writes each row's value or -1, and whether it has a match. Either may be null.
template <class Row>
struct match_output {
  Row* values;
  u8* flags;

  CUBBY_HD void write(std::size_t row, Row value) const {
    if (values != nullptr) values[row] = value;
    if (flags != nullptr) flags[row] = value == no_id<Row> ? 0 : 1;
  }
};

/// Maps each key to a value, which `side` turns into rows. The call and the build side's columns
/// must outlive it.
template <class Row, class Space>
class key_table {
 public:
  key_table(const key_table&) = delete;
  key_table& operator=(const key_table&) = delete;
  virtual ~key_table() = default;

  /// Queues the lookup of columns that have the build side's types.
  virtual void find(const join_keys& probe, const match_output<Row>& out) const = 0;

  /// Until this has been called, the table may take its keys for unique. Returns true if that was
  /// wrong, so that the values found so far tell only which rows have a match. May wait.
  virtual bool list_repeats() { return false; }

  [[nodiscard]] build_side<Row> side() const { return build_side<Row>::of(lists_, size_); }

 protected:
  key_table(const call<Space>& call, std::size_t size, resource_ptr<Space> resource)
      : call_(call), size_(size), resource_(std::move(resource)) {}

  const call<Space>& call_;
  std::size_t size_;
  resource_ptr<Space> resource_;
  row_lists<Row, Space> lists_;
};

}  // namespace cubby::detail::relational
