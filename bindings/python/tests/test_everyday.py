"""A HashMap as a Python object, prepared tables, and the package itself."""

import copy
import pickle
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import cubby


def test_a_map_behaves_like_a_dict():
    table = cubby.HashMap("int32", "float64", device="cpu")
    table[3] = 0.5
    table[[4, 5]] = 2
    del table[5]
    assert table.to_dict() == {3: 0.5, 4: 2} and sorted(table) == [3, 4]
    assert (table[3], type(table[3]), table[[4, 3]].tolist()) == (0.5, float, [2, 0.5])
    assert 3 in table and not any(key in table for key in (5, 3.5, 2**32 + 3, 2**70, "3", None))
    assert repr(table) == "<cubby.HashMap of 2 int32 to float64, on cpu>"
    assert (table.key_dtype, table.value_dtype) == (np.int32, np.float64)
    for call in lambda: table[5], lambda: table[[3, 5, 6]], lambda: table.__delitem__(5):
        with pytest.raises(KeyError, match="^5$"):
            call()


def test_two_arrays_are_never_taken_for_two_pairs():
    table, store = cubby.HashMap(), cubby.EmbeddingStore(1, 1 << 20)
    table.insert([0, 1], [10, 20])
    assert not hasattr(table, "items") and not hasattr(store, "items")
    assert dict(zip(*table.arrays(), strict=True)) == {0: 10, 1: 20}
    assert sorted(table) == sorted(np.array(table)) == [0, 1]
    for misreading in dict, reversed:
        with pytest.raises(TypeError):
            misreading(table)


def test_series_are_paired_only_if_their_indexes_are_equal():
    keys, store = pd.Series([0, 1]), cubby.EmbeddingStore(1, 1 << 20)
    for call in (
        lambda other: cubby.HashMap().insert(keys, other),
        lambda other: cubby.remap(np.array([0]), (keys, other)),
        lambda other: cubby.AssemblyPlan((2, 2), keys, other),
        lambda other: store.insert(keys, other.to_frame()),
        lambda other: store.lookup_pooled(keys, weights=other),
    ):
        call(keys.copy())
        with pytest.raises(ValueError, match="different indexes"):
            call(keys[::-1])


def test_a_key_of_a_wider_type_is_in_the_map(xp):
    table = cubby.HashMap("int32", device=xp.device)
    table[3] = 1
    assert [xp.put(key) in table for key in (3, 4, 2**32 + 3)] == [True, False, False]


@pytest.mark.parametrize(
    "again", [copy.copy, copy.deepcopy, lambda given: pickle.loads(pickle.dumps(given))]
)
@pytest.mark.parametrize("dtype", ["uint64", "float32", "datetime64[s]"])
def test_a_copy_is_a_map_of_its_own(again, dtype):
    keys = np.arange(3).astype(dtype)
    table = cubby.HashMap(dtype, "int32")
    table.insert(keys, [7, 8, 9])
    other = again(table)
    table.clear()
    assert (other.key_dtype, other.value_dtype, other.device) == (dtype, "int32", table.device)
    assert other.to_dict() == dict(zip(keys, [7, 8, 9], strict=True))


def test_a_pickle_of_format_1_opens_and_a_later_one_is_refused():
    state = {"version": 1, "on_cpu": False, "keys": np.int32([1]), "values": np.float32([2])}
    table = cubby.HashMap.__new__(cubby.HashMap)
    table.__setstate__(state)
    assert table.to_dict() == {1: 2}
    with pytest.raises(ValueError, match="saved in format 2"):
        table.__setstate__({"version": 2})


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_float_keys(xp, dtype):
    table = cubby.HashMap(dtype, device=xp.device)
    table.insert_or_apply(xp.put(np.float32([np.nan, -np.nan, 0.0, -0.0, 1.5])), 1, "sum")
    assert len(table) == 3 and table[[np.nan, -0.0, 1.5]].tolist() == [2, 2, 1]


def test_dates_change_their_unit_only_exactly():
    table = cubby.HashMap("datetime64[D]")
    table.insert(pd.Series(pd.to_datetime(["2024-02-29", None])), [1, 2])
    assert table[np.datetime64("2024-02-29")] == table["2024-02-29"] == 1
    assert table[np.datetime64("NaT", "s")] == 2
    with pytest.raises(ValueError, match="keys has 2024-02-29T01"):
        table.insert([np.datetime64("2024-02-29T01")], 1)
    with pytest.raises(TypeError, match="keys is int64"):
        table.insert([1], 1)


def test_narrow_arrays_are_widened(xp):
    table = cubby.HashMap("int64", "float64", device=xp.device)
    table.insert(xp.put(np.int8([-1, 2])), xp.put(np.float16([0.5, 3])))
    table.insert(xp.put(np.uint8([255])), xp.put(np.int32([2**31 - 1])))
    assert table.to_dict() == {-1: 0.5, 2: 3, 255: 2**31 - 1}


