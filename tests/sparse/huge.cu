#include <cubby/sparse.cuh>

#include "support/huge.cuh"

constexpr long rows = 1 << 15;
constexpr long per_row = (1 << 15) + 1;  // In each operand, so the sum has just over 2^31 entries.

template <class Offset>
struct fill_alternate_columns {
  Offset* offsets;
  int* columns;
  u8* values;
  int parity;

  __device__ void operator()(std::size_t i) const {
    if (i <= rows) offsets[i] = static_cast<Offset>(i * per_row);
    columns[i] = static_cast<int>(i % per_row * 2 + parity);
    values[i] = static_cast<u8>(i / per_row + parity);
  }
};

template <class Offset>
auto alternate_columns(const test::gpu& on, int parity) {
  cubby::csr_arrays<u8, int, device_space, Offset> arrays{
      cubby::buffer<Offset>(rows + 1, on.stream), cubby::buffer<int>(rows * per_row, on.stream),
      cubby::buffer<u8>(rows * per_row, on.stream)};
  on.for_each_index(rows * per_row, fill_alternate_columns<Offset>{arrays.row_offsets.data(),
                                                                   arrays.column_indices.data(),
                                                                   arrays.values.data(), parity});
  return cubby::csr_matrix<u8, int, device_space, Offset>(rows, 2 * per_row, std::move(arrays),
                                                          on.stream);
}

struct is_sum_entry {
  cubby::csr_view<const u8, int, device_space, long> sum;

  __device__ bool operator()(std::size_t i) const {
    const auto at = static_cast<long>(i);
    return (at > rows || sum.row_offsets()[i] == at * 2 * per_row) &&
           sum.column_indices()[i] == at % (2 * per_row) &&
           sum.values()[i] == static_cast<u8>(at / (2 * per_row) + at % 2);
  }
};

TEST_CASE("a sum of more than 2^31 entries is right with 64-bit offsets, and an error with 32") {
  const test::gpu on;
  test::skip_without_device_memory(25);
  CHECK_ERROR(
      cubby::geam(1, alternate_columns<int>(on, 0), 1, alternate_columns<int>(on, 1), on.stream),
      cubby::capacity_error, "2147549184 entries overflow 32-bit");
  const auto sum =
      cubby::geam(1, alternate_columns<long>(on, 0), 1, alternate_columns<long>(on, 1), on.stream);
  REQUIRE(sum.nnz() == 2'147'549'184);
  CHECK(test::failures(on, sum.nnz(), is_sum_entry{sum.view()}) == 0);
}

TEST_CASE("the other sparse calls take more than 2^31 entries") {
  const test::gpu on;
  test::skip_without_device_memory(50);
  using term = cubby::csr_term<u8, int, device_space, long>;
  auto sum = [&] {
    const auto even = alternate_columns<long>(on, 0);
    const auto odd = alternate_columns<long>(on, 1);
    return cubby::linear_combination(std::array{2, 1, 255}, std::vector<term>{even, odd, even},
                                     on.stream);
  }();
  REQUIRE(sum.nnz() == 2'147'549'184);
  CHECK(test::failures(on, sum.nnz(), is_sum_entry{sum.view()}) == 0);

  // The values wrap modulo 256, where `per_row` is 1.
  std::vector<u8> row_sums(rows);
  std::vector<u8> diagonal(rows);
  for (long row = 0; row < rows; ++row) {
    row_sums[row] = static_cast<u8>(2 * row + 1);
    diagonal[row] = static_cast<u8>((row + row % 2) * (row + row % 2) * 3);
  }
  auto out = on.filled<u8>(rows);
  cubby::spmv(1, sum, on.filled<u8>(2 * per_row, 1), 0, out, on.stream);
  CHECK(test::same(on.get(out), row_sums));
  sum = cubby::hadamard(sum, sum, on.stream);
  cubby::scale_rows(sum, on.filled<u8>(rows, 3), on.stream);
  cubby::extract_diagonal(sum, out, on.stream);
  CHECK(test::same(on.get(out), diagonal));
}

TEST_CASE("a plan for a sum has more than 2^31 entries") {
  const test::gpu on;
  test::skip_without_device_memory(60);
  using term = cubby::csr_term<u8, int, device_space, long>;
  const auto even = alternate_columns<long>(on, 0);
  const auto odd = alternate_columns<long>(on, 1);
  const cubby::linear_combination_plan plan(std::vector<term>{even, odd, even}, on.stream);
  REQUIRE(plan.nnz() == 2'147'549'184);
  cubby::buffer<u8> values(plan.nnz(), on.stream);
  plan.run(std::array{2, 1, 255}, std::vector{even.values(), odd.values(), even.values()}, values,
           on.stream);
  CHECK(test::failures(on, plan.nnz(), is_sum_entry{plan.view(values)}) == 0);
}

/// Triplet i is at position i modulo 251 * 251, so the sums are easy to predict.
struct place_triplet {
  int* row_indices;
  int* column_indices;

  __device__ void operator()(std::size_t i) const {
    row_indices[i] = static_cast<int>(i / 251 % 251);
    column_indices[i] = static_cast<int>(i % 251);
  }
};

TEST_CASE("a transpose and an assembly take more than 2^31 entries") {
  const test::gpu on;
  test::skip_without_device_memory(120);
  {
    auto sum = cubby::geam(1, alternate_columns<long>(on, 0), 1, alternate_columns<long>(on, 1),
                           on.stream);
    sum = cubby::transpose(sum, on.stream);
    REQUIRE(sum.cols() == rows);
    sum = cubby::transpose(sum, on.stream);
    REQUIRE(sum.nnz() == 2'147'549'184);
    CHECK(test::failures(on, sum.nnz(), is_sum_entry{sum.view()}) == 0);
  }
  constexpr std::size_t positions = std::size_t{251} * 251;
  constexpr std::size_t rounds = (std::size_t{1} << 31) / positions + 1;
  cubby::buffer<int> row_indices(rounds * positions, on.stream);
  cubby::buffer<int> column_indices(row_indices.size(), on.stream);
  on.for_each_index(row_indices.size(), place_triplet{row_indices.data(), column_indices.data()});
  const cubby::assembly_plan<int, device_space, long> plan(251, 251, row_indices, column_indices,
                                                           on.stream);
  auto sums = on.filled(positions, 0);
  plan.run(column_indices, sums, on.stream);
  std::vector<int> expected(positions);
  for (std::size_t i = 0; i < positions; ++i) expected[i] = static_cast<int>(i % 251 * rounds);
  CHECK(test::same(on.get(sums), expected));
}
