import re
from concurrent.futures import ThreadPoolExecutor
from itertools import permutations

import numpy as np
import pytest
from conftest import need
from numpy.testing import assert_allclose, assert_array_equal

import cubby
from cubby import Tier

RULES = {"sum": lambda a, b: a + b, "min": min, "max": max, "assign": lambda a, b: b}


@pytest.mark.parametrize("axes", [*permutations(range(3))])
def test_keys_in_any_order_of_axes_are_read_where_they_lie(xp, rng, axes):
    stored = rng.integers(0, 30, (4, 5, 6))
    keys = np.moveaxis(stored, axes, (0, 1, 2))
    given = xp.module.moveaxis(xp.put(stored), axes, (0, 1, 2))
    values = rng.integers(0, 99, keys.shape)
    sums = np.bincount(keys.ravel(), values.ravel())
    table = cubby.HashMap(device=xp.device)
    table.insert_or_apply(given, xp.put(values), "sum")
    table.insert_or_apply(given, values.tolist(), "sum")
    assert table.insert(given, 1) == 0
    with pytest.raises(ValueError, match=re.escape(f"keys has shape {keys.shape}")):
        table.insert(given, xp.put(values[1:]))

    index = cubby.KeyIndex(device=xp.device)
    index.insert(np.arange(30))
    for result, expected in (
        (table.lookup(given, -1), 2 * sums[keys]),
        (table.contains(given), keys >= 0),
        (index.lookup(given), keys),
        (cubby.isin(given, [3, 7], device=xp.device), np.isin(keys, [3, 7])),
    ):
        assert_array_equal(xp.get(result), expected)
        strides = result.stride() if xp.name == "torch" else result.strides
        assert_array_equal(np.argsort(strides), np.argsort(keys.strides))
    assert table.erase(given) == len(np.unique(keys))


@pytest.mark.parametrize("key_dtype", ["int32", "int64"])
@pytest.mark.parametrize("value_dtype", ["int32", "int64", "float32", "float64"])
def test_hash_map_matches_a_dict(xp, rng, key_dtype, value_dtype):
    table = cubby.HashMap(key_dtype, value_dtype, device=xp.device)
    expected = {}
    for name, rule in [*RULES.items()] * 2:
        keys = rng.integers(-500, 500, (40, 20)).astype(key_dtype)
        values = rng.integers(-99, 99, keys.shape).astype(value_dtype)
        before = len(expected)
        for key, value in zip(keys.flat, values.flat, strict=True):
            expected[key] = rule(expected[key], value) if key in expected else value
        given = xp.put(keys), xp.put(values)
        added = (
            table.insert_or_assign(*given)
            if name == "assign"
            else table.insert_or_apply(*given, name)
        )
        assert added == len(expected) - before
        assert table.insert(given[0], xp.put(values + 1)) == 0
        gone = {key for key in keys[0] if expected.pop(key, None) is not None}
        assert table.erase(given[0][0]) == len(gone)

        found = xp.get(table.lookup(given[0].T, -1000))
        assert found.dtype == value_dtype
        assert_array_equal(found, [[expected.get(key, -1000) for key in row] for row in keys.T])
        assert_array_equal(xp.get(table.contains(given[0])), np.isin(keys, list(expected)))
    assert dict(zip(*table.arrays(), strict=True)) == expected
    assert len(xp.get(table.arrays(like=given[0])[0])) == len(table) == len(expected)
    table.clear()
    assert len(table) == 0


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("one_batch", [True, False])
@pytest.mark.parametrize(
    ("values", "least", "greatest"),
    [
        ([1, np.nan, 3], np.nan, np.nan),
        ([-np.inf, -np.nan, np.inf], np.nan, np.nan),
        ([0.0, -0.0], -0.0, 0.0),
        ([0.0, -0.0, 2], -0.0, 2),
        ([0.0, -0.0, -np.inf], -np.inf, 0.0),
    ],
)
def test_min_and_max_do_not_depend_on_the_order(xp, dtype, one_batch, values, least, greatest):
    orders = np.array(list(permutations(values)), dtype)
    keys = np.indices(orders.shape)[0]
    batches = [(keys, orders)] if one_batch else list(zip(keys.T, orders.T, strict=True))
    for op, expected in ("min", least), ("max", greatest):
        table = cubby.HashMap("int64", dtype, device=xp.device)
        for batch in batches:
            table.insert_or_apply(*map(xp.put, batch), op)
        # As text, NaN equals NaN and the zeros differ.
        assert set(map(str, table.arrays()[1].tolist())) == {str(float(expected))}


def test_keys_that_do_not_fit_are_not_cut(xp):
    table = cubby.HashMap("int32", "int32", device=xp.device)
    store = cubby.EmbeddingStore(1, 1 << 20, key_dtype="int32", device=xp.device)
    table.insert([1], [5])
    store.insert([1], [[5]])
    wide = xp.put([2**32 + 1])
    for call in table.contains, table.erase, store.lookup, store.erase:
        with pytest.raises((TypeError, ValueError), match="int32"):
            call(wide)
    assert len(table) == len(store) == 1


