"""Sparse matrices in and out of each library."""

import pytest
from conftest import need
from numpy.testing import assert_array_equal
from scipy import sparse


def put(xp, matrix):
    parts = [xp.put(part) for part in (matrix.data, matrix.indices, matrix.indptr)]
    if xp.name == "torch":
        return xp.module.sparse_csr_tensor(*parts[::-1], matrix.shape, check_invariants=False)
    if xp.name == "cupy":
        if matrix.dtype.kind == "i":
            pytest.skip("CuPy has no integer matrices")
        return need("cupyx.scipy.sparse").csr_matrix(tuple(parts), shape=matrix.shape)
    return sparse.csr_array(tuple(parts), shape=matrix.shape)


def get(xp, matrix):
    if xp.name == "torch":
        parts = matrix.values(), matrix.col_indices(), matrix.crow_indices()
    else:
        parts = matrix.data, matrix.indices, matrix.indptr
    return sparse.csr_array(tuple(map(xp.get, parts)), shape=tuple(matrix.shape))


def random(rng, shape, dtype="float64", index="int32"):
    dense = rng.integers(1, 100, shape) * (rng.random(shape) < 0.1)
    matrix = sparse.csr_array((dense * (1 + 2j) if "complex" in dtype else dense).astype(dtype))
    matrix.indices, matrix.indptr = matrix.indices.astype(index), matrix.indptr.astype(index)
    return matrix


def assert_same(got, expected):
    expected = sparse.csr_array(expected).sorted_indices()
    assert got.shape == expected.shape
    assert_array_equal(got.indptr, expected.indptr)
    assert_array_equal(got.indices, expected.indices)
    assert_array_equal(got.data, expected.data, strict=True)
