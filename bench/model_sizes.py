"""Times `cubby.solve` as a model grows: many members, and one member on the CPU beside diffsol.

It prints Markdown tables. diffsol runs at the tolerance at which it reaches cubby's error.
"""

import argparse
import importlib
import os
import runpy
import time
import timeit
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

import cubby

MODELS = runpy.run_path(str(Path(__file__).parents[1] / "bindings/python/tests/models.py"))
END = 10.0


def milliseconds(run: Callable[[], object]) -> float:
    return 1e3 * min(timeit.repeat(run, number=1, repeat=7))


def with_outputs(count: int) -> str:
    outputs = ", ".join(f"{i + 1} * y{i % 8}" for i in range(count))
    return f"{MODELS['chain'](8)} out_i {{ {outputs} }}"


def with_stops(count: int) -> str:
    stops = ", ".join(f"y{i % 8} - {i + 2}" for i in range(count))
    return f"{MODELS['chain'](8)} stop_i {{ {stops} }}"


def time_ensemble(name: str, source: str, members: int, end: float = END) -> None:
    inputs = np.exp2(np.random.default_rng(1).uniform(-1, 1, (members, 1)))
    if cubby.gpu_available():
        inputs = importlib.import_module("cupy").asarray(inputs)
    start = time.perf_counter()
    run = cubby.solve(source, inputs, [end])
    first = time.perf_counter() - start
    if run.status.any():
        raise RuntimeError(f"a member of {name} did not finish")
    warm = milliseconds(lambda: cubby.solve(source, inputs, [end]))
    print(f"| {name} | {warm:.3g} | {float(run.steps.mean()):.0f} | {first:.2g} |", flush=True)


def time_one_member(name: str, source: str) -> None:
    ds = importlib.import_module("pydiffsol")
    inputs, times = np.ones((1, 1)), np.array([END])

    def ours(rtol: float = 1e-6) -> Any:
        return cubby.solve(source, inputs, times, rtol, rtol / 100, device="cpu").outputs[0, 0]

    exact = ours(1e-12)

    def theirs(matrix: Any) -> float:
        ode = ds.Ode(source, ds.llvm, ds.f64, matrix)
        errors, durations = [], []
        for rtol in 10.0 ** -np.arange(4, 12):
            ode.rtol, ode.atol = rtol, rtol / 100
            errors.append(np.abs(ode.solve_dense(inputs[0], times).ys[:, 0] - exact).max())
            durations.append(milliseconds(lambda: ode.solve_dense(inputs[0], times)))
        curve = np.log(sorted(zip(errors, durations, strict=True))).T
        return float(np.exp(np.interp(np.log(np.abs(ours() - exact).max()), curve[0], curve[1])))

    own, dense, sparse = milliseconds(ours), theirs(ds.nalgebra_dense), theirs(ds.faer_sparse)
    speed_up = min(dense, sparse) / own
    print(f"| {name} | {own:.3g} | {dense:.3g} | {sparse:.3g} | {speed_up:.2g} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--members", type=int, default=65_536, help="0 leaves the ensembles out")
    parser.add_argument("--without-diffsol", action="store_true")
    options = parser.parse_args()
    chain, plate = MODELS["chain"], MODELS["plate"]
    with TemporaryDirectory() as cache:
        os.environ["CUBBY_CACHE_DIR"] = cache  # So that compiling is timed.
        if options.members:
            print(f"| {options.members} members | ms | Steps a member | First call, s |")
            print("| --- | ---: | ---: | ---: |")
            # Each pair straddles a change of route, or of unrolling.
            for states in 8, 16, 17, 24, 25, 64, 65, 256:
                time_ensemble(f"A chain of {states} states", chain(states), options.members)
            time_ensemble("POLLU", MODELS["pollu"](), options.members, end=60)
            time_ensemble("A plate of 256 states", plate(16), options.members)
            for count in 64, 65:
                time_ensemble(f"{count} outputs", with_outputs(count), options.members)
            for count in 8, 9, 16, 17:
                time_ensemble(f"{count} stops", with_stops(count), options.members)
        if not options.without_diffsol:
            print("\n| One member, ms | cubby | diffsol, dense | diffsol, sparse | Speed-up |")
            print("| --- | ---: | ---: | ---: | ---: |")
            for states in 40, 120, 300:
                time_one_member(f"A chain of {states} states", chain(states))
            time_one_member("A plate of 256 states", plate(16))


if __name__ == "__main__":
    main()