def test_hash_map_converts_only_exactly():
    table = cubby.HashMap(np.uint32, "float32")
    assert table.insert([0, 2**32 - 1], [0.5, 3]) == 2
    assert table.lookup([], 0).shape == (0,)
    for error, text, call in [
        (ValueError, "keys has -1, which uint32", lambda: table.insert([-1], [1])),
        (ValueError, "values has 0.1, which float32", lambda: table.insert([1], [0.1])),
        (ValueError, r"\(2,\), but values has \(1,\)", lambda: table.insert([1, 2], [1])),
        (ValueError, "not 'mean'", lambda: table.insert_or_apply([1], [1], "mean")),
        (TypeError, "not float16", lambda: cubby.HashMap("int32", "float16")),
        (TypeError, "entries must be an integer", lambda: table.reserve(1e6)),
        (ValueError, "not -1", lambda: table.reserve(-1)),
        (MemoryError, "limit", lambda: table.reserve(2**60)),
    ]:
        with pytest.raises(error, match=text):
            call()
    assert list(table.lookup([2**32 - 1, 0, 1], -1)) == [3, 0.5, -1]


def test_threads_can_share_a_hash_map():
    table = cubby.HashMap()
    keys = np.arange(50_000)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda i: table.insert_or_apply(keys * (i % 2 + 1), keys, "sum"), range(8)))
    assert table.arrays()[1].sum() == 8 * keys.sum()


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_store_looks_up_across_both_tiers(xp, dtype):
    store = cubby.EmbeddingStore(
        32, 4_000_000, dtype=dtype, cache_rows=1024, default_row=[-1] * 32, device=xp.device
    )
    store.set_promotion(False)
    first = np.arange(1000, 2024)
    store.insert(first, np.zeros((1024, 32), dtype))
    assert store.lookup_with_tiers(first).shares[Tier.CACHE] == 1
    rows = np.repeat(np.arange(1000)[:, None] * 0.01, 32, axis=1).astype(dtype)
    assert store.insert(xp.put(np.arange(1000)), xp.put(rows)) == len(store) - 1024 == 1000
    store.prefetch(range(250))
    keys = np.arange(16).reshape(4, 4) * 62
    found = store.lookup_with_tiers(xp.put(keys))
    assert_array_equal(xp.get(found.rows), rows[keys], strict=True)
    assert_array_equal(xp.get(found.tiers), np.where(keys < 250, Tier.CACHE, Tier.HOST))
    assert found.shares == {Tier.CACHE: 0.3125, Tier.HOST: 0.6875, Tier.MISSING: 0}

    wide = xp.put(np.zeros((2, 40), dtype))
    store.lookup(xp.put([100, -5]), out=wide[:, 4:36])
    assert_array_equal(xp.get(wide), np.pad([[1] * 32, [-1] * 32], [(0, 0), (4, 4)]))
    assert store.memory()["cache_bytes"] <= 4_000_000


def test_store_writes_and_pools(xp, rng):
    store = cubby.EmbeddingStore(3, 1 << 20, device=xp.device)
    rows = rng.integers(0, 9, (10, 3)).astype("float32")
    store.insert(np.arange(10), np.ones((10, 3)))
    assert store.update(xp.put(np.arange(10)), xp.put(rows)) == 10
    assert store.accumulate([2, 2, 77], [[1, 2, 3]] * 3) == 2
    rows[2] += [2, 4, 6]

    keys = rng.integers(0, 10, (5, 4))
    weights = rng.random(keys.shape, np.float32)
    assert_array_equal(xp.get(store.lookup_pooled(xp.put(keys))), rows[keys].sum(1))
    weighted = store.lookup_pooled(xp.put(keys), weights=xp.put(weights))
    assert_allclose(xp.get(weighted), (rows[keys] * weights[..., None]).sum(1), rtol=1e-6)
    ragged = store.lookup_pooled(xp.put(keys[0]), xp.put([0, 0, 2, 4]), mean=True)
    assert_array_equal(xp.get(ragged), [[0] * 3, *rows[keys[0]].reshape(2, 2, 3).mean(1)])

    assert store.erase([0, 0, 99]) == 1
    stored_keys, stored_rows = store.arrays()
    assert sorted(stored_keys) == list(range(1, 10))
    assert_array_equal(stored_rows, rows[stored_keys])
    with pytest.raises(ValueError, match=r"\(1, 2\), but must have \(1, 3\)"):
        store.insert([1], [[1, 2]])
    with pytest.raises(ValueError, match="offsets of bag 1"):
        store.lookup_pooled([1, 2], [0, 2, 1])
    with pytest.raises(TypeError, match="out is float64"):
        store.lookup([1], out=np.zeros((1, 3)))
    store.clear()
    assert len(store) == 0


def test_store_of_bfloat16():
    torch = need("torch")
    store = cubby.EmbeddingStore(2, 1 << 20, dtype=torch.bfloat16, default_row=[0.5, -3])
    rows = torch.tensor([[0.1, 1e30]], dtype=torch.bfloat16)
    store.insert([7], rows)
    assert store.lookup(torch.tensor([7, 8])).tolist() == [*rows.tolist(), [0.5, -3]]
    with pytest.raises(TypeError, match="NumPy has no bfloat16"):
        store.lookup([7])
    with pytest.raises(ValueError, match="0.1, which bfloat16"):
        store.insert([1], [[0.1, 0]])


def test_asking_for_a_gpu_that_is_not_there():
    if cubby.gpu_available():
        with pytest.raises(RuntimeError, match="invalid device"):
            cubby.HashMap(device="cuda:99")
    else:
        with pytest.raises(RuntimeError, match="no usable GPU"):
            cubby.HashMap(device="cuda")
