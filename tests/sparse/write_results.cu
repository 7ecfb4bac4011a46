// write_results FOLDER: applies each operation to the folder's a.mtx and b.mtx, and writes the
// results beside them for test_scipy.py.
#include <array>
#include <filesystem>
#include <iostream>

#include <cubby/sparse.cuh>

#include "support/gpu.cuh"

namespace {

using complex = double2;

template <class Space>
void write_results(const std::filesystem::path& folder) {
  using matrix = cubby::csr_matrix<complex, int, Space>;
  const auto read = [&](const char* name) {
    return cubby::read_matrix_market<complex>(folder / name);
  };
  const auto write = [&](const std::string& name, const auto& result) {
    cubby::write_matrix_market(folder / (name + ".mtx"), cubby::to_host(result));
  };
  const auto host_a = read("a.mtx");
  const matrix a = cubby::copy_to<Space>(host_a);
  const matrix b = cubby::copy_to<Space>(read("b.mtx"));
  const matrix flipped = cubby::conjugate_transpose(b);
  write("adjoint", flipped);
  write("hadamard", cubby::hadamard(a, b));
  if (a.rows() == a.cols()) write("hermitian", cubby::geam(0.5, a, 0.5, conjugate_transposed(a)));

  const std::vector<cubby::csr_term<complex, int, Space>> terms = {a, b, transposed(flipped)};
  const std::array scalars{2.0, -0.5, 3.0};
  write("sum", cubby::linear_combination(scalars, terms));
  const cubby::linear_combination_plan plan(terms);
  cubby::buffer<complex, Space> values(plan.nnz());
  plan.run(scalars, std::array{a.values(), b.values(), flipped.values()}, values);
  write("planned_sum", plan.view(values));

  // Folds A onto a small matrix, without its first row.
  std::vector<int> rows;
  std::vector<int> columns;
  for (int row = 0; row < static_cast<int>(a.rows()); ++row) {
    for (int k = host_a.row_offsets()[row]; k < host_a.row_offsets()[row + 1]; ++k) {
      rows.push_back(row == 0 ? -1 : row % 7);
      columns.push_back(host_a.column_indices()[k] % 3);
    }
  }
  const cubby::assembly_plan<int, Space> folding(7, 3, cubby::copy_to<Space>(rows),
                                                 cubby::copy_to<Space>(columns));
  cubby::buffer<complex, Space> folded(folding.nnz());
  folding.run(a.values(), folded);
  write("folded", folding.view(folded));

  const auto ones = cubby::copy_to<Space>(std::vector(a.cols(), complex{1, 0}));
  cubby::buffer<complex, Space> row_sums(a.rows());
  cubby::buffer<complex, Space> product(a.cols());
  cubby::spmv(1, a, ones, 0, row_sums);
  cubby::spmv(1, conjugate_transposed(b), row_sums, 0, product);
  write("product", matrix::diagonal(product));

  matrix scaled = cubby::copy_to<Space>(b);
  cubby::scale_rows(scaled, row_sums);
  cubby::scale_columns(scaled, product);
  write("scaled", scaled);
  cubby::buffer<complex, Space> diagonal(std::min(a.rows(), a.cols()));
  cubby::extract_diagonal(a, diagonal);
  write("diagonal", matrix::diagonal(diagonal));
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) return 2;
#ifdef __CUDACC__
  if (test::gpu_required() || cubby::device_available()) {
    write_results<cubby::device_space>(argv[1]);
    std::cerr << "Ran on the GPU\n";
    return 0;
  }
#endif
  write_results<cubby::host_space>(argv[1]);
  return 0;
} catch (const std::exception& failure) {
  std::cerr << failure.what() << '\n';
  return 1;
}
