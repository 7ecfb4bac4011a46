// Tries a shortcut whose result has its operand's own pattern, which needs neither a merge nor a
// sort.
//
// `Shortcut` proves its premise as it goes. `value(entry, out)` gives an entry's new value, and
// returns false if the premise fails there. `holds_for_row(row, end)` does the same for a row's
// end. `streamed()` is an array that it reads in order, or null. A sample of a large matrix must
// pass first, and `is_slow(row, column)` must be false for a quarter of it.
#pragma once

#include <optional>

#include <cubby/core/detail/runtime/mapped_result.cuh>
#include <cubby/sparse/detail/entries.cuh>

namespace cubby::detail::sparse {

struct located_entry {
  i64 row;
  i64 entry;
  /// The entries before it in its row.
  i64 rank;
  i64 column;
};

template <class Index, class Offset, class Shortcut>
struct pattern_keeping {
  using T = typename Shortcut::value_type;
  pattern<Index, Offset> matrix;
  Shortcut shortcut;
  Offset* offsets;
  Index* columns;
  T* values;

  /// Also returns false if the entry is out of order or out of range.
  [[nodiscard]] CUBBY_HD bool write_entry(i64 row, i64 entry) const {
    const auto column = matrix.column(entry);
    const i64 rank = entry - matrix.start(row);
    if (column >= matrix.cols || rank < 0 || (rank > 0 && matrix.column(entry - 1) >= column))
      return false;
    if (!shortcut.value({row, entry, rank, static_cast<i64>(column)}, values[entry])) return false;
    columns[entry] = static_cast<Index>(column);
    return true;
  }

  [[nodiscard]] CUBBY_HD bool write_row(i64 row) const {
    const u64 end = matrix.offset(row + 1);
    const bool holds = shortcut.holds_for_row(row, end);
    if (row == 0) offsets[0] = 0;
    offsets[row + 1] = static_cast<Offset>(end);
    return holds;
  }
};

template <class Work>
bool keep_pattern(const call<host_space>& call, const Work& work, const resource_ptr<host_space>&) {
  u32 failed = 0;
  for_each_entry(call, work.matrix, [&](i64 row, i64 entry) {
    if (atomic_load(&failed) == 0 && !work.write_entry(row, entry)) atomic_store(&failed, 1);
  });
  for_each_index(call, failed != 0 ? 0 : work.matrix.rows, [&](std::size_t index) {
    const auto row = static_cast<i64>(index);
    if (!work.matrix.has_sound_offsets(row) || !work.write_row(row)) atomic_store(&failed, 1);
  });
  return failed == 0;
}

#ifdef __CUDACC__

template <class Work>
__global__ void __launch_bounds__(shortcut_samples)
    sample_shortcut_kernel(const __grid_constant__ Work work, u32* failed, u32* stop) {
  const i64 share = work.matrix.nnz / shortcut_samples;
  const i64 entry = threadIdx.x * share + static_cast<i64>(mix(u64{threadIdx.x}) % max(share, 1));
  const i64 row = partition_point<8>(i64{0}, work.matrix.rows - 1, [&](i64 other) {
    return work.matrix.start(other + 1) <= entry;
  });
  const bool is_hopeless =
      __syncthreads_count(work.shortcut.is_slow(row, static_cast<i64>(work.matrix.column(entry)))) >
          int{shortcut_samples / 4 * 3} ||
      __syncthreads_and(work.write_entry(row, entry)) == 0;
  if (threadIdx.x == 0) *failed = *stop = is_hopeless ? 1 : 0;
}

/// `*failed` is for the host. `*stop`, unless null, ends the later blocks early.
template <class Work>
__global__ void __launch_bounds__(entry_threads, resident_blocks(entry_threads, 2048))
    keep_pattern_kernel(const __grid_constant__ Work work, u32* failed, u32* stop) {
  if (stop != nullptr && __syncthreads_or(threadIdx.x == 0 && atomic_load(stop) != 0) != 0) return;
  const entry_tile tile(work.matrix);
  if (work.shortcut.streamed() != nullptr) tile.prefetch(work.shortcut.streamed());
  bool holds = true;
  if (!tile.for_each([&](i64 row, i64 entry) { holds = holds && work.write_entry(row, entry); }))
    holds = false;
  for (int row = threadIdx.x; row < tile.ended_rows(); row += entry_threads)
    holds = holds && work.write_row(tile.first_row() + row);
  if (__syncthreads_and(holds) != 0 || threadIdx.x != 0) return;
  if (stop == nullptr || atomicExch(stop, 1) == 0) *failed = 1;
}

template <class Work>
bool keep_pattern(const call<device_space>& call, const Work& work,
                  const resource_ptr<device_space>& resource) {
  const launch_shape shape = entry_tile<decltype(work.matrix)>::shape_for(work.matrix);
  const bool is_large = shape.blocks * shape.threads > 2 * call.context().resident_threads();
  auto stop = allocate<u32>(call, is_large ? 1 : 0, resource);
  mapped_result report(call, sizeof(u32));
  if (is_large)
    launch(call, sample_shortcut_kernel<Work>, {1, shortcut_samples}, work,
           report.device_pointer<u32>(), stop.data());
  launch(call, keep_pattern_kernel<Work>, shape, work, report.device_pointer<u32>(), stop.data());
  return *report.read<u32>() == 0;
}

#else
template <class... Args>
bool keep_pattern(const call<device_space>&,
                  const Args&...);  // Never linked: the other way refuses to compile.
#endif

/// Waits. Returns nothing unless the pattern is sound and canonical, and the shortcut holds.
template <class Space, class Index, class Offset, class Shortcut>
auto try_keeping_pattern(const call<Space>& call, const pattern<Index, Offset>& matrix,
                         const Shortcut& shortcut, const resource_ptr<Space>& resource) {
  using arrays = csr_arrays<typename Shortcut::value_type, Index, Space, Offset>;
  std::optional<arrays> out;
  if (matrix.nnz == 0) return out;
  out = allocate_arrays<arrays>(call, matrix.rows, matrix.nnz, resource);
  const pattern_keeping<Index, Offset, Shortcut> work{
      matrix, shortcut, out->row_offsets.data(), out->column_indices.data(), out->values.data()};
  if (!keep_pattern(call, work, resource)) out.reset();
  return out;
}

}  // namespace cubby::detail::sparse
