"""Times gradients through `cubby.solve` beside GRADSOLVE's and diffrax's, at equal error.

The gradient is that of each member's first final state by its inputs. It prints Markdown tables.
"""

import argparse
import functools
import importlib
import os
import sys
import time
from collections.abc import Callable
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from typing import Any

import numpy as np
from ensembles import (
    LORENZ,
    STIFF_PROBLEMS,
    Curve,
    Floats,
    Problem,
    Run,
    diffrax_solver,
    jax_in_double,
    on_device,
)
from model_sizes import milliseconds
from python_calls import print_row

import cubby

CHECKED_MEMBERS = 16
ERRORS = 1e-4, 1e-6
DEVICE = "cuda" if cubby.gpu_available() else "cpu"


def method_for(problem: Problem) -> Any:
    return "tsit5" if problem is LORENZ else "rodas5p"


def with_cubby(problem: Problem, inputs: Floats, rtol: float) -> Run:
    given, source, atol = on_device(inputs), problem.source(), rtol * problem.atol_per_rtol
    chosen: Any = {"method": method_for(problem), "sensitivities": range(inputs.shape[1])}

    def run() -> Any:
        slopes: Any = cubby.solve(source, given, [problem.end], rtol, atol, **chosen).sensitivities
        return slopes[:CHECKED_MEMBERS, 0, 0].tolist()

    return run


def with_autograd(problem: Problem, inputs: Floats, rtol: float) -> Run:
    torch = importlib.import_module("torch")
    given, source = torch.tensor(inputs, device=DEVICE, requires_grad=True), problem.source()
    method = method_for(problem)

    def run() -> Any:
        atol = rtol * problem.atol_per_rtol
        outputs = cubby.solve(source, given, [problem.end], rtol, atol, method=method).outputs
        return torch.autograd.grad(outputs[:, 0, 0].sum(), given)[0][:CHECKED_MEMBERS].cpu()

    return run


def with_gradsolve(problem: Problem, inputs: Floats, rtol: float) -> Run:
    """Records each member's steps, which a run then replays."""
    jax, gradsolve = jax_in_double(), importlib.import_module("gradsolve")
    described = SimpleNamespace(
        name=problem.name,
        dim=len(problem.start),
        t0=0.0,
        t1=float(problem.end),
        is_stiff=problem is not LORENZ,
        f_jax=lambda t, u, p: jax.numpy.stack(problem.rhs(u, p)),
    )
    starts = np.tile(np.array(problem.start, float), (len(inputs), 1))
    replay = gradsolve.grad_closure(
        described, starts, inputs, rtol=rtol, atol=rtol * problem.atol_per_rtol, device=DEVICE
    )
    gradient, given = jax.jit(jax.grad(lambda p: replay(p)[:, 0].sum())), jax.numpy.asarray(inputs)
    return lambda: np.asarray(gradient(given)[:CHECKED_MEMBERS])


@functools.cache
def diffrax_gradient(problem: Problem) -> Any:
    """In forward mode, since there are few inputs."""
    os.environ["EQX_ON_ERROR"] = "nan"  # Else the derivative of a rejected step raises.
    jax, solve = jax_in_double(), diffrax_solver(problem)
    slope = jax.jacfwd(lambda p, rtol: solve(p[None], rtol)[0, 0])
    return jax.jit(jax.vmap(slope, (0, None)))


def with_diffrax(problem: Problem, inputs: Floats, rtol: float) -> Run:
    gradient, given = diffrax_gradient(problem), jax_in_double().numpy.asarray(inputs)
    return lambda: np.asarray(gradient(given, rtol)[:CHECKED_MEMBERS])


def reference_for(problem: Problem, p: Floats) -> Floats:
    """SciPy on the sensitivity equations, whose right-hand side is a complex step."""
    odeint, count = importlib.import_module("scipy.integrate").odeint, len(p)

    def rhs(both: Floats, t: float) -> Any:
        u, s = np.split(both.reshape(len(problem.start), -1), [1], axis=1)
        f = np.array(problem.rhs(u + 1e-30j * s, p[:, None] + 1e-30j * np.diag(p)))
        return np.hstack([f.real[:, :1], f.imag * 1e30]).ravel()

    start = np.pad(np.array(problem.start, float)[:, None], ((0, 0), (0, count))).ravel()
    settings = {"rtol": 1e-11, "atol": 1e-11 * problem.atol_per_rtol, "mxstep": 1_000_000}
    return np.array(odeint(rhs, start, [0, problem.end], **settings)[1, 1 : 1 + count] / p)


