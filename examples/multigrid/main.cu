// Solves Poisson's equation in a cube by conjugate gradients, preconditioned by a multigrid.
//
// The scalars stay in the solver's space. On a GPU the whole loop is the WHILE node of a CUDA
// graph, so the host waits only once.
#include <array>
#include <cmath>
#include <functional>

#include "example.cuh"
#include "hierarchy.cuh"

namespace {

using multigrid::vector;

constexpr double tolerance = 1e-10;
constexpr int max_iterations = 100;

/// The 7-point stencil, with zero on the boundary.
template <class Space>
multigrid::matrix<Space> laplacian(int side) {
  multigrid::triplets entries;
  const int nodes = side * side * side;
  for (int node = 0; node < nodes; ++node) {
    entries.add(node, node, 6);
    for (const int stride : {1, side, side * side}) {
      if (node / stride % side > 0) entries.add(node, node - stride, -1);
      if (node / stride % side < side - 1) entries.add(node, node + stride, -1);
    }
  }
  return entries.build<Space>(nodes, nodes);
}

/// A dot product is the product with a matrix of one full row, whose values are the first vector.
template <class Space>
cubby::spmv_plan<double, int, Space> plan_dot_products(int size) {
  multigrid::triplets row;
  for (int column = 0; column < size; ++column) row.add(0, column, 1);
  return cubby::spmv_plan(row.build<Space>(1, size));
}

/// With r the residual, z its preconditioned form, and p the direction.
struct solver_state {
  double rz = 0;
  double previous_rz = 0;
  double first_rz = 0;
  double pap = 0;
  int iterations = 0;

  [[nodiscard]] __host__ __device__ bool goes_on() const {
    return rz > tolerance * tolerance * first_rz && iterations < max_iterations;
  }
};

struct update_direction {
  const solver_state* state;
  const double* z;
  double* p;
  __host__ __device__ void operator()(std::size_t i) const {
    p[i] = state->iterations == 0 ? z[i] : z[i] + state->rz / state->previous_rz * p[i];
  }
};

struct take_step {
  const solver_state* state;
  const double* p;
  const double* ap;
  double* x;
  double* r;
  __host__ __device__ void operator()(std::size_t i) const {
    const double length = state->rz / state->pap;
    x[i] += length * p[i];
    r[i] -= length * ap[i];
  }
};

struct end_iteration {
  solver_state* state;
  __host__ __device__ void operator()(std::size_t) const {
    if (state->iterations++ == 0) state->first_rz = state->rz;
    state->previous_rz = state->rz;
  }
};

__global__ void decide(cudaGraphConditionalHandle loop, const solver_state* state) {
  cudaGraphSetConditional(loop, state->goes_on() ? 1 : 0);
}

void loop_in_graph(const std::function<void(cudaStream_t)>& iterate, const solver_state* state) {
  cudaGraph_t graph{};
  example::check(cudaGraphCreate(&graph, 0));
  cudaGraphNodeParams loop{};
  loop.type = cudaGraphNodeTypeConditional;
  loop.conditional.type = cudaGraphCondTypeWhile;
  loop.conditional.size = 1;
  example::check(cudaGraphConditionalHandleCreate(&loop.conditional.handle, graph, 1,
                                                  cudaGraphCondAssignDefault));
  cudaGraphNode_t node{};
#if CUDART_VERSION >= 13000
  example::check(cudaGraphAddNode(&node, graph, nullptr, nullptr, 0, &loop));
#else
  example::check(cudaGraphAddNode(&node, graph, nullptr, 0, &loop));
#endif

  cudaStream_t stream{};
  cudaGraph_t body = loop.conditional.phGraph_out[0];
  example::check(cudaStreamCreate(&stream));
  example::check(cudaStreamBeginCaptureToGraph(stream, body, nullptr, nullptr, 0,
                                               cudaStreamCaptureModeGlobal));
  iterate(stream);
  decide<<<1, 1, 0, stream>>>(loop.conditional.handle, state);
  example::check(cudaStreamEndCapture(stream, &body));

  cudaGraphExec_t runnable{};
  example::check(cudaGraphInstantiate(&runnable, graph));
  example::check(cudaGraphLaunch(runnable, stream));
  example::check(cudaStreamSynchronize(stream));
  example::check(cudaGraphExecDestroy(runnable));
  example::check(cudaGraphDestroy(graph));
  example::check(cudaStreamDestroy(stream));
}

template <class Space>
void run(Space) {
  const int side = example::on_gpu<Space> ? 128 : 32;
  const int size = side * side * side;
  auto a = laplacian<Space>(side);
  std::vector<double> solution(size);
  for (int node = 0; node < size; ++node) solution[node] = 1 + std::sin(0.001 * node * (node % 7));
  vector<Space> r(size);
  cubby::spmv(1, a, cubby::copy_to<Space>(solution), 0, r);

  const example::stopwatch setup;
  multigrid::level<Space> levels(std::move(a), side);
  const double setup_seconds = setup.seconds();

  const auto dots = plan_dot_products<Space>(size);
  auto x = cubby::copy_to<Space>(std::vector<double>(size));
  vector<Space> z(size);
  vector<Space> p(size);
  vector<Space> ap(size);
  auto held = cubby::copy_to<Space>(std::array{solver_state{}});
  solver_state* state = held.data();
  const auto iterate = [&](cudaStream_t stream) {
    levels.cycle(r, z, stream);
    dots.run_async(1, r, z, 0, cubby::span<double, Space>(&state->rz, 1), stream);
    cubby::for_each_index_async<Space>(size, update_direction{state, z.data(), p.data()}, stream);
    levels.a().apply(1, p, 0, ap, stream);
    dots.run_async(1, p, ap, 0, cubby::span<double, Space>(&state->pap, 1), stream);
    cubby::for_each_index_async<Space>(
        size, take_step{state, p.data(), ap.data(), x.data(), r.data()}, stream);
    cubby::for_each_index_async<Space>(1, end_iteration{state}, stream);
  };
  const example::stopwatch solve;
  if constexpr (example::on_gpu<Space>) {
    loop_in_graph(iterate, state);
  } else {
    while (state->iterations == 0 || state->goes_on()) iterate(nullptr);
  }
  const double solve_seconds = solve.seconds();

  const auto found = cubby::to_host(x);
  for (int node = 0; node < size; ++node)
    example::expect(std::abs(found[node] - solution[node]) < 1e-6, "the solution");
  const int iterations = cubby::to_host(held)[0].iterations;
  example::expect(iterations <= 40, "the number of iterations");
  std::printf("%d unknowns: %d levels took %.3g s to set up, and %d iterations took %.3g s.\n",
              size, levels.depth(), setup_seconds, iterations, solve_seconds);
}

}  // namespace

int main() {
  return example::run_in_best_space([](auto space) { run(space); });
}
