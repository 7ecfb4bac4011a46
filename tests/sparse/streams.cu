#ifdef __CUDACC__
#include <cuda/std/mdspan>

#include <cubby/sparse.cuh>

#include "sparse/product_shapes.cuh"
#include "support/streams.cuh"

TEST_CASE("sparse calls keep the stream discipline", "[heavy]") {
  using plain = test::reference<double>;
  const test::gpu on = test::on_each_stream();
  const cudaStream_t s = on.stream;
  auto a = upload(on, plain{2, {{{0, 0}, {1, 0}}, {}}});
  const auto b = upload(on, plain{2, {{{1, 10}}, {}}});
  auto alphas = on.filled(2, 0.0);
  const auto alpha = alphas.view().subspan(0, 1);
  // In round r, A's one row is (r + 1, r + 2), and the scalars are r and r + 1.
  const auto feed = [&](int round) {
    test::count_from(on, round + 1, a.values());
    test::count_from(on, round, alphas);
  };

  cubby::pending_csr<double> c(2, 2, 3, s);
  test::check_async(
      on, "geam", feed, [&] { cubby::geam_async(alpha, a, 1, b, c, s); },
      [&](double r) {
        return matches(on, c.wait(s), plain{2, {{{0, r * (r + 1)}, {1, r * (r + 2) + 10}}, {}}});
      });
  test::check_async(
      on, "geam, transposed", feed, [&] { cubby::geam_async(1, transposed(a), 1, b, c, s); },
      [&](double r) {
        return matches(on, c.wait(s), plain{2, {{{0, r + 1}, {1, 10}}, {{0, r + 2}}}});
      });

  const cubby::geam_plan plan(a, b, s);
  auto two = on.filled(2, 0.0);
  auto four = on.filled(4, 0.0);
  const auto run_plan = [&] { plan.run_async(1, a.values(), alpha, b.values(), two, s); };
  test::check_async(on, "plan", feed, run_plan,
                    [&](double r) { return test::equal(on.get(two), {r + 1, 11 * r + 2}); });
  test::check_async(
      on, "plan, batch", feed,
      [&] { plan.run_batch_async(2, 1, a.values(), alphas, b.values(), four, s); },
      [&](double r) { return test::equal(on.get(four), {r + 1, 11 * r + 2, r + 1, 11 * r + 12}); });
  test::check_async(
      on, "spmv", feed, [&] { cubby::spmv_async(1, a, alphas, 0, two, s); },
      [&](double r) { return test::equal(on.get(two), {(r + 1) * (2 * r + 2), 0.0}); });
  test::check_async(
      on, "spmv, transposed", feed, [&] { cubby::spmv_async(1, transposed(a), alphas, 0, two, s); },
      [&](double r) { return test::equal(on.get(two), {r * (r + 1), r * (r + 2)}); });
  const auto as_column = [](auto& numbers) { return cuda::std::mdspan(numbers.data(), 2, 1); };
  const auto is_a_times_alphas = [&](double r) {
    return test::equal(on.get(two), {(r + 1) * (2 * r + 2), 0.0});
  };
  test::check_async(
      on, "spmm", feed, [&] { cubby::spmm_async(1, a, as_column(alphas), 0, as_column(two), s); },
      is_a_times_alphas);
  const cubby::spmv_plan product(a, s);
  test::check_async(
      on, "spmv plan", feed, [&] { product.run_async(1, a.values(), alphas, 0, two, s); },
      is_a_times_alphas);
  const cubby::spgemm_plan square(a, a, s);
  test::check_async(
      on, "spgemm plan", feed, [&] { square.run_async(a.values(), alphas, two, s); },
      [&](double r) { return test::equal(on.get(two), {(r + 1) * r, (r + 1) * (r + 1)}); });
  const cubby::galerkin_plan coarse(a, b, s);
  const auto first = two.view().subspan(0, 1);
  test::check_async(
      on, "Galerkin plan", feed, [&] { coarse.run_async(a.values(), b.values(), first, s); },
      [&](double r) { return test::equal(on.get(first), {100 * (r + 1)}); });
  test::check_async(
      on, "diagonal", feed, [&] { cubby::extract_diagonal_async(a, two, s); },
      [&](double r) { return test::equal(on.get(two), {r + 1, 0.0}); });
  test::check_async(
      on, "scale", feed,
      [&] {
        cubby::scale_rows_async(a, alphas, s);
        cubby::scale_columns_async(a, alphas, s);
      },
      [&](double r) {
        return test::equal(on.get(a.values()), {r * r * (r + 1), r * (r + 1) * (r + 2)});
      });

  const cubby::linear_combination_plan of_three(std::vector<cubby::csr_term<double>>{a, b, a}, s);
  const auto run_three = [&] {
    of_three.run_async(std::array{alpha, alpha, alpha},
                       std::vector<cubby::span<const double>>{a.values(), b.values(), a.values()},
                       two, s);
  };
  test::check_async(on, "plan of three", feed, run_three, [&](double r) {
    return test::equal(on.get(two), {2 * r * (r + 1), 2 * r * (r + 7)});
  });

  const cubby::assembly_plan<> assembly(2, 2, on.put({1, 0}), on.put({0, 0}), s);
  const auto assemble = [&] { assembly.run_async(a.values(), two, s); };
  test::check_async(on, "assembly", feed, assemble,
                    [&](double r) { return test::equal(on.get(two), {r + 2, r + 1}); });
  auto many = on.filled(10'000, 0.0);
  const cubby::assembly_plan<> long_run(1, 1, on.filled(many.size(), 0), on.filled(many.size(), 0),
                                        s);
  test::check_async(
      on, "assembly of a long run", [&](int round) { test::count_from(on, round, many); },
      [&] { long_run.run_async(many, alpha, s); },
      [&](double r) { return test::equal(on.get(alpha), {10'000 * r + 49'995'000}); });

  test::check_transfer(
      on, feed, [&] { return cubby::to_host_async(a, s); },
      [](int round, const auto& copy) { return test::equal(copy.values()[1], round + 2); });

  if (s == nullptr) return;
  const test::graph planned(s, [&] {
    CHECK_THROWS_AS(cubby::geam(1, a, 1, b, s), cubby::capture_error);
    run_plan();
    run_three();
    assemble();
  });
  CHECK(planned.nodes() == 3);
}

TEST_CASE("set_stream rebinds a matrix, a pending sum and each plan") {
  test::check_set_stream([](const auto& resource, cudaStream_t stream) {
    return cubby::csr_matrix<double>::identity(9, resource, stream);
  });
  test::check_set_stream([](const auto& resource, cudaStream_t stream) {
    return cubby::pending_csr<double>(9, 9, 9, resource, stream);
  });
  test::check_set_stream([](const auto& resource, cudaStream_t stream) {
    const auto a = cubby::csr_matrix<double>::identity(9, resource, stream);
    return cubby::geam_plan(a, transposed(a), stream);
  });
  test::check_set_stream([](const auto& resource, cudaStream_t stream) {
    const auto a = cubby::csr_matrix<double>::identity(9, resource, stream);
    return cubby::linear_combination_plan(std::array{transposed(a)}, stream);
  });
  test::check_set_stream([](const auto& resource, cudaStream_t stream) {
    const auto indices = cubby::to_device(std::vector{0}, resource, stream);
    return cubby::assembly_plan<>(1, 1, indices, indices, stream);
  });
}

TEST_CASE("a captured run of a product's plan has no memory node, even with long rows", "[heavy]") {
  const test::gpu on;
  const auto a = upload(on, test::random_matrix(50'000, 50'000, 1, [](std::size_t row) {
                          return row == 9 ? 50'000 : 2;
                        }));
  const auto p = upload(on, test::band_matrix(50'000, 1));
  const cubby::spmv_plan product(a, on.stream);
  const cubby::spgemm_plan square(a, p, on.stream);
  const cubby::galerkin_plan coarse(a, p, on.stream);
  const auto x = on.filled(a.cols(), 1.0);
  auto y = on.filled(a.rows(), 0.0);
  auto squared = on.filled(square.nnz(), 0.0);
  auto coarsened = on.filled(coarse.nnz(), 0.0);
  const test::graph captured(on.stream, [&] {
    product.run_async(1, a.values(), x, 0, y, on.stream);
    square.run_async(a.values(), p.values(), squared, on.stream);
    coarse.run_async(a.values(), p.values(), coarsened, on.stream);
  });
  CHECK_FALSE(captured.allocates());
  captured.replay();
  auto expected = on.filled(a.rows(), 0.0);
  cubby::spmv(1, a, x, 0, expected, on.stream);
  CHECK(test::near(on.get(y), on.get(expected), 1e-9));
  CHECK(same_matrix(on, square.view(squared), cubby::spgemm(a, p, on.stream)));
  CHECK(same_matrix(on, coarse.view(coarsened), cubby::galerkin_product(a, p, on.stream)));

  const auto check_plan = [&](const auto& make) {
    test::check_set_stream([&](const auto& resource, cudaStream_t stream) {
      auto own = cubby::to_device(a, resource, stream);
      own.set_stream(on.stream);
      return make(own, stream);
    });
  };
  check_plan([&](const auto& own, cudaStream_t stream) { return cubby::spmv_plan(own, stream); });
  check_plan([&](const auto& own, cudaStream_t stream) {
    return cubby::spgemm_plan(own, transposed(p), stream);
  });
  check_plan(
      [&](const auto& own, cudaStream_t stream) { return cubby::galerkin_plan(own, p, stream); });
}
#endif
