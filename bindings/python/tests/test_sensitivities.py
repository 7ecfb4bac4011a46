"""Sensitivities, against the derivatives of closed forms and against pydiffsol's.

Each source is compiled once, so a test varies its inputs and not its text.
"""

import runpy
from pathlib import Path

import numpy as np
import pytest
from conftest import need
from models import chain

import cubby
from cubby import SolveStatus

need("platformdirs")

pytestmark = pytest.mark.usefixtures("own_cache")

TIGHT = {"rtol": 1e-9, "atol": 1e-12}


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    need(gpu=request.param == "cuda")
    return request.param


def derivatives(exact, inputs):
    """Of `exact(*row)` for each row, by complex steps, which lose no digits."""
    steps = 1e-30j * np.eye(inputs.shape[1])
    return (
        np.array(
            [np.stack([np.imag(exact(*(row + step))) for step in steps], -1) for row in inputs]
        )
        * 1e30
    )


def check(source, inputs, times, exact, device, within=2e-7, **options):
    chosen = range(inputs.shape[1])
    run = cubby.solve(
        source, inputs, times, sensitivities=chosen, device=device, **{**TIGHT, **options}
    )
    assert not run.status.any()
    np.testing.assert_allclose(run.outputs, [exact(*row) for row in inputs], within, within)
    np.testing.assert_allclose(run.sensitivities, derivatives(exact, inputs), within, within)
    np.testing.assert_allclose(run.final_sensitivities, run.sensitivities[:, -1], 1e-5, 1e-9)
    assert not run.end_time_sensitivities.any()
    return run


LOGISTIC = """
in_i { r = 1, k = 1, start = 0.1 }
u { y = start * start }
F { r * cos(t) * y * (1 - y / k) }
out_i { y, log(y) / k + t }
"""


def logistic(times):
    def exact(r, k, start):
        y = k / (1 + (k / start**2 - 1) * np.exp(-r * np.sin(times)))
        return np.stack([y, np.log(y) / k + times], -1)

    return exact


@pytest.mark.parametrize(
    ("method", "dtype"),
    [("rodas5p", "float64"), ("tsit5", "float64"), ("dop853", "float64"), ("rodas5p", "float32")],
)
def test_rates_initial_values_and_outputs(method, dtype, device, rng):
    times = np.linspace(0, 5, 21)
    options = {"within": 2e-3, "rtol": 1e-5, "atol": 1e-7} if dtype == "float32" else {}
    inputs = rng.uniform([0.5, 1, 0.3], [2, 2, 0.9], (40, 3))
    run = check(
        LOGISTIC, inputs, times, logistic(times), device, method=method, dtype=dtype, **options
    )
    assert run.sensitivities.dtype == dtype


def test_inputs_are_chosen_by_name(device):
    def solve(names):
        return cubby.solve(LOGISTIC, {"r": [1.5]}, [2], sensitivities=names, device=device, **TIGHT)

    exact = derivatives(logistic(np.array([2.0])), np.array([[1.5, 1, 0.1]]))
    np.testing.assert_allclose(solve(["start", "r"]).sensitivities, exact[..., [2, 0]], 1e-7)
    np.testing.assert_allclose(solve("start").sensitivities, exact[..., [2]], 1e-7)
    with pytest.raises(ValueError, match="no input 'rate'; it has r, k, start"):
        solve(["rate"])
    with pytest.raises(ValueError, match="no input 3; it has 3"):
        solve([3])
    with pytest.raises(TypeError, match="sensitivities must list inputs"):
        solve(0)


def test_the_gpu_refuses_more_sensitivities_than_it_takes():
    need(gpu=True)
    source = "in_i { (0:65): k = 1 } u_i { (0:65): y = 1 } F_i { -k_i * y_i }"
    with pytest.raises(OverflowError, match="65 inputs chosen for sensitivities, but 64"):
        cubby.solve(source, None, [1], sensitivities="k", device="cuda")


@pytest.mark.parametrize("method", ["rodas5p", "dopri5"])
def test_the_error_of_a_sensitivity_is_controlled_while_the_state_rests(method, device):
    source = "in { a = 0 } u { y = 0 } F { a * cos(20 * t) - y }"
    times = np.linspace(1, 3, 7)

    def exact(a):
        return (a * (np.cos(20 * times) + 20 * np.sin(20 * times) - np.exp(-times)) / 401)[:, None]

    check(source, np.zeros((1, 1)), times, exact, device, within=1e-8, method=method)


