"""factorize, KeyIndex, isin, join, take and group_by, against pandas."""

import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from conftest import need
from numpy.testing import assert_allclose, assert_array_equal

import cubby

DTYPES = ["bool", "int8", "uint16", "int32", "int64", "float32", "float64"]
WORDS = ["", "a", "A", "ab", "b", "é", "a long word, of more than sixteen bytes", None]
AGGREGATES = ["sum", "count", "min", "max", "mean", "var", "std", "median", "nunique"]
AGGREGATES += ["first", "last"]


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    need(gpu=request.param == "cuda")
    return request.param


def numbers(rng, dtype, size, spread=40):
    drawn = rng.integers(-spread, spread, size).astype(dtype)
    if drawn.dtype.kind == "f":
        for special in np.nan, -np.nan, -0.0:
            drawn[rng.random(size) < 0.03] = special
    return drawn


def words(rng, size):
    return [WORDS[i] for i in rng.integers(0, len(WORDS), size)]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("size", [0, 1, 3000])
def test_factorize(xp, rng, dtype, size):
    keys = numbers(rng, dtype, size)
    codes, distinct = map(xp.get, cubby.factorize(xp.put(keys), device=xp.device))
    expected = pd.factorize(keys)
    assert_array_equal(codes, expected[0])
    assert_array_equal(distinct, expected[1], strict=True)
    codes, distinct = map(xp.get, cubby.factorize(xp.put(keys), ordered=False, device=xp.device))
    assert len(distinct) == len(expected[1])
    assert_array_equal(distinct[codes[codes >= 0]], keys[expected[0] >= 0])


@pytest.mark.parametrize(
    "column",
    [
        list,
        pd.Series,
        lambda given: np.array(given, object),
        lambda given: pd.Series(given, dtype="category"),
        lambda given: pa.array(["x", None, "yz", *given]).slice(3),
        lambda given: pa.array(given, pa.large_string()).dictionary_encode(),
        lambda given: pa.chunked_array([given[:5], [], given[5:]], pa.string()),
    ],
)
def test_strings_as_people_hold_them(rng, column):
    given = words(rng, 500)
    codes, distinct = cubby.factorize(column(given))
    expected = pd.factorize(pd.Series(given))
    assert_array_equal(codes, expected[0])
    assert distinct.to_pylist() == list(expected[1])


@pytest.mark.parametrize(
    "keys",
    [
        pd.Series([2**60 + 1, None, 2**60, 2**60 + 1], dtype="Int64"),
        pd.Series(pd.to_datetime(["2020-01-01", None, "2021-01-01", "2020-01-01"])),
        pd.Series(pd.to_datetime(["2020-01-01", None, "2021-01-01", "2020-01-01"], utc=True)),
        pa.array([b"\xff", None, b"\0", b"\xff"]),
        pa.array([True, None, False, True]),
        np.array([1.5, np.nan, 2, 1.5], "float16"),
    ],
)
def test_other_columns_with_a_gap(keys):
    codes, distinct = cubby.factorize(keys)
    assert codes.tolist() == [0, -1, 1, 0] and len(distinct) == 2


def test_a_key_index_keeps_its_ids(xp, rng):
    index = cubby.KeyIndex("float64", device=xp.device)
    batches = [numbers(rng, "float32", (30, 20), spread) for spread in (5, 50, 5000)]
    ids = [xp.get(index.insert(xp.put(batch))) for batch in batches]
    codes, distinct = pd.factorize(np.ravel(batches))
    assert_array_equal(ids, codes.reshape(3, 30, 20))
    for each in index, pickle.loads(pickle.dumps(index)):
        assert_array_equal(each.keys(), distinct)
        assert each.lookup([distinct[7], 0.5, np.nan]).tolist() == [7, -1, -1]
    assert repr(index).startswith(f"<cubby.KeyIndex of {len(distinct)} float64")


def test_a_column_with_no_values_suits_any_type():
    for dtype in str, "int8", "float64", "datetime64[s]":
        assert cubby.KeyIndex(dtype).insert([None, None]).tolist() == [-1, -1]
        assert cubby.KeyIndex(dtype).lookup([]).tolist() == []
    assert cubby.join([1, 2], [None], "anti").tolist() == [0, 1]


def test_strings_of_any_shape():
    assert cubby.factorize(np.array([["a", "b"], ["c", "a"]]).T)[0].tolist() == [[0, 1], [2, 0]]


