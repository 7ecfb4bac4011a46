// A million Robertson systems on the GPU, beside the memory floor and the CPU's threads.
#include "harness.cuh"
#include "model/robertson.cuh"

namespace bench {
namespace {

constexpr std::size_t usual_members = 1'000'000;

buffer<double> random_vectors(std::size_t members) {
  return generated<double>(
      3 * members, [seed = fresh_seed()] __device__(std::size_t i) { return uniform(seed, i); });
}

results batch_case(bool jacobian, std::size_t members) {
  cubby::model_instance nominal(robertson{}, std::vector{1.0, 1.0, 1.0});
  const auto sparsity = cubby::model_sparsity::detect(nominal);
  const std::size_t length = jacobian ? sparsity.jacobian_nnz() : 3;
  const auto run = [&](auto& batch, const auto& u, auto& out) {
    jacobian ? batch.jacobian_values_async(0.0, u, out, stream())
             : batch.evaluate_async(0.0, u, out, stream());
  };

  const auto rates = random_vectors(members);
  const auto u = random_vectors(members);
  buffer<double> out(members * length, stream());
  cubby::model_batch<robertson> on_gpu({}, members, rates, {sparsity}, stream());
  // Much of the data would otherwise stay in the L2 cache from one run to the next.
  const std::size_t half = 16 * members;
  const auto other =
      generated<u64>(2 * half, [=] __device__(std::size_t i) { return u64{i} % half; });
  const auto evict = [&] {
    require_equal(other.data(), other.data() + half, half, "two equal halves");
  };
  const double gpu = event_ms([&] { run(on_gpu, u, out); }, evict, 21);

  const auto heap = cubby::default_resource<cubby::host_space>();
  const auto host_u = cubby::to_host(u, heap, stream());
  cubby::host_buffer<double> host_out(out.size());
  cubby::model_batch<robertson, cubby::host_space> on_cpu(
      {}, members, cubby::to_host(rates, stream()), {sparsity});
  const double cpu = wall_ms([&] { run(on_cpu, host_u, host_out); }, [] {}, 21);

  const auto got = cubby::to_host(out, heap, stream());
  require(std::equal(got.begin(), got.end(), host_out.begin(),
                     [](double a, double b) { return std::abs(a - b) < 1e-14; }),
          "the GPU and the CPU agree");
  return {{"cubby", gpu},
          {"cpu", cpu},
          {"limit", copy_floor_ms(members * (6 + length) * sizeof(double))}};
}

}  // namespace

void add_model_cases() {
  add_scaling_case("Jacobians, a million systems", [](std::size_t factor) {
    return batch_case(true, factor * usual_members).at("cubby");
  });
  add_case("model/right-hand side", [] { return batch_case(false, usual_members); });
  add_case("model/Jacobian values", [] { return batch_case(true, usual_members); });
}

}  // namespace bench