def test_doses_and_rows_of_times(device, rng):
    source = "in_i { ke = 1, volume = 1 } u { a = 0 } F { -ke * a } out { a / volume }"
    doses = {"time": [0, 1, 2], "state": "a", "amount": [3, 4, 5], "duration": [0, 1.5, 0]}
    inputs, times = rng.uniform(0.5, 2, (2, 2)), np.array([0.5, 1.5, 2, 4])

    def exact(ke, volume):
        infused = np.clip(times - 1, 0, 1.5)
        infusion = 4 / 1.5 / ke * (1 - np.exp(-ke * infused)) * np.exp(-ke * (times - 1 - infused))
        boluses = 3 * np.exp(-ke * times) + 5 * (times > 2) * np.exp(-ke * (times - 2))
        return ((infusion + boluses) / volume)[:, None]

    rows = [times, [*times[:2], np.nan, np.nan]]
    run = cubby.solve(
        source, inputs, rows, doses=doses, sensitivities=[0, 1], device=device, **TIGHT
    )
    expected = derivatives(exact, inputs)
    expected[1, 2:] = np.nan
    np.testing.assert_allclose(run.sensitivities, expected, 1e-7)


@pytest.mark.parametrize("method", ["rodas5p", "tsit5"])
def test_jumps_that_move_with_the_inputs(method, device, rng):
    """A pulse in time, a switch on a state, and a table that an input stretches."""
    source = """
    in_i { lag = 1, width = 1, k = 1 }
    xs_i { 0, 1, 2 } ys_i { 0, 2, 0 }
    u_i { pulse = 0, level = 0, area = 0 }
    F_i {
      heaviside(t - lag) * heaviside(lag + width - t) - k * pulse,
      k + heaviside(level - 3 * lag),
      interp1d(xs_i, ys_i, t / width)
    }"""
    times = np.array([7.0, 9.0])

    def exact(lag, width, k):
        pulse = (1 - np.exp(-k * width)) / k * np.exp(-k * (times - lag - width))
        return np.stack([pulse, (k + 1) * times - 3 * lag / k, 2 * width + 0 * times], -1)

    check(source, rng.uniform(0.7, 1.5, (40, 3)), times, exact, device, method=method)


@pytest.mark.parametrize("method", ["rodas5p", "dopri5"])
def test_resets_at_times_that_move_with_the_inputs(method, device, rng):
    source = """
    in_i { g = 10, bounce = 0.8, height = 5 }
    u_i { x = height, v = 0 }
    F_i { v, -g } stop { x } reset_i { x, -bounce * v }
    """
    times = np.linspace(0.3, 4, 9)

    def exact(g, bounce, height):
        def at(t):
            start = -np.sqrt(2 * height / g)
            speed = -g * start
            while (start + 2 * speed / g).real < t:
                start, speed = start + 2 * speed / g, bounce * speed
            return [(speed - g * (t - start) / 2) * (t - start), speed - g * (t - start)]

        return np.array([at(t) for t in times])

    inputs = rng.uniform([8, 0.75, 4], [12, 0.9, 6], (40, 3))
    check(source, inputs, times, exact, device, method=method)


def test_a_stop_moves_the_end(device, rng):
    source = "in_i { k = 1, floor = 0.5 } u { y = 1 } F { -k * y } stop { y - floor } out { y + t }"
    inputs = rng.uniform([0.5, 0.1], [2, 0.5], (20, 2))
    run = cubby.solve(source, inputs, [0.1, 100], sensitivities=[0, 1], device=device, **TIGHT)
    assert (run.status == SolveStatus.STOPPED).all()
    assert np.isfinite(run.sensitivities[:, 0]).all() and np.isnan(run.sensitivities[:, 1]).all()
    ends = derivatives(lambda k, floor: -np.log(floor) / k, inputs)
    np.testing.assert_allclose(run.end_time_sensitivities, ends, 1e-7)
    np.testing.assert_allclose(run.final_sensitivities[:, 0], ends + np.array([0, 1]), 1e-7, 1e-8)


