// Adds two Matrix Market files.
#include <algorithm>
#include <complex>

#include <cubby/sparse.cuh>

#include "example.cuh"
#include "market_file.hpp"
#include "options.hpp"

namespace {

template <class T>
struct sum {
  cubby::host_csr_matrix<T> c;
  std::size_t a_entries;
  std::size_t b_entries;
};

template <class T, class Space, class Scalar>
sum<T> add(Scalar alpha, const market_file& a_file, Scalar beta, const market_file& b_file,
           bool transpose_b) {
  const auto a = cubby::copy_to<Space>(a_file.matrix<T>());
  auto b = cubby::copy_to<Space>(b_file.matrix<T>());
  if (transpose_b) b = cubby::transpose(b);
  return {cubby::to_host(cubby::geam(alpha, a, beta, b)), a.nnz(), b.nnz()};
}

template <class T>
void save(const std::string& path, const sum<T>& result) {
  const auto& [c, a_entries, b_entries] = result;
  cubby::write_matrix_market(path == "-" ? "/dev/stdout" : path, c);
  std::fprintf(stderr, "%zu x %zu: %zu entries and %zu entries give %zu entries\n", c.rows(),
               c.cols(), a_entries, b_entries, c.nnz());
}

/// The sum in 64-bit integers, or nothing if they cannot hold it. An overflow changes a value by a
/// multiple of 2^64, so comparing with `rounded`, the sum in doubles, detects it.
template <class Space>
std::optional<sum<std::int64_t>> add_exactly(const options& chosen, const market_file& a,
                                             const market_file& b, const sum<double>& rounded) try {
  if (!chosen.alpha.fits(64, true) || !chosen.beta.fits(64, true)) return {};
  const auto alpha = static_cast<std::int64_t>(chosen.alpha.value);
  const auto beta = static_cast<std::int64_t>(chosen.beta.value);
  // If terms above 2^110 cancel, `rounded` is too imprecise for that. Only a huge alpha allows it.
  if (const double factor = std::abs(chosen.alpha.nearest_double()); factor > 0x1p47) {
    const auto terms = a.matrix<double>();
    const auto is_huge = [&](double value) { return factor * std::abs(value) > 0x1p110; };
    if (std::any_of(terms.values().begin(), terms.values().end(), is_huge)) return {};
  }

  auto exact = add<std::int64_t, Space>(alpha, a, beta, b, chosen.transpose_b);
  const auto agree = [](std::int64_t x, double y) {
    return std::abs(static_cast<double>(x) - y) < 0x1p63;
  };
  const auto values = exact.c.values();
  if (!std::equal(values.begin(), values.end(), rounded.c.values().begin(), agree)) return {};
  return exact;
} catch (const bad_file&) {
  return {};  // It parsed as doubles, so one of its values is not a 64-bit integer.
}

template <class Space>
void add_files(const options& chosen, const market_file& a, const market_file& b) {
  using cubby::market_field;
  const auto either_is = [&](market_field field) {
    return a.field() == field || b.field() == field;
  };
  const double alpha = chosen.alpha.nearest_double();
  const double beta = chosen.beta.nearest_double();
  if (either_is(market_field::complex)) {
    return save(chosen.output,
                add<std::complex<double>, Space>(alpha, a, beta, b, chosen.transpose_b));
  }
  const auto rounded = add<double, Space>(alpha, a, beta, b, chosen.transpose_b);
  if (either_is(market_field::integer) && !either_is(market_field::real) &&
      chosen.alpha.is_whole() && chosen.beta.is_whole()) {
    if (const auto exact = add_exactly<Space>(chosen, a, b, rounded)) {
      return save(chosen.output, *exact);
    }
    std::fprintf(stderr, "warning: 64-bit integers cannot hold every value, so the sum is real\n");
  }
  save(chosen.output, rounded);
}

}  // namespace

int main(int argc, char** argv) {
  const options chosen = parse_options(argc, argv);
  return example::run_in_best_space([&](auto space) {
    const market_file a(chosen.a);
    if (chosen.b == chosen.a) return add_files<decltype(space)>(chosen, a, a);
    add_files<decltype(space)>(chosen, a, market_file(chosen.b));
  });
}
