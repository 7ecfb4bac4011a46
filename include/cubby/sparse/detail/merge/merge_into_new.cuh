// Runs a merge into new arrays.
//
// The device makes one pass, so it must allocate before it knows the size. It estimates that from
// samples taken while partitioning. If the estimate was low it repeats the pass, and if it was far
// too high it shrinks the arrays.
//
// A `Merge` has `partition(samples, status)`, `fill(output, status)`, `bounds()` on the size, and
// an `estimate` of it from `samples()` counts.
#pragma once

#include <optional>

#include <cubby/core/detail/memory/mapped_result.cuh>
#include <cubby/sparse/detail/merge/output.cuh>

namespace cubby::detail::sparse {

struct size_bounds {
  std::size_t min_nnz;
  std::size_t max_nnz;
};

/// Truncates `array`, and reallocates it if too much is unused. Returns whether it queued a copy.
template <class Space, class Element>
bool shrink(const call<Space>& call, buffer<Element, Space>& array, std::size_t nnz) {
  const std::size_t spare = array.size() - nnz;
  array.truncate(nnz);
  if (spare <= spare_entries(nnz, sizeof(Element))) return false;
  auto exact = allocate<Element>(call, nnz, array.resource());
  call.copy_bytes(exact.data(), array.data(), nnz * sizeof(Element));
  array = std::move(exact);
  return true;
}

/// Waits. Returns nothing if a matrix is malformed or not canonical.
template <class T, class Index, class Offset, class Space, class Merge>
std::optional<csr_arrays<T, Index, Space, Offset>> merge_into_new(
    const call<Space>& call, const Merge& merge, const resource_ptr<Space>& resource) {
  using arrays = csr_arrays<T, Index, Space, Offset>;
  constexpr std::size_t samples_at = sizeof(merge_status);
  const size_bounds size = merge.bounds();
  const bool samples =
      is_device<Space> &&
      size.max_nnz - size.min_nnz > spare_entries(size.min_nnz, max(sizeof(T), sizeof(Index)));
  mapped_result<Space> report(call, samples_at + (samples ? merge.samples() : 0) * sizeof(u32));
  const auto device_status = [&] { return report.template device_pointer<merge_status>(); };
  const auto status = [&] { return *report.template read<merge_status>(); };

  merge.partition(samples ? report.template device_pointer<u32>(samples_at) : nullptr,
                  device_status());
  std::size_t guess = is_device<Space> ? size.max_nnz : status().nnz;
  if (samples) {
    const double estimate = merge.estimate(report.template read<u32>(samples_at));
    guess = clamp(static_cast<std::size_t>(max(estimate, 0) * (1 + 1.0 / 64)), size.min_nnz,
                  size.max_nnz);
  }
  if ((samples || !is_device<Space>) && status().not_canonical != 0) return {};

  arrays out;
  const auto allocate_for = [&](std::size_t nnz) {
    out = {};
    out = allocate_arrays<arrays>(call, merge.rows(), nnz, resource);
  };
  const auto fill = [&] {
    merge.fill(merge_output<T, Index, Offset>{out.row_offsets.data(), out.column_indices.data(),
                                              out.values.data(), out.values.size(), 0},
               device_status());
    return status();
  };
  try {
    if (fits<Offset>(guess)) allocate_for(guess);
  } catch (const out_of_memory&) {
    if (!is_device<Space>) throw;
  }
  if (out.row_offsets.empty()) allocate_for(guess = 0);  // The pass then only counts.
  const merge_status found = fill();
  if (found.not_canonical != 0) return {};
  if (found.nnz > guess) {
    allocate_for(found.nnz);
    merge.partition(nullptr, device_status());
    fill();
  }
  const bool copies_columns = shrink(call, out.column_indices, found.nnz);
  if (shrink(call, out.values, found.nnz) || copies_columns) call.wait();
  return out;
}

}  // namespace cubby::detail::sparse
