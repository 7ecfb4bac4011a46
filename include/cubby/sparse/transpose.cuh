#pragma once

#include <cubby/sparse/matrix.cuh>

namespace cubby {
namespace detail {

/// What travels through the sort with each column: 64 bits, whatever the types are. A wider payload
/// would slow every pass down by more than the final gather that it saves.
template <class T, class Index, class Offset>
struct transposition {
  using Key = uint_of<sizeof(Index)>;

  pattern<Index, Offset> matrix;
  const T* values;
  bool has_row;  // Whether the row and the entry's number fit side by side.

  [[nodiscard]] CUBBY_HD u64 pack(i64 row, i64 entry) const {
    if (!has_row) return static_cast<u64>(entry);
    return static_cast<u64>(row) << 32 |
           (sizeof(T) <= 4 ? copy_bits<u32>(values[entry]) : static_cast<u64>(entry));
  }

  [[nodiscard]] CUBBY_HD i64 row_in(u64 payload) const {
    return has_row ? static_cast<i64>(payload >> 32)
                   : matrix.row_of(static_cast<i64>(payload), 0, matrix.rows - 1);
  }

  [[nodiscard]] CUBBY_HD T value_in(u64 payload) const {
    if (!has_row) return values[payload];
    return sizeof(T) <= 4 ? copy_bits<T>(payload) : values[static_cast<u32>(payload)];
  }
};

template <class Transposition>
struct pack_entries {
  Transposition source;
  typename Transposition::Key last_column;
  typename Transposition::Key* keys;
  u64* payloads;

  CUBBY_HD void operator()(i64 row, i64 i) const {
    keys[i] =
        lesser(source.matrix.column(i), last_column);  // A stray one must not lead out of bounds.
    payloads[i] = source.pack(row, i);
  }
};

template <class T, class Index, class Offset>
struct unpack_entries {
  transposition<T, Index, Offset> source;
  mark_row_starts<Offset, uint_of<sizeof(Index)>> mark_start;
  const u64* payloads;
  bool conjugated;
  Index* columns;
  T* values;

  CUBBY_HD void operator()(std::size_t i) const {
    const u64 payload = payloads[i];
    const T value = source.value_in(payload);
    mark_start(i);
    columns[i] = static_cast<Index>(source.row_in(payload));
    values[i] = conjugated ? conjugate(value) : value;
  }
};

/// Queues a transposition: a stable sort of the entries by column.
template <class T, class Index, class Space, class Offset>
csr_matrix<T, Index, Space, Offset> queue_transpose(
    const call<Space>& call, const csr_view<const T, Index, Space, Offset>& in, bool conjugated,
    const resource_ptr<Space>& resource) {
  using Key = uint_of<sizeof(Index)>;
  const std::size_t nnz = in.nnz();
  const auto last_column = static_cast<Key>(greater(in.cols(), 1) - 1);
  auto keys = allocate<Key>(call, nnz, resource);
  auto payloads = allocate<u64>(call, nnz, resource);
  const transposition<T, Index, Offset> source{
      pattern_of(in), in.values().data(),
      fits<u32>(in.rows()) && (sizeof(T) <= 4 || fits<u32>(nnz))};
  for_each_entry(call, source.matrix,
                 pack_entries<transposition<T, Index, Offset>>{source, last_column, keys.data(),
                                                               payloads.data()});
  sort_pairs(call, keys, payloads, bit_width(last_column));

  auto out = allocate_arrays<csr_arrays<T, Index, Space, Offset>>(call, in.cols(), nnz, resource);
  Offset* offsets = out.row_offsets.data();
  call.fill_bytes(offsets, 0xff, (in.cols() + 1) * sizeof(Offset));
  for_each_index(call, nnz,
                 unpack_entries<T, Index, Offset>{source,
                                                  {offsets, keys.data()},
                                                  payloads.data(),
                                                  conjugated,
                                                  out.column_indices.data(),
                                                  out.values.data()});
  for_each_index(call, in.cols() + 1, fill_empty_rows<Offset, Key>{offsets, keys.data(), nnz});
  return adopt(std::move(out), in.cols(), in.rows());
}

template <class Matrix>
auto transpose_now(const char* name, const Matrix& matrix, bool conjugated,
                   cuda::stream_ref stream) {
  using Space = typename Matrix::space_type;
  const call<Space> call(name, device_of(matrix), stream);
  auto result = queue_transpose(call, operand_of(call, "the matrix", matrix), conjugated,
                                resource_of<Space>(matrix));
  call.wait();
  return result;
}

}  // namespace detail

/// The transpose of a matrix or a view. Its rows are sorted even if the input's are not.
template <class Matrix>
[[nodiscard]] auto transpose(const Matrix& matrix, cuda::stream_ref stream = cudaStream_t{}) {
  return detail::transpose_now("cubby::transpose", matrix, false, stream);
}

/// `transpose` with every value conjugated.
template <class Matrix>
[[nodiscard]] auto conjugate_transpose(const Matrix& matrix,
                                       cuda::stream_ref stream = cudaStream_t{}) {
  return detail::transpose_now("cubby::conjugate_transpose", matrix, true, stream);
}

}  // namespace cubby
