import json
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
from conftest import need
from numpy.testing import assert_array_equal
from skimage.util import map_array

import cubby

INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]


def same(ours, theirs):
    assert_array_equal(ours, theirs, strict=True)


def volume(rng, dtype, shape=(7, 30, 41)):
    bounds = np.iinfo(dtype)
    keys = np.unique(rng.integers(bounds.min, bounds.max, 100, dtype, endpoint=True))
    keys = np.union1d(keys, np.array([bounds.min, 0, bounds.max], dtype))
    return rng.choice(keys, shape), keys


@pytest.mark.parametrize("dtype", INTEGERS)
@pytest.mark.parametrize("value_dtype", ["uint8", "int16", "float32", "float64"])
def test_remap_matches_scikit_image(xp, rng, dtype, value_dtype):
    labels, keys = volume(rng, dtype)
    keys, values = keys[::2].copy(), rng.uniform(1, 200, len(keys[::2])).astype(value_dtype)
    got = cubby.remap(xp.put(labels), (xp.put(keys), xp.put(values)), 0, device=xp.device)
    same(xp.get(got), map_array(labels, keys, values))


@pytest.mark.parametrize("dtype", INTEGERS)
def test_remap_and_renumber_match_fastremap(rng, dtype):
    fastremap = pytest.importorskip("fastremap")
    labels = rng.integers(0, 120, (50, 60)).astype(dtype)
    table = {key: int(rng.integers(0, 100)) for key in range(0, 120, 3)}
    same(
        cubby.remap(labels, table, "keep"),
        fastremap.remap(labels, table, preserve_missing_labels=True),
    )
    ours, old = cubby.renumber(labels)
    theirs, mapping = fastremap.renumber(labels)
    # fastremap numbers labels as it meets them, so the two differ by a permutation.
    assert_array_equal(np.array([0] + [mapping[label] for label in old.tolist()])[ours], theirs)


@pytest.mark.parametrize("dtype", INTEGERS)
@pytest.mark.parametrize("out_dtype", [None, "int32"])
@pytest.mark.parametrize("keep_zero", [True, False])
def test_renumber_counts_in_ascending_order(xp, rng, dtype, out_dtype, keep_zero):
    labels, keys = volume(rng, dtype)
    out = out_dtype and xp.put(np.zeros(labels.shape, out_dtype))
    got, old = cubby.renumber(xp.put(labels), out, keep_zero=keep_zero, device=xp.device)
    keys = keys[keys != 0] if keep_zero else keys
    same(xp.get(old), keys)
    expected = np.where(np.isin(labels, keys), np.searchsorted(keys, labels) + 1, 0)
    same(xp.get(got), expected.astype(out_dtype or dtype))


def test_too_many_labels_change_nothing():
    labels = np.arange(-128, 128, dtype=np.int8)
    for out in labels, np.zeros(256, np.uint8):
        before = out.copy()
        with pytest.raises(OverflowError, match="256 distinct labels"):
            cubby.renumber(labels, out, keep_zero=False)
        same(out, before)
    same(cubby.renumber(labels, np.zeros(256, int), keep_zero=False)[0], np.arange(1, 257))


def test_a_bool_filler_is_not_taken_for_a_value(xp):
    labels = xp.put(np.ones(1 << 20, "int32"))
    got = cubby.remap(labels, ([0, 2], np.array([True, True])), False, device=xp.device)
    same(xp.get(got).view("uint8"), np.zeros(1 << 20, "uint8"))


def test_in_place(xp):
    labels = xp.put([3, 4])
    assert cubby.remap(labels, {3: 4, 4: 3}, out=labels, device=xp.device) is labels
    same(xp.get(labels), np.array([4, 3]))


def test_a_missing_label_is_named_and_changes_nothing(xp):
    labels = xp.put([1, 2, -9, 1])
    with pytest.raises(KeyError, match="label -9 is not"):
        cubby.remap(labels, {1: 5, 2: 6}, out=labels, device=xp.device)
    same(xp.get(labels), np.array([1, 2, -9, 1]))


