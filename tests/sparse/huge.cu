#include <cubby/sparse/geam.cuh>

#include "support/test.cuh"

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

struct count_wrong_entries {
  cubby::csr_view<const u8, int, device_space, long> sum;
  u64* wrong;

  __device__ void operator()(std::size_t i) const {
    const auto at = static_cast<long>(i);
    const bool right = (at > rows || sum.row_offsets()[i] == at * 2 * per_row) &&
                       sum.column_indices()[i] == at % (2 * per_row) &&
                       sum.values()[i] == static_cast<u8>(at / (2 * per_row) + at % 2);
    if (!right) atomicAdd(wrong, 1);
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
  auto wrong = on.filled<u64>(1);
  on.for_each_index(sum.nnz(), count_wrong_entries{sum.view(), wrong.data()});
  CHECK(on.get(wrong)[0] == 0);
}
