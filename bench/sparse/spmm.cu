// A sparse matrix times a dense one.
#include <cuda/std/mdspan>

#include "sparse/shapes.cuh"

namespace bench {

/// cuSPARSE gets the fastest of its algorithms, with the matrix preprocessed beforehand.
double cusparse_spmm_ms(const matrix<double>& a, buffer<double>& x, buffer<double>& y,
                        bool by_rows) {
  constexpr cusparseOperation_t plain = CUSPARSE_OPERATION_NON_TRANSPOSE;
  const double alpha = 1;
  const double beta = 0;
  const auto width = static_cast<std::int64_t>(y.size() / a.rows());
  const auto describe = [&](buffer<double>& dense) {
    cusparseDnMatDescr_t made{};
    const auto rows = static_cast<std::int64_t>(dense.size()) / width;
    check(cusparseCreateDnMat(&made, rows, width, by_rows ? width : rows, dense.data(), CUDA_R_64F,
                              by_rows ? CUSPARSE_ORDER_ROW : CUSPARSE_ORDER_COL));
    return std::unique_ptr<cusparseDnMatDescr, decltype(&cusparseDestroyDnMat)>(
        made, cusparseDestroyDnMat);
  };
  const auto in = describe(x);
  const auto out = describe(y);
  double best = 1e30;
  for (const auto algorithm :
       {CUSPARSE_SPMM_CSR_ALG1, CUSPARSE_SPMM_CSR_ALG2, CUSPARSE_SPMM_CSR_ALG3}) {
    const auto descriptor = cubby::make_cusparse_descriptor(a);
    const auto with = [&](auto function, auto* last) {
      check(function(cusparse(), plain, plain, &alpha, descriptor.get(), in.get(), &beta, out.get(),
                     CUDA_R_64F, algorithm, last));
    };
    std::size_t bytes = 0;
    with(cusparseSpMM_bufferSize, &bytes);
    buffer<char> scratch(bytes, stream());
    with(cusparseSpMM_preprocess, scratch.data());
    best = std::min(best, event_ms([&] { with(cusparseSpMM, scratch.data()); }, [] {}, 3));
  }
  return best;
}

template <class Layout>
results spmm_case(const matrix<double>& a, std::size_t width) {
  using dense = cuda::std::mdspan<double, cuda::std::dextents<std::size_t, 2>, Layout>;
  auto x = random_values<double>(a.cols() * width);
  auto ours = random_values<double>(a.rows() * width);
  auto theirs = random_values<double>(ours.size());
  const auto multiply = [&] {
    cubby::spmm_async(1, a, dense(x.data(), a.cols(), width), 0,
                      dense(ours.data(), a.rows(), width), stream());
  };
  results times{
      {"cusparse", cusparse_spmm_ms(a, x, theirs, std::is_same_v<Layout, cuda::std::layout_right>)},
      {"cubby", event_ms(
                    multiply, [] {}, 3)},
      {"limit", copy_floor_ms(bytes_of(a) + (x.size() + ours.size()) * sizeof(double))}};
  require_all(
      ours.size(),
      [y = ours.data(), z = theirs.data()]
      __device__(std::size_t i) { return fabs(y[i] - z[i]) <= 1e-11 * z[i]; },
      "a product");
  return times;
}

void add_spmm_cases() {
  constexpr int mega = 1 << 20;
  const std::pair<const char*, std::function<matrix<double>()>> matrices[] = {
      {"7-point stencil",
       [] { return generate_matrix<double>(2 * mega, stencil_rows{128, false}); }},
      {"27-point stencil",
       [] { return generate_matrix<double>(96 * 96 * 96, stencil_rows{96, true}); }},
      {"random, 32 a row",
       [] { return generate_matrix<double>(mega / 2, random_rows{mega / 2, 32}); }},
      {"R-MAT", [] { return rmat<double>(20); }}};
  for (const auto& each : matrices) {
    for (const std::size_t width : {8, 32, 256}) {
      const std::string name = message("spmm/", each.first, "/", width, " columns, by ");
      add_case(name + "rows",
               [=] { return spmm_case<cuda::std::layout_right>(each.second(), width); });
      add_case(name + "columns",
               [=] { return spmm_case<cuda::std::layout_left>(each.second(), width); });
    }
  }
}

}  // namespace bench
