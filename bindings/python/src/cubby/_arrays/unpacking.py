"""Takes values out of lists and other libraries' containers, with no type inferred by NumPy.

`numpy.asarray` drops masks and time zones, turns integers with nulls into floats, and pads every
string of a list to the length of the longest.
"""

import array
import sys
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

_MAX_AXES = 64
_BUFFERS = (str, bytes, bytearray, memoryview, array.array)


def is_instance(given: Any, library: str, *classes: str) -> bool:
    """`isinstance` for the classes of an optional library, without importing it."""
    module = sys.modules.get(library)
    return module is not None and isinstance(given, tuple(getattr(module, c) for c in classes))


def is_pandas(given: Any) -> bool:
    """Whether it is a Series, an Index or an extension array."""
    return is_instance(given, "pandas", "Series", "Index") or is_instance(
        given, "pandas.api.extensions", "ExtensionArray"
    )


def is_list(kind: type) -> bool:
    return issubclass(kind, Sequence) and not issubclass(kind, _BUFFERS)


def _is_array(kind: type) -> bool:
    if hasattr(kind, "__array__"):
        return not issubclass(kind, np.generic | type(np.ma.masked))
    return kind in (memoryview, array.array) or hasattr(kind, "__array_interface__")


def is_container(given: Any) -> bool:
    """Whether it is a list or an array that has an axis."""
    kind: type = type(given)
    has_values = _is_array(kind) or any(
        hasattr(kind, name) for name in ("__dlpack__", "__arrow_c_array__", "__arrow_c_stream__")
    )
    return is_list(kind) or (has_values and getattr(given, "ndim", 1) != 0)


def check_aligned(columns: Mapping[str, Any]) -> None:
    """Refuses Series with different indexes: cubby pairs rows by position, pandas by label."""
    pandas = sys.modules.get("pandas")
    if pandas is None:
        return
    labelled = pandas.Series, pandas.DataFrame
    indexes = [(what, each.index) for what, each in columns.items() if isinstance(each, labelled)]
    for what, index in indexes[1:]:
        if not index.equals(indexes[0][1]):
            raise ValueError(
                f"{indexes[0][0]} and {what} have different indexes; reindex one to pair their "
                "rows by label, or pass its .array to pair them by position"
            )


def _marks_nulls(dtype: Any) -> bool:
    """Whether what pandas calls missing in this type is a null, and not a NaN or a NaT."""
    if hasattr(dtype, "categories"):
        dtype = dtype.categories.dtype
    return dtype.kind not in "fcMm" or getattr(dtype, "na_value", None) is sys.modules["pandas"].NA


def _nulls_and_zone(given: Any) -> tuple[int, object]:
    if is_instance(given, "pyarrow", "Array", "ChunkedArray"):
        if is_instance(given.type, "pyarrow", "DictionaryType"):
            given = given.cast(given.type.value_type)
        return given.null_count, getattr(given.type, "tz", None)
    if is_instance(given, "polars", "Series"):
        return given.null_count(), getattr(given.dtype, "time_zone", None)
    if is_pandas(given):
        nulls = int(given.isna().sum()) if _marks_nulls(given.dtype) else 0
        return nulls, getattr(given.dtype, "tz", None)
    return 0, None


def _as_numpy(given: Any, what: str) -> NDArray[Any]:
    if isinstance(given, np.ma.MaskedArray):
        raise TypeError(f"{what} is a masked array, and its mask would be lost")
    if isinstance(getattr(given, "dtype", None), np.dtype):
        return np.asarray(given)
    if is_instance(given, "pandas", "DataFrame") and given.shape[1]:
        return unpack([column for _, column in given.items()], what).T
    if is_instance(given, "polars", "DataFrame") and given.shape[1]:
        return unpack(given.get_columns(), what).T
    nulls, zone = _nulls_and_zone(given)
    if nulls:
        raise ValueError(f"{what} has {nulls} nulls, which this call cannot take")
    if zone is not None:
        raise TypeError(f"{what} has the time zone {zone}, which would be lost")
    return np.asarray(given.to_numpy() if is_instance(given, "polars", "Series") else given)


def unpack(given: Any, what: str) -> NDArray[Any]:
    """An array of the type that the values all have, or else of the objects themselves.

    Nulls, masks and time zones are refused, apart from those of objects.
    """
    if type(given) is np.ndarray:
        return given
    if isinstance(given, np.generic | bytearray) or _is_array(type(given)):
        return _as_numpy(given, what)
    items: list[Any] = [given]
    shape: tuple[int, ...] = ()
    while len(shape) <= _MAX_AXES:
        kinds: set[type] = set(map(type, items))
        if any(map(_is_array, kinds)):
            rows = [unpack(each, what) for each in items]
            if len({(row.dtype, row.shape) for row in rows}) == 1:
                return np.array(rows).reshape(shape + rows[0].shape)
            items = [list(row) if row.ndim else row[()] for row in rows]
            kinds = set(map(type, items))
        if not any(map(is_list, kinds)):
            return _of_items(items, kinds).reshape(shape)
        if not all(map(is_list, kinds)) or len(set(map(len, items))) > 1:
            raise ValueError(f"{what} has rows of different lengths")
        shape += (len(items[0]),)
        items = list(chain.from_iterable(items))
    raise ValueError(f"{what} has more than {_MAX_AXES} axes")


def _of_items(items: list[Any], kinds: set[type]) -> NDArray[Any]:
    if kinds <= {float} or kinds == {bool} or kinds == {int}:
        numbers = np.array(items)
        # NumPy takes floats for a list with both -1 and 2**63.
        if kinds != {int} or numbers.dtype.kind != "f":
            return numbers
    return np.fromiter(items, object, len(items))
