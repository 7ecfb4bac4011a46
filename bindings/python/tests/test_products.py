"""Sparse products, their plans and submatrices, against SciPy."""

import numpy as np
import pytest
from matrices import assert_same, get, put, random
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import cubby

pytestmark = pytest.mark.filterwarnings("ignore:Sparse CSR tensor support")

INEXACT = ["float32", "float64", "complex64", "complex128"]
SIZES = [(60, 91, 47), (1, 1, 1), (3, 0, 4), (0, 5, 0)]


@pytest.mark.parametrize("dtype", [*INEXACT, "int32", "int64"])
@pytest.mark.parametrize("index", ["int32", "int64"])
def test_spgemm_and_its_plan(xp, rng, dtype, index):
    for rows, inner, columns in SIZES:
        a, b = random(rng, (rows, inner), dtype, index), random(rng, (inner, columns), dtype, index)
        given = put(xp, a), put(xp, b)
        assert_same(get(xp, cubby.spgemm(*given, device=xp.device)), a @ b)
        plan = cubby.SpgemmPlan(*given, device=xp.device)
        assert_same(get(xp, plan.run(xp.put(2 * a.data), xp.put(b.data))), 2 * a @ b)
        out = xp.put(np.zeros(plan.nnz, dtype))
        assert plan.run(xp.put(a.data), xp.put(b.data), out) is out
        assert_array_equal(xp.get(out), (a @ b).sorted_indices().data)


@pytest.mark.parametrize("dtype", ["float64", "complex128", "int64"])
def test_galerkin_product_and_its_plan(xp, rng, dtype):
    a, p = random(rng, (80, 80), dtype), random(rng, (80, 9), dtype)
    given = put(xp, a), put(xp, p)
    assert_same(get(xp, cubby.galerkin_product(*given, device=xp.device)), p.T @ a @ p)
    plan = cubby.GalerkinPlan(*given, device=xp.device)
    assert_same(get(xp, plan.run(xp.put(3 * a.data), xp.put(p.data))), 3 * p.T @ a @ p)


def test_the_normal_equations_of_a_tall_matrix(xp, rng):
    x = sparse.random_array((4000, 300), density=0.05, format="csr", rng=rng)
    given = put(xp, x)
    flipped = cubby.transpose(given, device=xp.device)
    got = get(xp, cubby.spgemm(flipped, given, device=xp.device))
    assert_allclose(got.toarray(), (x.T @ x).toarray(), rtol=1e-12)
    assert_same(got, cubby.spgemm(x.T, x, device="cpu"))


def test_products_take_any_format_and_promote_types(rng):
    a, b = random(rng, (30, 40), "int32"), random(rng, (40, 20), "float32")
    for form in "csc", "coo", "lil":
        assert_same(cubby.spgemm(a.asformat(form), b.asformat(form)), a @ b)
    unsorted = sparse.csr_array(([1.0, 2, 4], [1, 0, 1], [0, 3, 3]), shape=(2, 2))
    assert_array_equal(cubby.spgemm(unsorted, unsorted).toarray(), [[4, 10], [0, 0]])
    assert unsorted.indices.tolist() == [1, 0, 1]
    assert_array_equal(cubby.submatrix(unsorted, [0], [0, 1]).data, [2, 5])


def test_plans_take_the_values_of_a_transpose_as_they_are_stored(rng):
    x, square = random(rng, (50, 30)), random(rng, (50, 50))
    assert_same(cubby.SpgemmPlan(x.T, x).run(x.data, 2 * x.data), 2 * x.T @ x)
    assert_same(cubby.SpgemmPlan(x, x.T).run(x.data, x.data), x @ x.T)
    assert_same(cubby.GalerkinPlan(square.T, x).run(square.data, x.data), x.T @ square.T @ x)
    vector = rng.integers(-9, 9, 50)
    assert_array_equal(cubby.SpmvPlan(x.T).run(x.data, vector), x.T @ vector)


