import os
from pathlib import Path

import pytest

# The entries of A + A', or of A + A where A is not square.
ENTRIES = {
    "bayer10": 189609,
    "bcsstk13": 83883,
    "west0479": 3786,
    "adder_dcop_05": 14375,
    "young1c": 4089,
    "ca-GrQc": 28980,
    "Ragusa16": 126,
    "lp_ship04l": 6380,
    "Franz6_id1959_aug": 48472,
}


@pytest.mark.skipif("CUBBY_TEST_DATA" not in os.environ, reason="CUBBY_TEST_DATA is not set")
@pytest.mark.parametrize("name", ENTRIES)
def test_sum_equals_scipys(example, tmp_path, name):
    scipy_io = pytest.importorskip("scipy.io")
    path = Path(os.environ["CUBBY_TEST_DATA"]) / "matrices" / "real" / f"{name}.mtx"
    a = scipy_io.mmread(path).tocsr()
    square = a.shape[0] == a.shape[1]
    options = ["--alpha", 0.3, "--beta", -1.7] + (["--transpose-b"] if square else [])
    example(path, path, *options, "-o", tmp_path / "c.mtx")

    c = scipy_io.mmread(tmp_path / "c.mtx")
    assert c.nnz == ENTRIES[name]
    assert (c.tocsr() != 0.3 * a + -1.7 * (a.T if square else a)).nnz == 0


def market(field, *values):
    """A 1 x 2 matrix that lists each of `values` at its first position."""
    entries = "".join(f"1 1 {value}".strip() + "\n" for value in values)
    return f"%%MatrixMarket matrix coordinate {field} general\n1 2 {len(values)}\n{entries}"


@pytest.fixture
def add(example, tmp_path):
    """Adds two texts, and returns the text of the sum and the messages."""

    def run(a, b, *options, status=0):
        paths = [tmp_path / name for name in ("a.mtx", "b.mtx", "c.mtx")]
        for path, text in zip(paths, (a, b, "earlier"), strict=True):
            path.write_text(text)
        messages = example(*paths[:2], *options, "-o", paths[2], status=status)
        return paths[2].read_text(), messages

    return run


@pytest.mark.parametrize(
    ("a", "b", "beta", "expected"),
    [
        (market("float", 1.5), market("real", 2), 1, market("real", 3.5)),
        (market("integer", 1), market("real", 2), 1, market("real", 3)),
        (market("integer", 1), market("integer", 1), "-.5", market("real", 0.5)),
        (market("integer", 1), market("pattern", ""), 2, market("integer", 3)),
        (market("pattern", ""), market("pattern", ""), 1, market("real", 2)),
        (market("integer", 1), market("complex", "2 3"), 2, market("complex", "5 6")),
    ],
)
def test_the_fields_and_factors_decide_the_type(add, a, b, beta, expected):
    assert add(a, b, "--beta", beta)[0] == expected


@pytest.mark.parametrize(
    ("alpha", "a", "beta", "b"),
    [
        (1, 9007199254740993, 1, 0),
        (9007199254740993, 1, 9007199254740993, 2),
        (3, 2**63 - 1, -3, 2**63 - 2),
        (1, -(2**62), 1, -(2**62)),
    ],
)
def test_integers_are_added_exactly(add, alpha, a, beta, b):
    c, _ = add(market("integer", a), market("integer", b), "--alpha", alpha, "--beta", beta)
    assert c == market("integer", alpha * a + beta * b)


@pytest.mark.parametrize(
    ("alpha", "a", "beta", "b"),
    [
        (1, [2**62], 1, 2**62),
        (4, [2**62], 1, 0),
        (1, [2**64], 1, 0),
        (1, [2**62] * 4, 1, 0),
        (2**63, [1], 1, 0),
        (2**62, [2**62 + 4], -(2**62), 2**62),
    ],
)
def test_integers_that_overflow_are_added_as_reals(add, alpha, a, beta, b):
    c, messages = add(market("integer", *a), market("integer", b), "--alpha", alpha, "--beta", beta)
    assert " real " in c and "warning" in messages
    assert float(c.split()[-1]) == alpha * float(sum(a)) + beta * float(b)


@pytest.mark.parametrize(
    "script",
    [
        "example <(gzip <a.mtx | zcat) <(cat a.mtx) -o -",
        "cat a.mtx | example a.mtx - -o >(cat)",
        "cat a.mtx | example - - -o /dev/stdout",
        "mkfifo pipe; timeout 60 cp a.mtx pipe & example pipe a.mtx -o -",
    ],
)
def test_a_stream_is_read_once(shell, tmp_path, script):
    (tmp_path / "a.mtx").write_text(market("complex", *["1 2"] * 20_000))
    assert shell(script).decode() == market("complex", "40000 80000")


def test_standard_output_is_appended_to(shell, tmp_path):
    (tmp_path / "a.mtx").write_text(market("real", 1))
    log = shell("echo earlier >log; example a.mtx a.mtx -o /dev/stdout >>log; cat log")
    assert log.decode() == "earlier\n" + market("real", 2)


@pytest.mark.parametrize(
    ("b", "options", "status", "cause"),
    [
        (market("real", "x"), [], 1, "b.mtx, line 3: the value 'x' is not a number"),
        ("", [], 1, "b.mtx, line 1: the file is empty"),
        ("%%MatrixMarket matrix array real general\n268435456 0", [], 1, "ends within its size"),
        (market("real", 1), ["--transpose-b"], 1, "a 1 x 2 matrix and a 2 x 1"),
        (market("real", 1), ["--alpha", "1,5"], 2, "--alpha needs a number"),
        (market("real", 1), ["--gamma"], 2, "--gamma"),
    ],
)
def test_bad_input_is_named_and_the_output_kept(add, b, options, status, cause):
    c, messages = add(market("real", 1), b, *options, status=status)
    assert cause in messages and c == "earlier"


def test_bad_paths_are_named(example, tmp_path):
    a, c = tmp_path / "a.mtx", tmp_path / "c.mtx"
    a.write_text(market("real", 1))
    assert "No such file" in example(a, tmp_path / "absent.mtx", "-o", c, status=1)
    assert "two input files" in example(a, "-o", c, status=2)
    assert "compressed" in example(a, a, "-o", f"{c}.gz", status=1)
    assert list(tmp_path.iterdir()) == [a]