LAYOUTS = {
    "plain": lambda a: a,
    "transposed": lambda a: a.swapaxes(0, 2),
    "permuted": lambda a: a.swapaxes(0, 1),
    "strided": lambda a: a[::2, :, ::2],
    "one plane": lambda a: a[:, 2],
    "empty": lambda a: a[:, :0],
    "one element": lambda a: a[1, 2, 3, ...],
}


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
@pytest.mark.parametrize("out_order", [(0, 1, 2), (2, 1, 0), None])
def test_any_layout(xp, rng, layout, out_order):
    labels = rng.integers(0, 50, (6, 6, 6))
    table = {key: 3 * key + 1 for key in range(50)}
    whole = xp.put(np.full((6, 6, 6), -1))
    whole = whole.swapaxes(0, 2) if out_order == (2, 1, 0) else whole
    out = layout(whole) if out_order else None
    got = cubby.remap(layout(xp.put(labels)), table, out=out, device=xp.device)
    assert_array_equal(xp.get(got), layout(3 * labels + 1))
    assert (xp.get(whole) != -1).sum() == (layout(labels).size if out_order else 0)


def test_layouts_that_only_numpy_has():
    table = {key: key + 10 for key in range(6)}
    labels = np.arange(6)
    cubby.remap(labels, table, out=labels[::-1])
    same(labels, np.arange(15, 9, -1))
    packed = np.zeros(6, [("flag", "u1"), ("label", "<i4")])["label"]
    for odd in packed, np.zeros(6, ">i4"):
        odd[:] = range(6)
        assert cubby.remap(odd, table, out=odd) is odd
        assert_array_equal(odd, np.arange(10, 16))
    same(cubby.remap(np.broadcast_to(np.arange(2), (2, 2)), table), np.array([[10, 11], [10, 11]]))
    assert cubby.remap(np.asfortranarray(np.zeros((3, 4), int)), table).flags.f_contiguous
    assert cubby.remap([1, 2], table).flags.writeable


@pytest.mark.parametrize(
    ("table", "missing", "expected"),
    [
        (json.loads('{"1": 7, "+44": 8, "-3": 9}'), "error", np.uint8([7, 8])),
        ({300: 1, 2**70: 2, -212: 3}, "keep", np.uint8([1, 44])),
        ({1: 0.5}, np.nan, np.float64([0.5, np.nan])),
        ({1: 0.251, 44: -1e-7}, "error", np.float64([0.251, -1e-7])),
        ({1: 2.0, 44: 3.0}, "error", np.float64([2, 3])),
        ({1: 0.5}, "keep", np.float64([0.5, 44])),
        ({1: 300}, "keep", np.int64([300, 44])),
        ({1: 2}, -1, np.int64([2, -1])),
        ({1: 2**64 - 1, 44: 0}, "error", np.uint64([2**64 - 1, 0])),
        ({1: 5, "1": 5, "01": 5, np.int16(44): np.uint8(6)}, "error", np.uint8([5, 6])),
        ({1: 1.0, 44: 0}, "error", np.float64([1, 0])),
        ({1: 1 + 2j, 44: 3}, "error", np.complex64([1 + 2j, 3])),
        (([1], np.int32([5])), np.array(7, ">i4"), np.int32([5, 7])),
        ({}, 9, np.uint8([9, 9])),
        (([1, 44], np.array([True, False])), "error", np.array([True, False])),
        ((["1", "44"], np.float16([0.5, 2])), "error", np.float16([0.5, 2])),
    ],
)
def test_tables_and_result_types(table, missing, expected):
    same(cubby.remap(np.uint8([1, 44]), table, missing), expected)


