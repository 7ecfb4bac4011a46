#include <cubby/sparse/submatrix.cuh>

#include "sparse/reference.cuh"

TEST_IN_BOTH_SPACES("a submatrix has the chosen rows and columns, in any order and with repeats") {
  const test::context<TestType> on;
  for (u32 seed = 0; seed < test::rounds(24U); ++seed) {
    CAPTURE(seed);
    std::mt19937 random(seed);
    const auto a = test::awkward_pair(seed + 2).first;
    const auto choose = [&](std::size_t among) {
      std::vector<int> chosen(random() % 9 == 0 ? 0 : 1 + random() % (2 * among));
      for (int& index : chosen) index = static_cast<int>(random() % among);
      return random() % 2 == 0 ? chosen : test::sorted(chosen);
    };
    const auto rows = choose(a.rows.size());
    const auto columns = choose(a.cols);
    const auto take_rows = [](const test::reference<double>& from, const std::vector<int>& chosen) {
      return test::reference<double>{from.cols,
                                     test::mapped(chosen, [&](int row) { return from.rows[row]; })};
    };
    CHECK(matches(on, cubby::submatrix(upload(on, a), on.put(rows), on.put(columns), on.stream),
                  take_rows(take_rows(a, rows).transposed(), columns).transposed()));
  }
}

TEST_IN_BOTH_SPACES("submatrix names a bad index, or a malformed row") {
  const test::context<TestType> on;
  const auto a = upload(on, test::reference<double>{3, {{{0, 1}, {2, 2}}, {}}});
  const auto first = on.put({0});
  CHECK_ERROR(cubby::submatrix(a, on.put({1, 2}), first, on.stream), cubby::invalid_argument,
              "rows[1] is 2, but the matrix has 2 rows");
  CHECK_ERROR(cubby::submatrix(a, first, on.put({-1}), on.stream), cubby::invalid_argument,
              "columns[0] is -1");
  CHECK_ERROR(cubby::submatrix(a, first, on.put({1L << 32}), on.stream), cubby::invalid_argument,
              "columns[0] is 4294967296");
  const auto wrong = on.put({0, 3, 2});
  using view = cubby::csr_view<const double, int, TestType>;
  const view bad_column(2, 3, 2, a.row_offsets().data(), wrong.data(), a.values().data());
  const view bad_offset(2, 3, 2, wrong.data(), a.column_indices().data(), a.values().data());
  CHECK_ERROR(cubby::submatrix(bad_column, first, first, on.stream), cubby::invalid_matrix,
              "column 3");
  CHECK_ERROR(cubby::submatrix(bad_offset, first, first, on.stream), cubby::invalid_matrix,
              "offsets");
}
