"""Models whose matrices are factored by their pattern, in registers or in scratch."""

import numpy as np
import pytest
from conftest import need
from models import chain, heat, plate, pollu

import cubby
from cubby import SolveStatus
from cubby.diffsl._factors import match_pivots, plan_factors

need("platformdirs")

pytestmark = pytest.mark.usefixtures("own_cache")

TIGHT = {"rtol": 1e-9, "atol": 1e-12}

# With so many more states, a GPU has the arrays in registers, in shared memory and in scratch.
paddings = pytest.mark.parametrize(
    ("more", "device"),
    [(4, "cpu"), (40, "cpu"), (4, "cuda"), (40, "cuda"), (200, "cuda")],
    indirect=["device"],
)


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    need(gpu=request.param == "cuda")
    return request.param


def padded(inputs, states, mass, equations, more, rest=""):
    """Adds states that decay on their own."""
    count = len(states.split(","))
    rates = ", ".join(f"d{i} = 0" for i in range(count))
    with_mass = f"dudt_i {{ {rates}, ({count}:{count + more}): dw = 0 }} M_i {{ {mass}, dw_i }}"
    return (
        f"in_i {{ {inputs} }} u_i {{ {states}, ({count}:{count + more}): w = 1 }} "
        f"{with_mass if mass else ''} F_i {{ {equations}, -w_i }} {rest}"
    )


def test_pollu_ends_at_the_published_values(device):
    """From Mazzia and Magherini's Test Set for IVP Solvers."""
    published = [
        *(5.646255480022769e-2, 1.342484130422339e-1, 4.139734331099427e-9, 5.523140207484359e-3),
        *(2.018977262302196e-7, 1.464541863493966e-7, 7.784249118997964e-2, 3.245075353396018e-1),
        *(7.494013383880406e-3, 1.622293157301561e-8, 1.135863833257075e-8, 2.230505975721359e-3),
        *(2.087162882798630e-4, 1.396921016840158e-5, 8.964884856898295e-3, 4.352846369330103e-18),
        *(6.899219696263405e-3, 1.007803037365946e-4, 1.772146513969984e-6, 5.682943292316392e-5),
    ]
    run = cubby.solve(pollu(), None, [60], rtol=1e-10, atol=1e-16, device=device)
    np.testing.assert_allclose(run.outputs[0, 0], published, rtol=1e-8)


hundreds = pytest.mark.parametrize("source", [chain(300), plate(16)], ids=["chain", "plate"])


@hundreds
def test_hundreds_of_states_are_solved_as_by_diffsol(source):
    ds = pytest.importorskip("pydiffsol")
    ode = ds.Ode(source, ds.llvm, ds.f64, ds.faer_sparse)
    ode.rtol, ode.atol = 1e-10, 1e-13
    times = np.array([0.01, 1, 5])
    run = cubby.solve(source, [[1.5]], times, rtol=1e-8, atol=1e-11, device="cpu")
    theirs = ode.solve_dense(np.array([1.5]), times).ys.T
    np.testing.assert_allclose(run.outputs[0], theirs, rtol=2e-6, atol=1e-9)


@hundreds
def test_hundreds_of_states_are_solved_on_the_gpu(source, rng):
    need(gpu=True)
    arguments = source, rng.uniform(0.5, 2, (200, 1)), [0.01, 1, 5], 1e-8, 1e-11
    gpu, cpu = (cubby.solve(*arguments, device=device) for device in ("cuda", "cpu"))
    assert not gpu.status.any()
    np.testing.assert_allclose(gpu.outputs, cpu.outputs, rtol=1e-6, atol=1e-9)