@pytest.mark.parametrize("dtype", INEXACT)
@pytest.mark.parametrize("order", "CF")
def test_spmm(xp, rng, dtype, order):
    for rows, inner, width in SIZES:
        a = random(rng, (rows, inner), dtype)
        x, y = (rng.integers(-9, 9, (size, width)).astype(dtype) for size in (inner, rows))
        dense, out = (xp.put(each) if order == "C" else xp.put(each.T.copy()).T for each in (x, y))
        given = put(xp, a)
        assert_array_equal(xp.get(cubby.spmm(given, dense, device=xp.device)), a @ x, strict=True)
        expected = 2 * (a @ x) - 3 * y
        assert cubby.spmm(given, dense, out, alpha=2, beta=-3, device=xp.device) is out
        assert_array_equal(xp.get(out), expected)


@pytest.mark.parametrize("dtype", INEXACT)
def test_spmv_plan(xp, rng, dtype):
    for rows, columns, _ in SIZES:
        a = random(rng, (rows, columns), dtype)
        x, y = (rng.integers(-9, 9, size).astype(dtype) for size in (columns, rows))
        plan = cubby.SpmvPlan(put(xp, a), device=xp.device)
        assert_array_equal(xp.get(plan.run(xp.put(a.data), xp.put(x))), a @ x, strict=True)
        out = plan.run(xp.put(2 * a.data), xp.put(x), xp.put(y.copy()), alpha=-1, beta=3)
        assert_array_equal(xp.get(out), 3 * y - 2 * (a @ x))


def test_a_submatrix_takes_no_memory_for_columns_that_it_skips():
    wide = sparse.csr_array(([1.0, 2.0], [5, 1 << 39], [0, 2]), shape=(1, 1 << 40))
    assert cubby.submatrix(wide, [0], [1 << 39, 4, 5, 5]).toarray().tolist() == [[2, 0, 1, 1]]


@pytest.mark.parametrize("index", ["int32", "int64"])
def test_submatrix(xp, rng, index):
    a = random(rng, (70, 70), "float32", index)
    indices = [rng.integers(0, 70, 99), rng.random(70) < 0.5, slice(None, 5, -3), []]
    for rows in indices:
        for columns in indices:
            chosen = [xp.put(i) if isinstance(i, np.ndarray) else i for i in (rows, columns)]
            block = cubby.submatrix(put(xp, a), *chosen, device=xp.device)
            assert_same(get(xp, block), a[rows][:, columns])


def test_a_product_past_int32_is_widened_and_refused_only_for_memory(xp):
    column = sparse.csr_array(np.ones((1 << 21, 1), "float32"))
    with pytest.raises(MemoryError):
        cubby.spgemm(put(xp, column), put(xp, column.T.tocsr()), device=xp.device)


def test_errors_name_their_cause(rng):
    a, narrow = random(rng, (4, 5)), random(rng, (4, 4), "float32")
    unsorted = sparse.csr_array(([1.0, 2], [1, 0], [0, 2, 2]), shape=(2, 2))
    for error, message, call in [
        (ValueError, "4 x 5 .* 4 x 5", lambda: cubby.spgemm(a, a)),
        (ValueError, "4 x 5", lambda: cubby.galerkin_product(a, a.T)),
        (ValueError, r"X has shape \(4, 2\)", lambda: cubby.spmm(a, np.ones((4, 2)))),
        (ValueError, "X must have two axes", lambda: cubby.spmm(a, np.ones(5))),
        (
            ValueError,
            r"must have \(4, 2\)",
            lambda: cubby.spmm(a, np.ones((5, 2)), np.ones((4, 3))),
        ),
        (ValueError, r"rows\[0\] is 4294967296", lambda: cubby.submatrix(a, [1 << 32], [0])),
        (ValueError, "a mask of 1, but A has 5", lambda: cubby.submatrix(a, [0], [True])),
        (TypeError, "integers or a mask", lambda: cubby.submatrix(a, [0.5], [0])),
        (TypeError, "CSR or CSC", lambda: cubby.SpmvPlan(a.tocoo())),
        (ValueError, "must be CSR", lambda: cubby.GalerkinPlan(narrow, narrow.T)),
        (ValueError, "row 0", lambda: cubby.SpgemmPlan(unsorted, unsorted)),
        (ValueError, "has 99", lambda: cubby.SpgemmPlan(a, a.T).run(np.ones(99), a.data)),
        (TypeError, "for float32", lambda: cubby.SpmvPlan(narrow).run(narrow.data, np.ones(4))),
    ]:
        with pytest.raises(error, match=message):
            call()