def test_a_vocabulary():
    index = cubby.KeyIndex("string")
    assert len(index.insert(pa.array([], pa.string()))) == len(index.keys()) == 0
    assert index.insert(["to", "be", "or", None, "to"]).tolist() == [0, 1, 2, -1, 0]
    again = pickle.loads(pickle.dumps(index))
    assert again.insert(np.array(["not", "be"])).tolist() == [3, 1]
    assert again.keys().to_pylist() == ["to", "be", "or", "not"] and len(index) == 3


@pytest.mark.parametrize("dtype", DTYPES)
def test_isin(xp, rng, dtype):
    keys, wanted = numbers(rng, dtype, 600), numbers(rng, dtype, 30)
    found = cubby.isin(xp.put(keys.reshape(20, 30)), xp.put(wanted), device=xp.device)
    assert_array_equal(
        xp.get(found), pd.Series(keys).isin(wanted).to_numpy().reshape(20, 30), strict=True
    )


def test_sides_of_different_types_compare_by_value():
    assert cubby.isin(np.uint8([44, 45]), {300, 45}).tolist() == [False, True]
    assert cubby.isin(np.int32([-1, 7]), np.uint32([2**32 - 1, 7])).tolist() == [False, True]
    assert cubby.isin(np.uint64([2**63, 7]), [7]).tolist() == [False, True]
    assert cubby.isin([1, 2], [2.0, 0.5]).tolist() == [False, True]
    assert cubby.isin(np.uint64([2**64 - 1, 7]), [-1, 7]).tolist() == [False, True]
    assert cubby.isin([2**53 + 1, 7], [float(2**53), np.nan]).tolist() == [False, False]
    assert cubby.isin([1, 2], []).tolist() == cubby.isin(["a", "b"], []).tolist() == [False, False]


def check_joins(left, right, ours):
    """For data frames. `ours(how)` gives NumPy arrays."""
    on = list(left)
    sides = (
        left.assign(i=range(len(left))),
        right.assign(j=range(len(right))).dropna(subset=list(right.select_dtypes("str"))),
    )
    for how in "inner", "left":
        expected = pd.merge(*sides, how, on).fillna({"j": -1}).sort_values(["i", "j"])
        assert_array_equal(ours(how), [expected.i, expected.j])
    assert_array_equal(ours("semi"), expected.i[expected.j >= 0].unique())
    assert_array_equal(ours("anti"), expected.i[expected.j < 0])
    unmatched = pd.DataFrame({"i": -1, "j": np.setdiff1d(range(len(right)), expected.j)})
    outer = pd.concat([expected[["i", "j"]], unmatched])
    assert_array_equal(ours("outer"), [outer.i, outer.j])
    mirrored = outer[outer.j >= 0].sort_values(["j", "i"])
    assert_array_equal(ours("right"), [mirrored.i, mirrored.j])


@pytest.mark.parametrize("dtype", ["int16", "int64", "float32", "float64"])
@pytest.mark.parametrize("sizes", [(400, 70), (0, 5), (5, 0)])
def test_join(xp, rng, dtype, sizes):
    left, right = (numbers(rng, dtype, size) for size in sizes)

    def ours(how):
        rows = cubby.join(xp.put(left), xp.put(right), how, device=xp.device)
        return [*map(xp.get, rows)] if isinstance(rows, tuple) else xp.get(rows)

    check_joins(pd.DataFrame({"k": left}), pd.DataFrame({"k": right}), ours)


@pytest.mark.parametrize("names", ["w", "wx", "xwn"])
def test_join_on_strings_and_several_columns(device, rng, names):
    left, right = (
        pd.DataFrame(
            {
                "w": words(rng, size),
                "x": numbers(rng, "float64", size, 3),
                "n": numbers(rng, "int8", size, 2),
            }
        )[list(names)]
        for size in (500, 90)
    )
    keys = [tuple(side[name] for name in names) for side in (left, right)]
    check_joins(left, right, lambda how: cubby.join(*keys, how, device=device))


HOLDERS = {
    "plain": lambda given: pa.array(given, pa.string()),
    "large": lambda given: pa.array(given, pa.large_string()),
    "pandas": pd.Categorical,
    "arrow": lambda given: pa.array(given, pa.string()).dictionary_encode(),
    "unsigned": lambda given: pa.array(given, pa.dictionary(pa.uint8(), pa.string())),
}


