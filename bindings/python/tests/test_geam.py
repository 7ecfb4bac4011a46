import ctypes
import gc

import numpy as np
import pytest
from conftest import Library, need
from matrices import get, put, random
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import cubby

pytestmark = pytest.mark.filterwarnings("ignore:Sparse CSR tensor support")


@pytest.mark.parametrize(
    "dtype", ["float32", "float64", "complex64", "complex128", "int32", "int64"]
)
@pytest.mark.parametrize("indices", [("int32", "int32"), ("int64", "int64"), ("int32", "int64")])
def test_matches_scipy(xp, rng, dtype, indices):
    alpha = 3 if "int" in dtype else 0.1 + 0.7j if "complex" in dtype else 0.1
    for shape in (200, 301), (0, 0), (3, 0), (1, 1):
        a, b = (random(rng, shape, dtype, index) for index in indices)
        ours = cubby.geam(alpha, put(xp, a), 2, put(xp, b), device=xp.device)
        assert type(ours) is type(put(xp, a))
        got, expected = get(xp, ours), alpha * a + 2 * b
        assert got.dtype == dtype
        assert_array_equal(got.indptr, expected.indptr)
        assert_array_equal(got.indices, expected.indices)
        assert_allclose(got.data, expected.data, rtol=1e-6)