def test_a_stop_on_a_stiff_state(device, rng):
    source = """
    in_i { k = 1, floor = 0.5 } u_i { y = 1, z = 1 }
    F_i { -k * y, 1e9 * (y * y - z) } stop { z - floor }
    """
    inputs = rng.uniform([0.5, 0.1], [2, 0.5], (20, 2))
    run = cubby.solve(source, inputs, [100], sensitivities=[0, 1], device=device)
    ends = derivatives(lambda k, floor: -np.log(floor) / (2 * k), inputs)
    np.testing.assert_allclose(run.end_time_sensitivities, ends, 3e-4)


def test_a_stop_at_the_time_of_a_dose(device):
    source = "in { at = 1 } u { y = 0 } F { 1 - y } stop { 3 * t - at } reset { 0 }"
    at = np.array([0.3, np.nextafter(0.3, 1), 0.1 * 3, 0.3 + 2e-16])[:, None]
    doses = {"time": [0.1], "state": "y", "amount": 0}
    run = cubby.solve(source, at, [1], doses=doses, sensitivities="at", device=device, **TIGHT)
    np.testing.assert_allclose(run.sensitivities.ravel(), -np.exp(-0.9) / 3, 1e-7)


def test_jumps_at_one_time_or_at_the_start_each_count(device):
    source = """
    in_i { a = 1, b = 1 } u_i { x = 0, y = 0, z = 0 }
    F_i { heaviside(t - a), 3 * heaviside(t - 2 * b) + heaviside(t - 2),
          max(t - a, 0) + abs(t - 2) }
    """

    def exact(a, b):
        return np.array([[0 * a] * 3, [3 - a, 3 * (3 - 2 * b) + 1, (3 - a) ** 2 / 2 + 2.5]])

    check(source, np.array([[2.0, 1], [1, 0.5], [0, 1], [0, 0], [1, 1.2]]), [0, 3], exact, device)


def test_a_stop_that_an_input_moves_off_a_jump_is_no_silent_zero(device):
    source = "in { a = 1 } u { y = 0 } F { heaviside(t - a) } stop { t - 1 } reset { 2 * y }"
    run = cubby.solve(source, [[1], [0.5]], [2], sensitivities="a", device=device)
    assert run.status.tolist() == [SolveStatus.NOT_DIFFERENTIABLE, SolveStatus.FINISHED]
    assert np.isnan(run.sensitivities[0]).all() and np.isnan(run.final_sensitivities[0]).all()
    assert run.sensitivities[1].item() == pytest.approx(-2)


def test_a_dae_with_a_jump_a_reset_and_inputs_in_its_mass(device, rng):
    """A capacitor is charged from `on`, and emptied when the current has fallen to `low`."""
    source = """
    in_i { c = 1, on = 1, low = 0.3 }
    u_i { v = 0, i = 5 }
    dudt_i { dv = 0, di = 0 }
    M_i { c * dv, 0 }
    F_i { i, heaviside(t - on) - v - i }
    stop { i - low + 2 * heaviside(on + 0.01 - t) } reset_i { 0, i }
    """
    times = np.linspace(0.1, 6, 8)

    def exact(c, on, low):
        period = -c * np.log(low)
        since = times - on - period * np.floor(((times - on) / period).real)
        current = np.exp(-since / c)
        return np.stack([1 - current, current], -1) * (times > on.real)[:, None]

    check(
        source, rng.uniform([0.8, 0.5, 0.2], [1.5, 1.5, 0.4], (20, 3)), times, exact, device, 1e-6
    )


def test_a_hidden_constraint_and_a_mass_that_varies(device, rng):
    """With s = x + a y, this says (1 + b t) s' = -s and y = b s, and s is kept at the start."""
    source = """
    in_i { a = 1, b = 1 }
    u_i { x = 1, y = 1 }
    dudt_i { dx = 0, dy = 0 }
    s { x + a * y }
    M_i { (1 + b * t) * (dx + a * dy), a * (1 + b * t) * (dx + a * dy) }
    F_i { -s, -a * s + y - b * s }
    """
    times = np.linspace(0, 3, 7)

    def exact(a, b):
        s = (1 + a) * (1 + b * times) ** (-1 / b)
        return np.stack([s - a * b * s, b * s], -1)

    check(source, rng.uniform(0.5, 2, (20, 2)), times, exact, device, 1e-6)


