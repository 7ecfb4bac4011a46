"""Jumps, doses, rows of times and inputs by name, against closed forms.

Each source is compiled once, so a test varies its inputs and not its text.
"""

import os
from pathlib import Path

import numpy as np
import pytest
from conftest import need
from models import heat

import cubby
from cubby import SolveStatus

need("platformdirs")

pytestmark = pytest.mark.usefixtures("own_cache")

ORAL = """
in_i { ka = 1.2, ke = 0.2 }
u_i { gut = 0, blood = 0 }
F_i { -ka * gut, ka * gut - ke * blood }
"""

CIRCUIT = """
in { on = 1 }
u_i { v = 0, i = 0 }
dudt_i { dv = 0, di = 0 }
M_i { dv, 0 }
F_i { i, heaviside(t - on) - v - i }
"""

TIGHT = {"rtol": 1e-9, "atol": 1e-12}


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    need(gpu=request.param == "cuda")
    return request.param


@pytest.mark.parametrize(("method", "dtype"), [("rodas5p", "float64"), ("dopri5", "float32")])
def test_no_pulse_after_rest_is_stepped_over(method, dtype, device, rng):
    """Each state is the integral of one kind of pulse, which begins at its own time."""
    source = """
    in_i { (0:7): start = 1, w = 1 }
    s_i { (t - start_i) / w }
    xs_i { 0, 0.25, 0.5, 1 } ys_i { 0, 2, 1, 0 }
    u_i { clock = 0, (1:8): y = 0 }
    late { (clock - start_i[6]) / w }
    F_i {
      1,
      heaviside(s_i[0]) * heaviside(1 - s_i[0]),
      piecewise(s_i[1] - 1, 0, s_i[1], 2 * s_i[1], 0),
      interp1d(xs_i, ys_i, s_i[2]) / 0.875,
      copysign(0.5, s_i[3]) - copysign(0.5, s_i[3] - 1),
      max(0, 2 - 4 * abs(s_i[4] - 0.5)),
      heaviside(s_i[5] * (1 - s_i[5])),
      heaviside(late) - heaviside(late - 1),
    }
    out_i { y_i / w }
    """
    shortest, tolerance = (1e-4, 1e-6) if dtype == "float64" else (2, 1e-3)
    inputs = {"start": rng.uniform(1, 900, (100, 7)), "w": np.geomspace(shortest, 50, 100)}
    run = cubby.solve(source, inputs, [1000], method=method, dtype=dtype, device=device)
    assert not run.status.any()
    np.testing.assert_allclose(run.outputs, 1, rtol=tolerance)


def test_a_table_finds_its_segment_where_products_are_fused(device, rng, monkeypatch):
    if device == "cpu" and " fma " in Path("/proc/cpuinfo").read_text():
        monkeypatch.setenv("CXX", f"{os.environ.get('CXX') or 'c++'} -mfma")
    source = """in { k = 1 } xs_i { 1, 2, 3 } ys_i { 0, 1, 0 }
    u_i { x = 4 / k, y = 0 } F_i { -1, k * interp1d(xs_i, ys_i, k * x) }"""
    run = cubby.solve(
        source, {"k": rng.uniform(0.5, 2, 1000)}, [10], method="dopri5", device=device
    )
    np.testing.assert_allclose(run.outputs[:, 0, 1], 1, rtol=1e-5)


def test_pulses_of_a_function_that_is_flat_between_them(device):
    source = """in_i { p = 1, w = 1 } u_i { x = 0, y = 0 }
    F_i { heaviside(pow(0.5 + 0.5 * sin(t), p) - 0.5),
          heaviside(exp(-pow((t - 50) / w, 2)) - 0.5) }"""
    powers = np.array([10, 30, 100])
    run = cubby.solve(source, {"p": powers}, [399.5 * np.pi], device=device)
    widths = 2 * np.arccos(2 * 0.5 ** (1 / powers) - 1)
    np.testing.assert_allclose(run.outputs[:, 0, 0], 200 * widths, rtol=1e-5)
    gates = np.geomspace(0.3, 3, 60)
    run = cubby.solve(source, {"p": 0, "w": gates}, [100], device=device)
    np.testing.assert_allclose(run.outputs[:, 0, 1], 2 * np.log(2) ** 0.5 * gates, rtol=1e-5)


def test_a_stop_comes_before_a_dose_at_the_same_time(device):
    source = "u_i { x = 0 } F_i { 0 } stop { sin(3.141592653589793 * t) } reset_i { 0 }"
    times = np.arange(1, 41)
    doses = {"time": times, "state": "x", "amount": 1}
    run = cubby.solve(source, None, times + 0.5, doses=doses, device=device)
    assert run.outputs.ravel().tolist() == [1] * 40


