// Transposes any matrix, by a stable sort of its entries by column.
#pragma once

#include <cubby/core/detail/parallel/sort.cuh>
#include <cubby/sparse/detail/entries.cuh>
#include <cubby/sparse/detail/row_starts.cuh>

namespace cubby::detail::sparse {

/// The payload that is sorted with each column: 64 bits, whatever the types are. A wider one would
/// slow the sort's passes by more than the final gather that it saves.
template <class Pattern, class Source>
struct payload_format {
  using T = typename Source::value_type;
  using key = typename Pattern::column_type;

  Pattern matrix;
  Source source;
  bool has_row;  // Whether the row fits beside the value or the entry's index.

  [[nodiscard]] CUBBY_HD u64 pack(i64 row, i64 entry) const {
    if (!has_row) return static_cast<u64>(entry);
    return static_cast<u64>(row) << 32 |
           (sizeof(T) <= 4 ? copy_bits<u32>(source[entry]) : static_cast<u64>(entry));
  }

  [[nodiscard]] CUBBY_HD i64 row_in(u64 payload) const {
    return has_row ? static_cast<i64>(payload >> 32)
                   : matrix.row_of(static_cast<i64>(payload), 0, matrix.rows - 1);
  }

  [[nodiscard]] CUBBY_HD T value_in(u64 payload) const {
    if (!has_row) return source[static_cast<i64>(payload)];
    return sizeof(T) <= 4 ? copy_bits<T>(payload) : source[static_cast<u32>(payload)];
  }
};

template <class Format>
struct pack_entries {
  Format format;
  typename Format::key* keys;
  u64* payloads;

  CUBBY_HD void operator()(i64 row, i64 i, typename Format::key column) const {
    keys[i] = column;
    payloads[i] = format.pack(row, i);
  }
};

template <class Format, class Index>
struct unpack_entries {
  Format format;
  const u64* payloads;
  Index* columns;
  typename Format::T* values;

  CUBBY_HD void operator()(std::size_t i) const {
    const u64 payload = payloads[i];
    values[i] = format.value_in(payload);
    columns[i] = static_cast<Index>(format.row_in(payload));
  }
};

/// Queues the work. The result is well-formed even if `error` is set.
template <class Space, class Index, class Offset, class Source>
auto transpose_by_sort(const call<Space>& call, const pattern<Index, Offset>& matrix,
                       const Source& source, error_flag error,
                       const resource_ptr<Space>& resource) {
  using Format = payload_format<pattern<Index, Offset>, Source>;
  using T = typename Format::T;
  using Key = typename Format::key;
  const auto nnz = static_cast<std::size_t>(matrix.nnz);
  const std::size_t cols = matrix.cols;
  auto keys = allocate<Key>(call, nnz, resource);
  auto payloads = allocate<u64>(call, nnz, resource);
  const Format format{matrix, source, fits<u32>(matrix.rows) && (sizeof(T) <= 4 || fits<u32>(nnz))};
  for_each_checked_entry(call, matrix, error,
                         pack_entries<Format>{format, keys.data(), payloads.data()});
  sort_pairs(call, keys, payloads, bit_width(max(cols, 1) - 1));

  auto out = allocate_arrays<csr_arrays<T, Index, Space, Offset>>(call, cols, nnz, resource);
  find_row_starts(call, keys.data(), nnz, out.row_offsets.data(), cols,
                  unpack_entries<Format, Index>{format, payloads.data(), out.column_indices.data(),
                                                out.values.data()});
  return out;
}

}  // namespace cubby::detail::sparse
