"""A map's view in code of the user's own."""

import ctypes
import gc
import subprocess

import numpy as np
import pytest
from conftest import include_folders, need

import cubby

# Adds each key's price to its total, if it has a price.
BODY = """
#include <cubby/hash/view.cuh>
extern "C" {kind} void add_prices({prices} prices, {totals} totals,
                                  const {prices}::key_type* keys, int n) {{
  for (int i = {first}; i < n; i += {step}) {{
    const auto price = prices.find(keys[i]);
    if (price) totals.insert_or_apply(keys[i], *price, cubby::sum{{}});
  }}
}}
"""


def compile_for_gpu(types, folder):
    cupy = need("cupy", gpu=True)
    source = BODY.format(kind="__global__", first="threadIdx.x", step="blockDim.x", **types)
    kernel = cupy.RawKernel(source, "add_prices", ("-std=c++17", f"-I{cubby.get_include()}"))
    return lambda views, keys: kernel(
        (1,), (64,), (*views, cupy.asarray(keys), np.int32(len(keys)))
    )


def compile_for_cpu(types, folder):
    # NVIDIA's wheel of the runtime, which PyTorch installs, lacks the headers that come with nvcc.
    folders = [f"-I{each}" for each in include_folders("cccl", "nvcc", "cudart")]
    command = ["c++", "-std=c++17", "-shared", "-fPIC", *folders, "-xc++", "-", "-o", "user.so"]
    source = BODY.format(kind="", first=0, step=1, **types)
    subprocess.run(command, input=source, text=True, cwd=folder, check=True)
    add_prices = ctypes.CDLL(folder / "user.so").add_prices

    def run(views, keys):
        class Words(ctypes.Structure):
            _fields_ = [("words", ctypes.c_uint64 * (views[0].nbytes // 8))]

        add_prices(*map(Words.from_buffer, views), ctypes.c_void_p(keys.ctypes.data), len(keys))

    return run


class Kernel:
    def __init__(self, device, dtype, folder):
        self.device, self.dtype = device, dtype
        model = self.new_map()
        types = {"prices": model.view_type(), "totals": model.view_type(writable=True)}
        self._run = (compile_for_gpu if device == "cuda" else compile_for_cpu)(types, folder)

    def new_map(self, room=1000):
        return cubby.HashMap(self.dtype, "float32", room, device=self.device)

    def __call__(self, prices, totals, keys):
        self._run([prices, totals], np.array(keys, self.dtype))


@pytest.fixture(scope="module", params=["cpu-int32", "cpu-float64", "cuda-int32", "cuda-float64"])
def add_prices(request, tmp_path_factory):
    device, dtype = request.param.split("-")
    need(gpu=device == "cuda")
    return Kernel(device, dtype, tmp_path_factory.mktemp("kernel"))


def test_a_kernel_reads_one_map_and_writes_another(add_prices):
    prices, totals = add_prices.new_map(), add_prices.new_map()
    prices.insert([-1, 0, 5], [0.5, 2, 4])
    add_prices(prices.view(), totals.view(writable=True), [-1, 5, -1, 9, -0.0])
    assert totals.to_dict() == {-1: 1, 0: 2, 5: 4}
    assert (len(totals), totals.take_rejected()) == (3, 0)


def test_a_view_keeps_its_map_alive(add_prices):
    def view_of_price(price):
        prices = add_prices.new_map()
        prices[7] = price
        return prices.view()

    views = [view_of_price(price) for price in (1, 2, 4, 8)]
    gc.collect()
    totals = add_prices.new_map()
    for view in views:
        add_prices(view, totals.view(writable=True), [7])
    assert totals.to_dict() == {7: 15}


def test_a_view_follows_its_map_as_it_grows(add_prices):
    prices, totals = add_prices.new_map(0), add_prices.new_map(0)
    views, keys = (prices.view(), totals.view(writable=True)), np.arange(5000)
    prices.insert(keys, keys)
    totals.reserve(5000)
    add_prices(*views, keys)
    totals.insert(keys + 5000, keys + 5000)
    add_prices(*views, keys)
    assert totals.to_dict() == {key: key * (2 if key < 5000 else 1) for key in range(10_000)}


@pytest.mark.parametrize(
    "call",
    [len, cubby.HashMap.to_dict, cubby.HashMap.copy, lambda m: 1 in m, lambda m: m.insert(1, 1)],
)
def test_keys_that_found_no_room_are_an_error_once_unless_they_were_counted(add_prices, call):
    prices, keys = add_prices.new_map(), np.arange(5000)
    prices.insert(keys, 1)
    counted, uncounted = add_prices.new_map(10), add_prices.new_map(10)
    for totals in counted, uncounted:
        add_prices(prices.view(), totals.view(writable=True), keys)

    assert counted.take_rejected() + len(counted) == 5000
    with pytest.raises(OverflowError) as caught:
        call(uncounted)
    assert str(5000 - len(uncounted)) in str(caught.value)
    call(uncounted)
