import os
import subprocess
import sys
import threading

import numpy as np
import pytest
from conftest import need
from models import LOGISTIC, MODELS, ROBERTSON, ROBERTSON_DAE

import cubby
from cubby import SolveStatus

need("platformdirs")

pytestmark = pytest.mark.usefixtures("own_cache")


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    need(gpu=request.param == "cuda")
    return request.param


def varied_inputs(source, members, rng):
    defaults = cubby.diffsl._model.read_model(source).default_inputs
    return defaults * rng.uniform(0.9, 1.1, (members, len(defaults)))


@pytest.mark.parametrize("name", MODELS)
def test_the_gpu_agrees_with_the_cpu(name, rng):
    need(gpu=True)
    source, end = MODELS[name]
    arguments = source, varied_inputs(source, 100, rng), np.linspace(0, end, 9), 1e-9, 1e-12
    gpu, cpu = (cubby.solve(*arguments, device=device) for device in ("cuda", "cpu"))
    np.testing.assert_allclose(gpu.outputs, cpu.outputs, rtol=1e-6, atol=1e-9)
    np.testing.assert_allclose(gpu.end_times, cpu.end_times, rtol=1e-7)
    np.testing.assert_array_equal([gpu.status, gpu.last_stops], [cpu.status, cpu.last_stops])


@pytest.mark.parametrize("name", MODELS)
def test_solutions_are_diffsols(name, rng):
    ds = pytest.importorskip("pydiffsol")
    source, end = MODELS[name]
    ode = ds.Ode(source, ds.llvm, ds.f64, ds.nalgebra_dense)
    ode.rtol, ode.atol = 1e-10, 1e-13
    inputs = varied_inputs(source, 3, rng)
    times = np.linspace(0, end, 9)
    run = cubby.solve(source, inputs, times, rtol=1e-9, atol=1e-12, device="cpu")
    for member, p in enumerate(inputs):
        theirs = ode.solve_dense(p, times)
        # After a stop, diffsol's last column is at the root.
        ours = [*run.outputs[member, : len(theirs.ts) - 1], run.final_outputs[member]]
        np.testing.assert_allclose(ours, theirs.ys.T, rtol=2e-6, atol=1e-9)
        assert run.end_times[member] == pytest.approx(theirs.ts[-1], rel=1e-6)
        assert run.status[member] == (SolveStatus.STOPPED if theirs.ts[-1] < end else 0)


@pytest.mark.parametrize("source", [ROBERTSON, ROBERTSON_DAE], ids=["ode", "dae"])
@pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 1e-5), ("float32", 1e-3)])
def test_robertson_follows_its_reference_by_default(source, dtype, tolerance, device):
    run = cubby.solve(source, None, [0.4, 400, 4e4], dtype=dtype, device=device)
    reference = [
        [9.85172113861e-1, 3.38639537897e-5, 1.47940221852e-2],
        [4.50518668471e-1, 3.22290144167e-6, 5.49478108627e-1],
        [3.89833770855e-2, 1.62176831591e-7, 9.61016460738e-1],
    ]
    assert run.outputs.dtype == dtype
    np.testing.assert_allclose(run.outputs[0], reference, rtol=tolerance)


def test_e5_keeps_what_it_conserves_down_to_its_absolute_tolerance(device):
    """From the Bari test set. x - y - z stays 0 while x and y fall by twelve powers of ten."""
    source = """
    u_i { w = 1.76e-3, x = 0, y = 0, z = 0 }
    a { 7.89e-10 * w } b { 1.1e7 * w * y } c { 1.13e3 * z } m { 1.13e9 * x * y }
    F_i { -a - b, a - m, a - m - (b - c), b - c }
    """
    run = cubby.solve(source, None, [1e13], rtol=1e-7, atol=1.1e-24, device=device)
    np.testing.assert_allclose(run.outputs[0, 0, 1:3], 8.86e-23, rtol=0.05)


