"""The translator, against the real compiler."""

import pickle
import re
import subprocess
import sys

import numpy as np
import pytest
from conftest import include_folders, need
from models import HIRES, LOGISTIC, MODELS, ROBERTSON_DAE, heat, plate
from random_models import Program

import cubby

DiffSLError, translate = cubby.diffsl.DiffSLError, cubby.diffsl.translate

# The corners of the language, each after `u_i { x = 1, y = 2, z = 3 }`.
CORNERS = [
    "A_ij { (0, 0): 1, (1, 1): 2, (0, 2): 3, (2, 2): 0 } F_i { A_ij * u_j + u_i }",
    "A_ij { (0..3, 0..3): 2 } B_ij { exp(A_ij) } F_i { B_ij * u_j }",
    "A_ij { (0..3, 0..3): u_i } F_i { A_ij * u_j }",
    "A_ij { u_i * u_j * u_j } F_i { A_ji }",
    "A_ij { u_i * u_j } F_i { A_ii }",
    "A_ij { (0:2, 0:3): 3 } F_i { (0:2): A_ij * u_j, (2): 1 }",
    "A_ij { (0:1, 0:3): 2 } s_i { A_ij * u_j } F_i { s_i * u_i }",
    "A_ij { (0, 1): 1, 2, 3 } F_i { A_ij * u_j[0:2] }",
    "F_i { u_j * u_i }",
    "F_i { (2): x, (0:2): 4 }",
    "F_i { u_i[1..3], u_i[(N + 7) % 3 * 2 - 4 / 3] }",
    "v_i { a = 5 * x, (1:3): b = u_i[0:2] } F_i { b_i * a, v_i[0] }",
    "F_i { x - y - z, x / y / z, -x * -y + 1 / 2 }",
    "F_i { pow(x, -3), pow(y, 0) + pow(z, 0.5), pow(x, y) + pow(2, z) }",
    "F_i { sigmoid(-30 * x), sigmoid(2) + 1.e1, heaviside(x - x) }",
    "a_i { 0, 1 } F_i { interp1d(a_i, a_i + 1, u_i - 0.7) }",
]
CORNERS += [  # A matrix may be laid over zeros.
    "A_ij { (0:3, 0:3): 0, (0..3, 0..3): 2, (0, 2): x } F_i { A_ij * u_j }",
    "A_ij { (0..3, 0..3): 2, (0:1, 1:3): 0, (1..3, 0..2): 0 } F_i { A_ij * u_j }",
]
CORNERS += [  # A stored zero hides no NaN, and a gap does.
    "F_i { 0 * log(-x), 0 / 0, 0 / (x - x) }",
    "F_i { sqrt(-x) * 0, 0 * exp(9999 * x), (1 - 1) * (1 + pow(-x, y)) }",
    "F_i { x / 0, log(0), N * log(-1) }",
    "k { 0 } F_i { piecewise(k - 1, x / k, y), exp(-1 / k), min(0 / k, z) }",
    "F_i { copysign(x, -0), copysign(x, 0 - (y - y)), 1e-310 * t / 1e-310 }",
    "a_i { 1, 0, 1 } F_i { a_i * log(-x) }",
    "a_i { (0): 1, (2): 0 } b_i { a_i * log(-x) } F_i { b_i + u_i }",
    "A_ij { (0..3, 0..3): 1, (1, 0): 0, (2, 0): 1 - 1 } v_i { log(-x), y, z } F_i { A_ij * v_j }",
]
CORNERS += [  # A label may reuse a name.
    "v_i { a = 5, a = 6 } w_i { b = x } c_i { b = y } F_i { a, b, z }",
    "v_i { x = 5 * y, 6 } F_i { x, y, z }",
    "v_i { a = 5 * x, 1 } w_i { a = 6, 2 } F_i { a, y, z }",
    "out_i { x = 5, y = 2 * y } stop { z = t } F_i { x = y, y = x, z = z }",
    "k { k = 4 } v_i { v = 5, 1 } F_i { k, v, z }",
]
SOURCES = [source for source, _ in MODELS.values()]
SOURCES += ["u_i { x = 1, y = 2, z = 3 } " + corner for corner in CORNERS]
SOURCES += [
    "in_i { p = 1, p = 2 } u { u = p } F { p * u }",
    "in { x = 2 } u_i { x = x, y = 1 } F_i { x, y }",
    "a_i { 7, (1:4): y = 4 } u { y = 1 } F { y }",
]

