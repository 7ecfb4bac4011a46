// Solves u_t = k(t) (u_xx + u_yy) on the unit square with bilinear finite elements, and zero on the
// boundary.
//
// The conductivity changes, so each time step assembles the stiffness matrix anew, forms the two
// matrices of the Crank-Nicolson rule, and solves by Jacobi's iteration. On a GPU a whole step is
// one CUDA graph.
#include <array>
#include <cmath>
#include <functional>
#include <vector>

#include <cubby/sparse.cuh>

#include "example.cuh"

namespace {

constexpr int elements_per_side = 64;
constexpr int inner_side = elements_per_side - 1;
constexpr std::size_t unknowns = std::size_t{inner_side} * inner_side;
constexpr double h = 1.0 / elements_per_side;
constexpr double dt = h * h / 2;
constexpr int steps = 400;
constexpr int iterations = 30;
constexpr double pi = 3.141592653589793;

__host__ __device__ double conductivity(double t) { return 1 + 10 * t; }

/// The closed form, whose exponent has the integral of the conductivity.
double exact(std::size_t node, double t) {
  const std::size_t column = node % inner_side + 1;
  const std::size_t row = node / inner_side + 1;
  return std::sin(pi * h * static_cast<double>(column)) *
         std::sin(pi * h * static_cast<double>(row)) * std::exp(-2 * pi * pi * (t + 5 * t * t));
}

/// An element has 16 triplets, one for each pair of its corners. A node on the boundary is -1,
/// which the plan skips.
std::vector<int> triplet_nodes(int corner_shift) {
  std::vector<int> nodes(std::size_t{16} * elements_per_side * elements_per_side);
  for (int triplet = 0; triplet < static_cast<int>(nodes.size()); ++triplet) {
    const int corner = triplet >> corner_shift;
    const int x = triplet / 16 % elements_per_side + (corner & 1) - 1;
    const int y = triplet / 16 / elements_per_side + (corner >> 1 & 1) - 1;
    nodes[triplet] = x >= 0 && x < inner_side && y >= 0 && y < inner_side ? y * inner_side + x : -1;
  }
  return nodes;
}

/// Along how many axes a triplet's two corners differ.
__host__ __device__ int distance(std::size_t triplet) {
  const auto differing = static_cast<int>((triplet ^ triplet >> 2) & 3);
  return differing / 2 + differing % 2;
}

struct element_mass {
  double* values;
  __host__ __device__ void operator()(std::size_t i) const {
    values[i] = h * h * (4 >> distance(i)) / 36;
  }
};

struct element_stiffness {
  const double* time;
  double* values;
  __host__ __device__ void operator()(std::size_t i) const {
    values[i] = conductivity(*time + dt / 2) * (distance(i) == 0 ? 4 : -distance(i)) / 6;
  }
};

struct relax {
  const double* right_side;
  const double* product;
  const double* diagonal;
  double* u;
  __host__ __device__ void operator()(std::size_t i) const {
    u[i] += (right_side[i] - product[i]) / diagonal[i];
  }
};

struct advance {
  double* time;
  __host__ __device__ void operator()(std::size_t) const { *time += dt; }
};

void replay_as_graph(const std::function<void(cudaStream_t)>& step) {
  cudaStream_t stream{};
  cudaGraph_t graph{};
  cudaGraphExec_t runnable{};
  example::check(cudaStreamCreate(&stream));
  example::check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  step(stream);
  example::check(cudaStreamEndCapture(stream, &graph));
  example::check(cudaGraphInstantiate(&runnable, graph));
  for (int i = 0; i < steps; ++i) example::check(cudaGraphLaunch(runnable, stream));
  example::check(cudaStreamSynchronize(stream));
  example::check(cudaGraphExecDestroy(runnable));
  example::check(cudaGraphDestroy(graph));
  example::check(cudaStreamDestroy(stream));
}

template <class Space>
void run(Space) {
  using vector = cubby::buffer<double, Space>;
  const cubby::assembly_plan<int, Space> mesh(unknowns, unknowns,
                                              cubby::copy_to<Space>(triplet_nodes(2)),
                                              cubby::copy_to<Space>(triplet_nodes(0)));
  vector triplets(mesh.triplet_count());
  vector mass(mesh.nnz());
  vector stiffness(mesh.nnz());
  cubby::for_each_index_async<Space>(triplets.size(), element_mass{triplets.data()});
  mesh.run(triplets, mass);

  const cubby::linear_combination_plan sum(std::array{mesh.view(mass), mesh.view(stiffness)});
  const std::array terms{mass.view(), stiffness.view()};
  vector before(sum.nnz());
  vector after(sum.nnz());

  std::vector<double> start(unknowns);
  for (std::size_t node = 0; node < unknowns; ++node) start[node] = exact(node, 0);
  vector u = cubby::copy_to<Space>(start);
  vector time = cubby::copy_to<Space>(std::array{0.0});
  vector right_side(unknowns);
  vector product(unknowns);
  vector diagonal(unknowns);

  // (M + dt/2 K) u' = (M - dt/2 K) u
  const auto step = [&](cudaStream_t stream) {
    cubby::for_each_index_async<Space>(triplets.size(),
                                       element_stiffness{time.data(), triplets.data()}, stream);
    mesh.run_async(triplets, stiffness, stream);
    sum.run_async(std::array{1.0, -dt / 2}, terms, before, stream);
    sum.run_async(std::array{1.0, dt / 2}, terms, after, stream);
    cubby::spmv_async(1, sum.view(before), u, 0, right_side, stream);
    cubby::extract_diagonal_async(sum.view(after), diagonal, stream);
    for (int i = 0; i < iterations; ++i) {
      cubby::spmv_async(1, sum.view(after), u, 0, product, stream);
      cubby::for_each_index_async<Space>(
          unknowns, relax{right_side.data(), product.data(), diagonal.data(), u.data()}, stream);
    }
    cubby::for_each_index_async<Space>(1, advance{time.data()}, stream);
  };
  const example::stopwatch watch;
  if constexpr (example::on_gpu<Space>) {
    replay_as_graph(step);
  } else {
    for (int i = 0; i < steps; ++i) step(nullptr);
  }
  const double seconds = watch.seconds();

  const auto result = cubby::to_host(u);
  for (std::size_t node = 0; node < unknowns; ++node)
    example::expect(std::abs(result[node] / exact(node, steps * dt) - 1) < 2 * h * h,
                    "the temperature");
  std::printf(
      "%d steps of %zu unknowns took %.3g s. The centre cooled to %.5f, and the closed form gives "
      "%.5f.\n",
      steps, unknowns, seconds, result[unknowns / 2], exact(unknowns / 2, steps * dt));
}

}  // namespace

int main() {
  return example::run_in_best_space([](auto space) { run(space); });
}
