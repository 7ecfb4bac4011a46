"""cubby shares a GPU's memory with PyTorch and CuPy."""

import gc
from concurrent.futures import ThreadPoolExecutor

import pytest
from conftest import need

import cubby


class Torch:
    def __init__(self):
        self.torch = need("torch", gpu=True)

    def arange(self, size):
        return self.torch.arange(size, device="cuda")

    def empty(self, size):
        return self.torch.empty(size, dtype=self.torch.uint8, device="cuda")

    def new_stream(self):
        return self.torch.cuda.stream(self.torch.cuda.Stream())

    def used_bytes(self):
        return self.torch.cuda.memory_allocated()

    def reserved_bytes(self):
        return self.torch.cuda.memory_reserved()

    def free_bytes(self):
        return self.torch.cuda.mem_get_info()[0]


class CuPy:
    def __init__(self):
        self.cupy = need("cupy", gpu=True)

    def arange(self, size):
        return self.cupy.arange(size, dtype="int64")

    def empty(self, size):
        return self.cupy.empty(size, "uint8")

    def new_stream(self):
        return self.cupy.cuda.Stream(non_blocking=True)

    def used_bytes(self):
        return self.cupy.get_default_memory_pool().used_bytes()

    def reserved_bytes(self):
        return self.cupy.get_default_memory_pool().total_bytes()

    def free_bytes(self):
        return self.cupy.cuda.runtime.memGetInfo()[0]


@pytest.fixture(params=[Torch, CuPy])
def library(request):
    made = request.param()
    gc.collect()
    cubby.release_memory()
    yield made
    gc.collect()
    cubby.release_memory()


def test_a_map_grows_into_the_librarys_memory_and_gives_it_back(library):
    keys = library.arange(1 << 22)
    before = library.used_bytes()
    table = cubby.HashMap()
    table.insert(keys, keys)
    assert library.used_bytes() >= before + 2 * keys.nbytes
    assert bool((table[keys] == keys).all())
    del table
    assert library.used_bytes() == before

    reserved = library.reserved_bytes()
    cubby.release_memory()
    assert library.reserved_bytes() < reserved


def test_scratch_counts_as_pytorchs_until_the_call_ends():
    torch = need("torch", gpu=True)
    keys = torch.arange(1 << 22, device="cuda") * 1_000_003
    gc.collect()
    before = torch.cuda.memory_allocated()
    torch.cuda.reset_peak_memory_stats()
    assert bool(cubby.isin(keys, keys).all())
    assert torch.cuda.max_memory_allocated() >= before + keys.nbytes
    assert torch.cuda.memory_allocated() == before


def test_threads_on_their_own_streams_grow_one_map(library):
    table, size = cubby.HashMap(), 1 << 21

    def add(part):
        with library.new_stream():
            keys = library.arange(size) + part * size
            table.insert(keys, 3 * keys)
            return bool((table[keys] == 3 * keys).all())

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(add, range(8)))
    assert len(table) == 8 * size


@pytest.mark.whole_gpu
def test_neither_sides_idle_memory_starves_the_other(library):
    keys = library.arange(1 << 27) * 1_000_003
    cubby.release_memory()
    nearly_all = library.free_bytes() - (1 << 30)
    assert len(cubby.factorize(keys)[1]) == len(keys)  # Its scratch is more than the rest.
    library.empty(nearly_all)

    # This is cut from the cached block, which the library then cannot give back to the driver.
    part = library.empty(64 << 20)
    assert library.free_bytes() < 2 << 30
    assert len(cubby.factorize(keys)[1]) == len(keys)
    with ThreadPoolExecutor(1) as pool:  # A thread that has given cubby no array.
        assert pool.submit(lambda: cubby.HashMap(expected_entries=1 << 28).insert(1, 2)).result()
    del part