PROBE = """
#include <cstdio>
#include <vector>
// The Jacobian that the translator wrote, a column at a time, if it wrote one.
template <class Model> void planned(const Model&, ...) {}
template <class Model, unsigned = Model::factor_entries>
void planned(const Model&, const std::vector<double>* p, const std::vector<double>* u) {
  const unsigned n = u->size();
  std::vector<double> data(99), f(n), j(n * n);
  Model::set_inputs(p->data(), data.data());
  Model::set_u0(f.data(), data.data(), 0, 1);
  const auto plan = Model::factor_pattern();
  Model::matrices(0.75, u->data(), data.data(), [&](unsigned entry, double value, double) {
    unsigned row = 0;
    while (plan.first[row + 1] <= entry) ++row;
    j[plan.states[plan.columns[entry]] * n + plan.equations[row]] = value;
  });
  for (double x : j) std::printf("%.17g ", x);
}
template <template <class> class Model> void probe(std::vector<double> p, std::vector<double> u) {
  using number = cubby::dual<double>;
  const unsigned n = u.size();
  std::vector<number> inputs(p.begin(), p.end()), data(99), f(n);
  Model<number>::set_inputs(inputs.data(), data.data());
  Model<number>::set_u0(f.data(), data.data(), 0, 1);
  for (number x : f) std::printf("%.17g ", x.value);
  for (unsigned j = 0; j < n; ++j) {
    std::vector<number> at(u.begin(), u.end());
    at[j] = {u[j], 1};
    Model<number>::rhs(0.75, at.data(), data.data(), f.data(), 0, 1);
    for (number x : f) if (j == 0) std::printf("%.17g ", x.value);
    for (number x : f) std::printf("%.17g ", x.tangent);
  }
  planned(Model<double>{}, &p, &u);
  std::puts("");
}
"""


@pytest.mark.parametrize(
    "sources", [SOURCES, [Program(seed).source for seed in range(50)]], ids=["chosen", "random"]
)
def test_values_and_jacobians_are_the_compilers(sources, tmp_path, rng, monkeypatch):
    monkeypatch.setattr(cubby.diffsl._sparse, "_STATES", range(99))
    monkeypatch.setattr(cubby.diffsl._sparse, "_MAX_SHARE", 1)
    ds = pytest.importorskip("pydiffsol")
    headers, calls, expected = [], [], []
    for i, source in enumerate(sources):
        ode = ds.Ode(source, ds.llvm, ds.f64, ds.nalgebra_dense)
        p, u = rng.uniform(0.5, 1.5, ode.nparams), rng.uniform(0.5, 1.5, ode.nstates)
        values = [ode.y0(p), ode.rhs(p, 0.75, u)]  # The products below use what these leave behind.
        columns = [ode.rhs_jac_mul(p, 0.75, u, unit) for unit in np.eye(len(u))]
        expected.append(np.array(values + columns))
        (tmp_path / f"m{i}.cuh").write_text(translate(source, f"m{i}"))
        headers.append(f'#include "m{i}.cuh"\n')
        lists = (", ".join(map(repr, numbers.tolist())) for numbers in (p, u))
        calls.append("probe<m{}>({{{}}}, {{{}}});".format(i, *lists))
    (tmp_path / "probe.cpp").write_text(
        f"{''.join(headers)}{PROBE} int main() {{ {''.join(calls)} }}"
    )
    folders = [f"-isystem{each}" for each in include_folders("cccl")]
    warnings = ["-Wall", "-Wextra", "-Werror"]
    subprocess.run(
        ["c++", "-std=c++17", *warnings, *folders, "probe.cpp"], cwd=tmp_path, check=True
    )

    lines = subprocess.check_output(tmp_path / "a.out", text=True).splitlines()
    for source, line, theirs in zip(sources, lines, expected, strict=True):
        ours = np.array(line.split(), float).reshape(-1, theirs.shape[1])
        values, by_duals, written = np.split(ours, [2, len(theirs)])
        has_slope = np.isfinite(theirs[1]) & np.isfinite(theirs[2:])
        slopes = ((each[has_slope], theirs[2:][has_slope]) for each in (by_duals, written))
        for a, b in (values, theirs[:2]), *slopes:
            np.testing.assert_allclose(a, b, rtol=1e-12, atol=1e-14, err_msg=source)


