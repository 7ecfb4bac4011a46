#pragma once

#include <cubby/sparse/matrix.cuh>

namespace cubby {
namespace detail {

/// A row number and a value as plain words, so that types of one size share the sort's kernels.
template <std::size_t Words>
struct alignas(Words % 4 == 0 ? 16 : Words % 2 == 0 ? 8 : 4) sort_payload {
  u32 word[Words];
};

template <class T, class Index>
struct row_and_value {
  sort_payload<1> row[sizeof(Index) / 4];
  sort_payload<1> value[ceil_div(sizeof(T), 4)];

  using payload = std::conditional_t<sizeof(Index) + sizeof(T) <= 8, u64,
                                     sort_payload<sizeof(Index) / 4 + ceil_div(sizeof(T), 4)>>;

  static CUBBY_HD payload pack(Index row, T value) {
    row_and_value both{};
    memcpy(both.row, &row, sizeof row);
    memcpy(both.value, &value, sizeof value);
    return copy_bits<payload>(both);
  }

  static CUBBY_HD T value_in(payload packed) {
    uninitialized<T> value;
    memcpy(value.bytes, copy_bits<row_and_value>(packed).value, sizeof(T));
    return value.get();
  }
};

template <class T, class Index, class Offset>
struct pack_entries {
  using entry = row_and_value<T, Index>;
  pattern<Index, Offset> matrix;
  const T* values;
  uint_of<sizeof(Index)> last_column;
  uint_of<sizeof(Index)>* keys;
  typename entry::payload* payloads;

  CUBBY_HD void operator()(i64 row, i64 i) const {
    keys[i] = lesser(matrix.column(i), last_column);  // A stray column must not write out of bounds.
    payloads[i] = entry::pack(static_cast<Index>(row), values[i]);
  }
};

template <class T, class Index, class Offset>
struct unpack_entries {
  using entry = row_and_value<T, Index>;
  mark_row_starts<Offset, uint_of<sizeof(Index)>> mark_start;
  const typename entry::payload* payloads;
  bool conjugated;
  Index* columns;
  T* values;

  CUBBY_HD void operator()(std::size_t i) const {
    const auto packed = payloads[i];
    const T value = entry::value_in(packed);
    mark_start(i);
    columns[i] = copy_bits<Index>(packed);
    values[i] = conjugated ? conjugate(value) : value;
  }
};

/// Queues a transposition: a stable sort of the entries by column.
template <class T, class Index, class Space, class Offset>
csr_matrix<T, Index, Space, Offset> queue_transpose(const call<Space>& call,
                                                    const csr_view<const T, Index, Space, Offset>& in,
                                                    bool conjugated, const resource_ptr<Space>& resource) {
  using Key = uint_of<sizeof(Index)>;
  const std::size_t nnz = in.nnz();
  const auto last_column = static_cast<Key>(greater(in.cols(), 1) - 1);
  auto keys = allocate<Key>(call, nnz, resource);
  auto payloads = allocate<typename row_and_value<T, Index>::payload>(call, nnz, resource);
  for_each_entry(call, pattern_of(in),
                 pack_entries<T, Index, Offset>{pattern_of(in), in.values().data(), last_column,
                                                keys.data(), payloads.data()});
  sort_pairs(call, keys, payloads, bit_width(last_column));

  auto out = allocate_arrays<csr_arrays<T, Index, Space, Offset>>(call, in.cols(), nnz, resource);
  Offset* offsets = out.row_offsets.data();
  call.fill_bytes(offsets, 0xff, (in.cols() + 1) * sizeof(Offset));
  for_each_index(call, nnz,
                 unpack_entries<T, Index, Offset>{{offsets, keys.data()}, payloads.data(), conjugated,
                                                  out.column_indices.data(), out.values.data()});
  for_each_index(call, in.cols() + 1, fill_empty_rows<Offset, Key>{offsets, keys.data(), nnz});
  return adopt(std::move(out), in.cols(), in.rows());
}

template <class Matrix>
auto transpose_now(const char* name, const Matrix& matrix, bool conjugated, cuda::stream_ref stream) {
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
[[nodiscard]] auto conjugate_transpose(const Matrix& matrix, cuda::stream_ref stream = cudaStream_t{}) {
  return detail::transpose_now("cubby::conjugate_transpose", matrix, true, stream);
}

}  // namespace cubby
