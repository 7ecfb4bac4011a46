// Runs a speculative fast path whose result has its operand's pattern, and so needs neither a merge
// nor a sort.
//
// A `FastPath` verifies its assumption as it runs:
// - `value(entry, out)` computes an entry, and returns false if the assumption fails there.
// - `holds_for_row(row, end)` checks it for a row's end offset.
// - `prefetch_array()` is an array that it reads sequentially, or null.
// - `is_slow(row, column)` marks an entry for which the general route would be faster.
// - `is_stray(entry)` marks one that it has left to be mended.
//
// A large matrix is sampled first. The attempt ends if a sample fails, if over 3/4 are slow, or if
// many are strays.
#pragma once

#include <optional>

#include <cubby/core/detail/memory/mapped_result.cuh>
#include <cubby/sparse/detail/entries.cuh>

namespace cubby::detail::sparse {

struct located_entry {
  i64 row;
  i64 entry;
  /// Its index within its row.
  i64 rank;
  i64 column;
};

template <class Index, class Offset, class FastPath>
struct fast_path_work {
  using T = typename FastPath::value_type;
  pattern<Index, Offset> matrix;
  FastPath fast_path;
  Offset* offsets;
  Index* columns;
  T* values;

  /// Also returns false if the entry is out of order or out of range.
  [[nodiscard]] CUBBY_HD bool write_entry(i64 row, i64 entry) const {
    const auto column = matrix.column(entry);
    const i64 rank = entry - matrix.start(row);
    if (column >= matrix.cols || rank < 0 || (rank > 0 && matrix.column(entry - 1) >= column))
      return false;
    if (!fast_path.value({row, entry, rank, static_cast<i64>(column)}, values[entry])) return false;
    columns[entry] = static_cast<Index>(column);
    return true;
  }

  [[nodiscard]] CUBBY_HD bool write_row(i64 row) const {
    const u64 end = matrix.offset(row + 1);
    const bool holds = fast_path.holds_for_row(row, end);
    if (row == 0) offsets[0] = 0;
    offsets[row + 1] = static_cast<Offset>(end);
    return holds;
  }
};

template <class Work>
bool run_fast_path(const call<host_space>& call, const Work& work,
                   const resource_ptr<host_space>&) {
  u32 failed = 0;
  for_each_entry(call, work.matrix, [&](i64 row, i64 entry) {
    if (atomic_load(&failed) == 0 && !work.write_entry(row, entry)) atomic_store(&failed, 1);
  });
  for_each_index(call, failed != 0 ? 0 : work.matrix.rows, [&](std::size_t index) {
    const auto row = static_cast<i64>(index);
    if (!work.matrix.has_valid_offsets(row) || !work.write_row(row)) atomic_store(&failed, 1);
  });
  return failed == 0;
}

#ifdef __CUDACC__

template <class Work>
__global__ void __launch_bounds__(fast_path_samples)
    sample_fast_path_kernel(const __grid_constant__ Work work, u32* failed, u32* cancelled) {
  const i64 stride = work.matrix.nnz / fast_path_samples;
  const i64 entry = threadIdx.x * stride + static_cast<i64>(mix(u64{threadIdx.x}) % max(stride, 1));
  const i64 row = partition_point<8>(i64{0}, work.matrix.rows - 1, [&](i64 other) {
    return work.matrix.start(other + 1) <= entry;
  });
  const bool gives_up =
      __syncthreads_count(work.fast_path.is_slow(
          row, static_cast<i64>(work.matrix.column(entry)))) > int{fast_path_samples / 4 * 3} ||
      __syncthreads_and(work.write_entry(row, entry)) == 0 ||
      __syncthreads_count(work.fast_path.is_stray(entry)) >
          int{fast_path_samples / entries_per_stray};
  if (threadIdx.x == 0) *failed = *cancelled = gives_up ? 1 : 0;
}

/// The host reads `*failed`. `*cancelled`, unless null, is a copy in device memory that lets later
/// blocks exit early.
template <class Work>
__global__ void __launch_bounds__(entry_threads, resident_blocks(entry_threads, 2048))
    fast_path_kernel(const __grid_constant__ Work work, u32* failed, u32* cancelled) {
  if (cancelled != nullptr &&
      __syncthreads_or(threadIdx.x == 0 && atomic_load(cancelled) != 0) != 0)
    return;
  const entry_tile tile(work.matrix);
  if (work.fast_path.prefetch_array() != nullptr) tile.prefetch(work.fast_path.prefetch_array());
  bool holds = true;
  if (!tile.for_each([&](i64 row, i64 entry) { holds = holds && work.write_entry(row, entry); }))
    holds = false;
  for (int row = threadIdx.x; row < tile.ended_rows(); row += entry_threads)
    holds = holds && work.write_row(tile.first_row() + row);
  if (__syncthreads_and(holds) != 0 || threadIdx.x != 0) return;
  if (cancelled == nullptr || atomicExch(cancelled, 1) == 0) *failed = 1;
}

template <class Work>
bool run_fast_path(const call<device_space>& call, const Work& work,
                   const resource_ptr<device_space>& resource) {
  const launch_shape shape = entry_tile<decltype(work.matrix)>::shape_for(work.matrix);
  const bool is_large = shape.blocks * shape.threads > 2 * call.context().resident_threads();
  auto cancelled = allocate<u32>(call, is_large ? 1 : 0, resource);
  mapped_result report(call, sizeof(u32));
  if (is_large)
    launch(call, sample_fast_path_kernel<Work>, {1, fast_path_samples}, work,
           report.device_pointer<u32>(), cancelled.data());
  launch(call, fast_path_kernel<Work>, shape, work, report.device_pointer<u32>(), cancelled.data());
  return *report.read<u32>() == 0;
}

#else
template <class... Args>
bool run_fast_path(const call<device_space>&,
                   const Args&...);  // Never linked: the general route fails to compile.
#endif

/// Waits. Returns nothing unless the pattern is valid and canonical, and the fast path's assumption
/// holds.
template <class Space, class Index, class Offset, class FastPath>
auto try_fast_path(const call<Space>& call, const pattern<Index, Offset>& matrix,
                   const FastPath& fast_path, const resource_ptr<Space>& resource) {
  using arrays = csr_arrays<typename FastPath::value_type, Index, Space, Offset>;
  std::optional<arrays> out;
  if (matrix.nnz == 0) return out;
  out = allocate_arrays<arrays>(call, matrix.rows, matrix.nnz, resource);
  const fast_path_work<Index, Offset, FastPath> work{
      matrix, fast_path, out->row_offsets.data(), out->column_indices.data(), out->values.data()};
  if (!run_fast_path(call, work, resource)) out.reset();
  return out;
}

}  // namespace cubby::detail::sparse
