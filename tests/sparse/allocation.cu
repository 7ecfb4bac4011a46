#include <cuda/std/mdspan>

#include <cubby/hash/functional.cuh>
#include <cubby/sparse.cuh>

#include "sparse/reference.cuh"
#include "support/allocation.cuh"

namespace {

template <class Space>
struct sparse_state {
  using matrix = cubby::csr_matrix<double, int, Space>;
  explicit sparse_state(const test::context<Space>& on) : on(on) {}

  [[nodiscard]] auto contents() const {
    const auto arrays = [&](const auto& of) {
      return std::tuple(on.get(of.row_offsets()), on.get(of.column_indices()), on.get(of.values()));
    };
    return std::tuple(arrays(a), arrays(room.wait(on.stream)), on.get(y));
  }

  const test::context<Space>& on;
  cudaStream_t stream = on.stream;
  matrix a = upload(on, test::reference<double>{3, {{{0, 1}, {2, 2}}, {}, {{1, 3}}}});
  cubby::pending_csr<double, int, Space> room{3, 3, 6, stream};
  cubby::buffer<int, Space> indices = on.put({2, 0, 2});
  cubby::buffer<double, Space> x = on.put({1.0, 2.0, 3.0});
  cubby::buffer<double, Space> y = on.filled(3, 1.0);
};

}  // namespace

HEAVY_TEST_IN_BOTH_SPACES("matrices survive each failed allocation") {
  using matrix = typename sparse_state<TestType>::matrix;
  const test::allocation_check<TestType, sparse_state<TestType>> check;
  check("no entries", [](auto& s) { s.a = matrix(4, 4, s.stream); });
  check("three arrays", [](auto& s) {
    s.a = matrix(3, 3, s.a.row_offsets(), s.a.column_indices(), s.y, s.stream);
  });
  check("from_triplets",
        [](auto& s) { s.a = matrix::from_triplets(3, 3, s.indices, s.indices, s.x, s.stream); });
  check("identity", [](auto& s) { s.a = matrix::identity(5, s.stream); });
  check("diagonal", [](auto& s) { s.a = matrix::diagonal(s.x, s.stream); });
  check("copy_to",
        [](auto& s) { s.a = cubby::copy_to<TestType>(cubby::to_host(s.a, s.stream), s.stream); });
  check("validate", [](auto& s) { cubby::validate(s.a, s.stream); });
  check("canonicalize", [](auto& s) { s.a = cubby::canonicalize(s.a, s.stream); });
  check("prune", [](auto& s) { s.a = cubby::prune(s.a, 1.5, s.stream); });
  check("transpose", [](auto& s) { s.a = cubby::transpose(s.a, s.stream); });
  check("geam", [](auto& s) { cubby::geam(1, s.a, 1, transposed(s.a), s.a, s.stream); });
  check("geam into arrays", [](auto& s) {
    cubby::buffer<int, TestType> offsets(4, s.stream);
    cubby::geam(1, s.a, 1, s.a, offsets, s.indices, s.y, s.stream);
  });
  check("pending_csr", [](auto& s) { s.room = {2, 2, 4, s.stream}; });
  check("geam_async",
        [](auto& s) { cubby::geam_async(1, s.a, 1, transposed(s.a), s.room, s.stream); });
  check("geam_plan",
        [](auto& s) { cubby::geam_plan(s.a, s.a, s.stream).run(1, s.x, 2, s.x, s.y, s.stream); });

  check("spmv", [](auto& s) { cubby::spmv(1, s.a, s.x, 1, s.y, s.stream); });
  check("spmv, transposed",
        [](auto& s) { cubby::spmv(1, transposed(s.a), s.x, 1, s.y, s.stream); });
  check("spmv_plan", [](auto& s) {
    cubby::spmv_plan(s.a, s.stream).run(1, s.a.values(), s.x, 1, s.y, s.stream);
  });
  check.if_any("spmm", [](auto& s) {
    using cuda::std::mdspan;
    cubby::spmm(1, s.a, mdspan(s.x.data(), 3, 1), 1, mdspan(s.y.data(), 3, 1), s.stream);
  });
  check("spgemm", [](auto& s) { s.a = cubby::spgemm(s.a, transposed(s.a), s.stream); });
  check("spgemm_plan",
        [](auto& s) { cubby::spgemm_plan(s.a, s.a, s.stream).run(s.x, s.x, s.y, s.stream); });
  check("galerkin_product", [](auto& s) { s.a = cubby::galerkin_product(s.a, s.a, s.stream); });
  check("galerkin_plan", [](auto& s) {
    const cubby::galerkin_plan plan(s.a, s.a, s.stream);
    plan.run(s.x, s.x, cubby::buffer<double, TestType>(plan.nnz(), s.stream), s.stream);
  });
  check("submatrix", [](auto& s) { s.a = cubby::submatrix(s.a, s.indices, s.indices, s.stream); });
  check("hadamard", [](auto& s) { s.a = cubby::hadamard(s.a, transposed(s.a), s.stream); });
  check("elementwise_union", [](auto& s) {
    s.a = cubby::elementwise_union(s.a, transposed(s.a), cubby::maximum{}, s.stream);
  });
  check("elementwise_intersection", [](auto& s) {
    s.a = cubby::elementwise_intersection(s.a, s.a, cubby::maximum{}, s.stream);
  });
  check.if_any("extract_diagonal", [](auto& s) { cubby::extract_diagonal(s.a, s.y, s.stream); });
  check.if_any("scale_rows", [](auto& s) { cubby::scale_rows(s.a, s.x, s.stream); });
  check.if_any("scale_columns", [](auto& s) { cubby::scale_columns(s.a, s.x, s.stream); });
  check("assembly_plan", [](auto& s) {
    cubby::assembly_plan<int, TestType>(3, 3, s.a.column_indices(), s.indices, s.stream)
        .run(s.x, s.y, s.stream);
  });
  using terms = std::vector<cubby::csr_term<double, int, TestType>>;
  check("linear_combination", [](auto& s) {
    s.a =
        cubby::linear_combination(std::array{1, 2, 3}, terms{s.a, transposed(s.a), s.a}, s.stream);
  });
  check("linear_combination_plan", [](auto& s) {
    cubby::linear_combination_plan(terms(3, transposed(s.a)), s.stream)
        .run(std::array{1, 2, 3}, std::vector(3, s.x.view()), s.y, s.stream);
  });
}