def test_a_jump_in_an_algebraic_equation_restarts_it(device, rng):
    on = np.append(1, rng.uniform(0.1, 100, 50))
    times = on[:, None] + [-0.05, 0, 1]
    run = cubby.solve(CIRCUIT, {"on": on}, times, device=device, **TIGHT)
    expected = [[0, 0], [0, 1], [1 - 1 / np.e, 1 / np.e]]
    np.testing.assert_allclose(run.outputs, np.broadcast_to(expected, (51, 3, 2)), atol=1e-8)


def test_jumps_that_the_states_bring_about(device, rng):
    """A branch that has no value beyond its jump, and a load that an algebraic state trips."""
    source = """
    in_i { level = 1, limit = 0.5 }
    u_i { h = level, v = 0, i = 0, load = 0 }
    dudt_i { dh = 0, dv = 0, di = 0, dl = 0 }
    M_i { dh, dv, 0, 0 }
    F_i { piecewise(h, -1 - sqrt(h), -1), i, 1 - v - i, heaviside(limit - i) - load }
    out_i { h, load }
    """
    level, limit = rng.uniform([0.5, 0.1], [2, 0.9], (40, 2)).T
    empty, trips = 2 * (np.sqrt(level) - np.log1p(np.sqrt(level))), -np.log(limit)
    times = np.column_stack([trips - 1e-6, trips + 1e-6, np.full(40, 5)])
    run = cubby.solve(source, {"level": level, "limit": limit}, times, device=device, **TIGHT)
    np.testing.assert_allclose(run.outputs[:, :, 1], np.tile([0, 1, 1], (40, 1)), atol=1e-9)
    np.testing.assert_allclose(run.outputs[:, 2, 0], empty - 5, rtol=1e-7)


@pytest.mark.parametrize("rtol", [1e-3, 1e-8])
def test_events_in_an_algebraic_state_act_once(rtol, device, rng):
    """Solving for the state after an event puts it back over the threshold about half the time."""
    source = """
    in_i { first = 0.6, second = 0.3 }
    u_i { count = 0, charge = 0, v = 0, i = 1, load = 0 }
    dudt_i { dn = 0, dq = 0, dv = 0, di = 0, dl = 0 }
    M_i { dn, dq, dv, 0, 0 }
    cube { i * i * i }
    F_i { 0, load, 1 - v, 1 - v - cube, heaviside(second - cube) - load }
    stop_i { cube - first, heaviside(t - 2.5) * heaviside(2.501 - t) - 0.5 }
    reset_i { count + 1, charge, v, i, load }
    """
    inputs = rng.uniform(0.1, 0.9, (500, 2))
    run = cubby.solve(source, inputs, [3], rtol, rtol / 100, device=device)
    np.testing.assert_allclose(run.outputs[:, 0, 0], 3)
    np.testing.assert_allclose(run.outputs[:, 0, 1], 3 + np.log(inputs[:, 1]), atol=20 * rtol)


@pytest.mark.parametrize("states", [2, 30], ids=["registers", "scratch"])
def test_nvrtc_compiles_every_kind_of_event(states):
    compilers = need("cubby._model.compilers")
    source = f"""
    xs_i {{ 0, 1, 2 }} u_i {{ (0:{states}): x = 1 }} dudt_i {{ (0:{states}): dx = 0 }}
    gain {{ interp1d(xs_i, xs_i, t) + heaviside(t - 1) }}
    M_i {{ dx_i }} F_i {{ -gain * x_i }} stop {{ t - 2 }} reset_i {{ x_i + 1 }}
    """
    code = compilers.solver_source(
        cubby.diffsl.translate(source),
        compilers.Variant("float64", "rodas5p", True, sensitivities=states < 10),
    )
    assert compilers.device_compiler(90)[1](code).startswith(b"\x7fELF")


def test_a_long_table_costs_a_step_or_so_for_each_knot(device):
    xs = np.cumsum(np.random.default_rng(1).uniform(0.01, 1, 1000))
    ys = np.random.default_rng(2).normal(size=1000)
    x, y = (", ".join(map(repr, column.tolist())) for column in (xs, ys))
    source = f"xs_i {{ {x} }} ys_i {{ {y} }} u {{ y = 0 }} F {{ interp1d(xs_i, ys_i, t) }}"
    run = cubby.solve(source, None, [xs[-1] + 1], device=device)
    area = xs[0] * ys[0] + np.diff(xs) @ (ys[1:] + ys[:-1]) / 2 + ys[-1]
    assert run.outputs.item() == pytest.approx(area, abs=1e-8)
    assert run.steps[0] + run.rejected_steps[0] < 1500


