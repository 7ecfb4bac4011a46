"""A key means the same in every container, and results keep their types, zones and nulls."""

import datetime as dt
import pickle
import subprocess
import sys
import tracemalloc
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from conftest import need
from numpy.testing import assert_allclose, assert_array_equal

import cubby

NAN = float("nan")
BIG = 1700000000123456789
TOKYO = "Asia/Tokyo"


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    need(gpu=request.param == "cuda")
    return request.param


def polars(array):
    return pytest.importorskip("polars").Series(array)


def pairs(left, right, device):
    return list(
        zip(*(side.tolist() for side in cubby.join(left, right, device=device)), strict=True)
    )


def masked(array):
    """What lies under the mask is one of the other values."""
    data = array.fill_null(array.drop_null()[0]).to_numpy(zero_copy_only=False)
    return np.ma.array(data, mask=array.is_null().to_pylist())


def untidy_dictionary(array):
    """Every value, and a null, is in it twice. Most entries are unused."""
    rows = np.arange(len(array))
    twice = pa.concat_arrays([array, array])
    return pa.DictionaryArray.from_arrays(rows + len(array) * (rows % 2), twice)


def in_chunks(array):
    return pa.chunked_array([array[:5], array[7:7], array[5:], array[len(array) :]])


# Each holds the values and nulls of an Arrow array.
NULLABLE = {
    "arrow": lambda array: array,
    "sliced": lambda array: pa.concat_arrays([array[:11], array, array[:3]])[11:-3],
    "chunked": in_chunks,
    "dictionary": untidy_dictionary,
    "chunked dictionary": lambda array: in_chunks(untidy_dictionary(array)),
    "dictionaries": lambda array: pa.chunked_array(map(untidy_dictionary, (array[:9], array[9:]))),
    "list": lambda array: array.to_pylist(),
    "objects": lambda array: pd.Series(array.to_pylist(), dtype=object),
    "pandas": lambda array: pd.Series(pd.arrays.ArrowExtensionArray(array)),
    "index": lambda array: pd.Index(pd.arrays.ArrowExtensionArray(array)),
    "polars": polars,
    "masked": masked,
}
VALUES = {
    "int64": pa.array([BIG, BIG + 1, -1, 0, None]),
    "bool": pa.array([True, False, None]),
    "float64": pa.array([1.5, 0.0, -1e300, None]),
    "string": pa.array(["", "a", "a\0", "a\0b", "é" * 20, None]),
    "binary": pa.array([b"", b"\0", b"\xff", None]),
    "datetime64[D]": pa.array([0, 1, -40000, None], pa.date32()),
    "datetime64[ns]": pa.array([BIG, BIG + 1, 0, None], pa.timestamp("ns")),
    f"datetime64[ns, {TOKYO}]": pa.array([BIG, BIG + 1, 0, None], pa.timestamp("ns", TOKYO)),
    "timedelta64[ns]": pa.array([BIG, BIG + 1, 0, None], pa.duration("ns")),
    "decimal128(30, 2)": pa.array(
        [Decimal("1.5"), 10**27, 10**27 + 1, -1, None], pa.decimal128(30, 2)
    ),
}
HELD = [(d, c) for d in VALUES for c in NULLABLE if not (c == "masked" and TOKYO in d)]


def drawn(rng, dtype, size):
    return VALUES[dtype].take(rng.integers(0, len(VALUES[dtype]), size))


def as_list(keys):
    array = keys if isinstance(keys, pa.Array) else pa.array(keys, from_pandas=True)
    return [(key, str(getattr(key, "tzinfo", None))) for key in array.to_pylist()]


@pytest.mark.parametrize(("dtype", "container"), HELD)
def test_every_container_is_numbered_as_arrow_numbers_it(device, rng, dtype, container):
    array = drawn(rng, dtype, 40)
    given, expected = NULLABLE[container](array), array.dictionary_encode()
    index = cubby.KeyIndex(dtype, device=device)
    ids = index.insert(given)
    again = pickle.loads(pickle.dumps(index))
    for codes, keys in [
        cubby.factorize(given, device=device),
        (ids, index.keys()),
        (again.lookup(array), again.keys()),
    ]:
        assert codes.tolist() == expected.indices.fill_null(-1).to_pylist()
        assert as_list(keys) == as_list(expected.dictionary)

    for dropna in True, False:
        counts = (array.drop_null() if dropna else array).dictionary_encode("encode")
        keys, results = cubby.group_by(given, {"n": "size"}, dropna=dropna, device=device)
        assert as_list(keys) == as_list(counts.dictionary)
        assert_array_equal(results["n"], np.bincount(counts.indices))


