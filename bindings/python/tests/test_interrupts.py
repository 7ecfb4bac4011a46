"""Ctrl-C ends long calls on the CPU, between their slices or between their tasks."""

import ctypes
import os
import signal
import time
from functools import partial

import numpy as np
import pytest
from conftest import need

import cubby

# Unlike `signal.raise_signal`, its `raise` does not run the handler at once.
libc = ctypes.CDLL(None)


@pytest.fixture(autouse=True)
def small_slices():
    before = cubby._core.exchange_slice_keys(16)
    yield
    cubby._core.exchange_slice_keys(before)


@pytest.fixture
def one_thread():
    """Only the caller looks for signals, and other threads could take all of a small call."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    yield
    os.sched_setaffinity(0, cores)


@pytest.fixture
def interrupt_inside(monkeypatch, one_thread, ctrl_c):
    """Presses Ctrl-C inside a function of the extension, and tells whether that one returned."""

    def run(owner, name, call):
        inner, returned = getattr(owner, name), []

        def watched(*arguments):
            monkeypatch.undo()  # A handler may call it too.
            time.sleep(0.1)  # A look for signals is then due, however fast the function is.
            # `map` is C code, so no bytecode runs a handler between these two calls.
            steps = partial(libc["raise"], int(signal.SIGINT)), partial(inner, *arguments)
            returned.extend(map(partial.__call__, steps))

        monkeypatch.setattr(owner, name, watched)
        with pytest.raises(KeyboardInterrupt):
            call()
        return len(returned) == 2

    return run


def test_ctrl_c_ends_a_call_that_makes_new_arrays(interrupt_inside, rng):
    sparse = need("scipy.sparse")
    keys = rng.integers(1000, size=5000)
    a = sparse.csr_array((np.ones(5000), (keys, keys[::-1])), shape=(1000, 1000))
    store = cubby.EmbeddingStore(3, 1 << 16, device="cpu")
    plan = cubby.AssemblyPlan((1000, 1000), keys, keys, device="cpu")
    core, calls, cpu = cubby._core, cubby._core.SparseCalls, {"device": "cpu"}
    for owner, name, call in [
        (core, "renumber", lambda: cubby.renumber(keys, **cpu)),
        (core.RemapTable, "build", lambda: cubby.RemapTable({1: 2}, "int64", **cpu)),
        (core.RemapTable, "remap", lambda: cubby.remap(keys, {1: 2}, "keep", **cpu)),
        (core, "join", lambda: cubby.join(keys, keys, **cpu)),
        (core, "isin", lambda: cubby.isin(keys, keys, **cpu)),
        (core, "take", lambda: cubby.take(keys, keys, **cpu)),
        (core, "group_by", lambda: cubby.group_by(keys, {"rows": "size"}, **cpu)),
        (calls, "geam", lambda: cubby.geam(1, a, 2, a, **cpu)),
        (calls, "transpose", lambda: cubby.transpose(a, **cpu)),
        (calls, "linear_combination", lambda: cubby.linear_combination([1] * 3, [a] * 3, **cpu)),
        (core, "multiply_dense", lambda: cubby.spmv(a, np.ones(1000), **cpu)),
        (core, "spgemm", lambda: cubby.spgemm(a, a, **cpu)),
        (core.SparsePlan, "for_sum", lambda: cubby.LinearCombinationPlan([a, a], **cpu)),
        (core.SparsePlan, "run", lambda: plan.run(np.ones(5000))),
        (core.EmbeddingStore, "lookup_pooled", lambda: store.lookup_pooled(keys.reshape(-1, 5))),
    ]:
        assert not interrupt_inside(owner, name, call), name
        call()


def test_ctrl_c_lets_a_call_with_out_finish(interrupt_inside):
    labels = np.arange(10, 50_010)
    assert interrupt_inside(
        cubby._core, "renumber", lambda: cubby.renumber(labels, labels, device="cpu")
    )
    np.testing.assert_array_equal(labels, np.arange(1, 50_001))


def test_a_handler_may_use_the_container_between_slices(interrupt_inside):
    keys, core, sizes = np.arange(100), cubby._core, []
    made, index = cubby.HashMap(device="cpu"), cubby.KeyIndex(device="cpu")
    store = cubby.EmbeddingStore(1, 1 << 16, device="cpu")

    def handler(*_):
        sizes.append((len(made), len(index), len(store)))
        made.reserve(1000)
        store.insert([0], [[0]])
        raise KeyboardInterrupt

    signal.signal(signal.SIGINT, handler)
    for owner, name, call in [
        (core.HashMap, "insert", lambda: made.insert(keys, keys)),
        (core.KeyIndex, "insert", lambda: index.insert(keys)),
        (core.EmbeddingStore, "write", lambda: store.insert(keys, keys[:, None])),
        (core.HashMap, "lookup", lambda: made.contains(keys)),
        (core.EmbeddingStore, "lookup", lambda: store.lookup(keys)),
    ]:
        assert not interrupt_inside(owner, name, call), name
    out = np.ones((100, 1), "float32")
    assert interrupt_inside(core.EmbeddingStore, "lookup", lambda: store.lookup(keys, out))
    assert sizes[-1] == (16, 16, 16)


def in_slices(function):
    """Runs a function whole, and then in small slices, and compares the results."""
    small = cubby._core.exchange_slice_keys(1 << 23)
    whole = function()
    cubby._core.exchange_slice_keys(small)
    np.testing.assert_equal(function(), whole)


def test_slices_change_no_result_of_a_map(rng):
    keys, values = rng.integers(40, size=(7, 15)), rng.integers(1000, size=(7, 15))

    def use_map(keep):
        made = cubby.HashMap(device="cpu")
        counts = (
            made.insert(keys, values, keep),
            made.erase(keys[:3]),
            made.insert_or_assign(values, keys),
        )
        return counts, made.lookup(keys, -1), made.contains(keys), made[values], made.to_dict()

    in_slices(lambda: use_map("first"))
    in_slices(lambda: use_map("last"))


def test_one_value_serves_the_keys_of_every_slice(rng):
    keys = np.repeat(rng.integers(40, size=35), 3).reshape(7, 15)
    distinct, counts = np.unique(keys, return_counts=True)
    made = cubby.HashMap(device="cpu")
    assert made.insert(keys, 5, "last") == len(distinct)
    made.insert_or_apply(keys, 2, "sum")
    np.testing.assert_array_equal(made[distinct], 5 + 2 * counts)
    made[keys] = 9
    assert made.to_dict() == dict.fromkeys(distinct.tolist(), 9)


def test_slices_change_no_result_of_a_store(xp, rng):
    keys = xp.put(rng.integers(40, size=(7, 15)))
    rows = xp.put(rng.integers(1000, size=(7, 15, 3)).astype("float32"))

    def use_store():
        made = cubby.EmbeddingStore(3, 1 << 16, device=xp.device)
        made.set_promotion(False)
        counts = made.insert(keys, rows), made.accumulate(keys + 5, rows), made.erase(keys[:2])
        made.prefetch(keys[2:4])
        found, tiers, shares = made.lookup_with_tiers(keys + 9)
        return counts, xp.get(made.lookup(keys)), xp.get(found), xp.get(tiers), shares

    in_slices(use_store)


@pytest.mark.parametrize("name", ["erase", "prefetch"])
def test_ctrl_c_ends_a_store_s_call_after_a_slice(interrupt_inside, xp, name):
    keys = np.arange(100)
    store = cubby.EmbeddingStore(1, 1 << 16, cache_rows=128, device=xp.device)
    store.set_promotion(False)
    store.insert(np.arange(100, 228), np.zeros((128, 1)))  # Leaves only the host to the keys.
    store.insert(keys, keys[:, None])
    call = partial(getattr(store, name), xp.put(keys))
    assert not interrupt_inside(cubby._core.EmbeddingStore, name, call)
    changed = store.lookup_with_tiers(keys).tiers != cubby.Tier.HOST
    np.testing.assert_array_equal(changed, keys < 16)


def test_slices_change_no_ids_or_labels(rng):
    need("pyarrow")
    keys = rng.integers(40, size=101)
    floats = np.where(keys % 7 == 0, np.nan, keys)
    words = [None if key % 7 == 0 else "x" * key for key in keys]
    in_slices(lambda: cubby.factorize(floats, device="cpu"))
    in_slices(lambda: cubby.factorize(words, device="cpu")[0])
    in_slices(lambda: cubby.KeyIndex("string", device="cpu").insert(words))
    labels = np.asfortranarray(keys[:100].reshape(4, 25))
    in_slices(lambda: cubby.remap(labels, {3: 0.5}, missing=2, device="cpu"))

    def missing_label():
        with pytest.raises(KeyError) as caught:
            cubby.remap(np.append(keys, 77), {key: 0 for key in range(40)}, device="cpu")
        return str(caught.value)

    in_slices(missing_label)
