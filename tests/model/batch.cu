#include <cubby/model/batch.cuh>

#include "model/helpers.cuh"
#include "model/structs.cuh"

using namespace test;
using cubby::model_function;

namespace {

/// Large, and not threaded: running sums from its input.
struct serial_sums {
  using value_type = double;
  static constexpr u32 size = 40;

  static CUBBY_HD void get_dims(u32* states, u32* inputs, u32*, u32* data, u32*, u32*) {
    *states = size;
    *inputs = *data = 1;
  }
  static CUBBY_HD void set_inputs(const double* p, double* data) { data[0] = p[0]; }
  static CUBBY_HD void set_u0(double*, double*, u32, u32) {}
  static CUBBY_HD void rhs(double, const double* u, double* data, double* f, u32, u32 thread_dim) {
    for (u32 i = 0; i < size; ++i) f[i] = (i == 0 ? data[0] : f[i - 1]) + u[i] * thread_dim;
  }
};

/// Checks every call of a batch of `model` against instances of the compiled C model `name`.
template <class Space, class Model>
void check_batch(const context<Space>& on, const Model& model, const char* name,
                 std::size_t members) {
  using T = typename Model::value_type;
  using values = std::vector<T>;
  CAPTURE(name, members);
  cubby::model_instance reference(load<T>(name), values{1, 1, 1});
  const std::size_t n = reference.dimensions().states;
  const auto sparsity = cubby::model_sparsity::detect(reference);
  const values all_p = random_vector<T>(members * 3, 1);
  const values all_u = random_vector<T>(members * n, 2);
  const values all_v = random_vector<T>(members * n, 3);
  const values all_t = random_vector<T>(members, 4);
  const auto p = on.put(all_p), u = on.put(all_u), v = on.put(all_v), t = on.put(all_t);

  cubby::model_batch<Model, Space> batch(model, members, on.filled(members * 3, T{9}),
                                         {sparsity, 3}, on.stream);
  batch.set_inputs(p, on.stream);
  struct member {
    T t;
    values p, u, v;
  };
  const auto check = [&](std::size_t length, const auto& run_batch, const auto& run_one) {
    auto out = on.filled(members * length, T{-9});
    run_batch(out);
    values expected;
    for (std::size_t i = 0; i < members; ++i) {
      const auto part = [i](const values& all, std::size_t size) {
        return values(&all[i * size], &all[i * size] + size);
      };
      values one(length);
      reference.set_inputs(part(all_p, 3));
      run_one(member{all_t[i], part(all_p, 3), part(all_u, n), part(all_v, n)}, one);
      expected.insert(expected.end(), one.begin(), one.end());
    }
    CHECK(near(on.get(out), expected, 10 * rounding<T>));
    return out;
  };
  const cudaStream_t s = on.stream;
  // clang-format off
  check(n, [&](auto& out) { batch.initial_state(out, s); },
        [&](const member&, values& out) { reference.initial_state(out); });
  check(n, [&](auto& out) { batch.evaluate(T{2}, u, out, s); },
        [&](const member& m, values& out) { reference.evaluate(2, m.u, out); });
  check(batch.dimensions().outputs,
        [&](auto& out) { batch.template evaluate<model_function::outputs>(t, u, out, s); },
        [&](const member& m, values& out) { reference.template evaluate<model_function::outputs>(m.t, m.u, out); });
  check(n, [&](auto& out) { batch.jvp(t, u, v, out, s); },
        [&](const member& m, values& out) { reference.jvp(m.t, m.u, m.v, out); });
  check(n, [&](auto& out) { batch.vjp(t, u, v, out, s); },
        [&](const member& m, values& out) { reference.vjp(m.t, m.u, m.v, out); });
  check(n, [&](auto& out) { batch.input_jvp(t, u, p, out, s); },
        [&](const member& m, values& out) { reference.input_jvp(m.t, m.u, m.p, out); });
  check(3, [&](auto& out) { batch.input_vjp(t, u, v, out, s); },
        [&](const member& m, values& out) { reference.input_vjp(m.t, m.u, m.v, out); });
  check(n, [&](auto& out) { batch.mass(t, v, out, s); },
        [&](const member& m, values& out) { reference.mass(m.t, m.v, out); });
  // clang-format on

  cubby::model_matrices<T, host_space> matrices(sparsity);
  const auto values_of = [&](const auto& matrix_of) {
    return [&, matrix_of](const member& m, values& out) {
      matrices.update(reference, m.t, m.u);
      cubby::copy(matrix_of(m).values(), out);
    };
  };
  const auto jacobian = check(
      sparsity.jacobian_nnz(), [&](auto& out) { batch.jacobian_values(t, u, out, s); },
      values_of([&](const member&) { return matrices.jacobian().view(); }));
  const auto mass = check(
      sparsity.mass_nnz(), [&](auto& out) { batch.mass_values(t, out, s); },
      values_of([&](const member&) { return matrices.mass().view(); }));
  const std::size_t nnz = batch.patterns().plan().nnz();
  check(
      nnz, [&](auto& out) { batch.iteration_values(t, mass, jacobian, out, s); },
      values_of([&](const member& m) { return matrices.iteration_matrix(m.t).view(); }));
  check(
      nnz, [&](auto& out) { batch.iteration_values(0.5, mass, jacobian, out, s); },
      values_of([&](const member&) { return matrices.iteration_matrix(0.5).view(); }));
}

}  // namespace