@pytest.mark.parametrize(("dtype", "container"), HELD)
def test_a_null_matches_nothing_in_any_container(device, rng, dtype, container):
    left, right = drawn(rng, dtype, 30), drawn(rng, dtype, 12)
    expected = [
        (i, j)
        for i, a in enumerate(left.to_pylist())
        for j, b in enumerate(right.to_pylist())
        if a is not None and a == b
    ]
    hold = NULLABLE[container]
    for sides in (hold(left), hold(right)), (left, hold(right)), (hold(left), right):
        assert pairs(*sides, device) == expected
        assert pairs(*((side, side, side) for side in sides), device) == expected
        found = cubby.isin(*sides, device=device)
        assert set(np.flatnonzero(found)) == {i for i, _ in expected}


@pytest.mark.parametrize(("dtype", "container"), HELD)
def test_take_from_any_container(device, rng, dtype, container):
    array, rows = drawn(rng, dtype, 30), rng.integers(-1, 30, 200)
    given, expected = NULLABLE[container](array), array.take(pa.array(rows, mask=rows < 0))
    found = cubby.take(given, rows, device=device)
    assert as_list(found) == as_list(expected)
    has_nan = dtype.startswith(("float", "datetime", "timedelta")) and TOKYO not in dtype
    assert isinstance(found, np.ndarray if has_nan else pa.Array)
    missing = VALUES[dtype][0]
    found = cubby.take(given, rows, missing.as_py(), device=device)
    assert as_list(found) == as_list(expected.fill_null(missing))


@pytest.mark.parametrize(("dtype", "container"), HELD)
def test_values_of_any_container_are_counted_and_picked(device, rng, dtype, container):
    keys, array = np.append(np.arange(40) % 13, 13), drawn(rng, dtype, 40)
    array = pa.concat_arrays([array, pa.nulls(1, array.type)])
    values = NULLABLE[container](array)
    wanted = {how: (values, how) for how in ("count", "nunique", "first", "last")}
    results = cubby.group_by(keys, wanted, device=device).results
    groups = [array.filter(keys == key).drop_null() for key in range(14)]
    assert results["count"].tolist() == [len(each) for each in groups]
    assert results["nunique"].tolist() == [len(each.unique()) for each in groups]
    for how, row in ("first", 0), ("last", -1):
        expected = pa.array([each[row] if each else array[-1] for each in groups], array.type)
        assert as_list(results[how]) == as_list(expected)


# Each holds the values, NaNs and NaTs of a Series.
WITH_NANS = {
    "series": lambda given: given,
    "index": pd.Index,
    "extension array": lambda given: given.array,
    "numpy": lambda given: given.to_numpy(),
    "list": list,
    "objects": lambda given: given.astype(object),
    "category": lambda given: given.astype("category"),
    "category of objects": lambda given: given.astype(object).astype("category"),
}
GAPS = {
    "float": pd.Series([1.0, NAN]),
    "naive": pd.Series([pd.Timestamp(BIG), pd.NaT]),
    "zoned": pd.Series([pd.Timestamp(BIG, tz=TOKYO), pd.NaT]),
    "duration": pd.Series([pd.Timedelta(BIG), pd.NaT]),
}


@pytest.mark.parametrize("container", WITH_NANS)
@pytest.mark.parametrize("kind", GAPS)
def test_nan_matches_nan_and_nat_matches_nat_in_any_container(device, kind, container):
    series = GAPS[kind]
    given = WITH_NANS[container](series)
    for other in given, series:
        assert pairs(given, other, device) == [(0, 0), (1, 1)]
    if container != "category of objects":  # With no categories, it has no type that has a NaN.
        assert pairs(series, WITH_NANS[container](series[1:]), device) == [(1, 0)]
    assert pairs(given, pa.array(series, from_pandas=True), device) == [(0, 0)]
    assert cubby.factorize(given, device=device)[0].tolist() == [0, -1]