@pytest.mark.parametrize(("method", "dtype"), [("rodas5p", "float64"), ("dopri5", "float32")])
def test_results_are_arrays_like_the_inputs(method, dtype, xp, rng):
    inputs, times = rng.uniform(0.5, 2, (2, 100)).astype(dtype), np.array([1.0, 2.0, 5.0])
    inputs[0, 7] = np.nan
    given = xp.put(inputs).T
    run = cubby.solve(
        LOGISTIC, given, xp.put(times) - 1, method=method, start_time=-1, device=xp.device
    )
    r, k = inputs[:, :, None]
    exact = k / (1 + (k / 0.1 - 1) * np.exp(-r * times))
    assert xp.get(run.outputs).dtype == dtype
    np.testing.assert_allclose(xp.get(run.outputs), exact[:, :, None], rtol=2e-5)
    assert xp.get(run.status).tolist() == [0] * 7 + [SolveStatus.NOT_FINITE] + [0] * 92
    assert np.flatnonzero(xp.get(run.steps) == 0).tolist() == [7]
    assert cubby.solve(LOGISTIC, given[:0], [1], method=method).outputs.shape == (0, 1, 1)


def test_the_limits_on_steps_hold(device):
    run = cubby.solve(LOGISTIC, [[1, 1]], [10], max_step=0.01, max_steps=50, device=device)
    assert (run.status[0], run.steps[0]) == (SolveStatus.TOO_MANY_STEPS, 50)
    assert 0.4 < run.end_times[0] <= 0.5 + 1e-12 and np.isnan(run.outputs).all()


@pytest.mark.parametrize(
    ("change", "error", "words"),
    [
        ({"source": b"u"}, TypeError, "source must be"),
        ({"inputs": [1, 1]}, ValueError, r"inputs has shape \(2,\)"),
        ({"inputs": [[1j, 1]]}, TypeError, "inputs must be real"),
        ({"times": 1}, ValueError, "times must have one axis"),
        ({"times": [2, 1]}, ValueError, r"times\[1\] is 1"),
        ({"times": []}, ValueError, "times is empty"),
        ({"rtol": 0}, ValueError, "rtol must be positive"),
        ({"rtol": "1e-3"}, TypeError, "rtol"),
        ({"atol": -1}, ValueError, "atol must be positive"),
        ({"atol": [1, 1]}, ValueError, "atol"),
        ({"first_step": -1}, ValueError, "first_step must be positive"),
        ({"max_steps": 0}, ValueError, "max_steps"),
        ({"method": "rodas5p) evil("}, ValueError, "method must be"),
        ({"dtype": "float16"}, TypeError, "dtype"),
    ],
)
def test_a_wrong_argument_is_named(change, error, words):
    with pytest.raises(error, match=words):
        cubby.solve(**{"source": LOGISTIC, "inputs": [[1, 1]], "times": [1], **change})


def test_progress_reaches_a_function_or_a_bar(device, capsys):
    need("tqdm")
    seen = []
    cubby.solve(LOGISTIC, np.ones((5000, 2)), [1], progress=seen.append, device=device)
    assert seen == sorted(seen) and seen[-1] == 5000
    cubby.solve(LOGISTIC, np.ones((5000, 2)), [1], progress=True, device=device)
    assert "5000/5000" in capsys.readouterr().err


def test_ctrl_c_ends_a_long_solve(ctrl_c):
    cubby.solve(LOGISTIC, None, [1], device="cpu")
    threading.Timer(0.5, ctrl_c).start()
    done = []  # Its `append` runs no bytecode, so only the solver's own loop can see the signal.
    with pytest.raises(KeyboardInterrupt):
        inputs = np.ones((20_000, 2))
        cubby.solve(LOGISTIC, inputs, [1], max_step=2e-5, device="cpu", progress=done.append)
    assert max(done, default=0) < 20_000


def test_a_new_process_compiles_only_if_the_cache_is_damaged(tmp_path):
    log, compiler, cache = tmp_path / "log", tmp_path / "compiler", tmp_path / "cache"
    compiler.write_text(f'#!/bin/sh\necho "$1" >> "{log}"\nexec c++ "$@" -O0\n')
    compiler.chmod(0o700)
    program = f"import cubby; cubby.solve({LOGISTIC!r}, None, [1], method='dopri5', device='cpu')"
    environment = {**os.environ, "CXX": str(compiler), "CUBBY_CACHE_DIR": str(cache)}

    def compilations():
        subprocess.run([sys.executable, "-c", program], env=environment, check=True)
        return log.read_text().count("-std")

    assert (compilations(), compilations()) == (1, 1)
    (kept,) = cache.iterdir()
    kept.write_bytes(kept.read_bytes()[:-100])
    assert compilations() == 2
