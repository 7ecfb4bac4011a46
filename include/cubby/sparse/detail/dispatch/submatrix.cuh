// The body of `submatrix`.
#pragma once

#include <cubby/sparse/detail/dispatch/tidy.cuh>

namespace cubby::detail::sparse {

struct index_check {
  atomic_minimum first_invalid;
  u32 descends;
};

template <class Given, class Index>
struct check_index {
  const Given* indices;
  u64 limit;
  Index* narrowed;
  index_check* found;

  CUBBY_HD void operator()(std::size_t i) const {
    narrowed[i] = static_cast<Index>(indices[i]);
    if (static_cast<u64>(indices[i]) >= limit) found->first_invalid.update(i);
    if (i != 0 && indices[i] < indices[i - 1] && atomic_load(&found->descends) == 0)
      atomic_store(&found->descends, 1);
  }
};

/// Copies the indices to `narrowed`, waits, and returns whether they are in order.
template <class Space, class Range, class Index>
bool check_indices(const call<Space>& call, const char* what, const Range& given, std::size_t limit,
                   buffer<Index, Space>& narrowed) {
  using Given = value_of<Range>;
  static_assert(std::is_integral_v<Given> && !std::is_same_v<Given, bool>,
                "cubby: the rows and columns of a submatrix must be integers");
  const Given* indices = input_of<Given>(call, what, given, narrowed.size());
  auto scratch = allocate_zeroed<index_check>(call, narrowed.resource());
  for_each_index(call, narrowed.size(),
                 check_index<Given, Index>{indices, limit, narrowed.data(), scratch.data()});
  const index_check found = call.read(scratch.data());
  if (found.first_invalid.has_value()) {
    const u64 i = found.first_invalid.value();
    call.fail(what, "[", i, "] is ", +call.read(indices + i), ", but the matrix has ", limit, " ",
              what);
  }
  return found.descends == 0;
}

template <class Index>
struct number_index {
  const Index* indices;
  uint_of<sizeof(Index)>* keys;
  u64* places;

  CUBBY_HD void operator()(std::size_t i) const {
    keys[i] = static_cast<uint_of<sizeof(Index)>>(indices[i]);
    places[i] = i;
  }
};

/// The entries of the chosen rows are numbered. Each is copied once for each choice of its column.
template <class T, class Index, class Offset>
struct chosen_entries {
  pattern<Index, Offset> matrix;
  const T* from;
  const Index* rows;
  error_flag error;
  /// The chosen columns in ascending order, which are their own places unless there are `places`.
  const Index* choices;
  Index width;
  /// Where each column's choices start. Null if the columns are too many for that to pay.
  const Index* choice_starts;
  const u64* places;
  prefix_sums<> before_row;
  prefix_sums<> before_entry;
  Offset* offsets;
  Index* columns;
  T* values;

  [[nodiscard]] CUBBY_HD i64 source_of(i64 row, i64 entry) const {
    return matrix.start(rows[row]) + (entry - static_cast<i64>(before_row.before(row)));
  }

  /// The number of choices before the entry's column, or with `step` 1 before the next column.
  [[nodiscard]] CUBBY_HD Index choices_before(i64 source, u32 step) const {
    bool is_valid = true;
    const u64 column = u64{matrix.checked_column(matrix.columns[source], is_valid)} + step;
    error.set_unless(is_valid);
    if (choice_starts != nullptr) return choice_starts[column];
    return partition_point(Index{0}, width,
                           [&](Index i) { return static_cast<u64>(choices[i]) < column; });
  }
};

template <class Chosen>
struct measure_chosen_row {
  Chosen in;

  CUBBY_HD void operator()(std::size_t i, u64* length) const {
    in.error.set_unless(in.matrix.has_valid_offsets(in.rows[i]));
    *length = max(in.matrix.start(i64{in.rows[i]} + 1) - in.matrix.start(in.rows[i]), 0);
  }
};

template <class Chosen>
struct count_copies {
  Chosen in;

  CUBBY_HD void operator()(i64 row, i64 entry) const {
    const i64 source = in.source_of(row, entry);
    in.before_entry.slot(entry, 0) = in.choices_before(source, 1) - in.choices_before(source, 0);
  }
};

template <class Chosen>
struct write_copies {
  Chosen in;