def test_a_nan_and_a_null_in_one_column_differ(device):
    array = pa.array([1.0, NAN, None])
    for given in array, array.dictionary_encode(), [1, NAN, None], [1.0, NAN, pd.NA]:
        assert pairs(given, given, device) == [(0, 0), (1, 1)]


def test_a_null_among_categories_does_not_match_a_nan(device):
    short, long = pa.array([None, 1.0]).dictionary_encode(), np.array([NAN, 1, 2])
    assert pairs(short, long, device) == pairs(long, short, device) == [(1, 1)]


def test_what_lies_under_a_null_is_ignored(device):
    hidden = pa.array(np.int64([2**40, 1]), mask=np.array([True, False]))
    assert cubby.KeyIndex("int8", device=device).insert(hidden).tolist() == [-1, 0]
    codes = pa.array(np.int8([99, 0]), mask=np.array([True, False]))
    words = pa.DictionaryArray.from_arrays(codes, ["a"])
    assert cubby.factorize(words, device=device)[0].tolist() == [-1, 0]
    assert pairs(words, ["a", "b", "c"], device) == [(1, 0)]


def test_pandas_marks_a_null_with_nan_in_a_type_that_has_none(device):
    for given in ["a", NAN], pd.Series(["a", None]), pd.Categorical([7, None]), [True, NAN]:
        assert pairs(given, given, device) == [(0, 0)]
    ids = pd.Series([BIG, NAN, BIG + 1], dtype=object)
    assert cubby.factorize(ids, device=device)[1].tolist() == [BIG, BIG + 1]
    assert cubby.KeyIndex("int8", device=device).insert([3, NAN]).tolist() == [0, -1]
    assert cubby.KeyIndex("string", device=device).insert(pd.Series([NAN])).tolist() == [-1]


def test_zoned_times_are_not_compared_with_naive_ones(device):
    zoned = pd.Series(pd.to_datetime(["2024-01-01 18:00"])).dt.tz_localize(TOKYO)
    naive = zoned.dt.tz_convert(None)
    for given in (
        zoned,
        zoned.astype("category"),
        pa.chunked_array([pa.array(zoned)]),
        list(zoned),
        [zoned[0].to_pydatetime()],
    ):
        assert pairs(given, zoned.dt.tz_convert("UTC").dt.as_unit("s"), device) == [(0, 0)]
        for call in cubby.join, cubby.isin:
            for sides in (given, naive), (naive, given):
                with pytest.raises(TypeError, match="zone"):
                    call(*sides, device=device)
        with pytest.raises(TypeError, match="zone"):
            cubby.KeyIndex(naive.dtype, device=device).insert(given)
        with pytest.raises(TypeError, match="zone"):
            cubby.HashMap(naive.dtype, device=device).insert(given, 1)
    with pytest.raises(TypeError, match="zone"):
        cubby.KeyIndex(zoned.dtype, device=device).lookup(naive)
    with pytest.raises(TypeError, match="zone"):
        cubby.HashMap(naive.dtype, device=device).insert(["2024-01-01T18:00+09:00"], 1)


def test_the_zone_is_kept(device):
    times = pd.Series([BIG, None, BIG + 1, None], dtype="Int64").astype("datetime64[ns]")
    times = times.dt.tz_localize(TOKYO)
    kind = pa.timestamp("ns", TOKYO)
    for dtype in times.dtype, kind, str(times.dtype):
        index = cubby.KeyIndex(dtype, device=device)
        index.insert(times.dt.tz_convert("UTC"))
        assert pickle.loads(pickle.dumps(index)).keys().equals(pa.array(times.dropna()))
    assert cubby.factorize(times, device=device)[1].equals(pa.array(times.dropna()))
    assert cubby.group_by(times, {}, dropna=False, device=device).keys.equals(pa.array(times[:3]))
    several = [dt.datetime(2024, 1, 1, 18, tzinfo=ZoneInfo(zone)) for zone in (TOKYO, "CET")]
    keys = cubby.factorize(several, device=device)[1]
    assert keys.to_pylist() == several and keys.type.tz == "UTC"


