"""The sparse operations against SciPy, on random matrices and on those in CUBBY_TEST_DATA."""

import os
import subprocess
from pathlib import Path

import pytest

np = pytest.importorskip("numpy")
sparse = pytest.importorskip("scipy.sparse")
io = pytest.importorskip("scipy.io")

REAL = sorted(Path(os.environ.get("CUBBY_TEST_DATA", "."), "matrices", "real").glob("*.mtx"))


def random_matrix(shape, density, seed):
    rng = np.random.default_rng(seed)
    count = int(shape[0] * shape[1] * density)
    values = rng.normal(size=count) + 1j * rng.normal(size=count)
    positions = tuple(rng.integers(side, size=count) for side in shape)
    return sparse.csr_array((values, positions), shape=shape)


def check(folder, a):
    b = a[::-1] + random_matrix(a.shape, min(0.2, 3 / a.shape[1]), 1)
    for name, matrix in ("a", a), ("b", b):
        io.mmwrite(folder / f"{name}.mtx", matrix, symmetry="general", precision=17)
    subprocess.run([os.environ["CUBBY_PROGRAM"], folder], check=True)

    entries = a[1:].tocoo()
    row_sums = a.sum(axis=1)
    product = b.conj().T @ row_sums
    expected = {
        "adjoint": b.conj().T,
        "hadamard": a.multiply(b),
        "sum": 2 * a - 0.5 * b + 3 * b.conj(),
        "folded": sparse.coo_array(
            (entries.data, ((entries.row + 1) % 7, entries.col % 3)), shape=(7, 3)
        ),
        "product": sparse.diags_array(product),
        "scaled": sparse.diags_array(row_sums) @ b @ sparse.diags_array(product),
        "diagonal": sparse.diags_array(a.diagonal()),
    }
    expected["planned_sum"] = expected["sum"]
    if a.shape[0] == a.shape[1]:
        expected["hermitian"] = (a + a.conj().T) / 2
    for name, matrix in expected.items():
        theirs = sparse.csr_array(matrix)
        ours = sparse.csr_array(io.mmread(folder / f"{name}.mtx"))
        assert ours.shape == theirs.shape, name
        assert abs(ours - theirs).max() <= 1e-11 * abs(theirs).max(), name


@pytest.mark.parametrize(
    ("shape", "density"), [((2, 50_000), 0.9), ((3000, 20), 0.3), ((900, 900), 0.01)]
)
def test_random(tmp_path, shape, density):
    check(tmp_path, random_matrix(shape, density, 0))


@pytest.mark.parametrize("stray_entries", [0, 1])
def test_symmetric_pattern(tmp_path, stray_entries):
    upper = random_matrix((2000, 2000), 0.002, 2)
    a = (upper + 2 * upper.T).tolil()
    assert a[0, 1999] == 0
    a[0, 1999] = stray_entries
    check(tmp_path, a.tocsr())


@pytest.mark.parametrize("path", REAL, ids=lambda path: path.stem)
def test_real(tmp_path, path):
    check(tmp_path, sparse.csr_array(io.mmread(path), dtype=complex))
