// Transposes a matrix whose pattern is symmetric but for a few entries, as boundary conditions
// leave it. The symmetric fast path marks those strays. Only they are sorted, and a copy of its
// result then leaves each out, and puts it in on the other side of the diagonal.
#pragma once

#include <cubby/core/detail/parallel/selection.cuh>
#include <cubby/core/detail/parallel/sort.cuh>
#include <cubby/sparse/detail/transpose/symmetric.cuh>

namespace cubby::detail::sparse {

template <class Source>
struct mirror_value {
  using value_type = typename Source::value_type;
  Source source;

  [[nodiscard]] CUBBY_HD const value_type* prefetch_array() const { return source.values; }
  CUBBY_HD value_type operator()(i64, i64 mirror) const { return source[mirror]; }
};

/// The kernels, in order.
enum class mending : u8 { list_word, insert_stray, find_block, move_row, move_entry };
template <mending Step>
using mending_step = std::integral_constant<mending, Step>;

template <class Index, class Offset, class Source>
struct stray_list {
  using T = typename Source::value_type;
  using column_type = typename pattern<Index, Offset>::column_type;

  pattern<Index, Offset> matrix;
  Source source;
  selection_view strays;
  u64 count;
  /// Each stray's column and entry. Once they are sorted, the entry becomes the one that it goes
  /// before.
  column_type* keys;
  u64* entries;
  /// For each `stray_block` of entries, the number of strays that go before earlier entries.
  u64* block_starts;
  /// The fast path's values, and the result.
  const T* mirrored;
  Offset* offsets;
  Index* columns;
  T* values;

  CUBBY_HD void run(mending_step<mending::list_word>, std::size_t word) const {
    u64 place = strays.words.before(word);
    for (u32 bits = strays.masks[word]; bits != 0; bits &= bits - 1, ++place) {
      entries[place] = 32 * word + countr_zero(bits);
      keys[place] = matrix.column(static_cast<i64>(entries[place]));
    }
  }

  [[nodiscard]] CUBBY_HD u64 kept_before(i64 entry) const {
    return entry - (entry == matrix.nnz ? count : strays.place(entry));
  }

  CUBBY_HD void run(mending_step<mending::insert_stray>, std::size_t stray) const {
    const auto entry = static_cast<i64>(entries[stray]);
    const auto column = static_cast<column_type>(matrix.row_of(entry, 0, matrix.rows - 1));
    const auto row = static_cast<i64>(keys[stray]);
    const i64 next = partition_point(matrix.start(row), matrix.start(row + 1),
                                     [&](i64 i) { return matrix.column(i) < column; });
    entries[stray] = next;
    columns[kept_before(next) + stray] = static_cast<Index>(column);
    values[kept_before(next) + stray] = source[entry];
  }

  CUBBY_HD void run(mending_step<mending::find_block>, std::size_t block) const {
    block_starts[block] =
        partition_point(u64{0}, count, [&](u64 i) { return entries[i] < block * stray_block; });
  }

  CUBBY_HD void run(mending_step<mending::move_row>, std::size_t row) const {
    const i64 start = matrix.start(static_cast<i64>(row));
    const u64* block = block_starts + start / stray_block;
    offsets[row] =
        static_cast<Offset>(kept_before(start) + partition_point(block[0], block[1], [&](u64 i) {
                              return keys[i] < row;
                            }));
  }

  CUBBY_HD void run(mending_step<mending::move_entry>, std::size_t entry) const {
    const auto column = matrix.column(static_cast<i64>(entry));
    const T value = mirrored[entry];
    const u64* block = block_starts + entry / stray_block;
    const u64 place = entry - strays.place(entry) + partition_point(block[0], block[1], [&](u64 i) {
                        return entries[i] <= entry;
                      });
    if (strays.has(entry)) return;
    columns[place] = static_cast<Index>(column);
    values[place] = value;
  }
};

template <class List, mending Step>
struct stray_step {
  List list;

  CUBBY_HD void operator()(std::size_t i) const { list.run(mending_step<Step>{}, i); }
};

template <class Space>
bool mends_strays(i64 nnz) {
  return !is_device<Space> || nnz >= min_mended_entries;
}

/// Waits, and may then queue more. Returns nothing if the pattern is not canonical and nearly
/// symmetric, or is too scattered for this to pay.
template <class Space, class Index, class Offset, class Source>
auto try_mirrored_transpose(const call<Space>& call, const pattern<Index, Offset>& matrix,
                            const Source& source, const resource_ptr<Space>& resource) {
  using list = stray_list<Index, Offset, Source>;
  if (matrix.rows != static_cast<i64>(matrix.cols) || !mends_strays<Space>(matrix.nnz))
    return try_symmetric_transpose(call, matrix, mirror_value<Source>{source}, resource);
  const auto nnz = static_cast<std::size_t>(matrix.nnz);
  const std::size_t words = ceil_div(nnz, 32);
  auto bits = allocate<u32>(call, words, resource);
  auto seen = allocate_zeroed<u32>(call, resource);
  zero_bytes(call, bits.data(), words * sizeof(u32));
  mapped_result any(call, sizeof(u32));
  const auto most_seen =
      min(nnz / entries_per_stray / stray_marks::sample_stride + 1, max_value<std::int32_t>);
  const stray_marks marks{bits.data(), seen.data(), static_cast<u32>(most_seen),
                          any.template device_pointer<u32>()};
  auto result =
      try_symmetric_transpose(call, matrix, mirror_value<Source>{source}, resource, marks);
  if (!result || *any.template read<u32>() == 0) return result;

  selection<Space> strays(call, std::move(bits), resource);
  const std::size_t count = strays.size(call);
  auto keys = allocate<typename list::column_type>(call, count, resource);
  auto entries = allocate<u64>(call, count, resource);
  auto block_starts = allocate<u64>(call, nnz / stray_block + 2, resource);
  const auto mirrored =
      std::exchange(result->values, allocate<typename list::T>(call, nnz, resource));
  const auto work = [&] {
    return list{matrix,
                source,
                strays.view(),
                count,
                keys.data(),
                entries.data(),
                block_starts.data(),
                mirrored.data(),
                result->row_offsets.data(),
                result->column_indices.data(),
                result->values.data()};
  };
  for_each_index(call, words, stray_step<list, mending::list_word>{work()});
  sort_pairs(call, keys, entries, bit_width(matrix.cols - 1));
  for_each_index(call, count, stray_step<list, mending::insert_stray>{work()});
  for_each_index(call, block_starts.size(), stray_step<list, mending::find_block>{work()});
  for_each_index(call, result->row_offsets.size(), stray_step<list, mending::move_row>{work()});
  for_each_index(call, nnz, stray_step<list, mending::move_entry>{work()});
  return result;
}

}  // namespace cubby::detail::sparse
