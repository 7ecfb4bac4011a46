"""A map's view in code of the user's own."""

import ctypes
import subprocess

import numpy as np
import pytest
from conftest import need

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


def run_on_gpu(types, views, keys, tmp_path):
    cupy = need("cupy", gpu=True)
    source = BODY.format(kind="__global__", first="threadIdx.x", step="blockDim.x", **types)
    kernel = cupy.RawKernel(source, "add_prices", ("-std=c++17", f"-I{cubby.get_include()}"))
    kernel((1,), (64,), (*views, cupy.asarray(keys), np.int32(len(keys))))
    cupy.cuda.get_current_stream().synchronize()


def run_on_cpu(types, views, keys, tmp_path):
    folders = [f"-I{each}" for each in (cubby.get_include(), *cubby._core.toolkit_includes())]
    command = ["c++", "-std=c++17", "-shared", "-fPIC", *folders, "-xc++", "-", "-o", "user.so"]
    source = BODY.format(kind="", first=0, step=1, **types)
    subprocess.run(command, input=source, text=True, cwd=tmp_path, check=True)

    class Words(ctypes.Structure):
        _fields_ = [("words", ctypes.c_uint64 * (views[0].nbytes // 8))]

    add_prices = ctypes.CDLL(tmp_path / "user.so").add_prices
    add_prices(*map(Words.from_buffer, views), ctypes.c_void_p(keys.ctypes.data), len(keys))


@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize("dtype", ["int32", "float64"])
def test_a_kernel_reads_one_map_and_writes_another(device, dtype, tmp_path):
    need(gpu=device == "cuda")
    prices, totals = (cubby.HashMap(dtype, "float32", 1000, device=device) for _ in range(2))
    prices.insert([-1, 0, 5], [0.5, 2, 4])
    keys = np.array([-1, 5, -1, 9, -0.0], dtype)
    types = {"prices": prices.view_type(), "totals": totals.view_type(writable=True)}
    run = run_on_gpu if device == "cuda" else run_on_cpu
    run(types, [prices.view(), totals.view(writable=True)], keys, tmp_path)
    assert totals.to_dict() == {-1: 1, 0: 2, 5: 4}
    assert (len(totals), totals.take_rejected()) == (3, 0)
