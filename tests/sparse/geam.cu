#include <cmath>

#include "sparse/reference.cuh"

using test::matches;
using test::upload;
using plain = test::reference<double>;
template <class Space>
using matrix = cubby::csr_matrix<double, int, Space>;

TEST_IN_BOTH_SPACES("sums of awkward patterns match a plain reference") {
  const test::context<TestType> on;
  for (u32 seed = 0; seed < test::rounds(60U); ++seed) {
    CAPTURE(seed);
    const auto [a, b] = test::awkward_pair(seed);
    const plain expected = scaled_sum(2.0, a, -0.25, b);
    CHECK(matches(on, cubby::geam(2.0, upload(on, a), -0.25, upload(on, b), on.stream), expected));
    if (seed % 6 != 1) continue;
    CHECK(matches(
        on,
        cubby::geam(2.0, upload(on, a), -0.25, transposed(upload(on, b.transposed())), on.stream),
        expected));
    CHECK(matches(on,
                  cubby::geam(2, transposed(upload(on, a)), -0.25, transposed(upload(on, b).view()),
                              on.stream),
                  expected.transposed()));
  }
}

TEST_IN_BOTH_SPACES("sums of mostly empty rows match a plain reference") {
  const test::context<TestType> on;
  for (u32 seed = 0; seed < 8; ++seed) {
    const auto [a, b] = test::hollow_pair(seed);
    CHECK(matches(on, cubby::geam(2, upload(on, a), 3, upload(on, b), on.stream),
                  scaled_sum(2.0, a, 3.0, b)));
  }
}

