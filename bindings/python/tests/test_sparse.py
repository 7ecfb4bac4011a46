"""The sparse calls other than geam, against SciPy."""

import numpy as np
import pytest
from matrices import assert_same, get, put, random
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import cubby

pytestmark = pytest.mark.filterwarnings("ignore:Sparse CSR tensor support")

INEXACT = ["float32", "float64", "complex64", "complex128"]
SHAPES = [(60, 91), (1, 1), (3, 0), (0, 0)]


@pytest.mark.parametrize("dtype", [*INEXACT, "int32", "int64"])
@pytest.mark.parametrize("index", ["int32", "int64"])
def test_transpose(xp, rng, dtype, index):
    for shape in SHAPES:
        a = random(rng, shape, dtype, index)
        assert_same(get(xp, cubby.transpose(put(xp, a), device=xp.device)), a.T)


@pytest.mark.parametrize("dtype", INEXACT)
def test_spmv(xp, rng, dtype):
    for shape in SHAPES:
        a = random(rng, shape, dtype)
        x, y = (rng.integers(-9, 9, size).astype(dtype) for size in shape[::-1])
        given = put(xp, a), xp.put(x)
        assert_array_equal(xp.get(cubby.spmv(*given, device=xp.device)), a @ x, strict=True)
        every_other = xp.put(np.repeat(y, 2))[::2]
        assert cubby.spmv(*given, every_other, alpha=2, beta=-3, device=xp.device) is every_other
        assert_array_equal(xp.get(every_other), 2 * (a @ x) - 3 * y)


def test_spmv_of_a_transpose_and_a_list(rng):
    a = random(rng, (3, 40), "float32")
    assert_array_equal(cubby.spmv(a.T, [1, 2, 0.5]), a.T @ np.array([1, 2, 0.5]), strict=True)


@pytest.mark.parametrize("dtype", INEXACT)
@pytest.mark.parametrize("count", [1, 3, 20])
def test_linear_combination_and_its_plan(xp, rng, dtype, count):
    terms = [random(rng, (30, 41), dtype) for _ in range(count)]
    given = [put(xp, term) for term in terms]
    plan = cubby.LinearCombinationPlan(given, device=xp.device)
    for step in 1, 2:
        scalars = rng.integers(1, 5, count).tolist()
        expected = sum(scalar * term for scalar, term in zip(scalars, terms, strict=True))
        assert_same(get(xp, cubby.linear_combination(scalars, given, device=xp.device)), expected)
        values = [xp.put(step * term.data) for term in terms]
        assert_same(get(xp, plan.run(scalars, values)), step * expected)
        out = xp.put(np.zeros(plan.nnz, dtype))
        assert plan.run(scalars, values, out) is out
        assert_array_equal(xp.get(out), step * expected.sorted_indices().data)


@pytest.mark.parametrize("dtype", INEXACT)
@pytest.mark.parametrize("index", ["int32", "int64"])
def test_assembly_plan(xp, rng, dtype, index):
    i, j = rng.integers(-1, 20, (2, 3000)).astype(index)
    plan = cubby.AssemblyPlan((20, 25), xp.put(i), xp.put(j), device=xp.device)
    kept = (i >= 0) & (j >= 0)
    for _ in range(2):
        values = rng.random(3000).astype(dtype)
        expected = sparse.csr_array((values[kept], (i[kept], j[kept])), shape=plan.shape)
        got = get(xp, plan.run(xp.put(values)))
        assert got.dtype == dtype and got.nnz == plan.nnz == expected.nnz
        assert_allclose(got.toarray(), expected.toarray(), rtol=1e-5)


def test_changing_a_result_leaves_the_plan_alone():
    plan = cubby.AssemblyPlan((2, 2), [0, 1], [0, 1])
    plan.run([0.0, 1.0]).eliminate_zeros()
    assert plan.run([2.0, 3.0]).toarray().tolist() == [[2, 0], [0, 3]]


def test_errors_name_their_cause(rng):
    a = random(rng, (20, 30))
    outside = a.copy()
    outside.indices[:2] = outside.indices[1::-1]
    outside.indices[-1] = 30
    plan = cubby.LinearCombinationPlan([a, a])
    for error, text, call in [
        (ValueError, "x has shape", lambda: cubby.spmv(a, np.ones(20))),
        (ValueError, "y is needed", lambda: cubby.spmv(a, np.ones(30), beta=1)),
        (TypeError, "y is float32", lambda: cubby.spmv(a, np.ones(30), np.ones(20, "float32"))),
        (ValueError, "column 30", lambda: cubby.spmv(outside, np.ones(30))),
        (ValueError, "column 30", lambda: cubby.transpose(outside)),
        (ValueError, "terms is empty", lambda: cubby.linear_combination([], [])),
        (ValueError, "1 scalars for 2 terms", lambda: cubby.linear_combination([1], [a, a])),
        (ValueError, r"terms\[1\]", lambda: cubby.linear_combination([1, 1], [a, a.T])),
        (TypeError, "must be CSR", lambda: cubby.LinearCombinationPlan([a.tocoo()])),
        (ValueError, "1 arrays for 2 terms", lambda: plan.run([1, 1], [a.data])),
        (ValueError, "term 1 has", lambda: plan.run([1, 1], [a.data, a.data[1:]])),
        (ValueError, "triplet 1", lambda: cubby.AssemblyPlan((2, 2), [0, 2], [0, 0])),
        (TypeError, "rows must be integers", lambda: cubby.AssemblyPlan((2, 2), [0.5], [0])),
    ]:
        with pytest.raises(error, match=text):
            call()
