"""Models from the real DiffSL compiler, checked against that compiler's own evaluation."""

import json
import os
import subprocess

import pytest

np = pytest.importorskip("numpy")
ds = pytest.importorskip("pydiffsol")
sparse = pytest.importorskip("scipy.sparse")

ROBERTSON = """
in_i { k1 = 0.04, k2 = 10000, k3 = 30000000 }
twice { 2 * k1 }
u_i { x = 1, y = k1 * k2, z = 0 }
dudt_i { dxdt = 1, dydt = 0, dzdt = 0 }
flux { k2 * y * z }
M_i { 2 * dxdt + dydt, dydt, 0 }
F_i { -twice * x + 2 * flux, k1 * x - flux - k3 * y * y, 1 - x - y - z }
stop_i { x - 0.5 * twice }
out_i { x + y, k1 * z }
"""

LOGISTIC = """
in_i { r = 1, k = 1 }
rate { r * (1 + t) }
u_i { y = 0.1 * k }
F_i { rate * y * (1 - y / k) }
reset_i { r * y * y }
stop_i { y - 0.5 * k }
"""

HEAT = """
in_i { d = 1 }
A_ij { (0..39, 1..40): 1.0, (0..40, 0..40): -2.0, (1..40, 0..39): 1.0 }
u_i { (0:40): y = 1 }
heat_i { A_ij * u_j }
F_i { d * heat_i - u_i * u_i }
"""

NO_INPUTS = """
u_i { x = 1, y = 2 }
F_i { y, -sin(x) }
"""


class Compiled:
    def __init__(self, code, folder, precision="double"):
        scalar = ds.f64 if precision == "double" else ds.f32
        self.ode = ds.Ode(code, ds.llvm, scalar, ds.faer_sparse)
        state = json.loads(bytes(self.ode.__getstate__()))
        self.equation = json.loads(bytes(state["equation"]))
        (folder / "model.o").write_bytes(bytes(self.equation["object"]))
        self.library = folder / "model.so"
        subprocess.run(["cc", "-shared", folder / "model.o", "-lm", "-o", self.library], check=True)
        self.precision = precision
        random = np.random.default_rng(1)
        self.t = 0.75
        self.p = random.uniform(0.5, 1.5, self.ode.nparams)
        self.u, self.v = random.uniform(0.5, 1.5, (2, self.ode.nstates))

    def run(self, precision, p, u):
        numbers = " ".join(map(str, [self.t, *p, *u, *self.v]))
        command = [os.environ["CUBBY_PROGRAM"], self.library, precision]
        return subprocess.run(command, input=numbers, capture_output=True, text=True, timeout=60)

    def probe(self, p=None, u=None):
        done = self.run(self.precision, self.p if p is None else p, self.u if u is None else u)
        assert done.returncode == 0, done.stderr
        return {name: np.array(values) for name, values in json.loads(done.stdout).items()}


every_model = pytest.mark.parametrize(
    "code", [ROBERTSON, LOGISTIC, HEAT, NO_INPUTS], ids=["robertson", "logistic", "heat", "swing"]
)


@every_model
@pytest.mark.parametrize(("precision", "tolerance"), [("double", 1e-13), ("float", 1e-5)])
def test_agrees_with_the_compiler(code, precision, tolerance, tmp_path):
    model = Compiled(code, tmp_path, precision)
    ode, p, t, u, v = model.ode, model.p, model.t, model.u, model.v
    got = model.probe()
    assert got["form"] == 34

    def agree(ours, theirs):
        np.testing.assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance)

    agree(got["start"], ode.y0(p))
    agree(got["rhs"], ode.rhs(p, t, u))
    agree(got["rhs jvp"], ode.rhs_jac_mul(p, t, u, v))
    jacobian = sparse.csr_array((got["values"], got["columns"], got["offsets"]), (len(u), len(u)))
    columns = [ode.rhs_jac_mul(p, t, u, unit) for unit in np.eye(len(u))]
    agree(jacobian.toarray(), np.transpose(columns))
    found = jacobian.tocoo()
    assert set(zip(found.row, found.col, strict=True)) == {
        tuple(entry) for entry in model.equation["rhs_state_deps"]
    }

    other = model.run("float" if precision == "double" else "double", p, u)
    assert f"the module is for {precision}" in other.stderr


@every_model
def test_derivatives_match_differences_and_adjoints(code, tmp_path):
    model = Compiled(code, tmp_path)
    p, u, v, step = model.p, model.u, model.v, 1e-6
    got = model.probe()
    ahead, behind = model.probe(u=u + step * v), model.probe(u=u - step * v)
    more, less = model.probe(p=p + step * p), model.probe(p=p - step * p)
    for name in {"rhs", "outputs", "stop", "reset", "start"} & set(got):
        slope = (more[name] - less[name]) / (2 * step)
        np.testing.assert_allclose(got[f"{name} input_jvp"], slope, atol=1e-7, err_msg=name)
        assert got[f"{name} input_vjp"] @ p == pytest.approx(got[f"{name} input_jvp"].sum()), name
        if name != "start":
            slope = (ahead[name] - behind[name]) / (2 * step)
            np.testing.assert_allclose(got[f"{name} jvp"], slope, atol=1e-7, err_msg=name)
            assert got[f"{name} vjp"] @ v == pytest.approx(got[f"{name} jvp"].sum()), name
    if len(p):
        slope = (more["solved"] - less["solved"]) / (2 * step)
        assert np.isfinite(slope).all() and slope.any()
        np.testing.assert_allclose(got["sensitivities"].reshape(-1, len(p)) @ p, slope, atol=1e-6)


def test_a_scaled_derivative_is_not_algebraic(tmp_path):
    model = Compiled(ROBERTSON, tmp_path)
    got = model.probe()
    mass = np.array([[2, 1, 0], [0, 1, 0], [0, 0, 0]])
    assert list(got["algebraic"]) == [0, 0, 1]
    np.testing.assert_allclose(got["mass"], mass @ model.v)
    np.testing.assert_allclose(got["mass vjp"], mass.T @ model.v)


def test_no_mass_is_the_identity_and_no_outputs_are_the_states(tmp_path):
    model = Compiled(HEAT, tmp_path)
    got = model.probe()
    assert not got["algebraic"].any()
    np.testing.assert_array_equal(got["mass"], model.v)
    np.testing.assert_array_equal(got["mass vjp"], model.v)
    np.testing.assert_array_equal(got["outputs"], model.u)
