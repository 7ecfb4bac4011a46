#ifdef __CUDACC__
#include <cubby/model/batch.cuh>

#include "model/helpers.cuh"
#include "model/structs.cuh"
#include "support/streams.cuh"

using namespace test;

TEST_CASE("a batch keeps the stream discipline", "[heavy]") {
  const gpu on = on_each_stream();
  const cudaStream_t s = on.stream;
  cubby::model_instance reference(load<double>("robertson"), std::vector{1.0, 1.0, 1.0});
  const auto sparsity = cubby::model_sparsity::detect(reference);
  auto p = on.filled(3, 1.0), u = on.filled(3, 0.0), out = on.filled(9, 0.0);
  const auto three = out.view().subspan(0, 3);
  cubby::model_batch<robertson> batch({}, 1, p, {sparsity}, s);
  const auto feed = [&](int round) {
    count_from(on, round + 1, p);
    count_from(on, 2 * round, u);
    count_from(on, -50, out);
    batch.set_inputs_async(p, s);
  };

  // The same call on the compiled model, on the CPU, gives what is expected.
  using values = std::vector<double>;
  const auto check = [&](const char* name, const std::function<void()>& queue,
                         const std::function<void(const values&, values&)>& on_cpu) {
    check_async(on, name, feed, queue, [&](int) {
      values expected(3);
      reference.set_inputs(on.get(p));
      on_cpu(on.get(u), expected);
      return near(on.get(out.view().subspan(0, expected.size())), expected, 10 * rounding<double>);
    });
  };
  // clang-format off
  check("set_inputs", [&] { batch.set_inputs_async(u, s); batch.evaluate_async(0.0, u, three, s); },
        [&](const values& x, values& y) { reference.set_inputs(x); reference.evaluate(0, x, y); });
  check("initial_state", [&] { batch.initial_state_async(three, s); },
        [&](const values&, values& y) { reference.initial_state(y); });
  check("evaluate", [&] { batch.evaluate_async(0.0, u, three, s); },
        [&](const values& x, values& y) { reference.evaluate(0, x, y); });
  check("jvp", [&] { batch.jvp_async(0.0, u, u, three, s); },
        [&](const values& x, values& y) { reference.jvp(0, x, x, y); });
  check("vjp", [&] { batch.vjp_async(0.0, u, u, three, s); },
        [&](const values& x, values& y) { reference.vjp(0, x, x, y); });
  check("input_jvp", [&] { batch.input_jvp_async(0.0, u, u, three, s); },
        [&](const values& x, values& y) { reference.input_jvp(0, x, x, y); });
  check("input_vjp", [&] { batch.input_vjp_async(0.0, u, u, three, s); },
        [&](const values& x, values& y) { reference.input_vjp(0, x, x, y); });
  check("mass", [&] { batch.mass_async(0.0, u, three, s); },
        [&](const values& x, values& y) { reference.mass(0, x, y); });
  // clang-format on

  cubby::model_matrices<double, host_space> matrices(sparsity);
  const auto values_of = [&](const auto& matrix_for) {
    return [&, matrix_for](const values& x, values& y) {
      matrices.update(reference, 0, x);
      y = on.get(matrix_for(x).values());
    };
  };
  auto jacobian = on.filled(9, 0.0), mass = on.filled(2, 0.0);
  check(
      "jacobian_values", [&] { batch.jacobian_values_async(0.0, u, out, s); },
      values_of([&](const values&) { return matrices.jacobian().view(); }));
  check(
      "mass_values", [&] { batch.mass_values_async(0.0, out.view().subspan(0, 2), s); },
      values_of([&](const values&) { return matrices.mass().view(); }));
  check(
      "iteration_values",
      [&] {
        batch.jacobian_values_async(0.0, u, jacobian, s);
        batch.mass_values_async(0.0, mass, s);
        batch.iteration_values_async(u.view().subspan(1, 1), mass, jacobian, out, s);
      },
      values_of([&](const values& x) { return matrices.iteration_matrix(x[1]).view(); }));
}

TEST_CASE("iteration_matrix_async keeps the stream discipline", "[heavy]") {
  const gpu on = on_each_stream();
  cubby::model_instance system(load<double>("logistic"), std::vector{1.0, 1.0, 1.0});
  cubby::model_matrices<double> matrices(cubby::model_sparsity::detect(system), on.stream);
  matrices.update(system, 0, std::vector{0.25}, on.stream);
  const auto& result = matrices.iteration_matrix(1, on.stream);
  const double mass = on.get(matrices.mass().values())[0];
  // `update` would wait, so J is written in place.
  const cubby::span<double> jacobian(const_cast<double*>(matrices.jacobian().values().data()), 1);
  check_async(
      on, "iteration_matrix", [&](int round) { count_from(on, round, jacobian); },
      [&] { matrices.iteration_matrix_async(0.5, on.stream); },
      [&](int round) { return equal(on.get(result.values()), {mass - 0.5 * round}); });
}

TEST_CASE("set_stream rebinds a batch and its matrices") {
  check_set_stream([](const auto& resource, cudaStream_t stream) {
    cubby::model_instance system(robertson{}, std::vector{1.0, 1.0, 1.0});
    return cubby::model_batch<robertson>({}, 1, cubby::to_device(system.inputs(), stream),
                                         {cubby::model_sparsity::detect(system)}, resource, stream);
  });
}
#endif
