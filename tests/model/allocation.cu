#include <cubby/model/batch.cuh>
#include <cubby/model/solve.cuh>

#include "model/helpers.cuh"
#include "model/structs.cuh"
#include "support/allocation.cuh"

using namespace test;

namespace {

template <class Space>
struct model_state {
  explicit model_state(const context<Space>& on) : on(on) {}
  [[nodiscard]] auto contents() const {
    return std::tuple(on.get(matrices.jacobian().values()), on.get(out), system.inputs());
  }

  const context<Space>& on;
  cudaStream_t stream = on.stream;
  cubby::external_model<double> model = cubby::external_model<double>::linked();
  std::vector<double> u{1, 2, 3};
  cubby::model_instance<decltype(model)> system{model, u};
  cubby::model_sparsity sparsity = cubby::model_sparsity::detect(system);
  cubby::model_matrices<double, Space> matrices{sparsity, stream};
  cubby::buffer<double, Space> ones = on.filled(6, 1.0);
  cubby::buffer<double, Space> out = on.filled(6, 0.0);
};

}  // namespace

HEAVY_TEST_IN_BOTH_SPACES("models survive each failed allocation") {
  using compiled = cubby::external_model<double>;
  const allocation_check<TestType, model_state<TestType>> check;
  check("external_model", [](auto& s) { s.model = compiled::from_symbols(s.model.symbols()); });
  check("model_instance",
        [](auto& s) { s.system = cubby::model_instance(s.model, std::vector<double>{4, 5, 6}); });
  check("model_sparsity", [](auto& s) { s.sparsity = cubby::model_sparsity::detect(s.system); });
  check("model_matrices", [](auto& s) { s.matrices = decltype(s.matrices)(s.sparsity, s.stream); });
  check("update", [](auto& s) { s.matrices.update(s.system, 0, s.u, s.stream); });
  check("a batch of a struct", [](auto& s) {
    cubby::model_batch<robertson, TestType>({}, 2, s.ones, {s.sparsity}, s.stream)
        .evaluate(0.0, s.ones, s.out, s.stream);
  });
  check("solve", [](auto& s) {
    static_cast<void>(cubby::solve<TestType>(robertson{}, 2, s.ones, {0.1}, {}, s.stream));
    static_cast<void>(cubby::solve<TestType>(s.model, 2, s.ones, {0.1}, {}, s.stream));
    const cubby::solve_schedule dosed{{0.1}, {{0, 0, 1, 0, 1}}};
    static_cast<void>(cubby::solve<TestType>(s.model, 2, s.ones, dosed, {}, s.stream));
  });
  check("sensitivities", [](auto& s) {
    s.out =
        cubby::solve<TestType>(s.model, 2, s.ones, {0.1}, cubby::with_respect_to({0}), {}, s.stream)
            .sensitivities;
  });
  check("a batch of a compiled model", [](auto& s) {
    cubby::model_batch<compiled, TestType>(s.model, 2, s.ones, s.stream)
        .evaluate(0.0, s.ones, s.out, s.stream);
  });
}
