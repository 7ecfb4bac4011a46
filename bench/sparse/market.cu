// Reading a 1 GB Matrix Market file from the page cache, beside scipy.io.mmread.
#include <filesystem>

#include "sparse/shapes.cuh"

namespace bench {

/// The median of three reads, or 0 without SciPy. SciPy stops at COO, while cubby also builds CSR.
double scipy_read_ms(const std::string& path) {
  const std::string command = message(
      "'", BENCH_PYTHON, "' -c 'import sys, timeit, scipy.io; print(1000 * sorted(timeit.repeat(",
      "lambda: scipy.io.mmread(sys.argv[1]), number=1, repeat=3))[1])' '", path, "' 2>/dev/null");
  // NOLINTNEXTLINE(bugprone-command-processor): the command is made of our own paths
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> pipe(popen(command.c_str(), "r"), pclose);
  char line[64];
  return pipe && std::fgets(line, sizeof line, pipe.get()) != nullptr ? std::stod(line) : 0;
}

results read_case(bool by_column) {
  constexpr int size = 1'000'000;
  const auto a = generate_matrix<double>(size, random_rows{size, 31});
  const auto written = cubby::to_host(a, cubby::default_resource<cubby::host_space>(), stream());
  const std::string path =
      std::filesystem::temp_directory_path() / message("cubby_bench_", fresh_seed(), ".mtx");
  {
    // Collections list entries by column, which leaves a CSR reader the most to do.
    cubby::detail::file_writer file(path);
    file.write(message("%%MatrixMarket matrix coordinate real general\n", size, " ", size, " ",
                       a.nnz(), "\n"));
    const auto listed =
        cubby::to_host(by_column ? cubby::transpose(a, stream()) : cubby::to_device(a, stream()),
                       written.resource(), stream());
    for (int major = 0; major < size; ++major) {
      for (int i = listed.row_offsets()[major]; i < listed.row_offsets()[major + 1]; ++i) {
        const int minor = listed.column_indices()[i];
        char line[64];
        char* end = line;
        for (const int index : {by_column ? minor : major, by_column ? major : minor}) {
          end = std::to_chars(end, end + 12, index + 1).ptr;
          *end++ = ' ';
        }
        end = std::to_chars(end, end + 32, listed.values()[i]).ptr;
        *end++ = '\n';
        file.write({line, static_cast<std::size_t>(end - line)});
      }
    }
    file.commit();
  }

  cubby::host_csr_matrix<double> read;
  results times{{"bytes", static_cast<double>(std::filesystem::file_size(path))}};
  times["cubby"] =
      wall_ms([&] { read = cubby::read_matrix_market<double>(path); }, [&] { read = {}; }, 3);
  if (const double scipy = scipy_read_ms(path); scipy != 0) times["scipy"] = scipy;
  std::filesystem::remove(path);
  require_same(a, cubby::to_device(read, stream()).release(), read.nnz());
  return times;
}

void add_market_cases() {
  add_case("read/listed by row", [] { return read_case(false); });
  add_case("read/listed by column", [] { return read_case(true); });
}

}  // namespace bench
