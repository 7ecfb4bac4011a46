#ifdef __CUDACC__
#include <cubby/sparse.cuh>
#include <cubby/sparse/cusparse.cuh>

#include "sparse/reference.cuh"

namespace {

void ok(cusparseStatus_t status) { REQUIRE(status == CUSPARSE_STATUS_SUCCESS); }

struct library {
  explicit library(cudaStream_t stream) {
    ok(cusparseCreate(&handle));
    ok(cusparseSetStream(handle, stream));
    ok(cusparseCreateMatDescr(&general));
  }
  ~library() {
    cusparseDestroyMatDescr(general);
    cusparseDestroy(handle);
  }
  cusparseHandle_t handle{};
  cusparseMatDescr_t general{};
};

cubby::csr_matrix<double> csrgeam2(const test::gpu& on, const library& with, double alpha,
                                   const cubby::csr_matrix<double>& a, double beta,
                                   const cubby::csr_matrix<double>& b) {
  const auto rows = static_cast<int>(a.rows());
  const auto cols = static_cast<int>(a.cols());
  const auto a_nnz = static_cast<int>(a.nnz());
  const auto b_nnz = static_cast<int>(b.nnz());
  cubby::csr_arrays<double> c{on.filled(rows + 1, 0), on.filled(a_nnz + b_nnz, 0),
                              on.filled(a_nnz + b_nnz, 0.0)};
  const auto run = [&](auto function, auto* last) {
    ok(function(with.handle, rows, cols, &alpha, with.general, a_nnz, a.values().data(),
                a.row_offsets().data(), a.column_indices().data(), &beta, with.general, b_nnz,
                b.values().data(), b.row_offsets().data(), b.column_indices().data(), with.general,
                c.values.data(), c.row_offsets.data(), c.column_indices.data(), last));
  };
  std::size_t bytes = 0;
  run(cusparseDcsrgeam2_bufferSizeExt, &bytes);
  auto scratch = on.filled<char>(bytes);
  int nnz = 0;
  ok(cusparseXcsrgeam2Nnz(with.handle, rows, cols, with.general, a_nnz, a.row_offsets().data(),
                          a.column_indices().data(), with.general, b_nnz, b.row_offsets().data(),
                          b.column_indices().data(), with.general, c.row_offsets.data(), &nnz,
                          scratch.data()));
  run(cusparseDcsrgeam2, scratch.data());
  c.column_indices.truncate(nnz);
  c.values.truncate(nnz);
  return {a.rows(), a.cols(), std::move(c), on.stream};
}

}  // namespace

TEST_CASE("geam agrees with csrgeam2 entry for entry") {
  const test::gpu on;
  const library with(on.stream);
  for (u32 seed = 100; seed < 100 + test::rounds(40U); ++seed) {
    CAPTURE(seed);
    const auto [left, right] = test::awkward_pair(seed);
    const auto a = test::upload(on, left);
    const auto b = test::upload(on, right);
    CHECK(test::same_matrix(on, cubby::geam(1.5, a, -0.125, b, on.stream),
                            csrgeam2(on, with, 1.5, a, -0.125, b)));
  }
}

TEST_CASE("a sum of four terms agrees with chained csrgeam2") {
  const test::gpu on;
  const library with(on.stream);
  for (u32 seed = 100; seed < 100 + test::rounds(10U); ++seed) {
    const auto [left, right] = test::awkward_pair(seed);
    const auto a = test::upload(on, left);
    const auto b = test::upload(on, right);
    const auto both = cubby::hadamard(a, b, on.stream);
    if (both.nnz() == 0) continue;
    CHECK(test::same_matrix(
        on,
        cubby::linear_combination(std::array{2.0, 3.0, -0.5, 4.0},
                                  std::array{a.view(), both.view(), b.view(), a.view()}, on.stream),
        csrgeam2(on, with, 1, csrgeam2(on, with, 1, csrgeam2(on, with, 2, a, 3, both), -0.5, b), 4,
                 a)));
  }
}

TEST_CASE("cuSPARSE multiplies by a described matrix as spmv does") {
  const test::gpu on;
  const library with(on.stream);
  const auto a = test::upload(on, test::awkward_pair(2).first);
  const bool transposes = GENERATE(false, true);
  auto x = on.put(test::sequence<double>(transposes ? a.rows() : a.cols()));
  auto ours = on.filled(transposes ? a.cols() : a.rows(), 0.0);
  auto theirs = on.filled(ours.size(), 0.0);
  transposes ? cubby::spmv(1, transposed(a), x, 0, ours, on.stream)
             : cubby::spmv(1, a, x, 0, ours, on.stream);

  const auto descriptor = cubby::make_cusparse_descriptor(a.view());
  cusparseDnVecDescr_t in{};
  cusparseDnVecDescr_t out{};
  ok(cusparseCreateDnVec(&in, static_cast<long>(x.size()), x.data(), CUDA_R_64F));
  ok(cusparseCreateDnVec(&out, static_cast<long>(theirs.size()), theirs.data(), CUDA_R_64F));
  const auto run = [&, one = 1.0, zero = 0.0](auto function, auto* last) {
    ok(function(with.handle,
                transposes ? CUSPARSE_OPERATION_TRANSPOSE : CUSPARSE_OPERATION_NON_TRANSPOSE, &one,
                descriptor.get(), in, &zero, out, CUDA_R_64F, CUSPARSE_SPMV_ALG_DEFAULT, last));
  };
  std::size_t bytes = 0;
  run(cusparseSpMV_bufferSize, &bytes);
  run(cusparseSpMV, on.filled<char>(bytes).data());
  CHECK(test::equal(on.get(ours), on.get(theirs)));
  ok(cusparseDestroyDnVec(in));
  ok(cusparseDestroyDnVec(out));
}

TEST_CASE("a matrix that cuSPARSE refuses for its index widths gets an error that says so") {
  const test::gpu on;
  const auto mixed = cubby::csr_matrix<float, long, device_space, int>::identity(2, on.stream);
  CHECK_ERROR(cubby::make_cusparse_descriptor(mixed), cubby::invalid_argument, "differ in width");
}
#endif