@paddings
@pytest.mark.parametrize(("dtype", "rtol"), [("float64", 1e-9), ("float32", 1e-4)])
def test_a_small_pivot_changes_no_answer(more, dtype, rtol, device):
    """Both algebraic equations have their pivot in `e`."""
    source = padded(
        "e = 1", "x = 1, y = 0, z = 0", "d0, 0, 0", "-y - z, e * y + z - x, y + e * z - 2 * x", more
    )
    e = np.tile([0.5, 0, 1e-30, 1e-15, 1e-11, 1e-7, 1e-3, -1e-13], 20)
    times = np.array([0, 0.3, 1])
    run = cubby.solve(source, e[:, None], times, rtol, rtol / 100, dtype=dtype, device=device)
    e = e[:, None]
    x = np.exp(-3 / (1 + e) * times)
    exact = np.stack([x, x * (2 - e) / (1 - e * e), x * (1 - 2 * e) / (1 - e * e)], axis=2)
    assert not run.status.any() and run.steps.max() < 2 * run.steps[0] + 10
    np.testing.assert_allclose(run.outputs[:, :, :3], exact, rtol=10 * rtol, atol=rtol)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_small_pivots_whose_multipliers_overflow(dtype, device):
    ring = ", ".join(
        f"e * y_i[{i}] + y_i[{(i + 1) % 60}] + 0.3 * y_i[{(i + 2) % 60}] - x" for i in range(60)
    )
    source = f"""
    in {{ e = 1 }} u_i {{ x = 1, (1:61): y = 0 }} dudt_i {{ dx = 0, (1:61): dy = 0 }}
    M_i {{ dx, (1:61): 0 }} F_i {{ -x, {ring} }}
    """
    e = np.array([0, 1e-12, 1e-6, 1e-3, 0.1, 0.2])
    run = cubby.solve(source, e[:, None], [1], 1e-4, 1e-6, dtype=dtype, device=device)
    np.testing.assert_allclose(run.outputs[:, 0, 1], np.exp(-1) / (1.3 + e), rtol=1e-4)


@pytest.mark.parametrize("more", [1, 4], ids=["by duals", "written out"])
def test_a_derivative_that_overflows_beside_a_finite_rate(more, device):
    """A smooth switch, a transit through gamma's density, and Hill's function from 0."""
    rates = "1 / (1 + exp(-20 * (t - 40))) + exp(3 * log(t) - t), 1, 1 / (1 + pow(k / y, 2))"
    source = padded("k = 0.5", "x = 0, y = 0, z = 0", None, rates, more)
    run = cubby.solve(source, None, [80], **TIGHT, max_step=1, device=device)
    np.testing.assert_allclose(run.outputs[0, 0, :3], [46, 80, 80 - np.arctan(160) / 2], rtol=1e-8)


@paddings
def test_a_pivot_that_becomes_small_on_the_way(more, device):
    """The pivot of y is cos(p t). An empty dose makes a step start where that vanishes."""
    turn = "cos(p * t) * y + sin(p * t) * z - x, cos(p * t) * z - sin(p * t) * y"
    source = padded("p = 1", "x = 1, y = 1, z = 0", "d0, 0, 0", f"-x, {turn}", more)
    p, times = np.array([[0.1], [np.pi / 2], [np.pi]]), np.array([0.6, 1])
    doses = {"time": [0.5], "state": "x", "amount": 0}
    run = cubby.solve(source, p, times, **TIGHT, doses=doses, device=device)
    exact = np.exp(-times) * np.array([np.cos(0 * p * times), np.cos(p * times), np.sin(p * times)])
    np.testing.assert_allclose(run.outputs[:, :, :3], exact.transpose(1, 2, 0), atol=1e-8)


@paddings
def test_a_constraint_that_rows_of_the_mass_matrix_hide(more, device):
    """With s = x + y, the rows say s' = -s and arcsinh(x - y) = p."""
    rows = "-x - y + arcsinh(x - y) - p, -3 * (x + y) - arcsinh(x - y) + p"
    source = padded("p = 1", "x = 5.5, y = -4.5", "d0 + d1, 3 * d0 + 3 * d1", rows, more)
    run = cubby.solve(source, [[0.5], [2]], [0, 1], **TIGHT, device=device)
    gap, total = np.sinh([[0.5], [2]]), np.exp([0, -1])
    exact = np.stack([total + gap, total - gap], axis=2) / 2
    np.testing.assert_allclose(run.outputs[:, :, :2], exact, atol=1e-8)


@paddings
def test_equations_need_not_be_in_the_order_of_their_states(more, device):
    source = padded(
        "k = 1", "x = 1, y = 5, z = 0", "0, (1 + t) * d2, d0", "y - 2 * x, y, -k * x", more
    )
    run = cubby.solve(source, [[0]], [0, 3], **TIGHT, device=device)
    np.testing.assert_allclose(run.outputs[0, :, :3], [[1, 2, 0], [1, 2, 2 * np.log(4)]], atol=1e-8)


@pytest.mark.parametrize("method", ["rodas5p", "tsit5"])
def test_a_large_model_has_every_kind_of_event(method, device, rng):
    source = padded(
        "on = 1",
        "x = 0, count = 0",
        None,
        "heaviside(t - on) * heaviside(on + 0.5 - t), 0",
        40,
        "stop { sin(3.141592653589793 * t / 2) } reset_i { x, count + 1, w_i }",
    )
    doses = {"time": [1, 3], "state": [2, 41], "amount": [2, 4], "duration": [0, 1]}
    starts = rng.uniform(0, 8, (50, 1))
    run = cubby.solve(source, starts, [9], **TIGHT, doses=doses, method=method, device=device)
    w = np.full(40, np.exp(-9))
    w[[0, -1]] += 2 * np.exp(-8), 4 * (np.exp(-5) - np.exp(-6))
    np.testing.assert_allclose(run.outputs[:, 0], np.tile([0.5, 4, *w], (50, 1)), rtol=1e-6)