@pytest.mark.parametrize(
    ("source", "method", "dtype"),
    [
        (ROBERTSON_DAE, "rodas5p", "float64"),
        (MODELS["kinks"][0], "dopri5", "float32"),
        (MODELS["thermostat"][0], "rodas5p", "float32"),
        (HIRES, "rodas5p", "float32"),
        (plate(8), "rodas5p", "float64"),
        (heat(30), "dop853", "float64"),
        ("u_i { (0:17): 1 } total { u_i } F_i { -total * u_i }", "rodas5p", "float64"),
    ],
    ids=["dae", "tables", "events", "sparse", "loops", "explicit", "warp"],
)
def test_nvrtc_compiles_the_solver(source, method, dtype):
    compilers = need("cubby._model.compilers")
    _, build = compilers.device_compiler(75)
    cubin = build(compilers.solver_source(translate(source), compilers.Variant(dtype, method)))
    assert cubin.startswith(b"\x7fELF") and b"cubby_solver_description" in cubin


@pytest.mark.usefixtures("own_cache")
def test_a_solver_for_the_cpu_needs_nothing_of_the_cuda_runtime(tmp_path, monkeypatch):
    (tmp_path / "cuda_runtime_api.h").touch()
    monkeypatch.setenv("CXX", f"c++ -I{tmp_path}")
    run = cubby.solve("u { x = 1.75 } F { -x }", None, [1.0], device="cpu")
    np.testing.assert_allclose(run.outputs.ravel(), [1.75 / np.e], rtol=1e-4)


def test_a_gpu_that_is_newer_than_nvrtc_gets_ptx(monkeypatch):
    compilers = need("cubby._model.compilers")
    monkeypatch.setattr(compilers.nvrtc, "supported_architectures", lambda: [75, 80, 100])
    source = compilers.solver_source(translate(HIRES), compilers.Variant("float32", "dopri5"))
    assert b".target sm_80" in compilers.device_compiler(90)[1](source)


@pytest.mark.usefixtures("own_cache")
def test_the_driver_runs_a_solver_from_ptx(monkeypatch):
    compilers = need("cubby._model.compilers", gpu=True)
    monkeypatch.setattr(compilers.nvrtc, "target_for", lambda _: "compute_75")
    run = cubby.solve("u { x = 1.25 } F { -x }", None, [1.0], device="cuda")
    np.testing.assert_allclose(run.outputs.ravel().tolist(), [1.25 / np.e], rtol=1e-4)