@pytest.mark.parametrize("kind", ["naive", "zoned", "duration"])
def test_the_least_and_greatest_times(device, kind):
    values = GAPS[kind].iloc[[0, 1, 0, 1]].reset_index(drop=True)
    values[2] += pd.Timedelta(1)
    wanted = {how: (values, how) for how in ("min", "max", "count")}
    results = cubby.group_by([0, 0, 0, 1], wanted, device=device).results
    for how, expected in values.groupby([0, 0, 0, 1]).agg(list(wanted)).items():
        assert pa.array(results[how]).equals(pa.array(expected))
    with pytest.raises(TypeError, match="must be real numbers for 'var'"):
        cubby.group_by([0, 0, 0, 1], {"t": (values, "var")}, device=device)


def test_an_index_of_format_1_opens():
    index = cubby.KeyIndex.__new__(cubby.KeyIndex)
    state = {"dtype": "datetime64[s]", "keys": np.int64([5, 3]), "offsets": None}
    index.__setstate__({"version": 1, "on_cpu": False, **state})
    assert_array_equal(index.keys(), np.array([5, 3], "datetime64[s]"), strict=True)


def test_times_of_different_units_compare_by_value(device):
    days = np.array(["3000-01-01", "2000-01-01", "NaT"], "datetime64[D]")
    wrapped = np.int64(days[0].view("int64") * 86400).astype("uint64") * np.uint64([10**9])
    ticks = np.append(wrapped.view("datetime64[ns]"), days[1:].astype("datetime64[ns]"))
    assert pairs(days, ticks, device) == pairs(ticks, days, device) == [(1, 1), (2, 2)]
    with pytest.raises(ValueError, match="3000-01-01"):
        cubby.HashMap("datetime64[ns]", device=device).insert(days, 1)
    with pytest.raises(TypeError, match=r"timedelta64\[M\]"):
        cubby.join(np.array([1], "m8[M]"), np.array([30], "m8[D]"), device=device)


@pytest.mark.parametrize("container", [*NULLABLE, "extension"])
@pytest.mark.parametrize("dtype", ["int8", "int64", "uint64"])
def test_nullable_integers_stay_exact(device, rng, dtype, container):
    keys = np.arange(40) % 4
    top = 100 if dtype == "int8" else BIG // 4
    array = pa.array(
        top - rng.integers(0, 99, 40), dtype, mask=(keys == 2) | (rng.random(40) < 0.3)
    )
    series = pd.Series(array.to_pylist(), dtype=dtype.replace("uint", "UInt").replace("int", "Int"))
    values = series if container == "extension" else NULLABLE[container](array)
    hows = ["min", "max", "sum", "count"]
    results = cubby.group_by(keys, {how: (values, how) for how in hows}, device=device).results
    for how in hows:
        expected = series.astype("Int64").groupby(keys).agg(how)
        assert results[how].tolist() == pa.array(expected).to_pylist(), how
    assert isinstance(results["max"], pa.Array)
    assert container in ("list", "objects") or results["max"].type == array.type


def test_a_result_with_no_null_is_an_array_of_the_columns_type(device):
    values = pd.Series([BIG, None], dtype="Int64")
    found = cubby.group_by([1, 1], {"max": (values, "max")}, device=device).results["max"]
    assert_array_equal(found, np.int64([BIG]), strict=True)


def test_a_sum_is_exact_or_overflows_loudly(xp):
    def total(*values):
        wanted = {"t": (xp.put(np.int64([5, *values])), "sum")}
        keys = xp.put([0] + [1] * len(values))
        return xp.get(cubby.group_by(keys, wanted, device=xp.device).results["t"]).tolist()

    top = 2**63 - 1
    assert total(top, top, -top, -1, 1) == [5, top]
    assert total(-top, -1) == [5, -(2**63)]
    for values in (top, 1), (-top, -2), (2**62,) * 4:
        with pytest.raises(
            OverflowError, match=f"group 1, .* adds up to {sum(values)}, which int64"
        ):
            total(*values)


def test_an_unsigned_sum_overflows_loudly(device):
    with pytest.raises(OverflowError, match=str(2**64)):
        cubby.group_by([1, 1], {"t": (np.uint64([2**64 - 1, 1]), "sum")}, device=device)


def test_large_integers_are_not_rounded_for_a_mean_or_a_variance(xp):
    values = xp.put([BIG, BIG + 1, BIG + 2, 2**62 + 1, -(2**62)])
    wanted = {how: (values, how) for how in ("mean", "var")}
    results = cubby.group_by(xp.put([0, 0, 0, 1, 1]), wanted, device=xp.device).results
    assert_allclose(xp.get(results["mean"]), [BIG + 1, 0.5], rtol=1e-15)
    assert_allclose(xp.get(results["var"]), [1, 2.0**125], rtol=1e-15)


