"""What a caller may do with a result: change it, use it on any stream, drop it, or exit."""

import subprocess
import sys
from contextlib import contextmanager

import numpy as np
import pytest
from conftest import need
from numpy.testing import assert_array_equal
from scipy import sparse

import cubby

pytestmark = pytest.mark.filterwarnings("ignore:Sparse CSR tensor support")


def test_every_numpy_result_is_writable():
    keys = np.array([3, 5])
    table = cubby.HashMap()
    table.insert(keys, keys)
    store = cubby.EmbeddingStore(2, 1 << 20)
    store.insert(keys, np.ones((2, 2)))
    total = cubby.geam(1, sparse.eye_array(2).tocsr(), 1, sparse.eye_array(2).tocsr())
    for result in [
        cubby.remap(keys, {3: 1, 5: 2}),
        *cubby.renumber(keys),
        cubby.renumber(keys, np.zeros(2, "int8"))[1],
        table.lookup(keys, 0),
        table.contains(keys),
        *table.items(),
        store.lookup(keys),
        *store.lookup_with_tiers(keys)[:2],
        store.lookup_pooled(keys),
        *store.items(),
        total.data,
        total.indices,
        total.indptr,
    ]:
        result[...] = 0
        assert not result.any()


@pytest.mark.parametrize("dtype", ["bool", "int64", "uint64", "float16", "complex64"])
@pytest.mark.parametrize("shape", [(), (0,), (2, 0), (2, 3)])
def test_a_numpy_result_has_numpys_own_type(dtype, shape):
    result = cubby.remap(np.ones(shape, "uint8"), ([1], np.ones(1, dtype)))
    assert_array_equal(result, np.ones(shape, dtype), strict=True)
    assert result.dtype.type is np.dtype(dtype).type
    assert result.flags.writeable


@pytest.mark.parametrize("call", ["store.lookup(keys)", "cubby.renumber(keys, device='cpu')"])
def test_python_exits_cleanly_while_daemon_threads_are_in_calls(call):
    script = f"""
import threading, time, numpy as np, cubby
keys = np.arange(1000)
store = cubby.EmbeddingStore(4, 1 << 20, threads=2, device="cpu")
store.insert(keys, np.ones((1000, 4), "float32"))
def work():
    while True:
        {call}
for _ in range(3):
    threading.Thread(target=work, daemon=True).start()
time.sleep(0.2)
"""
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=60)
    assert (ended.returncode, ended.stderr) == (0, b"")


class Gpu:
    """What differs between CuPy and PyTorch."""

    def __init__(self, name):
        self.module = need(name, gpu=True)
        self.is_torch = name == "torch"

    def put(self, array):
        return self.module.from_numpy(array).cuda() if self.is_torch else self.module.asarray(array)

    def stream(self):
        return self.module.cuda.Stream(**({} if self.is_torch else {"non_blocking": True}))

    def using(self, stream):
        return self.module.cuda.stream(stream) if self.is_torch else stream

    def is_done(self, stream):
        return stream.query() if self.is_torch else stream.done

    def address(self, array):
        return array.data_ptr() if self.is_torch else array.data.ptr

    def free_bytes(self):
        cuda = self.module.cuda
        return (cuda.mem_get_info() if self.is_torch else cuda.runtime.memGetInfo())[0]

    def spin(self, cycles):
        """Keeps the current stream busy."""
        if self.is_torch:
            self.module.cuda._sleep(cycles)
        else:
            source = """extern "C" __global__ void spin(long long cycles) {
                for (const long long start = clock64(); clock64() - start < cycles;) {} }"""
            self.module.RawKernel(source, "spin")((1,), (1,), (np.int64(cycles),))

    @contextmanager
    def capturing(self):
        if self.is_torch:
            with self.module.cuda.graph(self.module.cuda.CUDAGraph()):
                yield
        else:
            with self.stream() as stream:
                stream.begin_capture()
                yield
                stream.end_capture()


@pytest.fixture(params=["cupy", "torch"])
def gpu(request):
    library = Gpu(request.param)
    cubby.release_memory()
    return library


def maker(gpu, call, size, value):
    """A function that returns a new result of `size` float32 elements, each `value`."""
    values = np.full(size, value, "float32")
    if call == "geam":
        offsets = np.arange(size + 1, dtype="int32")
        parts = [gpu.put(part) for part in (values, np.zeros(size, "int32"), offsets)]
        if gpu.is_torch:
            a = gpu.module.sparse_csr_tensor(*parts[::-1], (size, 1), check_invariants=False)
            return lambda: cubby.geam(2, a, -1, a).values()
        a = need("cupyx.scipy.sparse").csr_matrix(tuple(parts), shape=(size, 1))
        return lambda: cubby.geam(2, a, -1, a).data
    keys = gpu.put(np.arange(size, dtype="int32"))
    if call == "remap":
        return lambda: cubby.remap(keys, ([0], values[:1]), value)
    if call == "store":
        store = cubby.EmbeddingStore(64, 1 << 20, key_dtype="int32", default_row=values[:64])
        return lambda: store.lookup(keys[: size // 64])
    table = cubby.HashMap("int32", "float32")
    table.insert(keys, gpu.put(values))
    return (lambda: table.items(keys)[1]) if call == "items" else lambda: table.lookup(keys, 0)


@pytest.mark.parametrize("call", ["remap", "lookup", "items", "store", "geam"])
@pytest.mark.parametrize("size", [1 << 10, 1 << 24])
def test_a_dropped_result_is_not_reused_while_another_stream_reads_it(gpu, call, size):
    sevens, nines = maker(gpu, call, size, 7), maker(gpu, call, size, 9)
    reader = gpu.stream()
    # The first round loads kernels and fills pools, either of which may wait for every stream.
    for cycles in 200_000_000, 2_000_000_000:
        result = sevens()
        with gpu.using(reader):
            gpu.spin(cycles)
            read = result + 0
        if gpu.is_torch:
            result.record_stream(reader)
        del result
        for _ in range(3):
            nines()
        overlapped = not gpu.is_done(reader)
        reader.synchronize()
        assert bool((read == 7).all())
        del read
    assert overlapped, "the calls waited for the other stream"


def test_dropped_results_are_reused_and_released(gpu):
    result_bytes = 1 << 28
    make = maker(gpu, "remap", result_bytes // 4, 7)
    assert len({gpu.address(make()) for _ in range(100)}) <= 20
    before = gpu.free_bytes()
    cubby.release_memory()
    released = gpu.free_bytes()
    assert released >= before + result_bytes
    make()
    cubby.release_memory()
    assert gpu.free_bytes() > released - result_bytes // 2


def test_a_result_may_be_dropped_during_a_capture(gpu):
    make = maker(gpu, "remap", 1 << 25, 7)
    result, counter = make(), gpu.put(np.zeros(1, "float32"))
    counter += 1
    with gpu.capturing():
        del result
        counter += 1
    assert float(counter[0]) == 1
    assert bool((make() == 7).all())