@pytest.mark.parametrize(
    ("arguments", "error", "text"),
    [
        ({"table": {"12abc": 1}}, ValueError, "'12abc' is not an integer"),
        ({"table": {"1_0": 1}}, ValueError, "'1_0' is not an integer"),
        ({"table": {1.5: 1}}, ValueError, "1.5 is not an integer"),
        ({"table": {1: "2"}}, TypeError, "one is '2'"),
        ({"table": {1: None}}, TypeError, "one is None"),
        ({"table": {1: 2, "1": 3}}, ValueError, "label 1 both 2 and 3"),
        ({"table": {1: 2**53 + 1, 2: 0.5}}, ValueError, "9007199254740993, which float64"),
        ({"table": {1: 1j, 2: 2**60 + 1}}, ValueError, "complex64 cannot hold"),
        ({"table": {1: 2**70}}, ValueError, "no type holds"),
        ({"table": ([1, 2], [3])}, ValueError, "2 keys but 1 values"),
        ({"table": (np.ones(1), [3])}, TypeError, "keys must be integers"),
        ({"table": [(1, 2), (3, 4)]}, TypeError, "a dict, or a tuple"),
        ({"table": {1: 256}, "out": np.zeros(2, "uint8")}, ValueError, "256, which uint8"),
        ({"table": {1: 0.1}, "out": np.zeros(2, "float32")}, ValueError, "0.1, which float32"),
        ({"missing": "keep", "out": np.zeros(2, "int8")}, ValueError, "300, which int8"),
        ({"missing": -1, "out": np.zeros(2, "uint8")}, ValueError, "missing has -1"),
        ({"missing": np.nan, "out": np.zeros(2, int)}, ValueError, "missing has nan"),
        ({"missing": "skip"}, ValueError, "not 'skip'"),
        ({"out": np.frombuffer(bytes(16), int)}, ValueError, "read-only"),
        ({"out": np.zeros(3, int)}, ValueError, r"shape \(3,\)"),
        ({"out": [0, 0]}, TypeError, "not list"),
        ({"labels": np.ones(2)}, TypeError, "integers, not float64"),
        ({"labels": np.ma.array([1, 2])}, TypeError, "masked"),
        ({"device": "gpu"}, ValueError, "not 'gpu'"),
    ],
)
def test_nothing_is_converted_silently(arguments, error, text):
    with pytest.raises(error, match=text):
        cubby.remap(**{"labels": np.array([1, 300]), "table": {1: 2}, "missing": 0} | arguments)
    assert not np.any(arguments.get("out"))


def test_a_list_of_large_labels():
    same(cubby.remap([1, 2**63], {2**63: 5}, "keep"), np.uint64([1, 5]))


def test_what_only_pytorch_has():
    torch = need("torch")
    labels = torch.tensor([1, 2])
    halves = torch.tensor([0.1, 1e30], dtype=torch.bfloat16)
    assert torch.equal(cubby.remap(labels, (labels, halves), torch.tensor(0)), halves)
    with pytest.raises(TypeError, match="resolve_neg"):
        cubby.remap(labels, (labels, torch.tensor([1j, 2j]).conj().imag))


def test_a_forked_child_can_go_on():
    script = """
import os, numpy as np, cubby
def work():
    store.insert(keys, np.ones((len(keys), 1), "float32"))
    return cubby.remap(keys, {}, 1, device="cpu").sum() + store.lookup(keys).sum()
keys = np.arange(100_000)
store = cubby.EmbeddingStore(1, 1 << 20, threads=3, device="cpu")
work()
if os.fork() == 0:
    assert work() == 200_000
    del store
else:
    assert os.wait()[1] == 0
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=60)


def test_other_threads_run_during_a_call(rng):
    labels = rng.integers(0, 1 << 20, 1 << 24, np.uint32)
    worker = threading.Thread(target=cubby.renumber, args=[labels], kwargs={"device": "cpu"})
    worker.start()
    turns = 0
    while worker.is_alive():
        time.sleep(0)
        turns += 1
    assert turns > 50


@pytest.mark.parametrize("name", ["cupy", "torch"])
def test_calls_are_ordered_with_the_current_stream(name):
    library = need(name, gpu=True)
    on_gpu = {"device": "cuda"} if name == "torch" else {}
    stream = library.cuda.Stream(**({} if name == "torch" else {"non_blocking": True}))
    with stream if name == "cupy" else library.cuda.stream(stream):
        labels = library.zeros(1 << 26, dtype=library.int32, **on_gpu)
        for _ in range(200):
            labels += 1
        assert bool((cubby.remap(labels, {200: 7}) == 7).all())
        address = labels.data.ptr if name == "cupy" else labels.data_ptr()
        assert (
            cubby._arrays.import_array(labels, cubby._arrays.context_of(labels), "").address
            == address
        )
