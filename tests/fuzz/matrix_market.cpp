// Any bytes must give a cubby error, or a canonical matrix that survives a round trip.
#include <complex>

#include <cubby/sparse/matrix_market.cuh>

namespace {

template <class T>
void try_reading(std::string_view text) {
  cubby::market_read_options options;
  options.max_dimension = 2000;
  options.threads = 1;
  cubby::host_csr_matrix<T> matrix;
  try {
    matrix = cubby::parse_matrix_market<T>(text, options);
  } catch (const cubby::error&) {
    return;
  }
  cubby::validate(matrix);
  const cubby::market_header header = cubby::parse_matrix_market_header(text);
  if (header.rows != matrix.rows() || header.cols != matrix.cols()) std::abort();

  static const std::string path = "/dev/shm/cubby_fuzz_" + std::to_string(getpid());
  cubby::write_matrix_market(path, matrix);
  const auto again = cubby::read_matrix_market<T>(path, options);
  std::remove(path.c_str());
  const auto same = [](const T& a, const T& b) { return a == b || (a != a && b != b); };
  if (!std::equal(again.values().begin(), again.values().end(), matrix.values().begin(),
                  matrix.values().end(), same)) {
    std::abort();
  }
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const char* bytes, std::size_t size) {
  try_reading<float>({bytes, size});
  try_reading<std::complex<double>>({bytes, size});
  try_reading<std::int8_t>({bytes, size});
  return 0;
}