def test_a_sum_of_many_tiles_writes_the_offsets_of_its_empty_rows(xp, rng):
    kept = sparse.diags_array((np.arange(3000) // 500 % 3 == 1).astype(float))
    a, b = ((kept @ random(rng, (3000, 400))).tocsr().sorted_indices() for _ in range(2))
    nothing = sparse.csr_array(a.shape)
    for left, right in (a, b), (a, nothing), (nothing, nothing):
        got = get(xp, cubby.geam(1, put(xp, left), 1, put(xp, right), device=xp.device))
        for part in "indptr", "indices", "data":
            assert_array_equal(getattr(got, part), getattr(left + right, part))


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
@pytest.mark.parametrize("factor", [2, 2.0, 2 + 0j, np.float32(2)], ids=repr)
def test_a_real_factor_scales_each_part_by_itself(xp, dtype, factor):
    values = np.array([complex(np.inf, 1), complex(3, -np.inf)], dtype)
    a = put(xp, sparse.csr_array((values, [0, 1], [0, 2, 2]), shape=(2, 2)))
    b = put(xp, sparse.csr_array(np.array([[0, 0], [1j, 0]], dtype)))
    for arguments in (factor, a, 1, b), (1, b, factor, a):
        total = get(xp, cubby.geam(*arguments, device=xp.device))
        assert total.data.tolist() == [complex(np.inf, 2), complex(6, -np.inf), 1j]


def test_rows_that_are_not_canonical(xp):
    a = sparse.csr_array(([4.0, 3.0, 1.0, 0.0], [2, 2, 0, 1], [0, 3, 4]), shape=(2, 3))
    given = put(xp, a)
    got = get(
        xp, cubby.geam(1, given, 1, put(xp, sparse.eye_array(2, 3).tocsr()), device=xp.device)
    )
    assert (list(got.indptr), list(got.indices), list(got.data)) == (
        [0, 2, 3],
        [0, 2, 1],
        [2, 7, 1],
    )
    assert list(get(xp, given).indices) == [2, 2, 0, 1]


def test_the_result_owns_its_memory(xp, rng):
    a = random(rng, (50, 50))
    given = put(xp, a)
    total = cubby.geam(1, given, 1, given, device=xp.device)
    others = [cubby.geam(5, given, 5, given, device=xp.device) for _ in range(3)]
    del given, others
    gc.collect()
    assert_array_equal(get(xp, total).toarray(), 2 * a.toarray())


def test_a_factor_may_be_an_array_of_one_number(xp, rng):
    a = random(rng, (9, 9))
    total = cubby.geam(xp.put(3.0), put(xp, a), 1, put(xp, a), device=xp.device)
    assert_array_equal(get(xp, total).toarray(), 4 * a.toarray())


def test_a_csr_matrix_stays_one_and_can_be_changed(rng):
    a = sparse.csr_matrix(random(rng, (9, 9)))
    total = cubby.geam(1, a, -1, a)
    assert type(total) is sparse.csr_matrix
    assert total.nnz == a.nnz
    total.eliminate_zeros()
    assert total.nnz == 0


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_raw_addresses(rng, device):
    a = random(rng, (30, 40))
    parts = a.indptr, a.indices, a.data
    if device == "cuda":
        cupy = need("cupy", gpu=True)
        parts = [cupy.asarray(part) for part in parts]
    addresses = [part.data.ptr if device == "cuda" else part.ctypes.data for part in parts]
    raw = cubby.RawCSR(a.shape, a.nnz, *addresses, np.float64, device=device)
    total = cubby.geam(1, cubby.geam(2, raw, 3, raw), 1, raw)
    values = np.zeros(total.nnz)
    if device == "cuda":
        cupy.cuda.runtime.memcpy(values.ctypes.data, total.data, values.nbytes, 4)
        on_host = cubby.RawCSR(a.shape, a.nnz, a.indptr.ctypes.data, *addresses[1:], "float64")
        with pytest.raises(ValueError, match="pageable host memory"):
            cubby.geam(1, on_host, 1, raw)
    else:
        ctypes.memmove(values.ctypes.data, total.data, values.nbytes)
    assert_array_equal(values, 6 * a.data)


def test_errors_name_their_cause(rng):
    a = random(rng, (20, 20))
    backwards, outside = a.copy(), a.copy()
    outside.indices[-1] = 20
    backwards.indptr[3] = a.nnz + 5
    for error, text, alpha, left, right in [
        (ValueError, r"\(20, 20\) and \(20, 21\)", 1, a, random(rng, (20, 21))),
        (TypeError, "not int8", 1, a.astype("int8"), a.astype("int8")),
        (TypeError, "not ndarray", 1, a, a.toarray()),
        (ValueError, "alpha has 0.5, which int64", 0.5, a.astype(int), a.astype(int)),
        (ValueError, "alpha has 1j", 1j, a, a),
        (ValueError, r"alpha has 1e\+300", 1e300, a.astype("float32"), a.astype("float32")),
        (ValueError, "row 2 of B has offsets", 1, a, backwards),
        (ValueError, "has column 20", 1, a, outside),
        (ValueError, "has column 20", 1, a, outside.T),
    ]:
        with pytest.raises(error, match=text):
            cubby.geam(alpha, left, 1, right)


@pytest.mark.parametrize("form", ["csc", "coo", "dia", "lil", "dok", "bsr"])
@pytest.mark.parametrize("kind", [sparse.csr_array, sparse.csr_matrix])
def test_any_of_scipys_formats(rng, form, kind):
    a, b = kind(random(rng, (12, 17))), kind(random(rng, (12, 17)))
    for left, right in (a.asformat(form), b), (a, b.asformat(form)):
        total = cubby.geam(2, left, -1, right)
        assert type(total) is kind
        assert_array_equal(total.toarray(), (2 * a - b).toarray())


def test_cupy_arrays_that_are_strided_or_do_not_match(rng):
    xp = Library("cupy", "cuda", need("cupy", gpu=True))
    a, b = random(rng, (40, 30)), random(rng, (40, 30))
    odd = put(xp, b)
    odd.data = odd.data.repeat(2)[::2]
    assert_array_equal(get(xp, cubby.geam(1, put(xp, a), 1, odd)).toarray(), (a + b).toarray())
    for name in "data", "indices", "indptr":
        odd = put(xp, b)
        setattr(odd, name, getattr(odd, name)[:-1])
        with pytest.raises(ValueError, match="the arrays of B do not match"):
            cubby.geam(1, put(xp, a), 1, odd)


def test_tensors_on_the_gpu_and_on_the_cpu(rng):
    on_gpu, on_cpu = (Library("torch", each, need("torch", gpu=True)) for each in ("cuda", "cpu"))
    a, b = random(rng, (40, 30)), random(rng, (40, 30))
    total = cubby.geam(1, put(on_gpu, a), 1, put(on_cpu, b))
    assert_array_equal(get(on_gpu, total).toarray(), (a + b).toarray())


def test_a_transposed_operand(xp, rng):
    a, b = random(rng, (12, 17)), random(rng, (17, 12))
    flipped = put(xp, b).t() if xp.name == "torch" else put(xp, b).T
    total = cubby.geam(1, put(xp, a), 3, flipped, device=xp.device)
    assert_array_equal(get(xp, total).toarray(), (a + 3 * b.T).toarray())


@pytest.mark.parametrize(
    "dtypes",
    [("float32", "float64"), ("complex64", "float64"), ("int32", "float32"), ("int32", "int64")],
)
def test_types_are_promoted_as_numpy_promotes_them(xp, rng, dtypes):
    a, b = (random(rng, (9, 9), dtype) for dtype in dtypes)
    total = cubby.geam(1, put(xp, a), 1, put(xp, b), device=xp.device)
    assert_array_equal(get(xp, total).toarray(), (a + b).toarray(), strict=True)


def test_a_numpy_scalar_counts_as_a_python_one(rng):
    a = random(rng, (9, 9), "float32")
    total = cubby.geam(np.float64(0.1), a, np.int64(0), a)
    assert_array_equal(total.data, np.float32(0.1) * a.data, strict=True)


def test_tensors_that_are_conjugated_or_need_gradients():
    torch = need("torch")
    dense = torch.tensor([[1 + 2j, 0], [0, 3j]])
    a = dense.to_sparse_csr()
    assert torch.equal(
        cubby.geam(1, a.conj(), 1, dense.to_sparse()).to_dense(), dense.conj() + dense
    )
    a.requires_grad_()
    with pytest.raises(TypeError, match="A requires a gradient"):
        cubby.geam(1, a, 1, a)
    with torch.no_grad():
        assert torch.equal(cubby.geam(1, a, 1, a).to_dense(), 2 * dense)
