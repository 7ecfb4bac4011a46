// The sparse calls other than `geam`, at ten times the size.
#include "sparse/shapes.cuh"

namespace bench {

template <class Measure>
void add_scaled_matrix_case(const char* call, const Measure& time_ms) {
  add_scaling_case(message(call, ", 2^20 random rows of 16"), [=](std::size_t factor) {
    const int size = static_cast<int>(factor) << 20;
    return time_ms([=] { return generate_matrix<double>(size, random_rows{size, 16}); });
  });
}

void add_scaled_sparse_cases() {
  using maker = std::function<matrix<double>()>;
  add_scaled_matrix_case("spmv", [](const maker& make) {
    const auto a = make();
    const auto x = random_values<double>(a.cols());
    auto y = random_values<double>(a.rows());
    return event_ms([&] { cubby::spmv_async(1, a, x, 0, y, stream()); });
  });
  add_scaled_matrix_case("spmm of 8 columns", [](const maker& make) {
    const auto a = make();
    const auto x = random_values<double>(8 * a.cols());
    auto y = random_values<double>(8 * a.rows());
    const auto dense = [&](auto* data) { return cuda::std::mdspan(data, a.rows(), 8); };
    return event_ms([&] { cubby::spmm(1, a, dense(x.data()), 0, dense(y.data()), stream()); });
  });
  add_scaling_case("spgemm, 2^20 random rows of 4", [](std::size_t factor) {
    const int size = static_cast<int>(factor) << 20;
    const auto a = generate_matrix<double>(size, random_rows{size, 4});
    return event_ms([&] { require(cubby::spgemm(a, a, stream()).nnz() > a.nnz(), "the count"); });
  });
  add_scaled_matrix_case("transpose", [](const maker& make) {
    const auto a = make();
    return event_ms([&] { require(cubby::transpose(a, stream()).nnz() == a.nnz(), "the count"); });
  });
  add_scaled_matrix_case("linear_combination of four", [](const maker& make) {
    const std::array terms{make(), make(), make(), make()};
    return event_ms([&] {
      require(cubby::linear_combination(std::array{1, 2, 3, 4}, terms, stream()).nnz() >
                  3 * terms[0].nnz(),
              "the count");
    });
  });
  add_scaled_matrix_case("assembly_plan's run", [](const maker& make) {
    const auto rows = make();
    const auto columns = make();
    const cubby::assembly_plan<> plan(rows.rows(), rows.cols(), rows.column_indices(),
                                      columns.column_indices(), stream());
    auto out = random_values<double>(plan.nnz());
    return event_ms([&] { plan.run_async(rows.values(), out, stream()); });
  });
}

}  // namespace bench