def test_a_map_and_a_table_refuse_nulls(device):
    integers = pa.array([BIG, None])
    series = pd.Series([BIG, None], dtype="Int64")
    holders = [NULLABLE[name] for name in ("chunked", "list", "pandas", "masked")]
    for given in (
        series,
        series.array,
        pd.Categorical([BIG, None]),
        *(hold(integers) for hold in holders),
    ):
        for call in [
            lambda keys: cubby.HashMap("float64", device=device).insert(keys, 1),
            lambda values: cubby.HashMap("int64", "float64", device=device).insert([1, 2], values),
            lambda values: cubby.remap([1], ([1, 2], values), device=device),
        ]:
            with pytest.raises((TypeError, ValueError), match="null|mask|None"):
                call(given)
    for hold in holders:
        with pytest.raises((TypeError, ValueError), match="null|mask|None"):
            cubby.HashMap("datetime64[ns]").insert(hold(integers.cast(pa.timestamp("ns"))), 1)


def test_a_map_refuses_the_nulls_and_zones_of_polars(device):
    with pytest.raises(ValueError, match="1 nulls"):
        cubby.HashMap("float64", device=device).insert(polars([BIG, None]), 1)
    with pytest.raises(TypeError, match=TOKYO):
        zoned = polars(pa.array([BIG], pa.timestamp("ns", TOKYO)))
        cubby.HashMap("datetime64[ns]", device=device).insert(zoned, 1)


@pytest.mark.parametrize("hold", [list, lambda items: pd.Series(items, dtype=object)])
@pytest.mark.parametrize(
    "items",
    [
        [dt.date(2024, 1, 1), dt.datetime(2024, 1, 1, 12)],
        [dt.datetime(2024, 1, 1), dt.datetime(2024, 1, 1, tzinfo=ZoneInfo("UTC"))],
        [dt.datetime(2024, 1, 1), dt.timedelta(1)],
        [np.datetime64("3000-01-01"), np.datetime64(1, "ns")],
        [dt.datetime(3000, 1, 1), pd.Timestamp(1)],
        [np.timedelta64(1, "s"), 1],
        [dt.timedelta.max],
        ["a", b"a"],
        ["1", 1],
        ["1.5", 1.5],
        [True, 1],
        [False, 0.0],
        [2**53 + 1, float(2**53)],
        [np.int64(2**53 + 1), np.float32(2**53)],
        [-1, 2**63 + 1],
        [2**64],
        [Decimal("0.1"), 0.1],
    ],
    ids=str,
)
def test_objects_that_no_one_type_holds_are_refused(hold, items):
    for call in [
        cubby.factorize,
        lambda keys: cubby.isin(keys, keys),
        lambda keys: cubby.HashMap("datetime64[ns]").insert(keys, 1),
    ]:
        for given in items, items[::-1], [*items, None]:
            with pytest.raises((TypeError, ValueError), match="^keys "):
                call(hold(given))


@pytest.mark.parametrize(
    "items",
    [
        [pd.Timestamp(BIG), pd.Timestamp(BIG + 1), dt.datetime(2024, 1, 1)],
        [pd.Timedelta(1), pd.Timedelta(2), dt.timedelta(0)],
        [np.datetime64(1, "D"), np.datetime64(1, "s"), np.datetime64(1, "ns")],
        [np.uint64(BIG), np.int64(BIG + 1), -1],
        [2**63 + 1, 2**63, 0],
        ["a", "a\0", "a\0\0"],
        [b"a", b"a\0", b""],
    ],
    ids=str,
)
def test_objects_that_differ_stay_apart(device, items):
    for given in items, np.array(items, object), [items]:
        assert cubby.factorize(given, device=device)[0].ravel().tolist() == [0, 1, 2]


def test_a_map_keeps_the_nanoseconds_of_objects(device):
    table = cubby.HashMap("datetime64[ns]", device=device)
    assert table.insert([pd.Timestamp(BIG), pd.Timestamp(BIG + 1), pd.NaT], [1, 2, 3]) == 3
    assert table[np.datetime64(BIG + 1, "ns")] == table[pd.Timestamp(BIG + 1)] == 2
    with pytest.raises(ValueError, match="cannot hold"):
        table.insert(["3000-01-01T00:00:00.000000001"], 1)


