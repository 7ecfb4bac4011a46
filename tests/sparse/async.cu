#include <cmath>

#include <cubby/sparse/plan.cuh>
#include <cubby/sparse/spmv.cuh>

#include "sparse/reference.cuh"

using test::upload;
using plain = test::reference<double>;
template <class Space>
using pending = cubby::pending_csr<double, int, Space>;

TEST_IN_BOTH_SPACES("geam_async fills its room, or keeps what fits and reports the need") {
  const test::context<TestType> on;
  const auto [a, b] = test::awkward_pair(2);
  const auto left = upload(on, a);
  const auto right = upload(on, b);
  const auto expected = upload(on, scaled_sum(1.0, a, 2.0, b));
  for (const std::size_t room :
       {expected.nnz(), expected.nnz() - 1, std::size_t{10}, std::size_t{0}}) {
    pending<TestType> c(left.rows(), left.cols(), room, on.stream);
    cubby::geam_async(1, left, 2, right, c, on.stream);
    CHECK(on.get(c.required_nnz())[0] == expected.nnz());
    CHECK(test::equal(on.get(c.values()), on.get(expected.values().subspan(0, room))));
    CHECK(on.get(c.row_offsets()).back() == static_cast<int>(room));
    if (room == expected.nnz()) {
      CHECK(test::same_matrix(on, std::move(c).take(on.stream), expected));
    } else {
      CHECK_ERROR(c.wait(on.stream), cubby::capacity_error,
                  "has " + std::to_string(expected.nnz()) + " entries");
    }
  }
}

TEST_IN_BOTH_SPACES("a sum that failed and was overwritten is reported by the next wait, once") {
  const test::context<TestType> on;
  const auto small = upload(on, plain{3, {{{0, 1}}}});
  const auto large = upload(on, plain{3, {{{0, 1}, {1, 1}, {2, 1}}}});
  const cubby::csr_matrix<double, int, TestType> unsorted(
      1, 3, std::vector{0, 2}, std::vector{1, 0}, std::vector{1.0, 2.0}, on.stream);
  pending<TestType> c(1, 3, 2, on.stream);
  const auto add = [&](const auto& a) { cubby::geam_async(1, a, 1, a, c, on.stream); };

  add(large);
  add(small);
  add(small);
  CHECK_ERROR(c.wait(on.stream), cubby::capacity_error, "an earlier sum had 3 entries");
  CHECK(c.wait(on.stream).nnz() == 1);

  add(unsorted);
  add(small);
  CHECK_ERROR(c.wait(on.stream), cubby::invalid_matrix, "an earlier sum");
  CHECK(c.wait(on.stream).nnz() == 1);

  // There is never a view of a sum that failed, but what was thrown is not thrown for the next.
  add(large);
  CHECK_ERROR(c.wait(on.stream), cubby::capacity_error, "the sum has 3 entries");
  CHECK_ERROR(c.wait(on.stream), cubby::capacity_error, "the sum has 3 entries");
  add(small);
  CHECK(c.wait(on.stream).nnz() == 1);

  add(large);
  CHECK(on.get(c.required_nnz())[0] == 3);
  add(small);
  CHECK(c.wait(on.stream).nnz() == 1);
}

TEST_IN_BOTH_SPACES("an async call takes a bit-field or a temporary buffer as a scalar") {
  const test::context<TestType> on;
  struct {
    int sign : 2;
  } flags{-1};
  const auto a = upload(on, plain{1, {{{0, 3}}}});
  pending<TestType> c(1, 1, 1, on.stream);
  cubby::geam_async(flags.sign, a, on.put({5.0}), a, c, on.stream);
  CHECK(on.get(c.values())[0] == 12);
  auto y = on.put({1.0});
  cubby::spmv_async(on.put({2.0}), a, a.values(), flags.sign, y, on.stream);
  CHECK(on.get(y)[0] == 17);
  cubby::geam_plan<int, TestType>(a, a, on.stream)
      .run_async(flags.sign, a.values(), flags.sign, a.values(), y, on.stream);
  CHECK(on.get(y)[0] == -6);
}