# The place of each fault is marked by a $.
FAULTS = {
    "u { x = 1 }\nF { x$^2 }": "write pow",
    "u { x = 1 } F { x } $# note": "starts with //",
    "u { x = 1 }\r\nF { $x": "ends in the middle",
    "in $= [a]": "in_i {",
    "u { x = 1 } F { $y }": "y is not defined",
    "u { x = 1 } F { $b } b { 2 }": "b is not defined",
    "u { x = 1 } F { $erf(x) }": "no function erf",
    "u { x = 1 } F { $pow(x) }": "takes 2 arguments",
    "u { x = 1 } F { $piecewise(x, 1) }": "fallback",
    "u { x = 1 } F { x $% 2 }": "only for the integers",
    "v_i { (1): 2 } w_i { 1 $/ v_i }": "an entry that a sparse tensor lacks",
    "$in { k = log(0) } u { 1 } F { k }": "not finite",
    "u { x = $1e999 }": "too large",
    "u { x = 1 } /* a */ F { x } $/* b": "lacks its */",
    "\n/* a\nb */ u { x = 1 $y }": "'y' is not expected",
    "A_ij { (0:2, 0:2): read($'a.tns') }": "not expected",
    "$t { 1 }": "t is already defined",
    "u { x = 1 } $x { 2 }": "x is already defined",
    "v { $t = 2 }": "cannot be a label",
    "u { x = 1 } F { x } v { $x = 2 }": "x is used before this",
    "u { x = 1 } v { $x = 2 * x }": "x is used before this",
    "x { 1 } u_i { (0:2): x = 1 } F_i { $x_i }": "with different sizes",
    "u_i { 1, 2 } F_i { $u }": "0 subscripts",
    "u_i { 1, 2 } F_i { $u_ij }": "2 subscripts",
    "u_i { 1, 2 } v_i { 1, 2, 3 } F_i { u_i $+ v_i }": "both 2 and 3",
    "u_i { 1, 2 } $F_i { u_j }": "F has 1 elements, but u has 2",
    "u_i { 1, 2 } F_i { $u_i[2], 1 }": "outside 0:2",
    "u_i { 1, 2 } F_i { u_i[$0.5], 1 }": "whole numbers",
    "u { 1 } F { $u_i[N] } stop_i { t - 1, t - 2 } reset { 1 }": "when N is 1",
    "v_i { (0:3): 1, $(1): 7 }": "already has an element at [1]",
    "A_ij { (0:3, 0:3): 1, $(1, 1): 0 }": "already has an element at [1, 1]",
    "A_ij { (0:3, 0:3): 1, $(1, 2): 1 - 1 }": "already has an element at [1, 2]",
    "A_ij { (0:3, 0:3): 1, $(1..3, 0..2): 0 }": "already has an element at [1, 0]",
    "A_ij { (1, 2): 1, (7, 7): 1, $(5..99999, 5..99999): 0 }": "already has an element at [7, 7]",
    "A_ij { (0..3, 0..3): 1, $(1:99999, 0:99999): 0 }": "already has an element at [1, 1]",
    "a_i { (2): 1 } v_i { a_i, $(1): 7 }": "already has an element at [1]",
    "v_i { ($0.5): 1 }": "whole numbers or ranges",
    "v_i { $(0, 1): 1 }": "must have 1 indices",
    "v_i { $(2:2): 1 }": "empty",
    "v_i { 1, 2 } w_i { $(0:3): v_i }": "in a range of 3",
    "A_ij { $(0..2, 0:2): 1 }": "a diagonal has",
    "$A_ii { 1 }": "repeats a subscript",
    "$u_ij { (0:2, 0:2): 1 }": "scalar or a vector",
    "$u { t } F { 1 }": "u cannot depend on t",
    "u { x = 1 } dudt { v = 0 } $F { v }": "F cannot depend on dudt",
    "u { x = 1 } dudt { v = 0 } $M { x * v } F { 1 }": "M cannot depend on u",
    "u { x = 1 } dudt { v = 0 } $M { v + 1 } F { 1 }": "linear in dudt",
    "u { x = 1 } dudt { v = 0 } $M { v * v } F { 1 }": "linear in dudt",
    "u { x = 1 } F { 1 } $reset { 0 }": "needs a stop",
    "a_i { 1, 0 } u { x = 1 } F { $interp1d(a_i, a_i, x) }": "strictly increasing",
    "u_i { 1, 2 } F { $interp1d(u_i, u_i, 1) }": "constant vectors",
    "$u { x = 1 }": "no tensor F",
    "$": "no tensor u",
    "v_i { $(0:99999999999999): 1 }": "more than 500000 entries",
    "u_i { (0:300): 1 } F_i { $u_i * u_j }": "more than 20000 operations",
}


@pytest.mark.parametrize("marked", FAULTS)
def test_a_fault_is_named_with_its_line_and_column(marked):
    with pytest.raises(DiffSLError, match=re.escape(FAULTS[marked])) as caught:
        translate(marked.replace("$", ""))
    lines = marked[: marked.index("$")].split("\n")
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (copy.line, copy.column) == (len(lines), len(lines[-1]) + 1)


def test_a_sparse_transpose_is_the_transpose():
    """The real compiler gets this one wrong."""
    start = "A_ij { (0, 1): 3, (1, 0): 5 } u_i { x = 1, y = 1 } "
    assert translate(start + "F_i { A_ji }") == translate(start + "F_i { 5, 3 }")


def test_the_inputs_and_the_states_keep_their_labels():
    source = "in_i { k = 1, (1:3): w = 2 } u_i { 1, (1:4): x = 0 } F_i { a = u_i }"
    labels = cubby.diffsl._model.read_model(source).labels
    assert labels == {"in": {"k": range(1), "w": range(1, 3)}, "u": {"x": range(1, 4)}}


def test_a_zero_times_what_is_finite_costs_nothing():
    start = "in { k = 1 } off { 0 } u_i { x = 1, y = 1 } "
    switched = "F_i { off * k * x * sin(y) - y, x + max(x, 1) * pow(y, 3) / 2 * off }"
    assert translate(start + switched) == translate(start + "F_i { 0 - y, x }")


