"""The translator, against the real compiler."""

import pickle
import re
import subprocess
import sys

import numpy as np
import pytest
from conftest import need
from models import HIRES, LOGISTIC, MODELS, ROBERTSON_DAE, heat

import cubby

need("lark")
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
SOURCES = [source for source, _ in MODELS.values()]
SOURCES += ["u_i { x = 1, y = 2, z = 3 } " + corner for corner in CORNERS]

PROBE = """
#include <cstdio>
#include <vector>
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
  std::puts("");
}
"""


def test_values_and_jacobians_are_the_compilers(tmp_path, rng):
    ds = pytest.importorskip("pydiffsol")
    headers, calls, expected = [], [], []
    for i, source in enumerate(SOURCES):
        ode = ds.Ode(source, ds.llvm, ds.f64, ds.nalgebra_dense)
        p, u = rng.uniform(0.5, 1.5, ode.nparams), rng.uniform(0.5, 1.5, ode.nstates)
        values = [ode.y0(p), ode.rhs(p, 0.75, u)]  # The products below use what these leave behind.
        columns = [ode.rhs_jac_mul(p, 0.75, u, unit) for unit in np.eye(len(u))]
        expected.append(np.concatenate(values + columns))
        (tmp_path / f"m{i}.cuh").write_text(translate(source, f"m{i}"))
        headers.append(f'#include "m{i}.cuh"\n')
        lists = (", ".join(map(repr, numbers.tolist())) for numbers in (p, u))
        calls.append("probe<m{}>({{{}}}, {{{}}});".format(i, *lists))
    (tmp_path / "probe.cpp").write_text(
        f"{''.join(headers)}{PROBE} int main() {{ {''.join(calls)} }}"
    )
    folders = [f"-isystem{each}" for each in (cubby.get_include(), *cubby._core.toolkit_includes())]
    warnings = ["-Wall", "-Wextra", "-Werror"]
    subprocess.run(
        ["c++", "-std=c++17", *warnings, *folders, "probe.cpp"], cwd=tmp_path, check=True
    )

    lines = subprocess.check_output(tmp_path / "a.out", text=True).splitlines()
    for source, line, theirs in zip(SOURCES, lines, expected, strict=True):
        ours = np.array(line.split(), float)
        np.testing.assert_allclose(ours, theirs, rtol=1e-12, atol=1e-14, err_msg=source)


@pytest.mark.parametrize(
    ("source", "method", "dtype"),
    [
        (ROBERTSON_DAE, "rodas5p", "float64"),
        (MODELS["kinks"][0], "dopri5", "float32"),
        (MODELS["thermostat"][0], "rodas5p", "float32"),
        (heat(20), "rodas5p", "float64"),
    ],
    ids=["dae", "tables", "events", "warp"],
)
def test_nvrtc_compiles_the_solver(source, method, dtype):
    compilers = need("cubby._model.compilers")
    _, build = compilers.nvrtc(75)
    cubin = build(compilers.solver_source(translate(source), dtype, method))
    assert cubin.startswith(b"\x7fELF") and b"cubby_solver_description" in cubin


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
    "u { x = 1 } F { x $/ 0 }": "divides by zero",
    "u { x = $log(0) }": "not finite",
    "u { x = $1e999 }": "not finite",
    "A_ij { (0:2, 0:2): read($'a.tns') }": "not expected",
    "$t { 1 }": "t is already defined",
    "u { x = 1 } v { $x = 2 }": "x is already defined",
    "v { $u = 2 }": "cannot be a label",
    "u_i { 1, 2 } F_i { $u }": "0 subscripts",
    "u_i { 1, 2 } F_i { $u_ij }": "2 subscripts",
    "u_i { 1, 2 } v_i { 1, 2, 3 } F_i { u_i $+ v_i }": "both 2 and 3",
    "u_i { 1, 2 } $F_i { u_j }": "F has 1 elements, but u has 2",
    "u_i { 1, 2 } F_i { $u_i[2], 1 }": "outside 0:2",
    "u_i { 1, 2 } F_i { u_i[$0.5], 1 }": "whole numbers",
    "u { 1 } F { $u_i[N] } stop_i { t - 1, t - 2 } reset { 1 }": "when N is 1",
    "v_i { (0:3): 1, $(1): 7 }": "already has an element at [1]",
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
    "u_i { (0:300): 1 } F_i { u_i $* u_j }": "more than 20000 operations",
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


def test_deep_nesting_is_an_error_and_a_long_sum_is_not():
    with pytest.raises(DiffSLError, match="nested too deeply"):
        translate("u { x = 1 } F { " + "sin(" * 5000 + "x" + ")" * 5000 + " }")
    assert translate("u { x = 1 } F { x" + " + x" * 5000 + " }").count("const T v") == 5000


def test_no_text_of_the_source_reaches_the_header():
    plain = "in { a = 1 } u { b = 1 } c { a * b } F { c }"
    awkward = "in { int = 1 } /* #error */ u { T = 1 } return { int * T } F { return } // \\"
    assert translate(awkward) == translate(plain)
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