@pytest.mark.parametrize("second", HOLDERS)
@pytest.mark.parametrize("first", HOLDERS)
@pytest.mark.parametrize("sizes", [(300, 40), (40, 300)])
def test_join_on_dictionaries(device, rng, first, second, sizes):
    left, right = (
        [None if n % 9 == 0 else str(n) for n in rng.integers(low, low + 200, size)]
        for low, size in zip((0, 100), sizes, strict=True)
    )
    keys = HOLDERS[first](left), HOLDERS[second](right)
    frames = pd.DataFrame({"k": left}), pd.DataFrame({"k": right})
    check_joins(*frames, lambda how: cubby.join(*keys, how, device=device))


def test_a_category_that_the_codes_cannot_name_matches_nothing(device):
    left = pa.DictionaryArray.from_arrays(np.uint8([0, 1, 0]), np.arange(300))
    assert cubby.isin(left, [256, 1], device=device).tolist() == [False, True, False]


@pytest.mark.parametrize("dropna", [True, False])
def test_a_key_of_very_many_columns(device, rng, dropna):
    frame = pd.DataFrame(np.where(rng.random((200, 70)) < 0.01, 1, 0)).astype({0: "Int8"})
    frame.loc[::7, 0] = None
    keys = tuple(frame[name] for name in frame)
    found, results = cubby.group_by(keys, {"n": "size"}, dropna=dropna, device=device)
    expected = frame.groupby(list(frame), sort=False, dropna=dropna).size().reset_index(name="n")
    assert [each.tolist() for each in found] == [pa.array(expected[n]).to_pylist() for n in frame]
    assert_array_equal(results["n"], expected.n)
    wanted = frame[:50].dropna()
    flags = cubby.isin(keys, tuple(each[:50] for each in keys), device=device)
    assert_array_equal(
        flags, frame.merge(wanted.drop_duplicates(), "left", indicator="m").m == "both"
    )


@pytest.mark.parametrize("dtype", [*DTYPES, "float16"])
@pytest.mark.parametrize("row_type", ["int8", "int32", "int64"])
def test_take(xp, rng, dtype, row_type):
    column, rows = numbers(rng, dtype, 100), rng.integers(-1, 100, 900).astype(row_type)

    def ours(rows, *missing):
        return cubby.take(xp.put(column), xp.put(rows), *missing, device=xp.device)

    expected = np.where(rows < 0, np.ones((), dtype), column[rows])
    assert_array_equal(xp.get(ours(rows, 1)), expected, strict=True)
    for some in rows[rows >= 0], rows[:0]:
        assert_array_equal(xp.get(ours(some)), column[some], strict=True)
    if "float" in dtype:
        assert_array_equal(xp.get(ours(rows)), np.where(rows < 0, np.nan, expected), strict=True)
    elif xp.name != "numpy" and xp.device == "cuda":
        with pytest.raises(ValueError, match="pass `missing`"):
            ours(rows)
    else:
        assert ours(rows).equals(pa.array(expected, mask=rows < 0))


@pytest.mark.parametrize("row", [3, -2, 2**40])
def test_take_names_a_row_that_is_out_of_range(xp, row):
    for column in xp.put([1.0, 2, 3]), ["a", "b", "c"], pd.Categorical(["a", "b", "a"]):
        with pytest.raises(ValueError, match=str(row)):
            cubby.take(column, xp.put([0, row]), device=xp.device)


def test_an_outer_join_and_take_make_pandas_merge(device, rng):
    left = pd.DataFrame({"k": rng.integers(0, 60, 50), "w": words(rng, 50)})
    right = pd.DataFrame({"k": rng.integers(0, 60, 50), "bins": pd.cut(rng.random(50), 3)})
    right["t"] = pd.to_datetime(rng.integers(0, 2**60, 50), utc=True)
    rows = cubby.join(left.k, right.k, "outer", device=device)
    for frame, chosen in zip((left, right), rows, strict=True):
        for name, expected in frame.reindex(chosen).items():
            found = pa.array(cubby.take(frame[name], chosen, device=device)).to_pandas()
            assert found.dropna().tolist() == expected.dropna().tolist(), name
            assert_array_equal(found.isna(), expected.isna())
    first = right.bins.cat.categories[0]
    assert list(cubby.take(right.bins, [-1], first, device=device).to_pandas()) == [first]


def extreme_rows(groups, how):
    """pandas' `idxmin` or `idxmax`, but -1 for a group with no value."""
    find = getattr(pd.Series, how.replace("arg", "idx"))
    return [find(each) if each.count() else -1 for _, each in groups]


