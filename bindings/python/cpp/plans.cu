#include <cubby/sparse/assembly_plan.cuh>
#include <cubby/sparse/linear_combination_plan.cuh>

#include "plans.cuh"

namespace binding {

std::unique_ptr<sparse_plan> sparse_plan::for_sum(const std::vector<matrix>& terms,
                                                  const context& ctx) {
  return with_layout(terms.at(0), ctx, [&](auto space, auto index) {
    using Index = decltype(index);
    using Space = decltype(space);
    // A plan reads no values, so any type will do for them.
    std::vector<cubby::csr_view<const float, Index, Space>> views;
    views.reserve(terms.size());
    for (const matrix& each : terms) views.push_back(matrix_view<float, Index, Space>(each));
    return boxed(cubby::linear_combination_plan<Index, Space>(views, stream_of(ctx)),
                 [](const auto& plan, const run_arguments& given) {
                   with_inexact(given.out.dtype, [&](auto value) {
                     using T = decltype(value);
                     std::vector<cuda::std::span<const T>> ranges;
                     ranges.reserve(given.values.size());
                     for (const array& each : given.values) ranges.push_back(flat<const T>(each));
                     plan.run(to_vector<T>(given.scalars.value()), ranges, flat<T>(given.out),
                              given.stream);
                   });
                 });
  });
}

std::unique_ptr<sparse_plan> sparse_plan::for_assembly(std::size_t rows, std::size_t columns,
                                                       const array& row_indices,
                                                       const array& column_indices,
                                                       const context& ctx) {
  return in_space(ctx.device, [&](auto space) {
    return with_index(row_indices.dtype, [&](auto index) {
      using Index = decltype(index);
      return boxed(cubby::assembly_plan<Index, decltype(space)>(
                       rows, columns, flat<const Index>(row_indices),
                       flat<const Index>(column_indices), stream_of(ctx)),
                   [](const auto& plan, const run_arguments& given) {
                     with_inexact(given.out.dtype, [&](auto value) {
                       using T = decltype(value);
                       plan.run(flat<const T>(given.values.at(0)), flat<T>(given.out),
                                given.stream);
                     });
                   });
    });
  });
}

}  // namespace binding
