"""Times `cubby.solve` beside GRADSOLVE, diffrax and diffsol, and compares them at equal error.

It prints Markdown tables, and draws the work-precision chart.
"""

import argparse
import functools
import importlib
import multiprocessing
import os
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from numpy.typing import NDArray

import cubby
from cubby._model import compilers

Floats = NDArray[np.float64]
Run = Callable[[], Any]

TOLERANCES = 1e-2, 1e-3, 1e-4, 1e-5, 1e-6, 1e-7, 1e-8, 1e-9, 1e-10
ERRORS = 1e-5, 1e-6, 1e-7, 1e-8
CHECKED_MEMBERS = 64


@dataclass(frozen=True, eq=False)
class Problem:
    """`equations` read alike in DiffSL, C++ and Python, given the inputs p0... and states y0..."""

    name: str
    inputs: list[float]
    start: list[float]
    equations: list[str]
    end: float
    atol_per_rtol: float

    def source(self) -> str:
        inputs = ", ".join(f"p{i} = {value}" for i, value in enumerate(self.inputs))
        states = ", ".join(f"y{i} = {value}" for i, value in enumerate(self.start))
        return f"in_i {{ {inputs} }} u_i {{ {states} }} F_i {{ {', '.join(self.equations)} }}"

    @functools.cached_property
    def _code(self) -> Any:
        return compile(f"[{', '.join(self.equations)}]", self.name, "eval")

    def rhs(self, u: Any, p: Any) -> Any:
        """A list, for arrays of any library."""
        given = ("y", u), ("p", p)
        return eval(
            self._code, {f"{name}{i}": each[i] for name, each in given for i in range(len(each))}
        )


# What prepares a run, the number of members, and a tolerance whose error is above the table's.
Solver = tuple[Callable[[Problem, Floats, float], Run], int, float]

LORENZ = Problem(
    "Lorenz",
    [21],
    [1, 0, 0],
    ["10 * (y1 - y0)", "p0 * y0 - y1 - y0 * y2", "y0 * y1 - 8.0 / 3 * y2"],
    end=1,
    atol_per_rtol=1e-3,
)

STIFF_PROBLEMS = [
    Problem(
        "Robertson",
        [0.04, 1e4, 3e7],
        [1, 0, 0],
        ["-p0 * y0 + p1 * y1 * y2", "p0 * y0 - p1 * y1 * y2 - p2 * y1 * y1", "p2 * y1 * y1"],
        end=1e5,
        atol_per_rtol=1e-6,
    ),
    Problem(
        "HIRES",
        [0.0007, 280],
        [1, 0, 0, 0, 0, 0, 0, 0.0057],
        [
            "-1.71 * y0 + 0.43 * y1 + 8.32 * y2 + p0",
            "1.71 * y0 - 8.75 * y1",
            "-10.03 * y2 + 0.43 * y3 + 0.035 * y4",
            "8.32 * y1 + 1.71 * y2 - 1.12 * y3",
            "-1.745 * y4 + 0.43 * y5 + 0.43 * y6",
            "-p1 * y5 * y7 + 0.69 * y3 + 1.71 * y4 - 0.43 * y5 + 0.69 * y6",
            "p1 * y5 * y7 - 1.81 * y6",
            "-p1 * y5 * y7 + 1.81 * y6",
        ],
        end=321.8122,
        atol_per_rtol=1e-3,
    ),
]


def on_device(inputs: Floats) -> Any:
    return importlib.import_module("cupy").asarray(inputs) if cubby.gpu_available() else inputs


def translated(problem: Problem, inputs: Floats, rtol: float, method: Any = "rodas5p") -> Run:
    given, source, atol = on_device(inputs), problem.source(), rtol * problem.atol_per_rtol
    solve = functools.partial(cubby.solve, source, given, [problem.end], rtol, atol, method=method)
    return lambda: solve().final_outputs


def hand_written(problem: Problem, inputs: Floats, rtol: float) -> Run:
    """The struct of bench/model, with its own Jacobian, through the same call."""
    header = Path(__file__).parent / "model" / "stiff_systems.cuh"
    code = (
        f"{header.read_text()}template <class> using model = bench::{problem.name.lower()}_ode;\n"
    )
    given, atol = on_device(inputs), rtol * problem.atol_per_rtol
    ctx = cubby._arrays.context_of(given)
    solver = compilers.load_solver(code, compilers.Variant("float64", "rodas5p"), ctx.device)
    options = cubby._core.SolveOptions(rtol, [atol], 0, 0, np.inf, 100_000, [])
    times = cubby._arrays.import_array(
        np.array([problem.end], float), cubby._arrays.HOST_CONTEXT, "times"
    )
    schedule = cubby._core.SolveSchedule(times, [])

    def run() -> Any:
        imported = cubby._arrays.import_array(given, ctx, "inputs")
        results = solver.solve(imported, schedule, options, None, ctx)
        return cubby._arrays.export(given, results[1], ctx).reshape(len(inputs), -1)

    return run


