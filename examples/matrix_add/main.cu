// Adds two Matrix Market files.
#include <charconv>
#include <complex>
#include <vector>

#include <cubby/sparse.cuh>

#include "example.cuh"

namespace {

constexpr const char* usage =
    "usage: matrix_add A.mtx B.mtx [--alpha x] [--beta y] [--transpose-b] -o C.mtx\n"
    "Writes C = alpha A + beta B. C is complex if A or B is, and otherwise real.\n";

struct settings {
  std::vector<std::string> inputs;
  std::string output;
  double alpha = 1;
  double beta = 1;
  bool transpose_b = false;
  bool help = false;
};

double parse_factor(const std::string& option, const std::string& text) {
  double value = 0;
  const char* last = text.data() + text.size();
  const auto [end, status] = std::from_chars(text.data() + (text[0] == '+' ? 1 : 0), last, value);
  if (status != std::errc{} || end != last)
    throw std::invalid_argument(option + " needs a number, not '" + text + "'");
  return value;
}

settings parse_arguments(const std::vector<std::string>& arguments) {
  settings chosen;
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    const std::string& argument = arguments[i];
    const auto value = [&] {
      if (++i == arguments.size()) throw std::invalid_argument(argument + " needs a value");
      return arguments[i];
    };
    if (argument == "--alpha") {
      chosen.alpha = parse_factor(argument, value());
    } else if (argument == "--beta") {
      chosen.beta = parse_factor(argument, value());
    } else if (argument == "--transpose-b") {
      chosen.transpose_b = true;
    } else if (argument == "-o") {
      chosen.output = value();
    } else if (argument == "--help" || argument == "-h") {
      chosen.help = true;
    } else if (argument[0] == '-') {
      throw std::invalid_argument("unknown option " + argument);
    } else {
      chosen.inputs.push_back(argument);
    }
  }
  if (!chosen.help && (chosen.inputs.size() != 2 || chosen.output.empty())) {
    throw std::invalid_argument("give two input files, and an output file after -o");
  }
  return chosen;
}

template <class T, class Space>
void add(const settings& chosen) {
  const auto a = cubby::copy_to<Space>(cubby::read_matrix_market<T>(chosen.inputs[0]));
  auto b = cubby::copy_to<Space>(cubby::read_matrix_market<T>(chosen.inputs[1]));
  if (chosen.transpose_b) b = cubby::transpose(b);
  const auto c = cubby::geam(chosen.alpha, a, chosen.beta, b);
  cubby::write_matrix_market(chosen.output, cubby::to_host(c));
  std::fprintf(stderr, "%zu x %zu: %zu entries and %zu entries give %zu entries\n", c.rows(),
               c.cols(), a.nnz(), b.nnz(), c.nnz());
}

bool is_complex(const std::string& path) {
  return cubby::read_matrix_market_header(path).field == cubby::market_field::complex;
}

}  // namespace

int main(int argc, char** argv) try {
  const settings chosen = parse_arguments({argv + 1, argv + argc});
  if (chosen.help) return std::fputs(usage, stdout) < 0 ? 1 : 0;
  return example::run_in_best_space([&](auto space) {
    using Space = decltype(space);
    const bool complex = is_complex(chosen.inputs[0]) || is_complex(chosen.inputs[1]);
    complex ? add<std::complex<double>, Space>(chosen) : add<double, Space>(chosen);
  });
} catch (const std::exception& failure) {
  std::fprintf(stderr, "error: %s\n%s", failure.what(), usage);
  return 2;
}
