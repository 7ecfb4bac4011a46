// A smoothed-aggregation multigrid for a matrix on a cube of nodes.
#pragma once

#include <memory>
#include <vector>

#include <cubby/sparse.cuh>

namespace multigrid {

template <class Space>
using matrix = cubby::csr_matrix<double, int, Space>;
template <class Space>
using vector = cubby::buffer<double, Space>;

inline constexpr int aggregate_side = 3;
inline constexpr double damping = 2.0 / 3;

/// Collects entries on the host.
struct triplets {
  std::vector<int> rows;
  std::vector<int> columns;
  std::vector<double> values;

  void add(int row, int column, double value) {
    rows.push_back(row);
    columns.push_back(column);
    values.push_back(value);
  }

  template <class Space>
  [[nodiscard]] matrix<Space> build(int height, int width) const {
    return matrix<Space>::from_triplets(height, width, cubby::copy_to<Space>(rows),
                                        cubby::copy_to<Space>(columns),
                                        cubby::copy_to<Space>(values));
  }
};

/// A matrix that is applied many times.
template <class Space>
struct planned_matrix {
  matrix<Space> entries;
  cubby::spmv_plan<double, int, Space> plan{entries};

  void apply(double alpha, const vector<Space>& x, double beta, vector<Space>& y,
             cudaStream_t stream) const {
    plan.run_async(alpha, entries.values(), x, beta, y, stream);
  }
};

struct invert_diagonal {
  double* weights;
  __host__ __device__ void operator()(std::size_t i) const { weights[i] = damping / weights[i]; }
};

/// A step of Jacobi's iteration, given A x. A null `product` starts from zero.
struct relax {
  const double* weights;
  const double* b;
  const double* product;
  double* x;
  __host__ __device__ void operator()(std::size_t i) const {
    x[i] = product == nullptr ? weights[i] * b[i] : x[i] + weights[i] * (b[i] - product[i]);
  }
};

struct subtract_from {
  const double* b;
  double* product;
  __host__ __device__ void operator()(std::size_t i) const { product[i] = b[i] - product[i]; }
};

/// A matrix, and the levels below it.
template <class Space>
class level {
 public:
  level(matrix<Space> a, int side)
      : a_{std::move(a)}, weights_(a_.entries.rows()), scratch_(weights_.size()) {
    cubby::extract_diagonal(a_.entries, weights_);
    cubby::for_each_index_async<Space>(weights_.size(), invert_diagonal{weights_.data()});
    if (side > 1) below_ = std::make_unique<coarsening>(*this, side);
  }

  [[nodiscard]] const planned_matrix<Space>& a() const { return a_; }
  [[nodiscard]] int depth() const { return below_ ? 1 + below_->coarse.depth() : 1; }

  /// Queues a V-cycle for A x = b, which is symmetric, and so can precondition conjugate gradients.
  void cycle(const vector<Space>& b, vector<Space>& x, cudaStream_t stream) {
    const auto for_each = [&](auto step) {
      cubby::for_each_index_async<Space>(x.size(), step, stream);
    };
    for_each(relax{weights_.data(), b.data(), nullptr, x.data()});
    if (below_) {
      a_.apply(1, x, 0, scratch_, stream);
      for_each(subtract_from{b.data(), scratch_.data()});
      below_->restriction.apply(1, scratch_, 0, below_->b, stream);
      below_->coarse.cycle(below_->b, below_->x, stream);
      below_->prolongation.apply(1, below_->x, 1, x, stream);
    }
    a_.apply(1, x, 0, scratch_, stream);
    for_each(relax{weights_.data(), b.data(), scratch_.data(), x.data()});
  }

 private:
  struct coarsening;

  static int coarse_side(int side) { return (side + aggregate_side - 1) / aggregate_side; }

  /// P = (I - W A) T, where T gives each node the value of its aggregate, and W has the weights.
  [[nodiscard]] matrix<Space> smoothed_prolongation(int side) const {
    const int coarse = coarse_side(side);
    triplets entries;
    for (int node = 0; node < side * side * side; ++node) {
      int aggregate = 0;
      for (const int stride : {side * side, side, 1})
        aggregate = aggregate * coarse + node / stride % side / aggregate_side;
      entries.add(node, aggregate, 1);
    }
    const auto tentative = entries.build<Space>(side * side * side, coarse * coarse * coarse);
    auto correction = cubby::spgemm(a_.entries, tentative);
    cubby::scale_rows(correction, weights_);
    return cubby::geam(1.0, tentative, -1.0, correction);
  }

  planned_matrix<Space> a_;
  vector<Space> weights_;
  vector<Space> scratch_;
  std::unique_ptr<coarsening> below_;
};

template <class Space>
struct level<Space>::coarsening {
  coarsening(const level& fine, int side)
      : prolongation{fine.smoothed_prolongation(side)},
        restriction{cubby::transpose(prolongation.entries)},
        coarse(cubby::galerkin_product(fine.a_.entries, prolongation.entries), coarse_side(side)),
        b(restriction.entries.rows()),
        x(b.size()) {}

  planned_matrix<Space> prolongation;
  planned_matrix<Space> restriction;
  level coarse;
  vector<Space> b;
  vector<Space> x;
};

}  // namespace multigrid
