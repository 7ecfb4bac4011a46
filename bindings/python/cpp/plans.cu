#include <cubby/sparse/assembly_plan.cuh>
#include <cubby/sparse/linear_combination_plan.cuh>

#include "matrix.cuh"

namespace binding {
namespace {

template <class T, class Index, class Space>
void run_plan(const cubby::assembly_plan<Index, Space>& plan, const std::optional<array>&,
              const std::vector<array>& values, const array& out, cudaStream_t stream) {
  plan.run(flat<const T>(values.at(0)), flat<T>(out), stream);
}

template <class T, class Index, class Space>
void run_plan(const cubby::linear_combination_plan<Index, Space>& plan,
              const std::optional<array>& scalars, const std::vector<array>& values,
              const array& out, cudaStream_t stream) {
  if (!scalars) throw cubby::invalid_argument("cubby: a sum needs scalars");
  std::vector<cuda::std::span<const T>> ranges;
  ranges.reserve(values.size());
  for (const array& each : values) ranges.push_back(flat<const T>(each));
  plan.run(to_vector<T>(*scalars), ranges, flat<T>(out), stream);
}

template <class Plan>
class typed_plan final : public sparse_plan {
 public:
  explicit typed_plan(Plan plan) : plan_(std::move(plan)) {
    // It may outlive the stream.
    plan_.set_stream(cudaStream_t{});
  }

  [[nodiscard]] std::size_t nnz() const override { return plan_.nnz(); }

  [[nodiscard]] std::pair<array, array> pattern(const context& ctx) const override {
    const char* dtype = sizeof(typename Plan::index_type) == 4 ? "int32" : "int64";
    return {copy_of(plan_.row_offsets(), dtype, ctx), copy_of(plan_.column_indices(), dtype, ctx)};
  }

  void run(const std::optional<array>& scalars, const std::vector<array>& values, const array& out,
           const context& ctx) const override {
    const auto run_as = [&](auto value) {
      run_plan<decltype(value)>(plan_, scalars, values, out, stream_of(ctx));
    };
    if (out.dtype[0] == 'c') return with_width<float2, double2>(out.dtype, run_as);
    with_width<float, double>(out.dtype, run_as);
  }

 private:
  Plan plan_;
};

template <class Plan>
std::unique_ptr<sparse_plan> boxed(Plan plan) {
  return std::make_unique<typed_plan<Plan>>(std::move(plan));
}

}  // namespace

std::unique_ptr<sparse_plan> sparse_plan::for_sum(const std::vector<matrix>& terms,
                                                  const context& ctx) {
  return in_space(ctx.device, [&](auto space) {
    return with_index(std::get<0>(terms.at(0).arrays).dtype, [&](auto index) {
      using Index = decltype(index);
      using Space = decltype(space);
      // A plan reads no values, so any type will do for them.
      std::vector<cubby::csr_view<const float, Index, Space>> views;
      views.reserve(terms.size());
      for (const matrix& each : terms) views.push_back(view_of<float, Index, Space>(each));
      return boxed(cubby::linear_combination_plan<Index, Space>(views, stream_of(ctx)));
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
          rows, columns, flat<const Index>(row_indices), flat<const Index>(column_indices),
          stream_of(ctx)));
    });
  });
}

}  // namespace binding
