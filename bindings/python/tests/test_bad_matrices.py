"""Matrices that are malformed, are not canonical, or have false flags."""

import numpy as np
import pytest
from conftest import need
from matrices import get, put
from numpy.testing import assert_array_equal
from scipy import sparse

import cubby

pytestmark = pytest.mark.filterwarnings("ignore:Sparse CS[RC] tensor support")

GOOD = sparse.csr_array(np.array([[1.0, 2, 0], [0, 3, 4], [5, 0, 6]]))

# Offsets and indices in place of those of GOOD.
MALFORMED = {
    "index -1": ([0, 2, 4, 6], [0, 1, -1, 2, 0, 2]),
    "index n": ([0, 2, 4, 6], [0, 1, 1, 3, 0, 2]),
    "index 2e9": ([0, 2, 4, 6], [0, 1, 1, 2, 0, 2 * 10**9]),
    "index n in an unsorted matrix": ([0, 2, 4, 6], [1, 0, 1, 2, 3, 2]),
    "descending offsets": ([0, 4, 2, 6], [0, 1, 1, 2, 0, 2]),
    "offset 2e9": ([0, 2, 2 * 10**9, 6], [0, 1, 1, 2, 0, 2]),
    "one-based": ([1, 3, 5, 7], [1, 2, 2, 3, 1, 3]),
    "an index that is good in 32 bits": ([0, 2, 4, 6], [0, 1, 1, 2, 0, 2**32 + 2]),
    "an offset that is good in 32 bits": ([0, 2, 2**32 + 4, 6], [0, 1, 1, 2, 0, 2]),
}


def narrowest(*lists):
    dtype = "int32" if max(map(max, lists)) < 2**31 else "int64"
    return [np.array(each, dtype) for each in lists]


def compressed(xp, form, offsets, indices, values=GOOD.data):
    """A 3 x 3 matrix of these arrays, which its library has not checked."""
    offsets, indices, values = map(xp.put, (*narrowest(offsets, indices), values))
    if xp.name == "torch":
        make = getattr(xp.module, f"sparse_{form}_tensor")
        return make(offsets, indices, values, (3, 3), check_invariants=False)
    matrix = put(xp, GOOD) if form == "csr" else put(xp, GOOD).T
    matrix.indptr, matrix.indices, matrix.data = offsets, indices, values
    matrix.has_canonical_format = True
    return matrix


def coordinates(xp, rows, columns, values, marked_canonical):
    """The same in the COO format."""
    if xp.name == "torch":
        return xp.module.sparse_coo_tensor(
            xp.put([rows, columns]),
            xp.put(values),
            (3, 3),
            check_invariants=False,
            is_coalesced=marked_canonical,
        )
    rows, columns = map(xp.put, narrowest(rows, columns))
    if xp.name == "cupy":
        matrix = need("cupyx.scipy.sparse").coo_matrix((3, 3))
        matrix.row, matrix.col = rows, columns
    else:
        matrix = sparse.coo_array((3, 3))
        matrix.coords = rows, columns
    matrix.data, matrix.has_canonical_format = xp.put(values), marked_canonical
    return matrix


def calls_on(matrix, good, x, device):
    return [
        lambda: cubby.spmv(matrix, x, device=device),
        lambda: cubby.transpose(matrix, device=device),
        lambda: cubby.geam(1, matrix, 1, good, device=device),
        lambda: cubby.geam(1, good, 1, matrix, device=device),
        lambda: cubby.linear_combination([1, 1, 1], [good, matrix, good], device=device),
    ]


def assert_refused(calls, cause):
    for call in calls:
        with pytest.raises(ValueError, match=cause):
            call()


@pytest.mark.parametrize("form", ["csr", "csc"])
@pytest.mark.parametrize("fault", MALFORMED)
def test_a_malformed_matrix_is_refused_and_the_next_call_works(xp, form, fault):
    bad, good, x = compressed(xp, form, *MALFORMED[fault]), put(xp, GOOD), xp.put(np.ones(3))
    calls = calls_on(bad, good, x, xp.device)
    if form == "csr":
        calls.append(lambda: cubby.LinearCombinationPlan([good, bad], device=xp.device))
    assert_refused(calls, "column|offset|index pointer")
    assert xp.get(cubby.spmv(good, x, device=xp.device)).tolist() == [3, 7, 11]