ROBERTSON = """
in_i { a = 0.04, b = 1e4, c = 3e7 }
u_i { x = 1, y = 0, z = 0 }
F_i { -a * x + b * y * z, a * x - b * y * z - c * y * y, c * y * y }
"""


@pytest.mark.parametrize(
    ("source", "inputs", "end"),
    [(ROBERTSON, [0.04, 1e4, 3e7], 1e5), (chain(8), [1.5], 10), (chain(40), [1.5], 10)],
    ids=["robertson", "sparse", "interleaved"],
)
def test_stiff_models_agree_with_diffsol(source, inputs, end, device):
    ds = need("pydiffsol") if device == "cpu" else None
    times, chosen = end * np.logspace(-4, 0, 5), range(len(inputs))

    def solve(on):
        return cubby.solve(source, [inputs], times, 1e-9, 1e-13, sensitivities=chosen, device=on)

    if ds is None:
        theirs = solve("cpu").sensitivities[0]
    else:
        ode = ds.Ode(source, ds.llvm, ds.f64, ds.nalgebra_dense)
        ode.rtol, ode.atol = 1e-11, 1e-15
        theirs = np.transpose(ode.solve_fwd_sens(np.array(inputs), times).sens, (2, 1, 0))
    np.testing.assert_allclose(solve(device).sensitivities[0] * inputs, theirs * inputs, 1e-5, 1e-9)


def test_gradcheck(device):
    torch = need("torch")
    inputs = torch.tensor([[1.0, 2, 0.5], [0.7, 1, 0.3]], dtype=torch.float64, device=device)

    def solve(given):
        run = cubby.solve(LOGISTIC, given, [1, 2], device=device, **TIGHT)
        return run.outputs, run.final_outputs, run.end_times

    assert torch.autograd.gradcheck(solve, inputs.requires_grad_(), eps=1e-4, atol=1e-5)
    assert torch.autograd.gradcheck(
        lambda r, start: solve({"start": start, "k": 2, "r": r}),
        (inputs[:, 0].detach().requires_grad_(), inputs[0, 2].detach().requires_grad_()),
        eps=1e-4,
        atol=1e-5,
    )
    with torch.no_grad():
        assert not solve(inputs)[0].requires_grad
    with pytest.raises(RuntimeError, match="no second derivatives"):
        torch.autograd.grad(solve(inputs)[0].sum(), inputs, create_graph=True)

    both = cubby.solve(LOGISTIC, inputs, [1], sensitivities="k", device=device)
    both.outputs.sum().backward()
    torch.testing.assert_close(inputs.grad[:, 1], both.sensitivities.sum((1, 2, 3)))


def test_a_failed_members_gradient_is_nan_and_padding_adds_nothing(device):
    torch = need("torch")
    source = "in { k = 1 } u { y = 1 } F { k * y * y }"
    rates = torch.tensor([[-1.0], [2.0], [-1.0]], device=device, requires_grad=True)
    times = [[0.25, 1], [0.25, 1], [0.25, np.nan]]
    run = cubby.solve(source, rates, times, dtype="float64", device=device)
    assert run.status.tolist()[::2] == [0, 0] and run.status[1] > SolveStatus.STOPPED
    (run.outputs**2).nansum().backward()
    early, late = 2 * 0.25 / 1.25**3, 2 / 2**3
    expected = torch.tensor([[early + late], [torch.nan], [early]], device=device)
    torch.testing.assert_close(rates.grad, expected, equal_nan=True, rtol=1e-5, atol=0)


def test_the_population_fit_recovers_its_parameters(tmp_path, capsys):
    for module in "torch", "tqdm", "matplotlib":
        need(module)
    main = runpy.run_path(str(Path(__file__).parents[3] / "examples/population_fit.py"))["main"]
    main(["--subjects", "100", "--plot", str(tmp_path / "fit.png")])
    assert "recovers" in capsys.readouterr().out and (tmp_path / "fit.png").stat().st_size
