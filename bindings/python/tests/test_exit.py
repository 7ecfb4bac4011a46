"""Python exits cleanly, wherever in a call its daemon threads are."""

import subprocess
import sys

import pytest
from conftest import need
from models import LOGISTIC

SCRIPT = """
import sys, threading, time, numpy as np, cubby

def spin(*_, **__):
    started.set()
    while True:
        pass

def work():
    while True:
        {call}
        started.set()

class SlowExit:
    def __del__(self, sleep=time.sleep):
        sleep(0.2)  # Meanwhile, the threads ask for the GIL.

started, keys = threading.Event(), np.arange(1000)
{setup}
sys.modules["slow_exit"] = SlowExit()
for _ in range(3):
    threading.Thread(target=work, daemon=True).start()
assert started.wait(100)
"""


def check_exit(call, setup=""):
    script = SCRIPT.format(call=call, setup=setup)
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=200)
    assert (ended.returncode, ended.stderr) == (0, b"")


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    need(gpu=request.param == "cuda")
    return request.param


def test_in_a_stores_lookups(device):
    setup = f"""
store = cubby.EmbeddingStore(4, 1 << 20, threads=2, device="{device}")
store.insert(keys, np.ones((1000, 4), "float32"))"""
    check_exit("store.lookup(keys)", setup)


def test_in_a_function(device):
    check_exit(f"cubby.renumber(keys, device='{device}')")


def test_in_the_conversion_of_an_argument():
    check_exit("cubby.renumber(Labels())", "class Labels: __array__ = spin")


def test_in_a_callback(device, own_cache):
    need("platformdirs")
    solve = f"cubby.solve({LOGISTIC!r}, None, [1], device='{device}'"
    check_exit(f"{solve}, progress=spin)", setup=f"{solve})")


def test_in_an_allocator():
    need("cupy", gpu=True)
    setup = """
import cupy
keys = cupy.arange(1 << 22)
def allocate(size, pool=cupy.get_default_memory_pool()):
    return spin() if size >= 16 << 20 else pool.malloc(size)
cupy.cuda.set_allocator(allocate)"""
    check_exit("cubby.HashMap().insert(keys, keys)", setup)
