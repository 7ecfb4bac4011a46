// Finds a matrix's first bad row, and throws the error that names it.
#pragma once

#include <cubby/sparse/detail/entries.cuh>
#include <cubby/sparse/error.cuh>

namespace cubby::detail::sparse {

enum class column_order : u8 { any, ascending };

struct first_defect {
  atomic_minimum offset_row;
  atomic_minimum column_row;
  atomic_minimum entry_and_defect;
};

template <class Pattern>
struct check_offsets {
  Pattern matrix;
  first_defect* found;

  CUBBY_HD void operator()(std::size_t index) const {
    if (!matrix.has_valid_offsets(static_cast<i64>(index))) found->offset_row.update(index);
  }
};

template <class Pattern>
struct check_columns {
  Pattern matrix;
  column_order order;
  first_defect* found;

  CUBBY_HD void operator()(i64 row, i64 entry) const {
    const auto column = matrix.column(entry);
    auto defect = csr_defect::column_out_of_range;
    if (column < matrix.cols) {
      if (order == column_order::any || entry == matrix.start(row)) return;
      const auto previous = matrix.column(entry - 1);
      if (previous < column) return;
      defect = previous == column ? csr_defect::duplicate_column : csr_defect::unsorted_columns;
    }
    found->column_row.update(static_cast<u64>(row));
    found->entry_and_defect.update(static_cast<u64>(entry) << 2 | static_cast<u64>(defect));
  }
};

template <class Space, class View>
[[noreturn]] void throw_defect(const call<Space>& call, const char* name, const View& view,
                               const first_defect& found) {
  const u64 row = (found.column_row.has_value() ? found.column_row : found.offset_row).value();
  const std::string where = message(call.name(), ": row ", row, " of ", name);
  const auto base = static_cast<u64>(view.base());
  if (!found.column_row.has_value()) {
    const auto* offsets = view.row_offsets().data() + row;
    const auto begin = call.read(offsets);
    throw invalid_matrix(
        message(where, " has offsets ", begin, " to ", call.read(offsets + 1),
                ", but offsets must rise from ", base, " to ", view.nnz() + base,
                row == 0 && base == 0 && begin == 1 ? "; view one-based arrays with index_base::one"
                                                    : ""),
        row, csr_defect::bad_offset);
  }
  const auto defect = static_cast<csr_defect>(found.entry_and_defect.value() & 3);
  const auto* column = view.column_indices().data() + (found.entry_and_defect.value() >> 2);
  const std::string why =
      defect == csr_defect::column_out_of_range
          ? message(", but the matrix has ", view.cols(), " columns")
      : defect == csr_defect::duplicate_column
          ? " twice; canonicalize sums duplicates"
          : message(" after column ", call.read(column - 1), "; canonicalize sorts rows");
  throw invalid_matrix(message(where, " has column ", call.read(column), why), row, defect);
}

/// Throws `invalid_matrix` for the first bad row. Waits for the stream.
template <class Space, class View>
void check_contents(const call<Space>& call, const char* name, const View& view, column_order order,
                    const non_deduced<resource_ptr<Space>>& resource) {
  auto matrix = pattern_of(view);
  auto scratch = allocate_zeroed<first_defect>(call, resource);
  for_each_index(call, view.rows(), check_offsets<decltype(matrix)>{matrix, scratch.data()});
  if (const atomic_minimum bad_row = call.read(&scratch.data()->offset_row); bad_row.has_value()) {
    // Only the rows before it have columns that can be checked.
    matrix.rows = static_cast<i64>(bad_row.value());
    matrix.nnz = matrix.rows == 0 ? 0 : i64{call.read(matrix.offsets + matrix.rows)} - matrix.base;
  }
  for_each_entry(call, matrix, check_columns<decltype(matrix)>{matrix, order, scratch.data()});
  const first_defect found = call.read(scratch.data());
  if (found.offset_row.has_value() || found.column_row.has_value())
    throw_defect(call, name, view, found);
}

/// Waits for the kernels that took the flag of `errors`. If one set it, reads the matrix again to
/// name the bad row.
template <class Space, class View>
void throw_if_malformed(const call<Space>& call, const char* name, const View& view,
                        error_report<Space>& errors,
                        const non_deduced<resource_ptr<Space>>& resource) {
  if (!errors.has_error()) return;
  check_contents(call, name, view, column_order::any, resource);
  call.fail(name, " changed during the call");
}

}  // namespace cubby::detail::sparse
