"""What a caller may do with a result: change it, use it on any stream, or drop it."""

import numpy as np
import pytest
from conftest import need
from numpy.testing import assert_array_equal
from scipy import sparse

import cubby

pytestmark = pytest.mark.filterwarnings("ignore:Sparse CSR tensor support")


def results_for(keys, narrow):
    """One result of each call that takes keys or labels. `narrow` is like keys, but int8."""
    table = cubby.HashMap()
    table.insert(keys, keys)
    store = cubby.EmbeddingStore(2, 1 << 20)
    store.insert(keys, np.ones((2, 2)))
    return [
        cubby.remap(keys, {3: 1, 5: 2}),
        *cubby.renumber(keys),
        cubby.renumber(keys, narrow)[1],
        table.lookup(keys, 0),
        table.contains(keys),
        *table.arrays(keys),
        store.lookup(keys),
        *store.lookup_with_tiers(keys)[:2],
        store.lookup_pooled(keys),
        *store.arrays(keys),
    ]


def test_every_numpy_result_is_writable():
    total = cubby.geam(1, sparse.eye_array(2).tocsr(), 1, sparse.eye_array(2).tocsr())
    results = results_for(np.array([3, 5]), np.zeros(2, "int8"))
    for result in *results, total.data, total.indices, total.indptr:
        result[...] = 0
        assert not result.any()


@pytest.mark.parametrize("dtype", ["bool", "int64", "uint64", "float16", "complex64"])
@pytest.mark.parametrize("shape", [(), (0,), (2, 0), (2, 3)])
def test_a_numpy_result_has_numpys_own_type(dtype, shape):
    result = cubby.remap(np.ones(shape, "uint8"), ([1], np.ones(1, dtype)))
    assert_array_equal(result, np.ones(shape, dtype), strict=True)
    assert result.dtype.type is np.dtype(dtype).type
    assert result.flags.writeable


def maker(torch, call, size, value):
    """A function that returns a new tensor of `size` float32 elements, each `value`."""
    values = torch.full((size,), float(value), device="cuda")
    keys = torch.arange(size, device="cuda")
    if call == "geam":
        offsets = torch.arange(size + 1, device="cuda")
        a = torch.sparse_csr_tensor(offsets, 0 * keys, values, (size, 1), check_invariants=False)
        return lambda: cubby.geam(2, a, -1, a).values()
    if call == "remap":
        return lambda: cubby.remap(keys, ([0], np.float32([value])), value)
    if call == "store":
        store = cubby.EmbeddingStore(64, 1 << 20, default_row=values[:64])
        return lambda: store.lookup(keys[: size // 64])
    table = cubby.HashMap("int64", "float32")
    table.insert(keys, values)
    return (lambda: table.arrays(keys)[1]) if call == "arrays" else lambda: table.lookup(keys, 0)


@pytest.mark.parametrize("call", ["remap", "lookup", "arrays", "store", "geam"])
@pytest.mark.parametrize("size", [1 << 10, 1 << 22])
def test_record_stream_protects_a_dropped_result(call, size):
    torch = need("torch", gpu=True)
    sevens, nines = maker(torch, call, size, 7), maker(torch, call, size, 9)
    reader = torch.cuda.Stream()
    # The first round loads kernels and fills pools, either of which may wait for every stream, and
    # on a busy GPU the calls may outlast a short sleep.
    for cycles in 200_000_000, 1_000_000_000, 5_000_000_000, 25_000_000_000:
        result = sevens()
        with torch.cuda.stream(reader):
            torch.cuda._sleep(cycles)
            read = result + 0
        result.record_stream(reader)
        del result
        for _ in range(3):
            nines()
        overlapped = not reader.query()
        reader.synchronize()
        assert bool((read == 7).all())
        del read
        if overlapped and cycles > 200_000_000:
            break
    assert overlapped, "the calls waited for the other stream"


def test_pytorch_allocates_every_result_on_a_gpu():
    torch = need("torch", gpu=True)
    keys = torch.tensor([3, 5], device="cuda")
    identity = torch.eye(2, device="cuda").to_sparse_csr()
    total = cubby.geam(1, identity, 1, identity)
    results = results_for(keys, keys.to(torch.int8))
    results += total.values(), total.col_indices(), total.crow_indices()
    segments = [(each["address"], each["total_size"]) for each in torch.cuda.memory_snapshot()]
    for result in results:
        assert any(0 <= result.data_ptr() - start < size for start, size in segments)


@pytest.mark.parametrize("call", ["arrays", "join"])
def test_a_large_result_is_a_tensor_of_its_own_with_no_copy(call):
    torch = need("torch", gpu=True)
    keys = torch.arange(1 << 22, device="cuda")
    table = cubby.HashMap()
    table.insert(keys, keys)
    twice = keys.repeat(2)
    run = (lambda: table.arrays(keys)) if call == "arrays" else lambda: cubby.join(twice, keys)
    first, second = run()
    for each in run():
        each.fill_(-1)
    assert first.untyped_storage().data_ptr() != second.untyped_storage().data_ptr()
    assert torch.equal(first.sort()[0].long(), torch.arange(len(first), device="cuda"))
    assert torch.equal(first % len(keys), second)
    if call == "arrays":
        before = torch.cuda.memory_allocated()
        torch.cuda.reset_peak_memory_stats()
        run()
        assert torch.cuda.max_memory_allocated() - before < 2.5 * keys.nbytes


def test_a_tensor_that_does_not_fit_is_a_memory_error():
    torch = need("torch", gpu=True)
    store = cubby.EmbeddingStore(65536, 1 << 24)
    with pytest.raises(MemoryError):
        store.lookup(torch.zeros(1 << 22, dtype=torch.int64, device="cuda"))
