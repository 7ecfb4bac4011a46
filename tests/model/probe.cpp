// probe_model LIBRARY float|double < "t p... u... v..."
// Prints what cubby makes of a compiled model at that point, as JSON.
#include <iostream>
#include <numeric>

#include <cubby/model/matrices.cuh>
#include <cubby/model/solve.cuh>

namespace {

template <class Range>
void print(const char* name, const Range& values) {
  std::cout << '"' << name << "\": [";
  const char* separator = "";
  for (const auto value : values) std::cout << std::exchange(separator, ", ") << value;
  std::cout << "], ";
}

template <class T>
std::vector<T> read(std::size_t count) {
  std::vector<T> values(count);
  for (T& value : values) std::cin >> value;
  return values;
}

template <cubby::model_function Function, class Instance, class T>
void print_function(const std::string& name, Instance& system, std::size_t length, T t,
                    const std::vector<T>& u, const std::vector<T>& v) {
  const std::vector<T> p = system.inputs();
  const std::vector<T> ones(length, 1);
  std::vector<T> out(length), by_state(u.size()), by_input(p.size());
  system.template evaluate<Function>(t, u, out);
  print(name.c_str(), out);
  system.template vjp<Function>(t, u, ones, by_state);
  print((name + " vjp").c_str(), by_state);
  system.template jvp<Function>(t, u, v, out);
  print((name + " jvp").c_str(), out);
  system.template input_vjp<Function>(t, u, ones, by_input);
  print((name + " input_vjp").c_str(), by_input);
  system.template input_jvp<Function>(t, u, p, out);
  print((name + " input_jvp").c_str(), out);
}

template <class T>
void probe(const char* library) {
  using cubby::model_function;
  const auto model = cubby::external_model<T>::from_library(library);
  const cubby::model_dimensions size = model.dimensions();
  const T t = read<T>(1)[0];
  cubby::model_instance system(model, read<T>(size.inputs));
  const auto u = read<T>(size.states);
  const auto v = read<T>(size.states);

  std::cout.precision(17);
  std::cout << '{';
  print_function<model_function::rhs>("rhs", system, size.states, t, u, v);
  print_function<model_function::outputs>("outputs", system, size.outputs, t, u, v);
  print_function<model_function::stop>("stop", system, size.stops, t, u, v);
  if (size.has_reset) print_function<model_function::reset>("reset", system, size.states, t, u, v);

  std::vector<T> out(size.states), by_input(size.inputs);
  system.initial_state(out);
  print("start", out);
  system.initial_state_jvp(system.inputs(), out);
  print("start input_jvp", out);
  system.initial_state_vjp(std::vector<T>(size.states, 1), by_input);
  print("start input_vjp", by_input);
  system.mass(t, v, out);
  print("mass", out);
  system.mass_vjp(t, v, out);
  print("mass vjp", out);
  print("algebraic", system.algebraic_mask(t));

  if constexpr (std::is_same_v<T, double>) {
    std::vector<std::uint32_t> all(size.inputs);
    std::iota(all.begin(), all.end(), 0);
    if (!all.empty()) {
      const auto run = cubby::solve<cubby::host_space>(model, 1, system.inputs(), {0.01, 0.1},
                                                       cubby::with_respect_to(all), {1e-11, 1e-11});
      print("solved", run.outputs);
      print("sensitivities", run.sensitivities);
    }
  }

  cubby::model_matrices<T, cubby::host_space> matrices(cubby::model_sparsity::detect(system));
  matrices.update(system, t, u);
  print("offsets", matrices.jacobian().row_offsets());
  print("columns", matrices.jacobian().column_indices());
  print("values", matrices.jacobian().values());
  std::cout << "\"form\": " << model.form() << "}\n";
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 3) throw std::invalid_argument("usage: probe_model LIBRARY float|double");
  std::string_view(argv[2]) == "float" ? probe<float>(argv[1]) : probe<double>(argv[1]);
  return 0;
} catch (const std::exception& failure) {
  std::cerr << failure.what() << '\n';
  return 1;
}