TEST_IN_BOTH_SPACES("geam_async overwrites the caller's arrays, whatever they held") {
  const test::context<TestType> on;
  auto offsets = on.filled(3, -5);
  auto columns = on.filled(3, -5);
  auto values = on.template filled<double>(3, NAN);
  pending<TestType> c(2, 2, 3, offsets.data(), columns.data(), values.data(),
                      cubby::index_base::one, on.stream);
  cubby::geam_async(1, upload(on, plain{2, {{{1, 2}}, {}}}), 0,
                    upload(on, plain{2, {{{0, 1}}, {{1, 1}}}}), c, on.stream);
  CHECK(validate(c.wait(on.stream), on.stream).nnz() == 3);
  CHECK(on.get(offsets) == std::vector{1, 3, 4});
  CHECK(on.get(columns) == std::vector{1, 2, 2});
  CHECK(on.get(values) == std::vector<double>{0, 2, 0});

  const auto result = c.wait(on.stream);
  CHECK_ERROR(cubby::geam_async(1, result, 1, result, c, on.stream), cubby::invalid_argument,
              "shares memory");
  const cubby::csr_matrix<double, int, TestType> unsorted(
      2, 2, std::vector{0, 2, 2}, std::vector{1, 0}, std::vector{1.0, 2.0}, on.stream);
  cubby::geam_async(1, unsorted, 1, unsorted, c, on.stream);
  CHECK_ERROR(c.wait(on.stream), cubby::invalid_matrix, "not canonical");
}

TEST_IN_BOTH_SPACES("a plan gives exactly what geam gives, for new values and scalars") {
  const test::context<TestType> on;
  std::mt19937 random(5);
  for (u32 seed = 0; seed < test::rounds(15U); ++seed) {
    const auto [left, right] = test::awkward_pair(seed);
    auto a = upload(on, left);
    const auto b = upload(on, right);
    const cubby::geam_plan plan(a, b.view(), on.stream);
    std::vector<double> inexact(a.nnz());
    for (double& value : inexact) value = 1.0 / (1 + static_cast<double>(random()));
    cubby::copy(inexact, a.values(), on.stream);
    auto values = on.template filled<double>(plan.nnz(), NAN);
    plan.run(0.1, a.values(), -0.3, b.values(), values, on.stream);
    CHECK(test::same_matrix(on, plan.view(values), cubby::geam(0.1, a, -0.3, b, on.stream)));
  }
}

TEST_IN_BOTH_SPACES("a plan forms M - gamma J for a batch, with a gamma for each member") {
  const test::context<TestType> on;
  const bool tiny = GENERATE(true, false);
  const auto [m, j] =
      tiny ? std::pair(plain{2, {{{0, 1}}, {{1, 1}}}}, plain{2, {{{0, 3}, {1, 4}}, {}}})
           : test::awkward_pair(2);
  const std::size_t members = tiny ? 1500 : 5;
  const auto mass = upload(on, m);
  const auto jacobian = upload(on, j);
  const cubby::geam_plan plan(mass, jacobian, on.stream);

  std::vector<double> gammas, jacobians, expected;
  const auto base = on.get(jacobian.values());
  for (std::size_t member = 1; member <= members; ++member) {
    const auto scale = static_cast<double>(member);
    gammas.push_back(-0.25 * scale);
    for (const double value : base) jacobians.push_back(scale * value);
    for (const auto& row : scaled_sum(1.0, m, gammas.back() * scale, j).rows) {
      for (const auto& entry : row) expected.push_back(entry.second);
    }
  }
  auto out = on.template filled<double>(expected.size(), NAN);
  plan.run_batch(members, 1, mass.values(), on.put(gammas), on.put(jacobians), out, on.stream);
  CHECK(test::same(on.get(out), expected));
  CHECK_ERROR(plan.run(1, mass.values(), 1, jacobian.values(), out, on.stream),
              cubby::invalid_argument, "c has");
  CHECK_ERROR(plan.run_batch(members, 1, mass.values(), on.put({1.0, 2.0}), jacobian.values(), out,
                             on.stream),
              cubby::invalid_argument, "beta has 2");
}

#ifdef __CUDACC__
TEST_CASE("host arrays given as a device matrix are an error, and the GPU stays usable") {
  const test::gpu on;
  const std::vector offsets{0, 1};
  const std::vector columns{0};
  const std::vector values{1.0};
  const cubby::csr_view<const double> wrong(1, 1, 1, offsets.data(), columns.data(), values.data());
  const cubby::csr_matrix<double> right(1, 1, offsets, columns, values, on.stream);
  CHECK_ERROR(cubby::geam(1, right, 1, wrong, on.stream), cubby::invalid_argument,
              "pageable host memory");
  CHECK(cubby::to_host_async(cubby::geam(1, right, 1, right, on.stream), on.stream)
            .get()
            .values()[0] == 2);
}
#endif