def jax_in_double() -> Any:
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    jax = importlib.import_module("jax")
    jax.config.update("jax_enable_x64", True)
    return jax


def with_gradsolve(problem: Problem, inputs: Floats, rtol: float) -> Run:
    """Its fused Tsit5 kernel for Lorenz, on arrays in its own layout."""
    jax, bridge = jax_in_double(), importlib.import_module("gradsolve.cuda._ffi_bridge")
    kernel = bridge.make_runner("lorenz", 3, "float64", "cuda" if cubby.gpu_available() else "cpu")
    atol = rtol * problem.atol_per_rtol
    solve = jax.jit(lambda start, rho: kernel(start, rho, problem.end, rtol, atol, 100_000)[0])
    start = jax.numpy.asarray(np.outer(problem.start, np.ones(len(inputs))))
    rho = jax.numpy.asarray(inputs[:, 0])
    return lambda: solve(start, rho).block_until_ready()


@functools.cache
def diffrax_solver(problem: Problem) -> Any:
    jax = jax_in_double()
    diffrax, optimistix = map(importlib.import_module, ("diffrax", "optimistix"))
    # With the default root finder, half the steps fail, and an error takes several times as long.
    chord = diffrax.with_stepsize_controller_tols(optimistix.Chord)()

    def norm(error: Any) -> Any:
        """A NaN must shrink the step, or else a few members in 100,000 never end."""
        size = optimistix.rms_norm(error)
        return jax.numpy.where(jax.numpy.isnan(size), np.inf, size)

    def final_state(p: Any, rtol: Any) -> Any:
        return diffrax.diffeqsolve(
            diffrax.ODETerm(lambda t, u, p: jax.numpy.stack(problem.rhs(u, p))),
            diffrax.Kvaerno5(root_finder=chord),
            *(0.0, problem.end, None, jax.numpy.array(problem.start, float), p),
            stepsize_controller=diffrax.PIDController(
                rtol, rtol * problem.atol_per_rtol, norm=norm
            ),
            adjoint=diffrax.ForwardMode(),  # The default would keep checkpoints.
        ).ys[0]

    return jax.jit(jax.vmap(final_state, (0, None)))


def with_diffrax(problem: Problem, inputs: Floats, rtol: float) -> Run:
    solve, given = diffrax_solver(problem), importlib.import_module("jax.numpy").asarray(inputs)
    return lambda: solve(given, rtol).block_until_ready()


_odes: dict[str, Any] = {}


def diffsol_share(problem: Problem, inputs: Floats, rtol: float) -> Floats:
    if problem.name not in _odes:
        ds = importlib.import_module("pydiffsol")
        _odes[problem.name] = ds.Ode(problem.source(), ds.llvm, ds.f64, ds.nalgebra_dense)
    ode, times = _odes[problem.name], np.array([problem.end])
    ode.rtol, ode.atol = rtol, rtol * problem.atol_per_rtol
    return np.array([ode.solve_dense(p, times).ys[:, 0] for p in inputs])


def with_diffsol(pool: Any, cores: int) -> Callable[[Problem, Floats, float], Run]:
    def prepare(problem: Problem, inputs: Floats, rtol: float) -> Run:
        shares = [(problem, share, rtol) for share in np.array_split(inputs, 4 * cores)]
        return lambda: np.concatenate(pool.starmap(diffsol_share, shares, chunksize=1))

    return prepare


@dataclass
class Curve:
    """Errors, and seconds for a million members, by tolerance."""

    errors: list[float]
    seconds: list[float]
    first_call: float

    def seconds_for(self, error: float) -> float:
        errors, seconds = np.log(sorted(zip(self.errors, self.seconds, strict=True))).T
        return float(np.exp(np.interp(np.log(error), errors, seconds, left=np.nan, right=np.nan)))