def test_a_zero_in_a_matrix_costs_nothing():
    rest = "u_i { x = 1, y = 1 } r_i { x / (1 + x), log(y) } F_i { S_ij * r_j }"
    written_out = "S_ij { (0, 0): 2, (0, 1): 0, (1, 0): 0, (1, 1): 2 } "
    assert translate(written_out + rest) == translate("S_ij { (0..2, 0..2): 2 } " + rest)


def ring(states, tensors):
    """`A` joins each state to the next."""
    links = f"(0..{states - 1}, 1..{states}): 1, ({states - 1}, 0): 1"
    return f"A_ij {{ {links} }} u_i {{ (0:{states}): 1 }} {tensors}"


def rows(states, row):
    """`row` is a format for the state before, the state itself and the one after."""
    u = [f"u_i[{k}]" for k in range(states)]
    each = (row.format(u[k - 1], u[k], u[(k + 1) % states]) for k in range(states))
    return f"F_i {{ {', '.join(each)} }}"


@pytest.mark.parametrize(
    ("tensors", "row"),
    [
        ("b_i { A_ji * u_j } c_i { A_ij * u_j } F_i { b_i - u_i + c_i }", "{0} - {1} + {2}"),
        ("F_i { A_ij * sin(u_j - u_i) }", "sin({2} - {1})"),
        ("F_i { pow(abs(A_ij), 3) / u_j }", "1 / {2}"),
        ("F_i { interp1d(x_i, x_i, u_i) }", "interp1d(x_i, x_i, {1})"),
    ],
    ids=["heat", "network", "function", "table"],
)
def test_a_sparse_model_may_have_thousands_of_states(tensors, row):
    states, table = 3000, f"x_i {{ {', '.join(map(str, range(500)))} }} "
    sources = [ring(states, table + each) for each in (tensors, rows(states, row))]
    by_tensors, by_rows = (cubby.diffsl._model.read_model(each)["F"] for each in sources)
    assert len(by_rows) == states
    assert list(map(as_tuple, by_tensors)) == list(map(as_tuple, by_rows))


def as_tuple(scalar):
    return scalar.operation, scalar.detail, *map(as_tuple, scalar.arguments)


@pytest.mark.parametrize(
    ("repeated", "reason"),
    [
        ("x + ", "more than 200000 operands"),
        ("x+", "more than 200000 operands"),
        ("(1),", "more than 200000 operands"),
        ("(", "nested too deeply"),
        ("/* ", "lacks its"),
    ],
)
def test_the_longest_source_is_refused(repeated, reason):
    source = "u { x = 1 } F { " + repeated * (2_000_000 // len(repeated)) + "x }"
    with pytest.raises(DiffSLError, match=reason):
        translate(source)


def test_deep_nesting_is_an_error_and_a_long_sum_is_not():
    with pytest.raises(DiffSLError, match="nested too deeply"):
        translate("u { x = 1 } F { " + "sin(" * 5000 + "x" + ")" * 5000 + " }")
    assert translate("u { x = 1 } F { x" + " + x" * 5000 + " }").count(" + ") == 5000


def test_no_text_of_the_source_becomes_code():
    plain = "in { a = 1 } u { b = 1 } c { a * b } F { c }"
    awkward = "in { int = 1 } /* #error */ u { T = 1 } return { int * T } F { return } // \\"
    assert translate(awkward) == translate(plain).replace('"a"', '"int"').replace('"b"', '"T"')
    with pytest.raises(ValueError, match="identifier"):
        translate(plain, "a; b")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_the_command_reads_a_file_as_it_was_saved(encoding, tmp_path):
    need("charset_normalizer")
    source, header = tmp_path / "model.ds", tmp_path / "model.cuh"
    source.write_text("// Température, in °C\n" + HIRES, encoding=encoding, newline="\r\n")
    subprocess.run(
        [sys.executable, "-m", "cubby.diffsl", source, header, "--name=hires"], check=True
    )
    assert header.read_text() == translate(HIRES, "hires")


def test_the_command_reports_a_fault_and_keeps_the_old_header(tmp_path):
    need("charset_normalizer")
    source, header = tmp_path / "model.ds", tmp_path / "model.cuh"
    header.write_text("old")
    for text, target, words in (
        ("u { y }", header, "line 1, column 5"),
        (LOGISTIC, source, "overwrite"),
    ):
        source.write_text(text)
        command = [sys.executable, "-m", "cubby.diffsl", source, target]
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode == 1 and words in done.stderr
        assert (source.read_text(), header.read_text()) == (text, "old")
