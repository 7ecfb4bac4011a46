// Transposes a symmetric pattern, which stays as it is: each entry only looks up its mirror image.
//
// Finding every image in canonical rows is also the proof of symmetry.
#pragma once

#include <optional>

#include <cubby/core/detail/runtime/report.cuh>
#include <cubby/sparse/detail/entries.cuh>

namespace cubby::detail {

/// `combine(entry, image)` gives an entry's new value. It reads `combine.streamed()` in order,
/// unless that is null.
template <class Index, class Offset, class Combine>
struct mirroring {
  using T = typename Combine::value_type;
  pattern<Index, Offset> matrix;
  Combine combine;
  Offset* offsets;
  Index* columns;
  T* values;

  /// Returns false if the entry has no image, or is out of order.
  [[nodiscard]] CUBBY_HD bool mirror(i64 row, i64 entry) const {
    const auto column = matrix.column(entry);
    const i64 rank = entry - matrix.start(row);
    if (column >= static_cast<u64>(matrix.rows) || rank < 0 ||
        (rank > 0 && matrix.column(entry - 1) >= column))
      return false;
    const auto wanted = static_cast<decltype(column)>(row);
    const i64 begin = matrix.start(static_cast<i64>(column));
    const i64 end = matrix.start(static_cast<i64>(column) + 1);
    if (begin >= end) return false;
    // In a band or a regular mesh, the image is as far from its row's end as the entry is from its
    // row's start.
    i64 image = greater(end - 1 - rank, begin);
    if (const auto seen = matrix.column(image); seen != wanted) {
      image = partition_point(seen < wanted ? image + 1 : begin, seen < wanted ? end : image,
                              [&](i64 i) { return matrix.column(i) < wanted; });
      if (image == end || matrix.column(image) != wanted) return false;
    }
    values[entry] = combine(entry, image);
    columns[entry] = static_cast<Index>(column);
    return true;
  }

  CUBBY_HD void copy_offset(i64 row) const {
    offsets[row] = static_cast<Offset>(matrix.start(row));
  }
};

template <class Work>
bool mirror_entries(const call<host_space>& call, const Work& work,
                    const resource_ptr<host_space>&) {
  u32 failed = 0;
  for_each_entry(call, work.matrix, [&](i64 row, i64 entry) {
    if (atomic_load(&failed) == 0 && !work.mirror(row, entry)) atomic_store(&failed, 1);
  });
  for_each_index(call, failed != 0 ? 0 : work.matrix.rows + 1,
                 [&](std::size_t row) { work.copy_offset(static_cast<i64>(row)); });
  return failed == 0;
}

#ifdef __CUDACC__

/// `*failed` is for the host. `*stop`, unless null, ends the later blocks early.
template <class Work>
__global__ void __launch_bounds__(entry_threads, MIRROR_BLOCKS)
    mirror_kernel(Work work, u32* failed, u32* stop) {
  if (stop != nullptr && __syncthreads_or(threadIdx.x == 0 && atomic_load(stop) != 0) != 0) return;
  const entry_tile tile(work.matrix);
  if (work.combine.streamed() != nullptr) tile.prefetch(work.combine.streamed());
  bool holds = true;
  tile.for_each([&](i64 row, i64 entry) { holds = holds && work.mirror(row, entry); });
  for (int row = threadIdx.x; row < tile.ended_rows(); row += entry_threads)
    work.copy_offset(tile.first_row() + row + 1);
  if (grid_rank() == 0) work.copy_offset(0);
  if (__syncthreads_and(holds) != 0 || threadIdx.x != 0) return;
  if (stop == nullptr || atomicExch(stop, 1) == 0) *failed = 1;
}

template <class Work>
bool mirror_entries(const call<device_space>& call, const Work& work,
                    const resource_ptr<device_space>& resource) {
  const launch_shape shape = entry_tile<decltype(work.matrix)>::shape_for(work.matrix);
  buffer<u32> stop;
  if (shape.blocks * shape.threads > call.context().resident_threads())
    stop = allocate_zeroed<u32>(call, resource);
  kernel_report report(call, sizeof(u32));
  launch(call, mirror_kernel<Work>, shape, work, report.lend<u32>(), stop.data());
  return *report.read<u32>() == 0;
}

#else
template <class... Args>
bool mirror_entries(const call<device_space>&,
                    const Args&...);  // Never linked: the sort refuses to compile.
#endif

/// Waits. Returns nothing unless the pattern is canonical and symmetric.
template <class Space, class Index, class Offset, class Combine>
auto try_mirror(const call<Space>& call, const pattern<Index, Offset>& matrix, std::size_t cols,
                const Combine& combine, const resource_ptr<Space>& resource) {
  using arrays = csr_arrays<typename Combine::value_type, Index, Space, Offset>;
  std::optional<arrays> out;
  if (static_cast<std::size_t>(matrix.rows) != cols || matrix.nnz == 0) return out;
  out = allocate_arrays<arrays>(call, cols, matrix.nnz, resource);
  const mirroring<Index, Offset, Combine> work{matrix, combine, out->row_offsets.data(),
                                               out->column_indices.data(), out->values.data()};
  if (!mirror_entries(call, work, resource)) out.reset();
  return out;
}

}  // namespace cubby::detail
