// Builds canonical CSR arrays from entries in any order.
#pragma once

#include <cubby/core/detail/device/convert.cuh>
#include <cubby/core/detail/device/warp_aggregated.cuh>
#include <cubby/sparse/detail/assembly/triplets.cuh>

namespace cubby::detail::sparse {

template <class T>
struct ordered_sums {
  group_view runs;
  std::size_t nnz;
  const T* in;
  T* out;

  [[nodiscard]] CUBBY_HD bool begins_entry(std::size_t slot) const {
    return runs.begins_group(slot) && runs.group_at(slot) != nnz;
  }

  CUBBY_HD void sum_run(std::size_t slot) const {
    auto total = to_compute(in[runs.order[slot]]);
    for (std::size_t next = slot + 1; runs.continues_group(next); ++next)
      total = plus(total, to_compute(in[runs.order[next]]));
    out[runs.group_at(slot)] = from_compute<T>(total);
  }
};

template <class T>
void sum_in_order(const call<host_space>& call, const ordered_sums<T>& work,
                  const resource_ptr<host_space>&) {
  for_each_index(call, work.runs.heads.count, [&](std::size_t slot) {
    if (work.begins_entry(slot)) work.sum_run(slot);
  });
}

#ifdef __CUDACC__

/// Sums a short run, or appends a long one to `long_runs`, which holds a count and then their
/// starts.
template <class T>
struct sum_short_run {
  ordered_sums<T> work;
  u64* long_runs;

  __device__ void operator()(std::size_t slot) const {
    if (!work.begins_entry(slot)) return;
    const std::size_t beyond = slot + max_serial_run + 1;
    if (beyond <= work.runs.heads.count &&
        work.runs.group_at(beyond) == work.runs.group_at(slot) + 1) {
      long_runs[1 + fetch_increment(long_runs)] = slot;
    } else {
      work.sum_run(slot);
    }
  }
};

/// The additions must be sequential, so the loads are software-pipelined: a warp loads values one
/// batch ahead, and their indices two.
template <class T>
__global__ void __launch_bounds__(warp_size)
    sum_long_runs_kernel(ordered_sums<T> work, const u64* long_runs) {
  using number = compute_type<T>;
  constexpr i64 batch = run_items * warp_size;
  __shared__ number staged[batch];
  for (u64 run = blockIdx.x; run < long_runs[0]; run += gridDim.x) {
    const auto begin = static_cast<i64>(long_runs[1 + run]);
    const u64 entry = work.runs.group_at(begin);
    const i64 end =
        warp_partition_point(begin, static_cast<i64>(work.runs.heads.count),
                             [&](i64 slot) { return work.runs.group_at(slot + 1) == entry + 1; });
    u64 sources[run_items]{};
    number values[run_items]{};
    auto total = additive_identity<number>();
    for (i64 first = begin - 2 * batch; first < end; first += batch) {
      CUBBY_DETAIL_UNROLL
      for (u32 i = 0; i < run_items; ++i) {
        const i64 slot = first + i * warp_size + threadIdx.x;
        staged[i * warp_size + threadIdx.x] = slot < end ? values[i] : additive_identity<number>();
        values[i] = to_compute(work.in[sources[i]]);
        sources[i] = work.runs.order[min(slot + 2 * batch, end - 1)];
      }
      __syncwarp();
      if (first >= begin) {
        CUBBY_DETAIL_UNROLL
        for (u32 i = 0; i < batch; ++i) total = plus(total, staged[i]);
      }
      __syncwarp();
    }
    if (threadIdx.x == 0) work.out[entry] = from_compute<T>(total);
  }
}

template <class T>
void sum_in_order(const call<device_space>& call, const ordered_sums<T>& work,
                  const resource_ptr<device_space>& resource) {
  const std::size_t most = work.runs.heads.count / (max_serial_run + 1);
  auto long_runs = allocate<u64>(call, 1 + most, resource);
  call.fill_bytes(long_runs.data(), 0, sizeof(u64));
  for_each_index(call, work.runs.heads.count, sum_short_run<T>{work, long_runs.data()});
  launch(call, sum_long_runs_kernel<T>, {min(most, 32 * call.context().multiprocessors), warp_size},
         work, long_runs.data());
}

#else
CUBBY_DETAIL_NEEDS_NVCC(sum_in_order)
#endif

template <class T>
struct widen_value {
  const T* in;
  double* out;

  CUBBY_HD void operator()(std::size_t i) const { out[i] = static_cast<double>(in[i]); }
};

template <class T>
struct find_wrapped_sum {
  ordered_sums<T> exact;
  const double* approximate;
  atomic_minimum* triplet;

  CUBBY_HD void operator()(std::size_t slot) const {
    if (!exact.begins_entry(slot)) return;
    const u64 entry = exact.runs.group_at(slot);
    if (has_wrapped(exact.out[entry], approximate[entry])) triplet->update(exact.runs.order[slot]);
  }
};

/// Repeats a sum of integers in `double`, and throws if it has wrapped. Waits.
template <class Space, class T, class Index>
void check_integer_sums(const call<Space>& call, const ordered_sums<T>& exact,
                        const triplet_positions<Index>& in, const resource_ptr<Space>& resource) {
  auto widened = allocate<double>(call, in.count, resource);
  auto sums = allocate<double>(call, exact.nnz, resource);
  auto found = allocate_zeroed<atomic_minimum>(call, resource);
  for_each_index(call, in.count, widen_value<T>{exact.in, widened.data()});
  sum_in_order(call, ordered_sums<double>{exact.runs, exact.nnz, widened.data(), sums.data()},
               resource);
  for_each_index(call, in.count, find_wrapped_sum<T>{exact, sums.data(), found.data()});
  const atomic_minimum triplet = call.read(found.data());
  if (!triplet.has_value()) return;
  call.template fail<capacity_error>("the duplicates at (", call.read(in.rows + triplet.value()),
                                     ", ", call.read(in.columns + triplet.value()),
                                     ") add up to more than the value type holds");
}

/// Duplicates are summed in their input order, so the result is the same in every run. Waits.
template <class Offset, class Space, class T, class Index>
csr_arrays<T, Index, Space, Offset> assemble(const call<Space>& call,
                                             const triplet_positions<Index>& in, const T* values,
                                             const resource_ptr<Space>& resource) {
  triplet_runs<Index, Space> runs(call, in, resource);
  auto out = allocate_arrays<csr_arrays<T, Index, Space, Offset>>(call, in.row_count, runs.nnz(),
                                                                  resource);
  runs.write_pattern(call, out.row_offsets.data(), out.column_indices.data(), resource);
  const ordered_sums<T> sums{runs.view(), runs.nnz(), values, out.values.data()};
  sum_in_order(call, sums, resource);
  if constexpr (std::is_integral_v<T>) {
    if (runs.nnz() != in.count) check_integer_sums(call, sums, in, resource);
  }
  call.wait();
  return out;
}

}  // namespace cubby::detail::sparse