TEST_IN_BOTH_SPACES("equal columns may straddle any thread's or tile's boundary") {
  const test::context<TestType> on;
  // The unshared entries in front move every later pair along by one place each.
  for (long unshared = 0; unshared < 4; ++unshared) {
    plain a{20'000, {{}, {}}};
    plain b = a;
    for (long column = 0; column < 20'000; ++column) {
      a.rows[1][column] = 1;
      if (column >= unshared) b.rows[1][column] = 2;
    }
    CHECK(matches(on, cubby::geam(1, upload(on, a), 1, upload(on, b), on.stream),
                  scaled_sum(1.0, a, 1.0, b)));
  }
}

TEST_IN_BOTH_SPACES("the output may be an operand") {
  const test::context<TestType> on;
  const auto a = upload(on, plain{2, {{{0, 1}}}});
  auto b = upload(on, plain{2, {{{1, 2}}}});
  cubby::geam(1, a, 1, b, b, on.stream);
  CHECK(matches(on, b, plain{2, {{{0, 1}, {1, 2}}}}));
  CHECK(matches(on, a, plain{2, {{{0, 1}}}}));
}

TEST_IN_BOTH_SPACES("a sum may go into the caller's arrays") {
  const test::context<TestType> on;
  const auto pair = test::awkward_pair(2);
  const auto a = upload(on, pair.first);
  const auto b = upload(on, pair.second.transposed());
  const auto expected = cubby::geam(2, a, 3, transposed(b), on.stream);
  auto offsets = on.filled(a.rows() + 1, -1);
  auto columns = on.filled(a.nnz() + b.nnz(), -1);
  auto values = on.filled(columns.size(), -1.0);
  const auto add = [&](const auto& left, std::size_t room) {
    return cubby::geam(2, left, 3, transposed(b), offsets, columns.view().subspan(0, room),
                       values.view().subspan(0, room), on.stream);
  };

  CHECK_ERROR(add(a, 5), cubby::capacity_error,
              "has " + std::to_string(expected.nnz()) + " entries");
  CHECK(on.get(columns)[5] == -1);
  const cubby::csr_view<const double, int, TestType> sum(
      a.rows(), a.cols(), add(a, columns.size()), offsets.data(), columns.data(), values.data());
  CHECK(test::same_matrix(on, sum, expected));
  CHECK(add(a, expected.nnz()) == expected.nnz());
  CHECK_ERROR(add(sum, columns.size()), cubby::invalid_argument, "shares memory");

  auto reversed = on.get(a.column_indices());
  std::reverse(reversed.begin(), reversed.end());
  const matrix<TestType> unsorted(a.rows(), a.cols(), a.row_offsets(), reversed, a.values(),
                                  on.stream);
  CHECK_ERROR(add(unsorted, columns.size()), cubby::invalid_matrix, " of A has column");
}

TEST_IN_BOTH_SPACES("the pattern is the union whatever the values and scalars are") {
  const test::context<TestType> on;
  const auto m = upload(on, plain{2, {{{0, 0}, {1, 5}}, {{0, 7}, {1, 9}}}});
  CHECK(on.get(cubby::geam(1, m, 1, m, on.stream).values()) == std::vector<double>{0, 10, 14, 18});
  CHECK(on.get(cubby::geam(1, m, -1, m, on.stream).values()) == std::vector<double>(4, 0));

  const auto corner = upload(on, plain{2, {{{1, 2}}, {}}});
  const auto identity = matrix<TestType>::identity(2, on.stream);
  CHECK(matches(on, cubby::geam(1, corner, 1, identity, on.stream),
                plain{2, {{{0, 1}, {1, 2}}, {{1, 1}}}}));
  CHECK(on.get(cubby::geam(0, corner, INFINITY, identity, on.stream).values()) ==
        std::vector<double>{INFINITY, 0, INFINITY});
}

TEST_IN_BOTH_SPACES("empty matrices add up") {
  const test::context<TestType> on;
  for (const auto& [rows, cols] : {std::pair{0, 0}, {0, 5}, {5, 0}, {10'000, 3}}) {
    const matrix<TestType> empty(rows, cols, on.stream);
    const auto sum =
        cubby::geam(1, empty, 1, transposed(matrix<TestType>(cols, rows, on.stream)), on.stream);
    CHECK(sum.nnz() == 0);
    CHECK(on.get(sum.row_offsets()) == std::vector<int>(rows + 1, 0));
  }
  CHECK(
      on.get(cubby::geam(1, matrix<TestType>(), 1, matrix<TestType>(), on.stream).row_offsets()) ==
      std::vector{0});
}

TEST_IN_BOTH_SPACES("views may be one-based, and scalars may live with the data") {
  const test::context<TestType> on;
  const auto offsets = on.put({1, 3, 4});
  const auto columns = on.put({1, 3, 2});
  const auto values = on.put({1.0, 2.0, 3.0});
  const cubby::csr_view<const double, int, TestType> fortran(
      2, 3, 3, offsets.data(), columns.data(), values.data(), cubby::index_base::one);
  const auto sum = cubby::geam(values.data() + 1, fortran, values.view().subspan(2, 1),
                               upload(on, plain{3, {{{2, 10}}, {{0, 10}}}}), on.stream);
  CHECK(matches(on, sum, plain{3, {{{0, 2}, {2, 34}}, {{0, 30}, {1, 6}}}}));
}

TEST_IN_BOTH_SPACES("mismatched shapes are named") {
  const test::context<TestType> on;
  const matrix<TestType> a(2, 3, on.stream);
  CHECK_ERROR(cubby::geam(1, a, 1, transposed(a), on.stream), cubby::invalid_argument,
              "a 2 x 3 matrix and a 3 x 2");
  CHECK_ERROR(matrix<TestType>(1, std::size_t{1} << 31, on.stream), cubby::capacity_error,
              "32-bit indices");
}

TEST_IN_BOTH_SPACES("any row out of order is noticed, and named") {
  const test::context<TestType> on;
  std::mt19937 random(1);
  for (u32 seed = 0; seed < test::rounds(24U); ++seed) {
    const auto [a, b] = seed % 3 == 2 ? test::hollow_pair(seed) : test::awkward_pair(seed);
    const auto good = upload(on, b);
    const auto original = cubby::to_host(upload(on, a), on.stream);
    for (int attempt = 0; attempt < 12 && original.nnz() > 1; ++attempt) {
      auto columns = on.get(original.column_indices());
      const auto offsets = on.get(original.row_offsets());
      const int at = 1 + static_cast<int>(random() % (columns.size() - 1));
      const auto row = std::upper_bound(offsets.begin(), offsets.end(), at) - offsets.begin() - 1;
      if (offsets[row] == at) continue;
      attempt % 2 == 0 ? std::swap(columns[at], columns[at - 1])
                       : static_cast<void>(columns[at] = columns[at - 1]);
      const matrix<TestType> bad(original.rows(), original.cols(), offsets, columns,
                                 original.values(), on.stream);
      CAPTURE(seed, at);
      CHECK_ERROR(cubby::geam(1, bad, 1, good, on.stream), cubby::invalid_matrix,
                  "row " + std::to_string(row) + " of A");
      CHECK_ERROR(cubby::geam(1, good, 1, bad, on.stream), cubby::invalid_matrix,
                  "row " + std::to_string(row) + " of B");
    }
  }
}

/// Row r has `length` columns from r on.
template <class Space>
matrix<Space> band(const test::context<Space>& on, int rows, int length,
                   const cubby::resource_ptr<Space>& resource) {
  std::vector<int> offsets(rows + 1);
  std::vector<int> columns(static_cast<std::size_t>(rows) * length);
  for (int row = 0; row <= rows; ++row) offsets[row] = row * length;
  for (int i = 0; i < rows * length; ++i) columns[i] = i / length + i % length;
  return {offsets.size() - 1,
          offsets.size() + length,
          offsets,
          columns,
          std::vector<double>(columns.size(), 1),
          resource,
          on.stream};
}

HEAVY_TEST_IN_BOTH_SPACES("a large sum holds little spare room, and needs little scratch") {
  const test::context<TestType> on;
  // With a row of exactly one stride, all tile boundaries fall alike, so the size estimate is far
  // off.
  constexpr int stride = cubby::detail::sparse::merge_stride;
  const int length = GENERATE(5, stride / 2, stride - 1);
  const bool guessable = length == 5;
  const auto resource = test::watch<TestType>();
  const auto a = band<TestType>(on, 3'000'000 / length, length, resource);
  const std::size_t operand_bytes = 2 * resource->live_bytes;
  resource->peak_bytes = 0;

  auto sum = cubby::geam(1.5, a, -0.5, a, on.stream);
  CHECK(test::same_matrix(on, sum, a));
  if (guessable) CHECK(resource->peak_bytes - resource->live_bytes < operand_bytes / 20);
  CHECK(sum.release().values.capacity() <= a.nnz() + a.nnz() / 8);
}
