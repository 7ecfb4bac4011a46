// A solver in a library of its own, for the tests of `compiled_solver`.
#include <cubby/model/export_solver.cuh>

#include "../../bench/model/stiff_systems.cuh"

CUBBY_EXPORT_SOLVER(bench::robertson_ode, cubby::solve_method::rodas5p)
