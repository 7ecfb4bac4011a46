// Sums of many terms, beside chained geam.
#include "sparse/shapes.cuh"

namespace bench {

results terms_case(const std::vector<matrix<double>>& terms) {
  const std::vector scalars(terms.size(), 0.75);
  const int repeats = repeats_for_entries(terms[0].nnz());
  matrix<double> chain;
  matrix<double> sum;
  const auto add_in_turn = [&] {
    chain = cubby::geam(scalars[0], terms[0], scalars[1], terms[1], stream());
    for (std::size_t t = 2; t < terms.size(); ++t)
      cubby::geam(1, chain, scalars[t], terms[t], chain, stream());
  };
  results times{
      {"chained", event_ms(
                      add_in_turn, [&] { chain = {}; }, repeats)},
      {"cubby", event_ms([&] { sum = cubby::linear_combination(scalars, terms, stream()); },
                         [&] { sum = {}; }, repeats)}};
  const std::size_t nnz = chain.nnz();
  const auto expected = chain.release();
  require_same(sum, expected, nnz);

  std::size_t bytes = bytes_of(sum);
  std::size_t value_count = nnz;
  std::vector<cubby::span<const double>> values;
  for (const matrix<double>& term : terms) {
    bytes += bytes_of(term);
    value_count += term.nnz();
    values.push_back(term.values());
  }
  const cubby::linear_combination_plan plan(terms, stream());
  auto out = random_values<double>(nnz);
  times["plan"] = event_ms([&] { plan.run_async(scalars, values, out, stream()); }, [] {}, repeats);
  require_same(plan.view(out), expected, nnz);
  times["limit"] = copy_floor_ms(bytes);
  times["plan_limit"] = copy_floor_ms(value_count * sizeof(double));
  return times;
}

template <class RowsOf>
void add_terms_shape(const char* name, int size, const RowsOf& rows_of) {
  for (const int count : {4, 16}) {
    add_case(message("linear_combination/", name, "/", count, " terms"), [=] {
      std::vector<matrix<double>> terms(count);
      for (int t = 0; t < count; ++t) terms[t] = generate_matrix<double>(size, rows_of(t));
      return terms_case(terms);
    });
  }
}

void add_term_cases() {
  constexpr int size = 1 << 20;
  add_terms_shape("one 27-point stencil", 100 * 100 * 100,
                  [](int) { return stencil_rows{100, true}; });
  add_terms_shape("shifted bands of 27", size, [](int t) { return band_rows{size, 13, 3 * t}; });
  add_terms_shape("random, 16 a row", size, [](int) { return random_rows{size, 16}; });
  add_terms_shape("power law", size,
                  [](int) { return random_rows{size, 4, random_rows::lengths::power_law}; });
  add_terms_shape("random, 8 a row, 1000 rows", 1000, [](int) { return random_rows{1000, 8}; });
}

}  // namespace bench
