"""Reads a column from an array, a list, pandas, Arrow or Polars.

`nan_is_null` says that the call treats NaN and NaT as it does a null. The NaN with which pandas
marks a gap among integers then need not make them floats.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _arrays as arrays
from .._arrays import times
from .._arrays.dtypes import as_array, is_time, name_of
from .._arrays.unpacking import check_aligned, is_container, is_instance, is_pandas, unpack
from . import arrow
from .columns import Column, from_arrow_array, real_type, with_nans
from .objects import from_objects


def read_column(given: Any, what: str, nan_is_null: bool) -> Column:
    if type(given) is np.ndarray:
        return _from_numpy(given, what, nan_is_null)
    if isinstance(given, str | bytes | Mapping) or hasattr(type(given), "columns"):
        raise TypeError(f"{what} must be a column, not a {type(given).__name__}")
    if isinstance(given, np.ma.MaskedArray):
        return _from_masked(given, what, nan_is_null)
    if isinstance(getattr(given, "dtype", None), np.dtype) and not hasattr(given, "__dlpack__"):
        # Such as a Series of NumPy's types, whose NaNs Arrow would take for nulls.
        return _from_numpy(np.asarray(given), what, nan_is_null)
    is_arrow = hasattr(given, "__arrow_c_array__") or hasattr(given, "__arrow_c_stream__")
    if hasattr(given, "__dlpack__") and not is_arrow and not isinstance(given, np.ndarray):
        array = arrays.import_array(given, arrays.context_of(given), what)
        return Column(what, given, real_type(array.dtype, what), tuple(array.shape))
    if is_pandas(given):
        return _from_pandas(getattr(given, "array", given), what, nan_is_null)
    if is_arrow:
        return _from_arrow(given, what)
    data = unpack(given, what)
    if data.dtype == object and not hasattr(given, "dtype"):
        return from_objects(data, what, nan_is_null, from_list=True)
    return _from_numpy(data, what, nan_is_null)


def is_column_tuple(given: Any) -> bool:
    """Whether it is a tuple of columns, and not one of values."""
    return isinstance(given, tuple) and any(map(is_container, given))


def name_columns(given: Any, what: str) -> dict[str, Any]:
    """One column or a tuple of them, by the names that errors give them."""
    if not isinstance(given, tuple):
        return {what: given}
    if not given:
        raise ValueError(f"{what} is an empty tuple")
    return {f"{what}[{i}]": each for i, each in enumerate(given)}


def read_columns(named: Mapping[str, Any], nan_is_null: bool) -> list[Column]:
    """Columns whose rows belong together."""
    columns = [read_column(given, what, nan_is_null) for what, given in named.items()]
    for each in columns:
        if len(each.row_shape) != 1:
            raise ValueError(f"{each.what} must have one axis, not shape {each.row_shape}")
        if each.row_shape != columns[0].row_shape:
            raise ValueError(
                f"{each.what} has {each.row_shape[0]} rows, "
                f"but {columns[0].what} has {columns[0].row_shape[0]}"
            )
    check_aligned(named)
    return columns


def _from_numpy(data: NDArray[Any], what: str, nan_is_null: bool) -> Column:
    if data.dtype.kind in "OSTU":
        return from_objects(data, what, nan_is_null)
    data = data if data.dtype.isnative else data.astype(data.dtype.newbyteorder("="))
    if data.dtype.kind not in "Mm":
        data = as_array(data, what)
    elif not is_time(name_of(data.dtype)):
        if not np.isnat(data).all():
            raise TypeError(f"{what} needs a unit, as in {data.dtype}[ns]")
        data = data.astype(f"{data.dtype}[s]")
    return Column(what, data, real_type(name_of(data.dtype), what), data.shape)


def _from_masked(given: Any, what: str, nan_is_null: bool) -> Column:
    nulls = np.ma.getmaskarray(given)
    if given.dtype.kind in "OSTU":
        return from_objects(np.where(nulls, np.array(None), given.data), what, nan_is_null)
    column = _from_numpy(given.filled(np.zeros((), given.dtype)), what, nan_is_null)
    return replace(column, valid=np.asarray(~nulls)) if nulls.any() else column


def _from_pandas(array: Any, what: str, nan_is_null: bool) -> Column:
    """For an extension array."""
    if is_instance(array, "pandas", "Categorical"):
        return _from_categorical(array, what, nan_is_null)
    if is_instance(array.dtype, "pandas", "DatetimeTZDtype"):
        data = array.tz_convert(None).to_numpy()
        zone = arrow.pyarrow().array(array[:0]).type.tz
        return Column(what, data, times.with_zone(data.dtype.name, zone), data.shape)
    if hasattr(array, "__arrow_array__"):
        return _from_arrow(arrow.pyarrow().array(array), what)
    # A sparse array of integers would become floats, if it is filled with NaN.
    data = array.to_numpy(getattr(array.dtype, "numpy_dtype", object))
    return _from_numpy(data, what, nan_is_null)


def _from_categorical(array: Any, what: str, nan_is_null: bool) -> Column:
    categories = array.categories
    if categories.empty:
        has_nan = categories.dtype.kind in "fMm"
        gaps = array.astype(categories.dtype) if has_nan else [None] * len(array)
        return read_column(gaps, what, nan_is_null)

    def read(used: NDArray[np.intp]) -> Column:
        valid = used >= 0
        # Read a valid category in place of -1, and then mark it as null.
        column = read_column(
            categories.take(np.where(valid, used, used.max(initial=0))), what, nan_is_null
        )
        if valid.all():
            return column
        # Among objects, such as dates, pandas' mark for a gap is not NaT.
        kinds = "f" if categories.dtype == object else "fMm"
        if nan_is_null or column.arrow is not None or column.data.dtype.kind not in kinds:
            return replace(column, valid=valid)
        return replace(column, data=with_nans(column.data, valid))

    has_own_order = bool(array.ordered) and not categories.is_monotonic_increasing
    return replace(_with_codes(array.codes, len(categories), read), has_own_order=has_own_order)


def _with_codes(
    codes: NDArray[Any], categories: int, read: Callable[[NDArray[np.intp]], Column]
) -> Column:
    """A dictionary-encoded column. `read` gathers categories by code, and gives a null for -1."""
    first_rows = np.full(categories + 1, codes.size)
    np.minimum.at(first_rows, codes, np.arange(codes.size))
    used = np.flatnonzero(first_rows < codes.size)
    used = used[np.argsort(first_rows[used])]
    renumbered = np.empty(categories + 1, np.int32)
    renumbered[used] = np.arange(used.size)
    column = read(np.where(used == categories, -1, used))
    return replace(column, codes=renumbered[codes], gives_arrow=True)


def _from_arrow(given: Any, what: str) -> Column:
    pa = arrow.pyarrow()
    try:
        if hasattr(given, "__arrow_c_stream__"):
            source = given if isinstance(given, pa.ChunkedArray) else pa.chunked_array(given)
            chunks = source.chunks
        else:
            source = given if isinstance(given, pa.Array) else pa.array(given)
            chunks = [source]
    except (pa.ArrowInvalid, pa.ArrowTypeError) as failure:
        raise TypeError(f"{what} is not a column that Arrow can hold: {failure}") from None
    if not pa.types.is_dictionary(source.type):
        return from_arrow_array(arrow.concatenate(chunks, source.type), what)
    dictionary, codes = arrow.dictionary_and_codes(chunks, source.type)
    column = _with_codes(
        codes,
        len(dictionary),
        lambda used: from_arrow_array(dictionary.take(pa.array(used, mask=used < 0)), what),
    )
    has_own_order = source.type.ordered and not dictionary.equals(dictionary.sort())
    return replace(column, has_own_order=has_own_order)
