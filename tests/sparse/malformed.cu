// Every call that reads a matrix, given views that are damaged at random.
#include <limits>

#include <cubby/sparse.cuh>

#include "sparse/reference.cuh"

namespace malformed {

template <class Integer>
struct stored_pattern {
  std::size_t cols;
  std::vector<Integer> offsets{0};
  std::vector<Integer> columns = {};
  int base = 0;

  [[nodiscard]] std::size_t rows() const { return offsets.size() - 1; }

  void shift(int by) {
    for (Integer& offset : offsets) offset += by;
    for (Integer& column : columns) column += by;
  }

  /// The oracle. Rows need not be canonical.
  [[nodiscard]] bool is_well_formed() const {
    const auto is_in_range = [&](Integer column) {
      return column >= base && column < static_cast<Integer>(cols) + base;
    };
    return offsets.front() == base &&
           offsets.back() == static_cast<Integer>(columns.size()) + base &&
           std::is_sorted(offsets.begin(), offsets.end()) &&
           std::all_of(columns.begin(), columns.end(), is_in_range);
  }
};

/// A shape for each route: mirrored, sorted, mostly empty, with split rows, and with no entries.
template <class Integer>
stored_pattern<Integer> sound_pattern(u32 seed) {
  test::reference<double> source{3000, std::vector<std::map<long, double>>(3000)};
  if (seed % 6 == 0) {
    for (long row = 1; row < 2990; ++row) source.rows[row][row - 1] = source.rows[row - 1][row] = 1;
  } else if (seed % 6 == 1) {
    source = test::hollow_pair(seed).first;
  } else if (seed % 6 != 2) {
    source = test::awkward_pair(seed / 2).first;
  }
  if (seed % 6 == 3) {
    source.cols = 40'000;
    for (long column = 0; column < 35'000; ++column)
      source.rows[source.rows.size() / 2][column] = 1;
  }
  stored_pattern<Integer> pattern{source.cols};
  for (const auto& row : source.rows) {
    for (const auto& entry : row) pattern.columns.push_back(static_cast<Integer>(entry.first));
    pattern.offsets.push_back(static_cast<Integer>(pattern.columns.size()));
  }
  pattern.shift(pattern.base = seed % 5 == 4 ? 1 : 0);
  return pattern;
}

/// The damage is often slight, so that nothing but the check for it can notice.
template <class Integer>
void damage(stored_pattern<Integer>& pattern, std::mt19937_64& random) {
  using limits = std::numeric_limits<Integer>;
  auto& [cols, offsets, columns, base] = pattern;
  const auto any_of = [&](std::initializer_list<Integer> values) {
    return values.begin()[random() % values.size()];
  };
  const auto past_columns = static_cast<Integer>(cols + base);
  const auto past_entries = static_cast<Integer>(columns.size() + base + 1);
  const std::size_t row = random() % 4 == 0 ? pattern.rows() - 1 : random() % pattern.rows();
  const u64 kind = random() % (columns.empty() ? 7 : 11);
  if (kind == 0) {
    pattern.shift(base == 0 ? 1 : -1);
  } else if (kind == 1) {
    for (Integer& offset : offsets) offset = offset == base ? base + 1 : offset;
  } else if (kind == 2) {
    offsets[random() % 2 == 0 ? 0 : pattern.rows()] += any_of({-1, 1});
  } else if (kind == 3) {
    offsets[row + 1] = offsets[row] - 1;
  } else if (kind == 4) {
    offsets[row] = any_of({-1, past_entries, limits::min(), limits::max()});
  } else if (kind == 5) {
    offsets[row] ^= Integer{1} << random() % limits::digits;
  } else if (kind == 6) {
    for (std::size_t i = 1; i < pattern.rows(); ++i)
      offsets[i] = static_cast<Integer>(random() % past_entries);
  } else if (kind == 7) {  // The row stays sorted.
    columns[std::max<Integer>(offsets[row + 1] - base, 1) - 1] =
        any_of({past_columns, 2'000'000'000});
  } else if (kind == 8) {
    columns[random() % columns.size()] =
        any_of({base - 1, past_columns, limits::min(), limits::max()});
  } else if (kind == 9) {
    for (Integer& offset : offsets) offset = std::min<Integer>(offset, past_entries - 2);
  } else {
    for (auto* array : {&offsets, &columns}) {
      for (std::size_t i = 0; i < array->size(); i += random() % 9)
        (*array)[i] = static_cast<Integer>(random() >> random() % 64);
    }
  }
}

template <class Space, class Integer>
struct uploaded {
  uploaded(const test::context<Space>& on, const stored_pattern<Integer>& pattern)
      : offsets(on.put(pattern.offsets)),
        columns(on.put(pattern.columns)),
        values(on.filled(columns.size(), 1.0)),
        view(pattern.rows(), pattern.cols, columns.size(), offsets.data(), columns.data(),
             values.data(), static_cast<cubby::index_base>(pattern.base)) {}

  cubby::buffer<Integer, Space> offsets;
  cubby::buffer<Integer, Space> columns;
  cubby::buffer<double, Space> values;
  cubby::csr_view<double, Integer, Space> view;
};

#define CHECK_REFUSED(...) CHECK_THROWS_AS((__VA_ARGS__), cubby::invalid_matrix)

template <class Space, class View>
void check_sums(const test::context<Space>& on, const View& good, const View& bad) {
  using cubby::transposed;
  using terms = std::vector<cubby::csr_term<double, typename View::index_type, Space>>;
  const cudaStream_t s = on.stream;
  CHECK_REFUSED(cubby::geam(1, bad, 1, good, s));
  CHECK_REFUSED(cubby::geam(1, good, 1, bad, s));
  CHECK_REFUSED(cubby::geam(1, bad, 1, bad, s));
  CHECK_REFUSED(cubby::geam(1, transposed(good), 1, transposed(bad), s));
  CHECK_REFUSED(cubby::geam(1, transposed(bad), 1, transposed(bad), s));
  CHECK_REFUSED(cubby::hadamard(good, bad, s));
  CHECK_REFUSED(cubby::hadamard(transposed(bad), transposed(good), s));
  CHECK_REFUSED(cubby::geam_plan(bad, good, s));
  CHECK_REFUSED(cubby::geam_plan(transposed(good), transposed(bad), s));
  for (const terms& list :
       {terms{bad}, terms{good, bad, good}, terms{transposed(good), transposed(bad)}}) {
    CAPTURE(list.size());
    CHECK_REFUSED(cubby::linear_combination(std::vector(list.size(), 1.0), list, s));
    CHECK_REFUSED(cubby::linear_combination_plan(list, s));
  }

  using room = cubby::pending_csr<double, typename View::index_type, Space>;
  room sum(good.rows(), good.cols(), 2 * good.nnz(), s);
  cubby::geam_async(1, good, 1, bad, sum, s);
  CHECK_REFUSED(sum.wait(s));
  room turned(good.cols(), good.rows(), 2 * good.nnz(), s);
  cubby::geam_async(1, transposed(bad), 1, transposed(good), turned, s);
  CHECK_REFUSED(turned.wait(s));
  cubby::geam_async(1, transposed(good), 1, transposed(good), turned, s);
  CHECK(turned.wait(s).nnz() == good.nnz());
}

template <class Space, class View>
void check_other_calls(const test::context<Space>& on, const View& bad) {
  const cudaStream_t s = on.stream;
  auto by_row = on.filled(bad.rows(), 1.0);
  auto by_column = on.filled(bad.cols(), 1.0);
  auto diagonal = on.filled(std::min(bad.rows(), bad.cols()), 1.0);
  CHECK_REFUSED(cubby::validate(bad, s));
  CHECK_REFUSED(cubby::canonicalize(bad, s));
  CHECK_REFUSED(cubby::prune(bad, 2, s));
  CHECK_REFUSED(cubby::transpose(bad, s));
  CHECK_REFUSED(cubby::spmv(1, bad, by_column, 0, by_row, s));
  CHECK_REFUSED(cubby::spmv(1, cubby::transposed(bad), by_row, 0, by_column, s));
  CHECK_REFUSED(cubby::extract_diagonal(bad, diagonal, s));
  CHECK_REFUSED(cubby::scale_rows(bad, by_row, s));
  CHECK_REFUSED(cubby::scale_columns(bad, by_column, s));
  if constexpr (std::is_same_v<Space, host_space>)
    CHECK_REFUSED(cubby::write_matrix_market("/dev/null", bad));

  // A sanitizer sees whether these stay in bounds.
  cubby::spmv_async(1, bad, by_column, 0, by_row, s);
  cubby::spmv_async(1, cubby::transposed(bad), by_row, 0, by_column, s);
  cubby::extract_diagonal_async(bad, diagonal, s);
  cubby::scale_rows_async(bad, by_row, s);
  cubby::scale_columns_async(bad, by_column, s);
  on.wait();
}

template <class Integer, class Space>
void check_random_damage(const test::context<Space>& on, u32 seeds) {
  for (u32 seed = 0; seed < seeds; ++seed) {
    std::mt19937_64 random(seed + sizeof(Integer) * seeds);
    const auto sound = sound_pattern<Integer>(seed);
    const uploaded good(on, sound);
    for (int attempt = 0; attempt < test::rounds(std::is_same_v<Space, host_space> ? 4 : 20);
         ++attempt) {
      CAPTURE(sizeof(Integer), seed, attempt);
      auto damaged = sound;
      damage(damaged, random);
      if (damaged.is_well_formed()) continue;
      const uploaded bad(on, damaged);
      check_sums(on, good.view, bad.view);
      check_other_calls(on, bad.view);
    }
  }
}

HEAVY_TEST_IN_BOTH_SPACES("every call refuses a malformed matrix, or stays within its arrays") {
  const test::context<TestType> on;
  check_random_damage<std::int32_t>(on, 12);
  check_random_damage<std::int64_t>(on, 6);
}

HEAVY_TEST_IN_BOTH_SPACES("a malformed matrix of millions of entries is refused") {
  const test::context<TestType> on;
  stored_pattern<int> band{1'200'000};
  for (int row = 0; row < 1'200'000; ++row) {
    for (int column = std::max(row - 1, 0); column < std::min(row + 2, 1'200'000); ++column)
      band.columns.push_back(column);
    band.offsets.push_back(static_cast<int>(band.columns.size()));
  }
  auto x = on.filled(band.cols, 1.0);
  auto y = on.filled(band.cols, 1.0);
  std::mt19937_64 random(1);
  // The host has no route of its own for large matrices.
  for (int attempt = 0; attempt < test::rounds(std::is_same_v<TestType, host_space> ? 1 : 30);
       ++attempt) {
    CAPTURE(attempt);
    auto damaged = band;
    damage(damaged, random);
    if (damaged.is_well_formed()) continue;
    const uploaded bad(on, damaged);
    CHECK_REFUSED(cubby::spmv(1, bad.view, x, 0, y, on.stream));
    CHECK_REFUSED(cubby::transpose(bad.view, on.stream));
    CHECK_REFUSED(cubby::geam(1, bad.view, 1, bad.view, on.stream));
  }
}

TEST_IN_BOTH_SPACES("a product names the row and the cause of a fault") {
  const test::context<TestType> on;
  auto y = on.filled(2, 0.0);
  const auto multiply = [&](const stored_pattern<int>& pattern) {
    cubby::spmv(1, uploaded(on, pattern).view, on.filled(2, 1.0), 0, y, on.stream);
  };
  CHECK_ERROR(multiply({2, {0, 1, 2}, {0, -1}}), cubby::invalid_matrix,
              "cubby::spmv: row 1 of A has column -1, but the matrix has 2 columns");
  CHECK_ERROR(multiply({2, {1, 2, 3}, {1, 2}}), cubby::invalid_matrix, "index_base::one");
  multiply({2, {1, 1, 3}, {2, 1}, /*base=*/1});
  CHECK(on.get(y) == std::vector{0.0, 2.0});
}

#undef CHECK_REFUSED

}  // namespace malformed
