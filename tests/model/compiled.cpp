#include <cubby/model/compiled_solver.cuh>

#include "model/helpers.cuh"

using namespace test;

TEST_CASE("a solver that was compiled apart is loaded and run") {
  const cubby::compiled_solver<double, host_space> solver(model_path("exported_solver"));
  CHECK(solver.dimensions().states == 3);
  CHECK(solver.method() == cubby::solve_method::rodas5p);
  const auto run = solver.solve(1, std::vector{0.04, 1e4, 3e7}, {40});
  CHECK(near(context<host_space>().get(run.outputs),
             std::vector{7.15827068719e-1, 9.18553476456e-6, 2.84163745746e-1}, 1e-6));
}

TEST_CASE("a solver that was not compiled for a schedule refuses one") {
  const cubby::compiled_solver<double, host_space> solver(model_path("exported_solver"));
  CHECK_ERROR(solver.solve(1, std::vector{0.04, 1e4, 3e7}, cubby::solve_schedule{{40}}),
              cubby::invalid_argument, "exported with one");
}

TEST_CASE("a model's size is checked with no solver") {
  cubby::model_dimensions size;
  size.states = 65;
  CHECK_NOTHROW(cubby::check_solvable<host_space>(size, cubby::solve_method::rodas5p));
  CHECK_ERROR(cubby::check_solvable(size, cubby::solve_method::rodas5p), cubby::capacity_error,
              "65 states");

  size.translated = true;
  CHECK_ERROR(cubby::check_solvable(size, cubby::solve_method::rodas5p), cubby::capacity_error,
              "so dense a Jacobian");
  CHECK_NOTHROW(cubby::check_solvable(size, cubby::solve_method::tsit5));
  size.states = size.factor_entries = 1024;
  size.outputs = 5000;
  CHECK_NOTHROW(cubby::check_solvable(size, cubby::solve_method::rodas5p));
  ++size.states;
  CHECK_ERROR(cubby::check_solvable(size, cubby::solve_method::rodas5p), cubby::capacity_error,
              "1024 is the most");
}

TEST_CASE("a file that is not the right solver is refused") {
  using floats = cubby::compiled_solver<float, host_space>;
  CHECK_ERROR(floats(model_path("exported_solver")), cubby::invalid_argument, "is for double");
  CHECK_ERROR(floats(model_path("robertson_float")), cubby::io_error, "holds no solver");
  CHECK_ERROR(floats(model_path("absent")), cubby::io_error, "cannot load");
}
