// From the description of a matrix to a view of it, and from a result to its arrays.
#pragma once

#include <cubby/sparse/operand.cuh>
#include <cubby/sparse/tidy.cuh>
#include <cubby/sparse/validate.cuh>

#include "dispatch.cuh"

namespace binding {

template <class Use>
auto with_index(const std::string& dtype, const Use& use) {
  return with_width<std::int32_t, std::int64_t>(dtype, use);
}

template <class Use>
auto with_inexact(const std::string& dtype, const Use& use) {
  if (dtype[0] == 'c') return with_width<float2, double2>(dtype, use);
  return with_width<float, double>(dtype, use);
}

/// Calls `use(Space{}, Index{})` for the matrix.
template <class Use>
auto with_layout(const matrix& given, const context& ctx, const Use& use) {
  return in_space(ctx.device, [&](auto space) {
    return with_index(std::get<0>(given.arrays).dtype,
                      [&](auto index) { return use(space, index); });
  });
}

inline const std::string& dtype_of(const matrix& given) { return std::get<2>(given.arrays).dtype; }

template <class T, class Index, class Space>
cubby::csr_view<const T, Index, Space> matrix_view(const matrix& given) {
  const auto& [offsets, indices, values] = given.arrays;
  return {offsets.size() - 1,
          given.columns,
          values.size(),
          flat<Index>(offsets).data(),
          flat<Index>(indices).data(),
          flat<T>(values).data()};
}

/// Calls `use` with a view of the matrix, or with its transpose.
template <class T, class Index, class Space, class Use>
auto with_operand(const matrix& given, const Use& use) {
  const auto view = matrix_view<T, Index, Space>(given);
  return given.is_transposed ? use(cubby::transposed(view)) : use(view);
}

/// Calls `use` with views of the matrices, and again with canonical copies if a row was not.
template <class T, class Index, class Space, class Use>
auto with_canonical(const std::vector<matrix>& given, cudaStream_t stream, const Use& use) {
  std::vector<cubby::csr_view<const T, Index, Space>> views;
  views.reserve(given.size());
  for (const matrix& each : given) views.push_back(matrix_view<T, Index, Space>(each));
  try {
    return use(views);
  } catch (const cubby::invalid_matrix& fault) {
    const cubby::csr_defect defect = fault.defect();
    if (defect != cubby::csr_defect::unsorted_columns &&
        defect != cubby::csr_defect::duplicate_column)
      throw;
    std::vector<cubby::csr_matrix<T, Index, Space>> copies;
    copies.reserve(views.size());
    for (auto& view : views) view = copies.emplace_back(cubby::canonicalize(view, stream)).view();
    return use(views);
  }
}

template <class T, class Index, class Space>
csr_arrays arrays_of(cubby::csr_matrix<T, Index, Space>&& result, const matrix& prototype,
                     const context& ctx) {
  auto parts = std::move(result).release();
  const std::string& index_dtype = std::get<0>(prototype.arrays).dtype;
  return {adopt(std::move(parts.row_offsets), index_dtype, ctx),
          adopt(std::move(parts.column_indices), index_dtype, ctx),
          adopt(std::move(parts.values), dtype_of(prototype), ctx)};
}

template <class T>
std::vector<T> to_vector(const array& on_host) {
  return {flat<T>(on_host).begin(), flat<T>(on_host).end()};
}

}  // namespace binding