@pytest.mark.parametrize("keep", ["first", "last"])
def test_keep_chooses_among_repeated_keys(xp, rng, keep):
    keys = rng.integers(0, 50, 5000)
    table = cubby.HashMap(device=xp.device)
    table[0] = -1
    table.insert(xp.put(keys), xp.put(np.arange(5000)), keep=keep)
    rows = pd.Series(keys).drop_duplicates(keep=keep)
    assert table.to_dict() == dict(zip(rows, rows.index, strict=True)) | {0: -1}


@pytest.mark.parametrize("kind", ["prepared", "map"])
@pytest.mark.parametrize(
    "dtypes", [("uint32", "uint32"), ("uint8", "int64"), ("uint64", "float64"), ("int64", "int32")]
)
def test_a_table_that_is_built_once_gives_what_its_arrays_do(xp, rng, kind, dtypes):
    keys, values = np.arange(0, 60, 2), rng.integers(0, 99, 30).astype(dtypes[1])
    if kind == "prepared":
        table = cubby.RemapTable((keys, values), dtypes[0], device=xp.device)
    else:
        table = cubby.HashMap("int64", dtypes[1], device=xp.device)
        table.insert(keys, values)
    labels = rng.integers(0, 60, (7, 9)).astype(dtypes[0])
    labels[0, 0] = 1
    for missing in "keep", 5:
        expected = cubby.remap(labels.T, (keys, values), missing)
        assert_array_equal(
            xp.get(cubby.remap(xp.put(labels).T, table, missing)), expected, strict=True
        )
        for dtype in dtypes[1], "float32":
            out = xp.put(np.zeros((9, 7), dtype))
            assert_array_equal(xp.get(cubby.remap(xp.put(labels).T, table, missing, out)), expected)
    out = xp.put(np.zeros((7, 9), dtypes[1]))
    with pytest.raises(KeyError, match="label 1 "):
        cubby.remap(xp.put(labels), table, out=out)
    assert not xp.get(out).any()


@pytest.mark.parametrize("label_dtype", ["int8", "uint16", "int32", "uint32", "int64", "uint64"])
@pytest.mark.parametrize("key_dtype", ["int32", "uint32", "int64", "uint64"])
def test_a_map_keeps_extreme_labels_whatever_its_types(xp, label_dtype, key_dtype):
    bounds = np.iinfo(label_dtype)
    labels = np.array([bounds.min, bounds.max, 3], label_dtype)
    for value_dtype in "int32", "uint32", "int64", "uint64", "float32", "float64":
        table = cubby.HashMap(key_dtype, value_dtype, device=xp.device)
        table[3] = 4
        assert xp.get(cubby.remap(xp.put(labels), table, 9)).tolist() == [9, 9, 4]
        try:
            expected = cubby.remap(labels, table.arrays(), "keep", device="cpu")
        except ValueError:
            with pytest.raises(ValueError, match="cannot hold"):
                cubby.remap(xp.put(labels), table, "keep")
        else:
            kept = xp.get(cubby.remap(xp.put(labels), table, "keep"))
            assert_array_equal(kept, expected, strict=True)


def test_a_crop_keeps_the_order_of_its_axes(rng):
    crop = np.asfortranarray(rng.integers(0, 9, (6, 7, 8)))[1:5, 2:, ::2]
    for result in cubby.remap(crop, {}, "keep"), cubby.renumber(crop)[0]:
        assert result.flags.f_contiguous
        assert_array_equal(result, crop)


def test_the_headers_come_with_the_package():
    header = (Path(cubby.get_include()) / "cubby" / "version.cuh").read_text()
    assert ".".join(re.findall(r"#define CUBBY_VERSION_[A-Z]+ (\d+)", header)) == cubby.__version__


def test_optional_libraries_are_not_imported():
    script = "import cubby, sys; assert not {'torch', 'pyarrow', 'scipy'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_table_of_two_arrays_is_used_where_it_is(xp):
    labels = xp.put(np.array([[5, 9], [7, 5]], np.int16))
    table = xp.put([5, 7, -1]), xp.put(np.float32([0.5, 1.5, 2.5]))
    result = xp.get(cubby.remap(labels, table, missing="keep", device=xp.device))
    np.testing.assert_array_equal(result, np.float32([[0.5, 9], [1.5, 0.5]]), strict=True)
    with pytest.raises(KeyError, match="label 9"):
        cubby.remap(labels, table, device=xp.device)
    with pytest.raises(ValueError, match="label 5 both"):
        cubby.remap(labels, (xp.put([5, 5]), xp.put([1, 2])), device=xp.device)


def test_a_remembered_scalar_keeps_its_sign():
    empty = cubby.HashMap("int64", "float64")
    assert np.signbit([empty.lookup([1], zero)[0] for zero in (0.0, -0.0, 0)]).tolist() == [0, 1, 0]
