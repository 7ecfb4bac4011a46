import os
from pathlib import Path

import pytest

scipy_io = pytest.importorskip("scipy.io")
if "CUBBY_TEST_DATA" not in os.environ:
    pytest.skip("CUBBY_TEST_DATA is not set", allow_module_level=True)
MATRICES = Path(os.environ["CUBBY_TEST_DATA"]) / "matrices" / "real"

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


@pytest.mark.parametrize("name", ENTRIES)
def test_sum_equals_scipys(example, tmp_path, name):
    path = MATRICES / f"{name}.mtx"
    a = scipy_io.mmread(path).tocsr()
    square = a.shape[0] == a.shape[1]
    options = ["--alpha", 0.3, "--beta", -1.7] + (["--transpose-b"] if square else [])
    example(path, path, *options, "-o", tmp_path / "c.mtx")

    c = scipy_io.mmread(tmp_path / "c.mtx")
    assert c.nnz == ENTRIES[name]
    assert (c.tocsr() != 0.3 * a + -1.7 * (a.T if square else a)).nnz == 0


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([MATRICES / "west0479.mtx"], "a 24 x 24 matrix and a 479 x 479"),
        (["absent.mtx"], "No such file"),
        ([MATRICES / "Ragusa16.mtx", "--alpha", "1,5"], "--alpha needs a number"),
        ([], "two input files"),
    ],
)
def test_bad_input_is_named_and_the_output_kept(example, tmp_path, arguments, cause):
    output = tmp_path / "c.mtx"
    output.write_text("earlier")
    assert cause in example(MATRICES / "Ragusa16.mtx", *arguments, "-o", output, succeeds=False)
    assert output.read_text() == "earlier"