@pytest.mark.parametrize("states", [1, 70], ids=["registers", "scratch"])
def test_a_model_may_have_many_jumps(states, device, rng):
    steps = ", ".join(f"heaviside(t - on - {i / 100})" for i in range(70))
    rates = "total { step_i } F { total }" if states == 1 else "F_i { step_i }"
    source = f"in {{ on = 1 }} u_i {{ (0:{states}): 0 }} step_i {{ {steps} }} {rates}"
    starts = rng.uniform(0, 1, (100, 1))
    run = cubby.solve(source, starts, [2], method="tsit5", device=device)
    exact = (2 - starts - np.arange(70) / 100).sum(axis=1)
    np.testing.assert_allclose(run.outputs[:, 0].sum(axis=1), exact, rtol=1e-9)


def test_a_large_model_is_refined_for_a_tiny_tolerance(device):
    """E5 of the Bari test set, in which x - y - z stays 0."""
    a, b, c, m = "7.89e-10 * v", "1.1e7 * v * y", "1.13e3 * z", "1.13e9 * x * y"
    rows = f"-{a} - {b}, {a} - {m}, {a} - {m} - ({b} - {c}), {b} - {c}"
    source = padded("k = 1", "v = 1.76e-3, x = 0, y = 0, z = 0", None, rows, 30)
    run = cubby.solve(source, None, [1e13], rtol=1e-7, atol=1.1e-24, device=device)
    np.testing.assert_allclose(run.outputs[0, 0, 1:3], 8.86e-23, rtol=0.05)


def test_a_member_that_fails_leaves_nothing_for_the_next(device):
    inputs = np.tile([[1], [np.nan], [np.inf], [1]], (50, 1))
    run = cubby.solve(heat(40), inputs, [20], device=device)
    assert run.status.tolist() == [0, SolveStatus.NOT_FINITE, SolveStatus.NOT_FINITE, 0] * 50
    assert (run.outputs[inputs[:, 0] == 1] == run.outputs[0]).all()


def test_outputs_have_no_limit(device):
    source = "in { k = 1 } c_i { (0:300): 2 } u { x = 1 } F { -k * x } out_i { c_i * x }"
    run = cubby.solve(source, [[1], [2]], [1], device=device)
    np.testing.assert_allclose(run.outputs[:, 0].T, [2 * np.exp([-1, -2])] * 300, rtol=1e-5)


def test_the_factors_of_a_chain_or_a_star_do_not_fill_in():
    band = [{j for j in (i - 1, i, i + 1) if 0 <= j < 50} for i in range(50)]
    star = [set(range(50)), *({0, i} for i in range(1, 50))]
    assert [plan_factors(each, range(50)).entries for each in (band, star)] == [148, 148]


@pytest.mark.parametrize("seed", range(20))
def test_planned_factors_have_every_entry_that_elimination_makes(seed):
    rng = np.random.default_rng(seed)
    matrix = (rng.random((30, 30)) < 0.06) | np.eye(30, dtype=bool)[rng.permutation(30)]
    rows = [np.flatnonzero(row).tolist() for row in matrix]
    factors = plan_factors([set(row) for row in rows], match_pivots(rows))
    filled = matrix[factors.equations][:, factors.states]
    assert filled.diagonal().all()
    for k in range(30):
        filled[k + 1 :, k + 1 :] |= np.outer(filled[k + 1 :, k], filled[k, k + 1 :])
    assert [np.flatnonzero(row).tolist() for row in filled] == factors.rows


def dense(states):
    return f"u_i {{ (0:{states}): 1 }} total {{ u_i }} F_i {{ -total * u_i }}"


@pytest.mark.parametrize(
    ("source", "words"),
    [
        (heat(1025), "1025 states, but 1024 is the most"),
        (dense(200), "products in its factors"),
        (dense(400), "so dense a Jacobian"),
    ],
    ids=["sparse", "filled", "dense"],
)
def test_the_gpu_refuses_a_model_past_its_limit(source, words):
    need(gpu=True)
    with pytest.raises(OverflowError, match=words):
        cubby.solve(source, None, [1], device="cuda")
