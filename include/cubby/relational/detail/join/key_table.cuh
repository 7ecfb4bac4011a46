// The build side of a join of run-time columns, whatever its keys are.
#pragma once

#include <cubby/relational/detail/join/build.cuh>
#include <cubby/relational/detail/keys/range_codes.cuh>
#include <cubby/relational/detail/keys/wide_keys.cuh>

namespace cubby::detail::relational {

template <class Visit>
void for_each_long_column(table_keys& keys, const Visit& visit) {
  for (general_column& column : keys.columns) visit_if_long(column, keys.rows, visit);
}

/// Maps each key to a value, which `side` turns into rows. The call and the build side's columns
/// must outlive it.
template <class Row, class Space>
class key_table {
 public:
  key_table(const key_table&) = delete;
  key_table& operator=(const key_table&) = delete;
  virtual ~key_table() = default;

  /// Queues the lookup of columns that have the build side's types.
  virtual void find(const table_keys& probe, const match_output<Row>& out) const = 0;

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
