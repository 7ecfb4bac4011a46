"""factorize, KeyIndex, isin, join and group_by, against pandas."""

import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import cubby

DTYPES = ["bool", "int8", "uint16", "int32", "int64", "float32", "float64"]
WORDS = ["", "a", "A", "ab", "b", "é", "a long word, of more than sixteen bytes", None]
AGGREGATES = ["sum", "count", "min", "max", "mean", "var"]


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


@pytest.mark.parametrize("dtype", ["int16", "int64", "float32", "float64"])
@pytest.mark.parametrize("sizes", [(400, 70), (0, 5), (5, 0)])
def test_join(xp, rng, dtype, sizes):
    left, right = (numbers(rng, dtype, size) for size in sizes)

    def ours(how):
        rows = cubby.join(xp.put(left), xp.put(right), how, device=xp.device)
        return [*map(xp.get, rows)] if isinstance(rows, tuple) else xp.get(rows)

    check_joins(pd.DataFrame({"k": left}), pd.DataFrame({"k": right}), ours)


@pytest.mark.parametrize("names", ["w", "wx", "xwn"])
def test_join_on_strings_and_several_columns(rng, names):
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
    check_joins(left, right, lambda how: cubby.join(*keys, how))


@pytest.mark.parametrize("dropna", [True, False])
@pytest.mark.parametrize("dtype", ["int8", "uint16", "int64", "float32", "float64"])
@pytest.mark.parametrize("size", [0, 150, 3000])
def test_group_by(xp, rng, dropna, dtype, size):
    frame = pd.DataFrame({"k": numbers(rng, "float32", size), "v": numbers(rng, dtype, size)})
    values = xp.put(frame.v)
    wanted = {how: (values, how) for how in AGGREGATES} | {"size": "size", "row": "first_row"}
    keys, results = cubby.group_by(xp.put(frame.k), wanted, dropna=dropna, device=xp.device)
    expected = frame.groupby("k", sort=False, dropna=dropna).v.agg([*AGGREGATES, "size"])
    assert_array_equal(xp.get(keys), expected.index)
    assert_array_equal(frame.k[xp.get(results["row"])], expected.index)
    for how in expected:
        assert_allclose(xp.get(results[how]), expected[how], rtol=1e-5, err_msg=how)
    assert xp.get(results["min"]).dtype == dtype


@pytest.mark.parametrize("dropna", [True, False])
def test_group_by_several_columns_with_nulls(rng, dropna):
    frame = pd.DataFrame({"w": words(rng, 300), "x": numbers(rng, "float64", 300, 5)})
    frame["v"] = pd.Series(numbers(rng, "int32", 300), dtype="Int32").mask(rng.random(300) < 0.4)
    keys, results = cubby.group_by(
        (frame.w, frame.x), {how: (frame.v, how) for how in AGGREGATES}, dropna=dropna
    )
    expected = frame.groupby(["w", "x"], sort=False, dropna=dropna).v.agg(AGGREGATES).reset_index()
    assert keys[0].equals(pa.array(expected.w, pa.large_string()))
    assert_array_equal(keys[1], expected.x)
    for how in AGGREGATES:
        assert_allclose(results[how], expected[how].to_numpy(float, na_value=np.nan), err_msg=how)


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
        (ValueError, "not 'outer'", lambda: cubby.join([1], [1], "outer")),
        (ValueError, "left must have one axis", lambda: cubby.join([[1]], [1])),
        (ValueError, "left has 2 columns", lambda: cubby.join(([1], [1]), [1])),
        (
            ValueError,
            "'t' has 1 rows, but keys has 2",
            lambda: cubby.group_by([1, 2], {"t": ([1], "sum")}),
        ),
        (ValueError, r"aggregates\['t'\]", lambda: cubby.group_by([1], {"t": ([1], "median")})),
        (TypeError, "'t' must be real", lambda: cubby.group_by([1], {"t": (["a"], "max")})),
        (TypeError, "keys is string, but must be int64", lambda: cubby.KeyIndex().insert(["a"])),
    ]:
        with pytest.raises(error, match=text):
            call()
