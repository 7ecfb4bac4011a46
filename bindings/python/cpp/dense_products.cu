// Products of a sparse matrix and a dense vector or matrix.
#include <cuda/std/mdspan>

#include <cubby/sparse/spmm.cuh>
#include <cubby/sparse/spmv.cuh>
#include <cubby/sparse/spmv_plan.cuh>

#include "matrix.cuh"

namespace binding {
namespace {

template <class T>
cuda::std::mdspan<T, cuda::std::dextents<std::int64_t, 2>> by_rows(const array& given) {
  return {static_cast<T*>(given.data),
          cuda::std::dextents<std::int64_t, 2>(given.shape[0], given.shape[1])};
}

template <class Plan>
class typed_vector_plan final : public vector_plan {
  using T = typename Plan::value_type;

 public:
  explicit typed_vector_plan(Plan plan) : plan_(std::move(plan)) {
    // It may outlive the stream.
    plan_.set_stream(cudaStream_t{});
  }

  void run(const array& scalars, const array& values, const array& x, const array& y,
           const context& ctx) const override {
    plan_.run(flat<T>(scalars)[0], flat<const T>(values), flat<const T>(x), flat<T>(scalars)[1],
              flat<T>(y), stream_of(ctx));
  }

 private:
  Plan plan_;
};

}  // namespace

void multiply_dense(const array& scalars, const matrix& a, const array& x, const array& y,
                    const context& ctx) {
  with_layout(a, ctx, [&](auto space, auto index) {
    with_inexact(dtype_of(a), [&](auto value) {
      using T = decltype(value);
      const T alpha = flat<T>(scalars)[0];
      const T beta = flat<T>(scalars)[1];
      with_canonical<T, decltype(index), decltype(space)>(
          {a}, stream_of(ctx), [&](const auto& views) {
            // The product finds a fault only as it writes `y`. A GPU would have to wait for this.
            if (ctx.device == host) cubby::validate(views[0]);
            if (x.shape.size() == 1)
              return cubby::spmv(alpha, views[0], flat<const T>(x), beta, flat<T>(y),
                                 stream_of(ctx));
            cubby::spmm(alpha, views[0], by_rows<const T>(x), beta, by_rows<T>(y), stream_of(ctx));
          });
    });
  });
}

std::unique_ptr<vector_plan> vector_plan::make(const matrix& a, const context& ctx) {
  return with_layout(a, ctx, [&](auto space, auto index) {
    return with_inexact(dtype_of(a), [&](auto value) -> std::unique_ptr<vector_plan> {
      auto plan = with_operand<decltype(value), decltype(index), decltype(space)>(
          a, [&](const auto& operand) { return cubby::spmv_plan(operand, stream_of(ctx)); });
      return std::make_unique<typed_vector_plan<decltype(plan)>>(std::move(plan));
    });
  });
}

}  // namespace binding
