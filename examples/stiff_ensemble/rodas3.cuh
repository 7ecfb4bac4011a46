// Sandu and others' RODAS3, a Rosenbrock method of order 3 for stiff systems and index-1 DAEs, for
// a batch of small autonomous systems with a constant mass matrix. Stage i solves
//   (M - h gamma J) k_i = h gamma F(u + sum_j a_ij k_j) + gamma M sum_j c_ij k_j.
#pragma once

#include <cubby/model.cuh>

#include "example.cuh"

namespace example {

inline constexpr int stages = 4;
inline constexpr double rodas_gamma = 0.5;

struct stage_weights {
  /// This stage's c.
  double c[stages];
  /// The next stage's a, or after the last stage the weights of the result.
  double next[stages];
};

inline constexpr stage_weights rodas_weights[stages] = {
    {{}, {}}, {{4}, {2}}, {{1, -1}, {2, 0, 1}}, {{1, -1, -8.0 / 3}, {2, 0, 1, 1}}};

/// Solves a x = b in place, with partial pivoting.
template <int N>
__host__ __device__ void solve(double (&a)[N][N + 1]) {
  for (int column = 0; column < N; ++column) {
    for (int row = column + 1; row < N; ++row) {
      if (fabs(a[row][column]) <= fabs(a[column][column])) continue;
      for (int j = 0; j <= N; ++j) {
        const double moved = a[row][j];
        a[row][j] = a[column][j];
        a[column][j] = moved;
      }
    }
    for (int row = 0; row < N; ++row) {
      const double factor = row == column ? 0 : a[row][column] / a[column][column];
      for (int j = 0; j <= N; ++j) a[row][j] -= factor * a[column][j];
    }
  }
  for (int row = 0; row < N; ++row) a[row][N] /= a[row][row];
}

/// Solves one stage of one system, and writes the state at which F is needed next.
template <int N, class Space>
struct solve_stage {
  using matrix = cubby::csr_view<const double, int, Space>;

  /// The first member's matrices. The others' values follow theirs.
  matrix mass;
  matrix iteration;
  const double* u;
  const double* f;
  double* k;
  double* next;
  stage_weights weights;
  int stage;
  double step;

  __host__ __device__ void operator()(std::size_t member) const {
    double (*slopes)[N] = reinterpret_cast<double (*)[N]>(k) + member * stages;
    double system[N][N + 1] = {};
    for (int row = 0; row < N; ++row) {
      double sum = step * f[member * N + row];
      for_each_entry(mass, member, row, [&](int column, double value) {
        for (int j = 0; j < stage; ++j) sum += value * weights.c[j] * slopes[j][column];
      });
      for_each_entry(iteration, member, row,
                     [&](int column, double value) { system[row][column] = value; });
      system[row][N] = rodas_gamma * sum;
    }
    solve(system);
    for (int row = 0; row < N; ++row) {
      slopes[stage][row] = system[row][N];
      double sum = u[member * N + row];
      for (int j = 0; j <= stage; ++j) sum += weights.next[j] * slopes[j][row];
      next[member * N + row] = sum;
    }
  }

  template <class Visit>
  static __host__ __device__ void for_each_entry(const matrix& first, std::size_t member, int row,
                                                 const Visit& visit) {
    const double* values = first.values().data() + member * first.nnz();
    for (int i = first.row_offsets()[row]; i < first.row_offsets()[row + 1]; ++i) {
      visit(first.column_indices()[i], values[i]);
    }
  }
};

template <int N, class Model, class Space>
class rodas3 {
  using values = cubby::buffer<double, Space>;

 public:
  explicit rodas3(cubby::model_batch<Model, Space>& batch)
      : batch_(batch),
        u_(batch.size() * N),
        next_(u_.size()),
        f_(u_.size()),
        k_(u_.size() * stages),
        mass_(batch.size() * batch.patterns().mass().nnz()),
        jacobian_(batch.size() * batch.patterns().jacobian().nnz()),
        iteration_(batch.size() * batch.patterns().plan().nnz()) {
    batch.initial_state(u_);
    batch.mass_values(0.0, mass_);
  }

  [[nodiscard]] const values& states() const { return u_; }

  /// Queues a step of every system, without waiting.
  void advance(double step) {
    batch_.jacobian_values_async(0.0, u_, jacobian_);
    batch_.iteration_values_async(step * rodas_gamma, mass_, jacobian_, iteration_);
    const auto& pattern = batch_.patterns().mass();
    const cubby::csr_view<const double, int, Space> mass(
        N, N, pattern.nnz(), pattern.row_offsets().data(), pattern.column_indices().data(),
        mass_.data());
    const auto& plan = batch_.patterns().plan();
    const auto iteration = plan.view(iteration_.view().subspan(0, plan.nnz()));
    for (int stage = 0; stage < stages; ++stage) {
      // The first two stages share their F.
      if (stage != 1) batch_.evaluate_async(0.0, stage == 0 ? u_ : next_, f_);
      for_each_index<Space>(batch_.size(),
                            solve_stage<N, Space>{mass, iteration, u_.data(), f_.data(), k_.data(),
                                                  next_.data(), rodas_weights[stage], stage, step});
    }
    u_.swap(next_);
  }

 private:
  cubby::model_batch<Model, Space>& batch_;
  values u_, next_, f_, k_, mass_, jacobian_, iteration_;
};

}  // namespace example