def test_a_ball_at_rest_is_chattering(device):
    source = "u_i { x = 5, v = 0 } F_i { v, -10 } stop { x } reset_i { x, -0.5 * v }"
    run = cubby.solve(source, None, [1.5, 5], method="dopri5", device=device)
    assert run.status[0] == SolveStatus.CHATTERING
    assert run.end_times[0] == pytest.approx(3)
    np.testing.assert_allclose(run.outputs[0, :, 0], [1.25, np.nan])


def test_only_what_can_jump_is_watched():
    smooth = "in { p = 1 } u { x = 1 } F { sigmoid(x) + heaviside(p) + max(x, 0) }"
    assert "jumps" not in cubby.diffsl.translate(smooth + " out { heaviside(t - 1) }")
    shared = "u { x = 1 } F { heaviside(t - 1) + piecewise(t - 1, x, 2) }"
    assert "jumps = 1;" in cubby.diffsl.translate(shared)


def oral_response(ka, ke, state, elapsed, duration):
    """Both states after a dose of 1, by the matrix exponential in its eigenvectors."""
    rates, vectors = map(np.real, np.linalg.eig([[-ka, 0], [ka, -ke]]))
    given = min(elapsed, duration)
    modes = np.expm1(rates * given) / (rates * duration) if duration else 1
    modes = modes * np.exp(rates * (elapsed - given))
    return (vectors * modes) @ np.linalg.inv(vectors)[:, state] if elapsed > 0 else 0


@pytest.mark.parametrize("seed", range(5))
def test_random_schedules_follow_the_closed_form(seed, device):
    rng = np.random.default_rng(seed)
    ka, ke = rng.uniform([1, 0.05], [3, 0.5], (20, 2)).T
    doses = {
        "time": rng.integers(0, 48, 100) / 2,
        "state": rng.choice(["gut", "blood"], 100),
        "amount": rng.uniform(1, 100, 100),
        "duration": rng.choice([0, 0, 1e-9, 0.5, 7.3], 100),
    }
    if seed:
        doses["member"] = rng.integers(0, 20, 100)
    times = np.sort(rng.integers(0, 48, (20, 6)) / 2)
    times[np.arange(6) >= rng.integers(0, 7, (20, 1))] = np.nan
    run = cubby.solve(ORAL, {"ke": ke, "ka": ka}, times, doses=doses, device=device, **TIGHT)

    expected = np.repeat(times[:, :, None] * 0, 2, axis=2)
    for member, i in np.argwhere(~np.isnan(times)):
        for row in np.flatnonzero(doses.get("member", np.full(100, member)) == member):
            state, elapsed = (
                int(doses["state"][row] == "blood"),
                times[member, i] - doses["time"][row],
            )
            response = oral_response(ka[member], ke[member], state, elapsed, doses["duration"][row])
            expected[member, i] += doses["amount"][row] * response
    np.testing.assert_allclose(run.outputs, expected, rtol=1e-7, atol=1e-8)
    assert not run.status.any()


@pytest.mark.parametrize("library", ["pandas", "polars", "pyarrow"])
def test_tables_are_read_by_name(library):
    module = pytest.importorskip(library)
    table = module.table if library == "pyarrow" else module.DataFrame
    doses = {"amount": [100, 50], "state": ["gut", "gut"], "time": [0, 12], "member": [1, 1]}
    run = cubby.solve(ORAL, table({"ke": [0.1, 0.3], "ka": [1, 2]}), [13], doses=table(doses))
    left = 100 * oral_response(2, 0.3, 0, 13, 0) + 50 * oral_response(2, 0.3, 0, 1, 0)
    np.testing.assert_allclose(run.outputs[:, 0], [[0, 0], left], rtol=1e-5)


def test_named_inputs_give_arrays_of_their_kind_and_keep_the_defaults(xp):
    doses = {"time": 0, "state": 0, "amount": 1}
    run = cubby.solve(ORAL, {"ke": xp.put(np.array([0.5]))}, [1], doses=doses, device=xp.device)
    np.testing.assert_allclose(xp.get(run.outputs)[0, 0], oral_response(1.2, 0.5, 0, 1, 0), 1e-5)