@pytest.mark.parametrize("dropna", [True, False])
@pytest.mark.parametrize("dtype", ["int8", "uint16", "int64", "float32", "float64"])
@pytest.mark.parametrize("size", [0, 150, 3000])
def test_group_by(xp, rng, dropna, dtype, size):
    frame = pd.DataFrame({"k": numbers(rng, "float32", size), "v": numbers(rng, dtype, size)})
    values = xp.put(frame.v)
    wanted = {how: (values, how) for how in [*AGGREGATES, "argmin", "argmax"]}
    wanted |= {"size": "size", "row": "first_row"}
    keys, results = cubby.group_by(xp.put(frame.k), wanted, dropna=dropna, device=xp.device)
    groups = frame.groupby("k", sort=False, dropna=dropna).v
    expected = groups.agg([*AGGREGATES, "size"])
    by_number = frame.v.groupby(groups.ngroup())
    for how in "argmin", "argmax":
        assert xp.get(results[how]).tolist() == extreme_rows(by_number, how)
    assert_array_equal(xp.get(keys), expected.index)
    assert_array_equal(frame.k[xp.get(results["row"])], expected.index)
    for how in expected:
        assert_allclose(xp.get(results[how]), expected[how], rtol=1e-5, err_msg=how)
    for how in "min", "first":
        assert xp.get(results[how]).dtype == dtype


@pytest.mark.parametrize("dropna", [True, False])
def test_group_by_several_columns_with_nulls(device, rng, dropna):
    frame = pd.DataFrame({"w": words(rng, 300), "x": numbers(rng, "float64", 300, 5)})
    frame["v"] = pd.Series(numbers(rng, "int32", 300), dtype="Int32").mask(rng.random(300) < 0.4)
    keys, results = cubby.group_by(
        (frame.w, frame.x),
        {how: (frame.v, how) for how in AGGREGATES},
        dropna=dropna,
        device=device,
    )
    expected = frame.groupby(["w", "x"], sort=False, dropna=dropna).v.agg(AGGREGATES).reset_index()
    assert keys[0].equals(pa.array(expected.w, pa.large_string()))
    assert_array_equal(keys[1], expected.x)
    for how in AGGREGATES:
        assert_allclose(results[how], expected[how].to_numpy(float, na_value=np.nan), err_msg=how)


@pytest.mark.parametrize(
    "dtype", ["datetime64[ms]", "datetime64[us, Asia/Tokyo]", "timedelta64[s]"]
)
def test_times_as_values(device, rng, dtype):
    keys = rng.integers(0, 60, 300)
    values = pd.Series(rng.integers(0, 10**6, 300), dtype="Int64").astype(dtype)
    values = values.mask((keys == 5) | (rng.random(300) < 0.3))
    refused = ["var"] if "timedelta" in dtype else ["var", "sum"]
    hows = [how for how in AGGREGATES if how not in refused]
    wanted = {how: (values, how) for how in [*hows, "argmin", "argmax"]}
    results = cubby.group_by(keys, wanted, device=device).results
    groups = values.groupby(keys, sort=False)
    for how in hows:
        found, expected = pa.array(results[how]), pa.array(groups.agg(how))
        assert found.type == expected.type, how
        ticks = (each.cast("int64").to_numpy(zero_copy_only=False) for each in (found, expected))
        # pandas averages in floats.
        assert_allclose(*ticks, rtol=0, atol=how in ("mean", "std"), err_msg=how)
    for how in "argmin", "argmax":
        assert results[how].tolist() == extreme_rows(groups, how)
    for how in refused:
        with pytest.raises(TypeError, match=f"'t' must be real numbers for '{how}'"):
            cubby.group_by(keys, {"t": (values, how)}, device=device)


def test_the_mean_of_days_is_in_seconds(device):
    days = np.array(["2020-01-01", "2020-01-02"], "datetime64[D]")
    for values in days, pa.array(days), pa.array(days).dictionary_encode():
        wanted = {how: (values, how) for how in ("mean", "median", "max")}
        results = cubby.group_by([0, 0], wanted, device=device).results
        assert results["mean"] == results["median"] == np.datetime64("2020-01-01T12:00:00")
        assert_array_equal(results["max"], days[1:], strict=True)


def test_results_are_of_the_first_keys_kind_and_keep_their_types(xp):
    halves = xp.put(np.float16([1, 2]))
    wanted = {"sum": (halves, "sum"), "mean": (halves, "mean"), "argmax": (halves, "argmax")}
    wanted |= {"first": (pd.Categorical([7, 8]), "first"), "max": (pd.Categorical([7, 8]), "max")}
    results = cubby.group_by(xp.put([0, 0]), wanted, device=xp.device).results
    expected = np.float64([3]), np.float64([1.5]), np.int32([1]), np.int64([7]), np.int64([8])
    for found, each in zip(results.values(), expected, strict=True):
        assert_array_equal(xp.get(found), each, strict=True)


