// Adds two Matrix Market files.
#include <algorithm>
#include <complex>

#include <cubby/sparse.cuh>

#include "example.cuh"
#include "files.hpp"
#include "options.hpp"

namespace {

using cubby::host_csr_matrix;
using cubby::market_field;

struct bad_file : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// A file's text is kept, since its header decides the value type and a pipe can be read only once.
class market_file {
 public:
  explicit market_file(const std::string& path)
      : file_(path),
        text_(file_.read_all()),
        field_(naming_errors([&] { return cubby::parse_matrix_market_header(text_).field; })) {}

  [[nodiscard]] market_field field() const { return field_; }

  template <class T>
  [[nodiscard]] host_csr_matrix<T> matrix() const {
    return naming_errors([&] { return cubby::parse_matrix_market<T>(text_); });
  }

 private:
  template <class Parse>
  std::invoke_result_t<Parse> naming_errors(const Parse& parse) const try {
    return parse();
  } catch (const cubby::error& failure) {
    const std::string unnamed = "the text";
    std::string why = failure.what();
    const std::size_t at = why.find(unnamed);
    throw bad_file(at == std::string::npos ? file_.name() + ": " + why
                                           : why.replace(at, unnamed.size(), file_.name()));
  }

  example::input_file file_;
  std::string text_;
  market_field field_;
};

/// C = alpha A + beta B in the value type `T`, with all three on the host.
template <class T, class Space>
struct sum {
  template <class Scalar>
  sum(Scalar alpha, const market_file& a_file, Scalar beta, const market_file& b_file,
      bool transpose_b)
      : a(a_file.matrix<T>()), b(b_file.matrix<T>()) {
    const auto add = [&](const auto& left, const auto& right) {
      return transpose_b ? cubby::geam(alpha, left, beta, cubby::transposed(right))
                         : cubby::geam(alpha, left, beta, right);
    };
    if constexpr (example::on_gpu<Space>) {
      c = cubby::to_host(add(cubby::to_device(a), cubby::to_device(b)));
    } else {
      c = add(a, b);
    }
  }

  void write(const std::string& path) const {
    cubby::write_matrix_market(path == "-" ? "/dev/stdout" : path, c);
    std::fprintf(stderr, "%zu x %zu: %zu entries and %zu entries give %zu entries\n", c.rows(),
                 c.cols(), a.nnz(), b.nnz(), c.nnz());
  }

  host_csr_matrix<T> a;
  host_csr_matrix<T> b;
  host_csr_matrix<T> c;
};

double largest_magnitude(const host_csr_matrix<double>& matrix) {
  double largest = 0;
  for (const double value : matrix.values()) largest = std::max(largest, std::abs(value));
  return largest;
}

/// The sum in 64-bit integers, or nothing if they cannot hold it. Integers wrap by a multiple of
/// 2^64, which shows beside the `rounded` sum as long as that is good to 2^62.
template <class Space>
std::optional<sum<std::int64_t, Space>> exact_sum(const options& chosen, const market_file& a,
                                                  const market_file& b,
                                                  const sum<double, Space>& rounded) try {
  if (!chosen.alpha.fits(64, true) || !chosen.beta.fits(64, true)) return {};
  const auto alpha = static_cast<std::int64_t>(chosen.alpha.value);
  const auto beta = static_cast<std::int64_t>(chosen.beta.value);
  if (std::abs(chosen.alpha.value) * largest_magnitude(rounded.a) > 0x1p110) return {};

  sum<std::int64_t, Space> exact(alpha, a, beta, b, chosen.transpose_b);
  const auto agree = [](std::int64_t x, double y) {
    return std::abs(static_cast<double>(x) - y) < 0x1p63;
  };
  const auto values = exact.c.values();
  const auto estimates = rounded.c.values();
  if (!std::equal(values.begin(), values.end(), estimates.begin(), estimates.end(), agree))
    return {};
  return exact;
} catch (const bad_file&) {
  return {};  // It was good as doubles, so one of its values is not a 64-bit integer.
}

template <class Space>
void add_files(const options& chosen, const market_file& a, const market_file& b) {
  const auto either_is = [&](market_field field) {
    return a.field() == field || b.field() == field;
  };
  const double alpha = chosen.alpha.nearest_double();
  const double beta = chosen.beta.nearest_double();
  if (either_is(market_field::complex)) {
    return sum<std::complex<double>, Space>(alpha, a, beta, b, chosen.transpose_b)
        .write(chosen.output);
  }
  const sum<double, Space> rounded(alpha, a, beta, b, chosen.transpose_b);
  if (either_is(market_field::integer) && !either_is(market_field::real) &&
      chosen.alpha.is_whole() && chosen.beta.is_whole()) {
    if (const auto exact = exact_sum(chosen, a, b, rounded)) return exact->write(chosen.output);
    std::fprintf(stderr, "warning: 64-bit integers cannot hold every value, so the sum is real\n");
  }
  rounded.write(chosen.output);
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
