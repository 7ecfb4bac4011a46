// spmv, on the first matrix of each shape.
#include "sparse/shapes.cuh"

namespace bench {

/// cuSPARSE gets its best: the faster of two algorithms, with its scratch allocated and the matrix
/// preprocessed beforehand.
template <class T>
double cusparse_spmv_ms(const matrix<T>& a, buffer<T>& x, buffer<T>& y) {
  constexpr cudaDataType type = cubby::detail::sparse::cuda_data_type<T>();
  constexpr cusparseOperation_t plain = CUSPARSE_OPERATION_NON_TRANSPOSE;
  const T alpha = 1;
  const T beta = 0;
  cusparseDnVecDescr_t in{};
  cusparseDnVecDescr_t out{};
  check(cusparseCreateDnVec(&in, static_cast<std::int64_t>(x.size()), x.data(), type));
  check(cusparseCreateDnVec(&out, static_cast<std::int64_t>(y.size()), y.data(), type));

  double best = 1e30;
  for (const cusparseSpMVAlg_t algorithm : {CUSPARSE_SPMV_CSR_ALG1, CUSPARSE_SPMV_CSR_ALG2}) {
    const auto descriptor = cubby::make_cusparse_descriptor(a);
    const auto with = [&](auto function, auto* last) {
      check(function(cusparse(), plain, &alpha, descriptor.get(), in, &beta, out, type, algorithm,
                     last));
    };
    std::size_t bytes = 0;
    with(cusparseSpMV_bufferSize, &bytes);
    buffer<char> scratch(bytes, stream());
    with(cusparseSpMV_preprocess, scratch.data());
    best = std::min(best, event_ms([&] { with(cusparseSpMV, scratch.data()); }, [] {},
                                   repeats_for_entries(a.nnz() + a.rows())));
  }
  check(cusparseDestroyDnVec(in));
  check(cusparseDestroyDnVec(out));
  return best;
}

template <class T>
void require_near_products(const buffer<T>& ours, const buffer<T>& theirs) {
  require_all(
      ours.size(),
      [y = ours.data(), z = theirs.data()] __device__(std::size_t i) {
        return fabs(y[i] - z[i]) <= (sizeof(T) == 4 ? 1e-4 : 1e-12) * z[i];
      },
      "a product");
}

template <class T>
results spmv_case(const matrix<T>& a) {
  auto x = random_values<T>(a.cols());
  auto ours = random_values<T>(a.rows());
  auto theirs = random_values<T>(a.rows());
  results times{{"cusparse", cusparse_spmv_ms(a, x, theirs)},
                {"cubby", event_ms([&] { cubby::spmv_async(1, a, x, 0, ours, stream()); }, [] {},
                                   repeats_for_entries(a.nnz() + a.rows()))},
                {"limit", copy_floor_ms(bytes_of(a) + (a.rows() + a.cols()) * sizeof(T))}};
  require_near_products(ours, theirs);
  const cubby::spmv_plan plan(a, stream());
  ours = random_values<T>(a.rows());
  times["plan"] = event_ms([&] { plan.run_async(1, a.values(), x, 0, ours, stream()); }, [] {},
                           repeats_for_entries(a.nnz() + a.rows()));
  require_near_products(ours, theirs);
  return times;
}

template <class T>
void add_spmv_shapes(const char* group, const std::vector<shape<T>>& all) {
  for (const shape<T>& each : all)
    add_case(message(group, each.name, "/", type_name<T>()),
             [each] { return spmv_case(each.make().first); });
}

void add_spmv_cases() {
  add_spmv_shapes("spmv/", shapes<double>());
  add_spmv_shapes("spmv/", shapes<float>());
  add_spmv_shapes("spmv_small/", small_shapes());
}

}  // namespace bench