@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize("fault", MALFORMED)
def test_a_malformed_raw_matrix_is_refused(device, fault):
    library = need("cupy", gpu=True) if device == "cuda" else np
    kept = []

    def raw(offsets, indices):
        parts = [library.asarray(each) for each in (offsets, indices, GOOD.data)]
        kept.append(parts)
        addresses = [each.data.ptr if device == "cuda" else each.ctypes.data for each in parts]
        return cubby.RawCSR((3, 3), 6, *addresses, "float64", offsets.dtype, device)

    offsets, indices = narrowest(*MALFORMED[fault])
    good = raw(GOOD.indptr.astype(offsets.dtype), GOOD.indices.astype(offsets.dtype))
    assert_refused(calls_on(raw(offsets, indices), good, library.ones(3), None), "column|offset")


@pytest.mark.parametrize("marked_canonical", [False, True])
@pytest.mark.parametrize("stray", [(-1, 0), (3, 0), (0, -1), (0, 3), (2 * 10**9, 0), (0, 2**32)])
def test_a_coordinate_outside_the_shape_is_refused(xp, stray, marked_canonical):
    bad = coordinates(xp, [1, stray[0]], [0, stray[1]], [1.0, 2.0], marked_canonical)
    calls = calls_on(bad, put(xp, GOOD), xp.put(np.ones(3)), xp.device)
    assert_refused(calls, "row|column|axis")


def test_malformed_blocks_are_refused():
    bad = GOOD.tobsr((1, 1))
    bad.indptr[1] = 2 * 10**9
    assert_refused(calls_on(bad, GOOD, np.ones(3), "cpu"), "index pointer")


def assert_canonical(xp, result, expected):
    got, expected = get(xp, result), sparse.csr_array(expected)
    for part in "indptr", "indices", "data":
        assert_array_equal(getattr(got, part), getattr(expected, part))
    assert xp.name == "torch" or (result.has_canonical_format and result.has_sorted_indices)


@pytest.mark.parametrize("form", ["csr", "csc", "coo"])
@pytest.mark.parametrize("last_row", [[1, 1], [2, 0]], ids=["duplicates", "unsorted"])
def test_results_are_canonical_whatever_the_flags_of_the_input_say(xp, form, last_row):
    rows, columns, values = [0, 2, 2], [2, *last_row], np.array([4.0, 1, 2])
    dense = sparse.coo_array((values, (rows, columns)), shape=(3, 3)).toarray()
    if form == "coo":
        given = coordinates(xp, rows[::-1], columns[::-1], values[::-1], marked_canonical=True)
    else:
        given = compressed(xp, form, [0, 1, 1, 3], columns, values)
        dense = dense if form == "csr" else dense.T
    product, flipped, *sums = (
        call() for call in calls_on(given, put(xp, GOOD), xp.put([1.0, 10, 100]), xp.device)
    )
    assert_array_equal(xp.get(product), dense @ [1, 10, 100])
    assert_canonical(xp, flipped, dense.T)
    for total, times in zip(sums, [1, 1, 2], strict=True):
        assert_canonical(xp, total, dense + times * GOOD.toarray())


def test_a_plan_refuses_duplicates(xp):
    given = compressed(xp, "csr", [0, 2, 2, 2], [1, 1], [1.0, 2.0])
    for terms in [given], [put(xp, GOOD), given]:
        with pytest.raises(ValueError, match="column 1 twice"):
            cubby.LinearCombinationPlan(terms, device=xp.device)


def test_a_lone_term_has_its_duplicates_summed(xp):
    given = compressed(xp, "csr", [0, 2, 2, 2], [1, 1], [1.0, 2.0])
    total = cubby.linear_combination([1], [given], device=xp.device)
    assert_canonical(xp, total, np.array([[0, 3.0, 0], [0, 0, 0], [0, 0, 0]]))