  CUBBY_HD void operator()(std::size_t row) const {
    in.offsets[row] = static_cast<remove_cvref_t<decltype(*in.offsets)>>(
        in.before_entry.before(in.before_row.before(row)));
  }

  CUBBY_HD void operator()(i64 row, i64 entry) const {
    if (!in.before_entry.is_kept(entry)) return;
    const i64 source = in.source_of(row, entry);
    auto choice = in.choices_before(source, 0);
    for (u64 i = in.before_entry.before(entry); i < in.before_entry.before(entry + 1);
         ++i, ++choice) {
      in.columns[i] =
          in.places == nullptr ? choice : static_cast<decltype(choice)>(in.places[choice]);
      in.values[i] = in.from[source];
    }
  }
};

template <class Matrix, class Rows, class Columns>
matrix_like<Matrix> extract_submatrix(const Matrix& matrix, const Rows& rows,
                                      const Columns& columns, cuda::stream_ref stream) {
  using T = typename Matrix::value_type;
  using Index = typename Matrix::index_type;
  using Space = typename Matrix::space_type;
  using chosen = chosen_entries<T, Index, typename Matrix::offset_type>;
  const call<Space> call("cubby::submatrix", device_of(matrix), stream);
  const auto a = checked_view(call, "the matrix", matrix);
  const auto resource = resource_of<Space>(matrix);
  const std::size_t height = std::size(rows);
  const std::size_t width = std::size(columns);
  check_dimensions<Index>(call, height, width);
  auto row_list = allocate<Index>(call, height, resource);
  auto column_list = allocate<Index>(call, width, resource);
  check_indices(call, "rows", rows, a.rows(), row_list);
  const bool ascend = check_indices(call, "columns", columns, a.cols(), column_list);

  auto keys = allocate<uint_of<sizeof(Index)>>(call, ascend ? 0 : width, resource);
  auto places = allocate<u64>(call, keys.size(), resource);
  for_each_index(call, keys.size(),
                 number_index<Index>{column_list.data(), keys.data(), places.data()});
  if (!ascend) sort_pairs(call, keys, places, bit_width(a.cols() - 1));
  const Index* choices = ascend ? column_list.data() : reinterpret_cast<const Index*>(keys.data());
  const bool has_starts = a.cols() <= a.nnz() + width;
  auto choice_starts = allocate<Index>(call, has_starts ? a.cols() + 1 : 0, resource);
  if (has_starts) find_row_starts(call, choices, width, choice_starts.data(), a.cols());

  error_report<Space> errors(call);
  auto before_row = allocate<u64>(call, height + 1, resource);
  chosen work{pattern_of(a),
              a.values().data(),
              row_list.data(),
              errors.flag(),
              choices,
              static_cast<Index>(width),
              choice_starts.data(),
              places.data(),
              {before_row.data(), height},
              {},
              nullptr,
              nullptr,
              nullptr};
  compute_prefix_sums(call, work.before_row, measure_chosen_row<chosen>{work}, resource);
  const std::size_t count = work.before_row.total(call);
  throw_if_malformed(call, "the matrix", a, errors, resource);

  const pattern<Index, i64> numbered{reinterpret_cast<const i64*>(before_row.data()),
                                     nullptr,
                                     static_cast<i64>(height),
                                     0,
                                     0,
                                     static_cast<i64>(count)};
  auto before_entry = allocate<u64>(call, count + 1, resource);
  work.before_entry = {before_entry.data(), count};
  work.error = errors.flag();
  call.fill_bytes(before_entry.data() + count, 0, sizeof(u64));
  for_each_entry(call, numbered, count_copies<chosen>{work});
  exclusive_sum(call, before_entry.data(), count + 1, resource);
  auto out =
      allocate_arrays<arrays_of<Matrix>>(call, height, work.before_entry.total(call), resource);
  work.offsets = out.row_offsets.data();
  work.columns = out.column_indices.data();
  work.values = out.values.data();
  for_each_index(call, height + 1, write_copies<chosen>{work});
  for_each_entry(call, numbered, write_copies<chosen>{work});
  throw_if_malformed(call, "the matrix", a, errors, resource);
  before_entry = {};
  auto result = adopt(std::move(out), height, width);
  return ascend ? std::move(result) : canonical_copy(call, result);
}

}  // namespace cubby::detail::sparse