TEST_IN_BOTH_SPACES("a batch of small systems matches one instance for each") {
  check_batch(context<TestType>(), robertson{}, "robertson", GENERATE(0, 1, 129, 2000));
}

TEST_IN_BOTH_SPACES("a batch of large systems matches one instance for each") {
  check_batch(context<TestType>(), heat{}, "heat", GENERATE(1, rounds(5000)));
}

HEAVY_TEST_IN_BOTH_SPACES("a large system that is not threaded gets one thread") {
  const context<TestType> on;
  constexpr std::size_t members = 70'001;
  std::vector<double> starts(members);
  for (std::size_t i = 0; i < members; ++i) starts[i] = static_cast<double>(i * serial_sums::size);
  cubby::model_batch<serial_sums, TestType> batch({}, members, on.put(starts), on.stream);
  auto out = on.filled(members * serial_sums::size, 0.0);
  batch.evaluate(0.0, on.filled(out.size(), 1.0), out, on.stream);
  CHECK(same(on.get(out), sequence<double>(out.size(), 1)));
}

HEAVY_TEST_IN_BOTH_SPACES("a batch of a compiled model matches one instance for each") {
  const context<TestType> on;
  check_batch(on, load<double>("robertson"), "robertson", 2000);
  check_batch(on, load<double>("logistic"), "logistic", 3);
  check_batch(on, load<double>("heat", 2), "heat", 100);
}

TEST_IN_BOTH_SPACES("a batch names what is wrong with its arguments") {
  using cubby::invalid_argument;
  using batch_type = cubby::model_batch<robertson, TestType>;
  const context<TestType> on;
  auto six = on.filled(6, 1.0), five = on.filled(5, 1.0), out = on.filled(6, 1.0);
  CHECK_ERROR(batch_type({}, 2, five, {}, on.stream), invalid_argument, "inputs has 5 elements");
  batch_type batch({}, 2, six, {}, on.stream);
  CHECK_ERROR(batch.evaluate(0.0, five, out, on.stream), invalid_argument,
              "u has 5 elements, but 6");
  CHECK_ERROR(batch.evaluate(five, six, out, on.stream), invalid_argument,
              "t has 5 elements, but 2");
  CHECK_ERROR(batch.evaluate(0.0, six, six, on.stream), invalid_argument, "shares memory");
  CHECK_ERROR(batch.mass_values(0.0, out, on.stream), invalid_argument, "needs options.sparsity");
  const cubby::model_sparsity other({/*states=*/2}, {});
  CHECK_ERROR(batch_type({}, 2, six, {other}, on.stream), invalid_argument, "is for 2 states");

  const auto full = load<double>("robertson");
  auto symbols = full.symbols();
  symbols.erase("rhs_rgrad");
  using compiled = cubby::external_model<double>;
  cubby::model_batch<compiled, TestType> forward_only(compiled::from_symbols(symbols), 2, six, {},
                                                      on.stream);
  CHECK_ERROR(forward_only.vjp(0.0, six, six, out, on.stream), invalid_argument, "no rhs_rgrad");
}
