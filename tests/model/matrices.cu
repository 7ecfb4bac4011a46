#include <cubby/model/matrices.cuh>

#include "model/helpers.cuh"

using namespace test;
using cubby::model_sparsity;

namespace {

template <class T, class Space>
std::vector<T> dense(const context<Space>& on, const cubby::csr_matrix<T, int, Space>& matrix) {
  const auto host = cubby::to_host(cubby::validate(matrix, on.stream), on.stream);
  std::vector<T> all(host.rows() * host.cols());
  for (std::size_t row = 0; row < host.rows(); ++row) {
    for (int k = host.row_offsets()[row]; k < host.row_offsets()[row + 1]; ++k) {
      all[row * host.cols() + host.column_indices()[k]] = host.values()[k];
    }
  }
  return all;
}

/// The matrix whose columns are `multiply` of each unit vector.
template <class T, class Multiply>
std::vector<T> by_columns(std::size_t size, const Multiply& multiply) {
  std::vector<T> all(size * size);
  for (std::size_t column = 0; column < size; ++column) {
    std::vector<T> v(size);
    v[column] = 1;
    multiply(v);
    for (std::size_t row = 0; row < size; ++row) all[row * size + column] = v[row];
  }
  return all;
}

template <class T, class Space>
void check_matrices(const context<Space>& on, const char* name) {
  CAPTURE(name);
  cubby::model_instance system(load<T>(name), random_vector<T>(3, 1));
  const std::size_t size = system.dimensions().states;
  // At the initial state, some of Robertson's entries are zero.
  cubby::model_matrices<T, Space> matrices(model_sparsity::detect(system), on.stream);
  for (unsigned step = 0; step < 2; ++step) {
    const auto u = random_vector<T>(size, step);
    const T t = step + 1;
    const T gamma = T{0.3} + t;
    matrices.update(system, t, u, on.stream);
    const auto jacobian = by_columns<T>(size, [&](auto& v) { system.jvp(t, u, v, v); });
    auto sum = by_columns<T>(size, [&](auto& v) { system.mass(t, v, v); });
    CHECK(dense(on, matrices.jacobian()) == jacobian);
    CHECK(dense(on, matrices.mass()) == sum);
    for (std::size_t i = 0; i < sum.size(); ++i) sum[i] -= gamma * jacobian[i];
    CHECK(near(dense(on, matrices.iteration_matrix_async(gamma, on.stream)), sum, rounding<T>));
    CHECK(near(dense(on, matrices.iteration_matrix(gamma, on.stream)), sum, rounding<T>));
  }
}

/// F = A u, for a matrix of ones with the given entries, and counts its products.
struct listed_model {
  using value_type = double;
  std::uint32_t size;
  const std::pair<std::size_t, std::size_t>* entries;
  std::size_t count;
  std::size_t* products;
  double slope = 1;

  CUBBY_HD void get_dims(u32* states, u32*, u32*, u32*, u32*, u32*) const { *states = size; }
  static CUBBY_HD void set_inputs(const double*, double*) {}
  static CUBBY_HD void set_u0(double*, double*, u32, u32) {}
  static CUBBY_HD void rhs(double, const double*, double*, double*, u32, u32) {}
  static CUBBY_HD void mass(double, const double*, double*, double*, u32, u32) {}

  CUBBY_HD void rhs_grad(double, const double*, const double* du, const double*, double*,
                         const double*, double* out, u32, u32) const {
    ++*products;
    for (u32 i = 0; i < size; ++i) out[i] = 0;
    for (std::size_t k = 0; k < count; ++k) out[entries[k].first] += slope * du[entries[k].second];
  }
};

model_sparsity::entries five_point(std::size_t width, std::size_t height) {
  model_sparsity::entries entries;
  for (std::size_t i = 0; i < width * height; ++i) {
    entries.emplace_back(i, i);
    if (i % width != 0) entries.insert(entries.end(), {{i, i - 1}, {i - 1, i}});
    if (i >= width) entries.insert(entries.end(), {{i, i - width}, {i - width, i}});
  }
  return entries;
}

}  // namespace