def compare(problem: Problem, inputs: Floats, solvers: dict[str, Any]) -> None:
    scales = inputs[:CHECKED_MEMBERS]
    reference = np.array([reference_for(problem, p) for p in scales]) * scales
    rows = {}
    for name, (prepare, tolerances) in solvers.items():
        errors, times, preparing, compiling = (list[float]() for _ in range(4))
        for rtol in tolerances:
            try:
                run, prepared = timed(functools.partial(prepare, problem, inputs, rtol))
                gradient, first = timed(run)
            except RuntimeError as failure:  # A peer can run out of steps or of memory.
                print(f"{name}, rtol {rtol:g}: {failure}", file=sys.stderr)
                continue
            warm = min(timed(run)[1] for _ in range(7 if first < 0.1 or not compiling else 1))
            compiling.append(first - warm)
            off = np.linalg.norm(np.asarray(gradient) * scales - reference, axis=1)
            if np.isnan(off).any():
                print(f"{name}, rtol {rtol:g}: the gradient has NaNs", file=sys.stderr)
                continue
            errors.append(float(np.median(off / np.linalg.norm(reference, axis=1))))
            times.append(warm)
            preparing.append(prepared)
            print(
                f"{name}, rtol {rtol:g}: {times[-1]:.3g} s, error {errors[-1]:.3g}", file=sys.stderr
            )
            if errors[-1] < min(ERRORS):
                break
        if not errors:
            continue
        curve = Curve(errors, times, compiling[0])
        # A solver whose loosest run is more accurate than it need be gets that run's time.
        rows[name] = [1e3 * curve.seconds_for(min(error, max(errors))) for error in ERRORS]
        print_row(f"{problem.name}, {name}", *rows[name], compiling[0], min(preparing))
    if peers := [row for name, row in rows.items() if not name.startswith("cubby")]:
        for name in filter(lambda name: name.startswith("cubby"), rows):
            speedups = np.nanmin(peers, axis=0) / rows[name]
            print_row(f"{problem.name}, speed-up of {name}", *speedups.tolist(), "", "")


def timed(run: Callable[[], Any]) -> tuple[Any, float]:
    start = time.perf_counter()
    return run(), time.perf_counter() - start


def cost_by_inputs(name: str, source: str, method: Any, end: float, members: int) -> None:
    """For a model with eight inputs."""
    inputs = on_device(np.exp2(np.random.default_rng(1).uniform(-0.5, 0.5, (members, 8))))
    solve = functools.partial(cubby.solve, source, inputs, [end], method=method)
    plain, *others = (
        milliseconds(functools.partial(solve, sensitivities=range(count)))
        for count in (0, 1, 2, 4, 8)
    )
    print(
        f"| {name} | {plain:.3g} | {' | '.join(f'{each / plain:.2g}' for each in others)} |",
        flush=True,
    )


def scaled(problem: Problem) -> str:
    """The model with eight inputs, each of which multiplies an equation's first term."""
    equations = list(problem.equations)
    for i in range(8):
        equations[i % len(equations)] = f"k_i[{i}] * {equations[i % len(equations)]}"
    constants = " ".join(f"p{i} {{ {value} }}" for i, value in enumerate(problem.inputs))
    states = ", ".join(f"y{i} = {value}" for i, value in enumerate(problem.start))
    return (
        f"in_i {{ (0:8): k = 1 }} {constants} u_i {{ {states} }} F_i {{ {', '.join(equations)} }}"
    )


PHARMACOKINETICS = """
in_i { ka = 1, clearance = 1, flow = 1, central = 1, outer = 1, vmax = 1, km = 1, dose = 1 }
u_i { gut = 10 * dose, blood = 0, tissue = 0 }
level { blood / central }
exchange { flow * (level - tissue / outer) }
F_i { -ka * gut, ka * gut - clearance * level - vmax * level / (km + level) - exchange, exchange }
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--members", type=int, default=32_768)
    parser.add_argument("--solvers", nargs="*", default=["cubby", "GRADSOLVE", "diffrax"])
    parser.add_argument("--problems", nargs="*", default=["Lorenz", "Robertson", "HIRES"])
    parser.add_argument("--cost-members", type=int, default=262_144, help="0 leaves that table out")
    options = parser.parse_args()
    random = np.random.default_rng(1)
    with TemporaryDirectory() as cache:
        os.environ["CUBBY_CACHE_DIR"] = cache  # So that compiling is timed.
        print("| Gradient, ms | Error 1e-4 | Error 1e-6 | Compiling, s | Recording, s |")
        print("| --- | ---: | ---: | ---: | ---: |")
        for problem in LORENZ, *STIFF_PROBLEMS:
            shape = options.members, len(problem.inputs)
            low, high = (0.1, 1) if problem is LORENZ else (0.5, 2)
            solvers: dict[str, Any] = {
                "cubby": (with_cubby, 10.0 ** -np.arange(1, 9)),
                "cubby by autograd": (with_autograd, 10.0 ** -np.arange(1, 9)),
                "GRADSOLVE": (with_gradsolve, (1e-2, 1e-3, 1e-4, 1e-5, 1e-6, 1e-8)),
                "diffrax": (with_diffrax, () if problem is LORENZ else 10.0 ** -np.arange(2, 9)),
            }
            chosen = {
                name: each
                for name, each in solvers.items()
                if name.split()[0] in options.solvers and len(each[1])
            }
            if problem.name in options.problems:
                compare(problem, random.uniform(low, high, shape) * problem.inputs, chosen)
        if options.cost_members:
            print("\n| Over a plain solve | Plain, ms | 1 input | 2 | 4 | 8 |")
            print("| --- |" + " ---: |" * 5)
            for case in (
                ("Pharmacokinetics, tsit5", PHARMACOKINETICS, "tsit5", 24),
                ("Pharmacokinetics, rodas5p", PHARMACOKINETICS, "rodas5p", 24),
                ("HIRES, rodas5p", scaled(STIFF_PROBLEMS[1]), "rodas5p", 5),
            ):
                cost_by_inputs(*case, options.cost_members)


if __name__ == "__main__":
    main()
