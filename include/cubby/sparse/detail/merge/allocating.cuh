// Runs a merge into new arrays.
//
// The device makes one pass, so it must allocate before it knows the size. It guesses from samples
// that the merge takes while it cuts, and repeats the pass or trims the arrays if it guessed badly.
#pragma once

#include <optional>

#include <cubby/core/detail/runtime/mapped_result.cuh>
#include <cubby/sparse/detail/merge/output.cuh>

namespace cubby::detail::sparse {

struct size_bounds {
  std::size_t fewest;
  std::size_t most;
};

/// Returns whether it queued a copy.
template <class Space, class Element>
bool trim(const call<Space>& call, buffer<Element, Space>& array, std::size_t nnz) {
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
      size.most - size.fewest > spare_entries(size.fewest, max(sizeof(T), sizeof(Index)));
  mapped_result<Space> report(call, samples_at + (samples ? merge.samples() : 0) * sizeof(u32));
  const auto lent_status = [&] { return report.template device_pointer<merge_status>(); };
  const auto status = [&] { return *report.template read<merge_status>(); };

  merge.cut(samples ? report.template device_pointer<u32>(samples_at) : nullptr, lent_status());
  std::size_t guess = is_device<Space> ? size.most : status().nnz;
  if (samples) {
    const double estimate = merge.estimate(report.template read<u32>(samples_at));
    guess =
        clamp(static_cast<std::size_t>(max(estimate, 0) * (1 + 1.0 / 64)), size.fewest, size.most);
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
               lent_status());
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
    merge.cut(nullptr, lent_status());
    fill();
  }
  const bool copies_columns = trim(call, out.column_indices, found.nnz);
  if (trim(call, out.values, found.nnz) || copies_columns) call.wait();
  return out;
}

}  // namespace cubby::detail::sparse