def test_rows_that_are_arrays_keep_their_values(device):
    rows = [np.int64([BIG, BIG + 1]), np.uint64([BIG + 1, BIG + 2])]
    assert cubby.factorize(rows, device=device)[0].tolist() == [[0, 1], [1, 2]]
    rows = [np.array([1], "datetime64[ns]"), np.array([1], "datetime64[s]")]
    assert cubby.factorize(rows, device=device)[1].view("int64").tolist() == [1, 10**9]
    with pytest.raises(TypeError, match="mask"):
        cubby.factorize([np.ma.array([1], mask=True)])


def test_a_frame_of_integers_and_floats_is_not_rounded(device):
    table = cubby.HashMap(device=device)
    table.insert(pd.DataFrame({"a": [BIG, 1], "b": [2.0, 3.0]}), [[1, 2], [3, 4]])
    assert table.to_dict() == {BIG: 1, 2: 2, 1: 3, 3: 4}


def test_masked_arrays_of_any_shape(device):
    for data in [["a", "b"], ["b", "a"]], [[1, 2], [2, 1]]:
        given = np.ma.array(data, mask=[[0, 1], [0, 0]]).T
        assert cubby.factorize(given, device=device)[0].tolist() == [[0, 1], [-1, 0]]
    hidden = np.ma.array([1000, 1], mask=[1, 0])
    assert cubby.KeyIndex("int8", device=device).insert(hidden).tolist() == [-1, 0]


def test_bfloat16_compares_by_value(device):
    torch = need("torch")
    halves = torch.tensor([1, 256], dtype=torch.bfloat16)
    assert pairs(halves, [257, 1], device) == [(0, 1)]
    assert pairs([257, 1], halves, device) == [(1, 0)]


def test_series_with_different_indexes_are_refused(device):
    a = pd.Series([1, 2], index=["x", "y"])
    b = a[::-1]
    for call in [
        lambda: cubby.group_by(a, {"t": (b, "sum")}),
        lambda: cubby.group_by((a, b), {}),
        lambda: cubby.group_by([1, 2], {"s": (a, "sum"), "t": (b, "sum")}),
        lambda: cubby.join((a, a), (a, b)),
        lambda: cubby.isin((a, b), (a, a)),
    ]:
        with pytest.raises(ValueError, match="different indexes"):
            call()
    assert pairs((a, a.copy()), (b, b.array), device) == [(0, 1), (1, 0)]


def test_isin_takes_a_key_of_several_columns(xp, rng):
    left, right = rng.integers(0, 4, (3, 50)), rng.integers(0, 4, (3, 20))
    found = cubby.isin(tuple(map(xp.put, left)), tuple(map(xp.put, right)), device=xp.device)
    expected = pd.MultiIndex.from_arrays(left).isin(pd.MultiIndex.from_arrays(right))
    assert_array_equal(xp.get(found), expected, strict=True)


def test_a_tuple_of_columns_is_never_one_array():
    assert cubby.isin((1, 2), (2, 3)).tolist() == [False, True]
    with pytest.raises(ValueError, match="keys has 1 columns, but wanted has 2"):
        cubby.isin([1], ([1], [2]))
    with pytest.raises(TypeError, match=r"one is \(1, 2\)"):
        cubby.isin([1], {(1, 2)})
    for call in cubby.factorize, cubby.KeyIndex().insert:
        with pytest.raises(TypeError, match="not a tuple"):
            call(([1], [2]))


@pytest.mark.parametrize("kind", ["Categorical", "Enum"])
def test_categories_of_polars(device, rng, kind):
    pl = pytest.importorskip("polars")
    dtype = pl.Categorical() if kind == "Categorical" else pl.Enum(["unused", "c", "b", "a"])
    left, right = (
        pl.DataFrame(
            {"k": pl.Series(rng.choice(["a", "b", "c", None], n).tolist(), dtype=dtype)}
        ).with_row_index()
        for n in (40, 6)
    )
    expected = left.group_by("k", maintain_order=True).len()
    keys, results = cubby.group_by(left["k"], {"n": "size"}, dropna=False, device=device)
    assert list(zip(keys.to_pylist(), results["n"], strict=True)) == expected.rows()
    expected = left.join(right, on="k").select("index", "index_right")
    assert pairs(left["k"], right["k"], device) == sorted(expected.rows())
    index = cubby.KeyIndex(dtype, device=device)
    assert_array_equal(index.insert(left["k"]), pd.factorize(pd.Series(left["k"].to_list()))[0])


