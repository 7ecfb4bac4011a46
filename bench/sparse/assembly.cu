// from_triplets, and an assembly plan of the same triplets.
#include <optional>

#include "sparse/shapes.cuh"

namespace bench {

/// `Positions` gives `index(triplet, axis)`.
template <class Positions>
results assembly_case(int size, std::size_t count, const Positions& index) {
  const auto rows = generated<int>(count, [=] __device__(std::size_t i) { return index(i, 0); });
  const auto columns = generated<int>(count, [=] __device__(std::size_t i) { return index(i, 1); });
  // Whole numbers, so that any order of summing agrees.
  const auto values = generated<double>(
      count, [] __device__(std::size_t i) { return static_cast<double>(i % 100); });
  matrix<double> direct;
  results times{{"from_triplets", event_ms(
                                      [&] {
                                        direct = matrix<double>::from_triplets(
                                            size, size, rows, columns, values, stream());
                                      },
                                      [&] { direct = {}; }, 3)}};

  std::unique_ptr<cubby::assembly_plan<>> plan;
  times["analysis"] = event_ms(
      [&] { plan = std::make_unique<cubby::assembly_plan<>>(size, size, rows, columns, stream()); },
      [&] { plan.reset(); }, 3);
  const std::size_t nnz = direct.nnz();
  auto out = random_values<double>(nnz);
  times["cubby"] =
      event_ms([&] { plan->run_async(values, out, stream()); }, [] {}, repeats_for_entries(count));
  require_same(plan->view(out), direct.release(), nnz);
  times["limit"] = copy_floor_ms((count + nnz) * sizeof(double));
  return times;
}

/// Square or cubic elements with a node at each corner, element by element.
struct element_positions {
  int side;
  int dimensions;

  __device__ int operator()(std::size_t triplet, int axis) const {
    const auto corner = static_cast<int>(triplet >> (axis == 0 ? dimensions : 0));
    auto element = static_cast<int>(triplet >> 2 * dimensions);
    int node = 0;
    for (int d = 0, step = 1; d < dimensions; ++d, element /= side, step *= side + 1)
      node += (element % side + (corner >> d & 1)) * step;
    return node;
  }
};

/// Every second triplet is at one of `hot` positions, if there are any.
struct random_positions {
  int size;
  int hot;

  __device__ int operator()(std::size_t triplet, int axis) const {
    if (hot != 0 && triplet % 2 == 0) return static_cast<int>(triplet / 2 % hot);
    return static_cast<int>(mix(u64{2 * triplet + axis}) % size);
  }
};

void add_assembly_cases() {
  add_case("assembly/128^3 hexahedra", [] {
    return assembly_case(129 * 129 * 129, std::size_t{64} << 21, element_positions{128, 3});
  });
  add_case("assembly/2048^2 quadrilaterals", [] {
    return assembly_case(2049 * 2049, std::size_t{16} << 22, element_positions{2048, 2});
  });
  add_case("assembly/32^2 quadrilaterals",
           [] { return assembly_case(33 * 33, std::size_t{16} << 10, element_positions{32, 2}); });
  for (const auto& [name, hot] : {std::pair{"", 0},
                                  {", half at one position", 1},
                                  {", half at 4,000 positions", 4000},
                                  {", half at 200,000 positions", 200'000}}) {
    add_case(message("assembly/2^24 at random", name), [hot = hot] {
      return assembly_case(1 << 20, 1 << 24, random_positions{1 << 20, hot});
    });
  }
}

}  // namespace bench