def measure(
    prepare: Callable[[float], Run], members: int, loosest: float, reference: Floats
) -> Curve:
    def timed(run: Run) -> tuple[float, Any]:
        start = time.perf_counter()
        result = run()
        return time.perf_counter() - start, result

    errors, first_calls = [], []
    seconds: list[float] = []
    for rtol in TOLERANCES[TOLERANCES.index(loosest) :]:
        preparing, run = timed(functools.partial(prepare, rtol))
        first, states = timed(run)
        states = (states if len(states) == members else states.T)[:CHECKED_MEMBERS]
        states = states.get() if hasattr(states, "get") else np.asarray(states)
        errors.append(float(np.median(np.abs(states / reference - 1).max(axis=1))))
        # Only the first call of all compiles.
        repeats = 5 if first < 0.5 else 0 if seconds else 1
        warm = statistics.median([timed(run)[0] for _ in range(repeats)] or [first])
        seconds.append(warm * 1e6 / members)
        first_calls.append(preparing + first - warm)
        print(
            f"{members} members, rtol {rtol:g}: {warm:.3g} s, error {errors[-1]:.3g}",
            file=sys.stderr,
        )
        if errors[-1] < min(ERRORS):
            break
    return Curve(errors, seconds, first_calls[0])


def reference_for(problem: Problem, inputs: Floats) -> Floats:
    odeint = importlib.import_module("scipy.integrate").odeint

    def rhs(u: Floats, t: float, p: Floats) -> Any:
        return problem.rhs(u, p)

    settings = {"rtol": 1e-13, "atol": 1e-13 * problem.atol_per_rtol, "mxstep": 1_000_000}
    return np.array(
        [odeint(rhs, problem.start, [0, problem.end], (p,), **settings)[1] for p in inputs]
    )


def print_table(problem: Problem, curves: dict[str, Curve]) -> None:
    print(f"| {problem.name}, seconds for a million | {' | '.join(curves)} |")
    print("| --- |" + " ---: |" * len(curves))
    for error in ERRORS:
        cells = (f"{curve.seconds_for(error):.3g}" for curve in curves.values())
        print(f"| an error of {error:g} | {' | '.join(cells)} |")
    cells = (f"{curve.first_call:.2g}" for curve in curves.values())
    print(f"| compiling, once | {' | '.join(cells)} |\n", flush=True)


def draw(results: dict[str, dict[str, Curve]], path: Path) -> None:
    pyplot = importlib.import_module("matplotlib.pyplot")
    figure, panels = pyplot.subplots(1, len(results), figsize=(12, 3.6), layout="constrained")
    for panel, (name, curves) in zip(panels, results.items(), strict=True):
        for solver, curve in curves.items():
            panel.loglog(curve.errors, curve.seconds, marker="o", label=solver)
        panel.set(title=name, xlabel="relative error", ylabel="seconds for a million members")
        panel.legend()
    figure.savefig(path, metadata={"Date": None})


def compare(problem: Problem, inputs: Floats, solvers: dict[str, Solver]) -> dict[str, Curve]:
    reference = reference_for(problem, inputs[:CHECKED_MEMBERS])
    curves = {
        name: measure(functools.partial(prepare, problem, inputs[:count]), count, rtol, reference)
        for name, (prepare, count, rtol) in solvers.items()
        if count
    }
    print_table(problem, curves)
    return curves


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("chart", type=Path, help="the SVG file to write")
    parser.add_argument("--members", type=int, default=1_000_000)
    for peer, members in ("gradsolve", 1_000_000), ("diffrax", 100_000), ("diffsol", 16_384):
        parser.add_argument(f"--{peer}-members", type=int, default=members, help="0 leaves it out")
    options = parser.parse_args()
    cores = len(os.sched_getaffinity(0))
    most = max(count for name, count in vars(options).items() if name.endswith("members"))
    with multiprocessing.get_context("spawn").Pool(cores) as pool, TemporaryDirectory() as cache:
        os.environ["CUBBY_CACHE_DIR"] = cache  # So that compiling is timed.
        explicit: dict[str, Solver] = {
            f"cubby, {each}": (functools.partial(translated, method=each), options.members, 1e-2)
            for each in ("dopri5", "tsit5", "dop853")
        }
        explicit["GRADSOLVE"] = with_gradsolve, options.gradsolve_members, 1e-2
        rho = np.random.default_rng(1).uniform(0, LORENZ.inputs, (most, 1))
        results = {LORENZ.name: compare(LORENZ, rho, explicit)}

        implicit: dict[str, Solver] = {
            "cubby": (translated, options.members, 1e-2),
            "cubby, hand-written": (hand_written, options.members, 1e-2),
            "diffrax": (with_diffrax, options.diffrax_members, 1e-5),
            f"diffsol on {cores} cores": (with_diffsol(pool, cores), options.diffsol_members, 1e-4),
        }
        for problem in STIFF_PROBLEMS:
            spread = np.exp2(np.random.default_rng(1).uniform(-1, 1, (most, len(problem.inputs))))
            results[problem.name] = compare(problem, spread * np.array(problem.inputs), implicit)
    draw(results, options.chart)


if __name__ == "__main__":
    main()