def test_views_and_large_strings(device):
    words = ["x" * 20, None, "a", "x" * 20]
    for kind in pa.string_view(), pa.large_string(), pa.binary_view(), pa.large_binary():
        given = in_chunks(pa.array(["b", *words], kind)[1:])
        assert cubby.factorize(given, device=device)[0].tolist() == [0, -1, 1, 0]
        assert len(cubby.factorize(given[:0], device=device)[1]) == 0


@pytest.mark.parametrize("bins", [[0, 2, 5, 9], [-0.5, 2.5, 9.0], pd.to_datetime([0, 2, 9])])
def test_intervals_from_cut(device, rng, bins):
    points = rng.integers(0, 12, 40)
    cut = pd.Series(pd.cut(pd.to_datetime(points) if hasattr(bins, "tz") else points, bins))
    expected = pd.factorize(cut)
    index = cubby.KeyIndex(cut.dtype, device=device)
    for codes, keys in [
        cubby.factorize(cut, device=device),
        (index.insert(cut), pickle.loads(pickle.dumps(index)).keys()),
        (expected[0], cubby.group_by(cut, {}, device=device).keys),
    ]:
        assert_array_equal(codes, expected[0])
        assert list(keys.to_pandas()) == list(expected[1])
    first = cut.cat.categories[0]
    assert_array_equal(cubby.isin(cut, [first], device=device), cut == first)


def test_intervals_compare_by_their_ends(device):
    whole = pd.cut([1, 3], [0, 2, 4])
    assert pairs(whole, pd.cut([3, 1], [-0.0, 2.0, 4.5]), device) == [(0, 1)]
    with pytest.raises(TypeError, match="left"):
        cubby.join(whole, pd.cut([1], [0, 2], right=False), device=device)


def test_decimals_compare_by_value(device):
    cents = pa.array([Decimal("1.50"), Decimal("15.00"), Decimal("-0.01")], pa.decimal128(4, 2))
    assert pairs(cents, [Decimal("15"), Decimal("1.5"), Decimal("-0.011")], device) == [
        (0, 1),
        (1, 0),
    ]
    assert pairs(cents, [150, 15, 2**63 - 1], device) == [(1, 1)]
    assert pairs(pa.array([10**37, 15], pa.decimal128(38, 0)), cents, device) == [(1, 1)]
    index = cubby.KeyIndex(cents.type, device=device)
    assert index.insert([Decimal("1.5"), 2, NAN, Decimal("2.000")]).tolist() == [0, 1, -1, 1]
    with pytest.raises(ValueError, match="cannot hold"):
        index.insert([Decimal("1.505")])
    with pytest.raises(TypeError, match="right is float64"):
        cubby.join(cents, [1.5], device=device)


def test_categories_are_matched_by_value_and_unused_ones_are_left_out(device):
    left = pd.Categorical(["b", "a", None, "b"], ["z", "a", "b"])
    right = pd.Categorical(["z", "b", None], ["b", "a", "z"])
    assert pairs(left, right, device) == [(0, 1), (3, 1)]
    assert cubby.isin(left, right, device=device).tolist() == [True, False, False, True]
    index = cubby.KeyIndex("string", device=device)
    assert index.insert(left).tolist() == [0, 1, -1, 0] and len(index) == 2
    small = pd.Categorical([1, None], [1, 1000])
    assert cubby.KeyIndex("int8", device=device).insert(small).tolist() == [0, -1]
    for empty in (
        left[:0],
        pd.Categorical([None]),
        pa.array([None], pa.string()).dictionary_encode(),
    ):
        assert len(cubby.factorize(empty, device=device)[1]) == 0
        assert pairs(empty, left, device) == pairs(left, empty, device) == []


@pytest.fixture
def uploaded(monkeypatch):
    """The bytes of each column of strings that goes to the kernels."""
    sizes = []

    def watch(owner, name):
        convert = getattr(owner, name)

        def watched(*arguments, **options):
            column = convert(*arguments, **options)
            if column.offsets is not None:
                sizes.append(column.data.size)
            return column

        monkeypatch.setattr(owner, name, watched)

    watch(cubby._relational.columns.Column, "elements")
    watch(cubby._relational.key_index, "_as_keys")
    return sizes