def test_each_array_is_imported_once(xp, monkeypatch):
    keys, values, imported = xp.put([1, 0]), xp.put([1.0, 2.0]), []
    library = type(cubby._arrays.libraries.library_of(keys))
    export = library.to_capsule
    monkeypatch.setattr(library, "to_capsule", lambda *a: imported.append(a[1]) or export(*a))
    for call in [
        lambda: cubby.group_by(keys, {how: (values, how) for how in AGGREGATES}, device=xp.device),
        lambda: cubby.join(keys, keys, device=xp.device),
        lambda: cubby.isin(keys, keys, device=xp.device),
        lambda: cubby.take(values, keys, device=xp.device),
    ]:
        imported.clear()
        call()
        assert len(imported) == 2


def test_integers_of_64_bits_stay_exact():
    values = np.uint64([2**63 + 1, 2, 2**63 + 3])
    found = cubby.group_by([5, 5, 6], {how: (values, how) for how in ("sum", "max")}).results
    assert found["sum"].tolist() == [2**63 + 3] * 2 and found["max"].tolist() == [
        2**63 + 1,
        2**63 + 3,
    ]


def test_errors_name_their_cause():
    for error, text, call in [
        (TypeError, "wanted must be a column, not a str", lambda: cubby.isin(["a"], "abc")),
        (TypeError, "not a DataFrame", lambda: cubby.group_by(pd.DataFrame({"a": [1]}), {})),
        (TypeError, "dtype needs a unit", lambda: cubby.KeyIndex("datetime64")),
        (TypeError, "keys must be real", lambda: cubby.factorize([1j])),
        (TypeError, "keys is not a column of one type", lambda: cubby.factorize([1, "a"])),
        (
            TypeError,
            "keys must be numbers, dates or strings",
            lambda: cubby.factorize(pa.array([[1]])),
        ),
        (TypeError, "left is int64, but right is string", lambda: cubby.join([1], ["1"])),
        (ValueError, "not 'cross'", lambda: cubby.join([1], [1], "cross")),
        (
            TypeError,
            "no fixed length",
            lambda: cubby.group_by([1], {"t": (np.ones(1, "m8[M]"), "mean")}),
        ),
        (TypeError, "rows must be integers, not float64", lambda: cubby.take([1], [0.0])),
        (TypeError, "rows must be integers, not bool", lambda: cubby.take([1], [True])),
        (ValueError, "rows has 1 nulls", lambda: cubby.take([1], [0, None])),
        (ValueError, "column must have one axis", lambda: cubby.take([[1]], [0])),
        (ValueError, "missing has 0.5", lambda: cubby.take([1], [0], 0.5)),
        (TypeError, "missing is int64, but must be string", lambda: cubby.take(["a"], [0], 0)),
        (TypeError, "missing must be one", lambda: cubby.take(["a"], [0], ["a"])),
        (ValueError, "left must have one axis", lambda: cubby.join([[1]], [1])),
        (ValueError, "left has 2 columns", lambda: cubby.join(([1], [1]), [1])),
        (
            ValueError,
            "'t' has 1 rows, but keys has 2",
            lambda: cubby.group_by([1, 2], {"t": ([1], "sum")}),
        ),
        (ValueError, r"aggregates\['t'\]", lambda: cubby.group_by([1], {"t": ([1], "mode")})),
        (TypeError, "'t' must be real", lambda: cubby.group_by([1], {"t": (["a"], "max")})),
        (TypeError, "keys is string, but must be int64", lambda: cubby.KeyIndex().insert(["a"])),
    ]:
        with pytest.raises(error, match=text):
            call()


def test_gpu_tensors_of_one_call_share_a_wait(monkeypatch):
    torch = need("torch", gpu=True)
    stream, waits, copy = torch.cuda.Stream(), [], cubby._core.copy
    monkeypatch.setattr(cubby._core, "copy", lambda *a: waits.append(copy(*a)))
    with torch.cuda.stream(stream):
        keys = torch.tensor([5, 3, 5], device="cuda")
        groups = cubby.group_by(keys, {"rows": "size", "total": (keys, "sum")})
        assert len(waits) == 1
        sides = cubby.join(keys, groups.keys)
        assert len(waits) == 2
    assert [each.tolist() for each in groups.results.values()] == [[2, 1], [10, 3]]
    assert [each.tolist() for each in sides] == [[0, 1, 2], [0, 1, 0]]
