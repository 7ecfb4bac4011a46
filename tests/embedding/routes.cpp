#include <cubby/embedding/detail/lookup/route_timer.cuh>

#include "support/test.cuh"

TEST_CASE("a store takes the fastest route, tries the others rarely, and notices a change") {
  using cubby::detail::embedding::miss_route;
  cubby::detail::embedding::route_costs costs;
  const auto mean_cost = [&](std::array<double, 4> cost_of) {
    double total = 0;
    for (int batch = 0; batch < 5000; ++batch) {
      costs.count_batch();
      const miss_route route = costs.choose();
      costs.record(route, cost_of[static_cast<int>(route)]);
      total += cost_of[static_cast<int>(route)];
    }
    return total / 5000;
  };
  CHECK(mean_cost({0, 1, 2, 5}) < 1.02);
  CHECK(costs.fastest(/*may_gather=*/false) == miss_route::binned);
  CHECK(mean_cost({0, 3, 2, 5}) < 2.04);
  CHECK(mean_cost({0, 3, 2, 1}) < 1.1);
}