def every_call(keys, device):
    cubby.factorize(keys, device=device)
    cubby.group_by(keys, {}, device=device)
    cubby.join(keys, keys, "semi", device=device)
    cubby.isin(keys, keys, device=device)
    cubby.KeyIndex("string", device=device).insert(keys)


@pytest.mark.parametrize("hold", [pd.Series, pa.array, lambda given: polars(pa.array(given))])
def test_a_categorical_is_not_decoded(device, uploaded, hold):
    labels = [f"{i:01000}" for i in range(10)]
    every_call(hold(pd.Categorical.from_codes(np.arange(5000) % 7, labels)), device)
    assert 7000 <= min(uploaded) <= max(uploaded) <= 10_000


@pytest.mark.parametrize("kind", [pa.string(), pa.large_string(), pa.string_view()], ids=str)
def test_a_slice_uploads_only_its_own_bytes(device, uploaded, kind):
    every_call(pa.array([f"{i:020}" for i in range(1000)], kind)[500:510], device)
    assert set(uploaded) == {200}


@pytest.mark.parametrize("kind", [pa.int16(), pa.string(), pa.dictionary(pa.int8(), pa.string())])
def test_arrow_columns_are_grouped_with_no_copy(device, rng, kind):
    numbers = pa.array(rng.integers(0, 9, 400_000), mask=rng.random(400_000) < 0.1)
    column = (numbers if kind == pa.int16() else numbers.cast("string")).cast(kind)
    wanted = {"n": (column, "count")}
    cubby.group_by(column, wanted, device=device)
    tracemalloc.start()
    try:
        cubby.group_by(column, wanted, device=device)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < len(column) // 8


def test_unused_categories_may_be_of_another_kind(device):
    mixed = pd.Categorical(["a", None], ["a", 1])
    assert cubby.group_by(mixed, {}, device=device).keys.to_pylist() == ["a"]


def test_one_long_string_does_not_widen_the_others(device):
    words = [*map(str, range(2000)), "x" * 20_000]
    refused = [
        lambda: cubby.HashMap(device=device).insert(words, 1),
        lambda: cubby.HashMap(device=device).insert(range(len(words)), words),
        lambda: cubby.HashMap("datetime64[s]", device=device).insert(words, 1),
        lambda: words in cubby.HashMap(device=device),
        lambda: cubby.remap(words, {}, device=device),
        lambda: cubby.remap([words, words], {}, device=device),
        lambda: cubby.remap([1], dict(enumerate(words)), device=device),
    ]
    every_call(words[:1], device)
    tracemalloc.start()
    try:
        every_call(words, device)
        cubby.isin([words, words], set(words), device=device)
        for call in refused:
            with pytest.raises((TypeError, ValueError)):
                call()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 2_000_000  # Padded, they take 160 MB.


def test_numbers_and_dates_need_neither_pandas_nor_arrow():
    script = """
import sys
sys.modules.update(pandas=None, pyarrow=None)
import datetime, numpy as np, cubby
for keys in [1, 2], np.ma.array([1, 2], mask=[0, 1]), np.array([1, 2], "datetime64[s]"):
    cubby.factorize(keys), cubby.join(keys, keys), cubby.group_by(keys, {"t": (keys, "max")})
cubby.HashMap("datetime64[D]").insert([datetime.date(2024, 1, 1)], 1)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("hold", [pd.Series, pa.array])
def test_extremes_of_categories_follow_their_order_or_are_refused(device, hold):
    def greatest(categories):
        column = hold(pd.Categorical([1, 2, 3], categories, ordered=True))
        return cubby.group_by([0, 0, 0], {"max": (column, "max")}, device=device).results["max"]

    assert greatest([1, 2, 3]).tolist() == [3]
    with pytest.raises(TypeError, match="its own order"):
        greatest([3, 2, 1])


def test_a_gap_among_dates_is_a_null_as_a_category_too(device):
    days = pd.Series([pd.Timestamp("2020-01-01").date(), None, None])
    for column in days, days.astype("category"):
        assert pairs(column, column, device) == [(0, 0)]