TEST_IN_BOTH_SPACES("J, M and M - gamma J match products with unit vectors") {
  const context<TestType> on;
  for (const char* name : {"logistic", "robertson", "heat"}) {
    check_matrices<float>(on, name);
    check_matrices<double>(on, name);
  }
}

TEST_CASE("random patterns are detected exactly, and each colour costs one product") {
  const context<host_space> on;
  std::mt19937 random(1);
  for (int round = 0; round < 60; ++round) {
    const auto size = static_cast<u32>(1 + random() % 70);
    model_sparsity::entries entries(random() % (4 * size));
    for (auto& [row, column] : entries) {
      row = round % 5 == 0 ? 0 : random() % size;
      column = random() % size;
    }
    std::size_t products = 0;
    cubby::model_instance system(listed_model{size, entries.data(), entries.size(), &products});
    const auto detected = model_sparsity::detect(system);
    const model_sparsity given(system.dimensions(), entries);
    CHECK(detected.jacobian_nnz() == given.jacobian_nnz());

    std::vector<double> expected(std::size_t{size} * size);
    for (const auto& [row, column] : entries) ++expected[row * size + column];
    for (const model_sparsity& sparsity : {detected, given}) {
      cubby::model_matrices<double, host_space> matrices(sparsity);
      products = 0;
      matrices.update(system, 0, std::vector<double>(size));
      const bool full = sparsity.jacobian_nnz() == sparsity.states() * sparsity.states();
      CHECK(products == sparsity.jacobian_colors() + (full ? 0 : 1));  // One checks the pattern.
      CHECK(dense(on, matrices.jacobian()) == expected);
    }
  }
}

TEST_CASE("the 5-point Jacobian needs at most 7 colours, and few products to detect") {
  for (const u32 width : {1, 2, 3, 4, 5, 8, 17, 64, 301}) {
    const auto entries = five_point(width, width + 1);
    std::size_t products = 0;
    cubby::model_instance system(
        listed_model{width * (width + 1), entries.data(), entries.size(), &products});
    const auto sparsity = model_sparsity::detect(system);
    CHECK(sparsity.jacobian_nnz() == entries.size());
    CHECK(sparsity.jacobian_colors() <= 7);
    CHECK(products < 400);
  }
  cubby::model_instance heat(cubby::external_model<double>::from_library(model_path("heat_large")),
                             std::vector{1.0, 1.0, 1.0});
  const auto sparsity = model_sparsity::detect(heat);
  CHECK(sparsity.jacobian_nnz() == 200 * 200 + 4 * 198 * 198);
  CHECK(sparsity.jacobian_colors() <= 7);
}

TEST_CASE("a pattern that cannot be right is an error") {
  using cubby::invalid_argument;
  cubby::model_instance system(load<double>("robertson"), std::vector{1.0, 1.0, 1.0});
  const auto size = system.dimensions();
  CHECK_ERROR(model_sparsity(size, {{0, 3}}, {{0, 0}}), invalid_argument,
              "entry (0, 3), but there are 3");
  CHECK_ERROR(model_sparsity(size, {{0, 0}}), invalid_argument, "mass is empty");

  const model_sparsity::entries entries{{1, 0}};
  std::size_t products = 0;
  cubby::model_instance steep(listed_model{2, entries.data(), 1, &products, INFINITY});
  CHECK_ERROR(model_sparsity::detect(steep), invalid_argument, "row 1 of J is not finite");

  cubby::model_matrices<double, host_space> matrices(model_sparsity(steep.dimensions(), entries));
  CHECK_ERROR(matrices.update(system, 0, std::vector<double>(3)), invalid_argument,
              "have 2 rows, but the model has 3 states");
}