def test_rows_that_pandas_would_pair_otherwise_are_refused():
    pandas = need("pandas")
    first, second = pandas.Series([1.0, 2], [0, 1]), pandas.Series([2.0, 1], [1, 0])
    dose = {"time": 0, "state": 0, "amount": 1}
    for inputs, times, doses, words in [
        ({"ka": first, "ke": second}, [1], None, "different indexes"),
        ({"ka": first}, second.to_frame(), None, "different indexes"),
        (None, [1], {**dose, "time": first, "amount": second}, "different indexes"),
        (pandas.DataFrame({"ka": second}), [1], {**dose, "member": 0}, "counts rows from 0"),
    ]:
        with pytest.raises(ValueError, match=words):
            cubby.solve(ORAL, inputs, times, doses=doses)


def test_the_times_give_the_number_of_members_if_no_input_does(device):
    dose = {"time": 0, "state": 0, "amount": 1}
    run = cubby.solve(ORAL, {"ke": 0.5}, [[1], [2]], doses=dose, device=device)
    expected = [oral_response(1.2, 0.5, 0, end, 0) for end in (1, 2)]
    np.testing.assert_allclose(run.outputs[:, 0], expected, 1e-5)


def test_named_inputs_of_any_shape_type_and_device_reach_their_places(xp, rng):
    source = """
    in_i { a = 1, (1:3): v = 2, b = 3, c = 4, d = 5 }
    u_i { x = a, (1:3): y = v_i, p = b, q = c, r = d } F_i { 0, (1:3): 0, 0, 0, 0 }
    """
    a, v, d = rng.random(7).astype("float32"), rng.random((2, 7)).T, np.arange(7)
    inputs = {"v": xp.put(v), "a": xp.put(a), "c": 9, "d": d.tolist()}
    run = cubby.solve(source, inputs, [1], method="dopri5", device=xp.device)
    expected = np.column_stack([a, v, np.full(7, 3), np.full(7, 9), d])
    np.testing.assert_array_equal(xp.get(run.outputs)[:, 0], expected)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"state": ["gut", "liver"]}, "row 1 of the doses has the state 'liver'.*gut, blood"),
        ({"state": [0, 2]}, "row 1 of the doses has the state 2"),
        ({"member": [0, 2]}, "row 1 of the doses has the member 2"),
        ({"member": [0, -1]}, "row 1 of the doses has the member -1"),
        ({"member": [0.5, 1]}, "row 0 of the doses has the member 0.5"),
        ({"duration": [0, -1]}, "row 1 of the doses has the duration -1"),
        ({"time": [0, np.nan]}, "row 1 of the doses has the time nan"),
        ({"amount": [1, 2, 3]}, "differ in length"),
        ({"durations": 1}, "a column 'durations'"),
    ],
)
def test_a_bad_dose_is_named(change, words):
    doses = {"time": [0, 1], "state": "gut", "amount": 1, **change}
    with pytest.raises(ValueError, match=words):
        cubby.solve(ORAL, {"ka": [1, 2]}, [2], doses=doses)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"times": [[1, 2], [np.nan, 2]]}, r"times\[1, 0\] is nan, but a number follows"),
        ({"times": [[1, 2]]}, "a row for each of 2 members"),
        ({"inputs": {"off": [1]}}, "no input 'off'; it has on"),
        ({"inputs": {"on": [[1, 2]]}}, r"inputs\['on'\] has shape \(1, 2\)"),
        ({"doses": {"time": 0, "state": "i", "amount": 1}}, "row 0 .* 'i', which is algebraic"),
        ({"doses": {"time": 0, "state": "v"}}, "no column 'amount'"),
    ],
)
def test_bad_times_and_columns_are_named(change, words):
    with pytest.raises(ValueError, match=words):
        cubby.solve(**{"source": CIRCUIT, "inputs": [[1], [2]], "times": [1], **change})


def test_a_late_clock_loses_no_digits_in_float32(device):
    start, source = 1.7e9, "u { y = 0 } F { cos(t) }"
    run = cubby.solve(source, None, [start + 10], start_time=start, dtype="float32", device=device)
    assert run.outputs.dtype == run.final_outputs.dtype == np.float32
    assert run.outputs.item() == pytest.approx(np.sin(start + 10) - np.sin(start), abs=1e-5)


def test_a_model_that_is_too_large_is_refused_before_it_is_compiled(monkeypatch):
    monkeypatch.setenv("CXX", "false")
    with pytest.raises(OverflowError, match="2049 states, but 2048 is the most"):
        cubby.solve(heat(2049), None, [1], device="cpu")
