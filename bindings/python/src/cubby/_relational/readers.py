"""Reads a column from an array, a list, pandas, Arrow or Polars.

`nan_is_null` says that the call treats NaN and NaT as it does a null. The NaN with which pandas
marks a gap among integers then need not make them floats.
"""

import functools
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _arrays as arrays
from .._arrays import times
from .._arrays.dtypes import as_array, is_time, name_of
from .._arrays.unpacking import check_aligned, is_container, is_instance, is_pandas, unpack
from .._core import Context
from . import arrow
from .columns import Column, Mask, from_arrow_array, real_type
from .dictionaries import with_distinct_categories
from .objects import from_objects
from .results import with_nans


def _is_arrow(given: Any) -> bool:
    return hasattr(given, "__arrow_c_array__") or hasattr(given, "__arrow_c_stream__")


@functools.cache
def _is_dlpack_type(cls: type) -> bool:
    """Whether it is an array of a library that is read through DLPack, and may be on a device."""
    is_other = issubclass(cls, np.ndarray) or _is_arrow(cls) or hasattr(cls, "columns")
    return hasattr(cls, "__dlpack__") and not is_other


def context_of_columns(given: Iterable[Any]) -> Context:
    """The context in which to read them."""
    return arrays.context_of(*[each for each in given if _is_dlpack_type(each.__class__)])


def read_column(
    given: Any, what: str, nan_is_null: bool, ctx: Context = arrays.HOST_CONTEXT
) -> Column:
    """`ctx` is from `context_of_columns`."""
    if _is_dlpack_type(given.__class__):
        array = arrays.contiguous(arrays.import_array(given, ctx, what), ctx)
        return Column(what, array, real_type(array.dtype, what), tuple(array.shape), given)
    if type(given) is np.ndarray:
        return _from_numpy(given, what, nan_is_null)
    if isinstance(given, str | bytes | Mapping) or hasattr(type(given), "columns"):
        raise TypeError(f"{what} must be a column, not a {type(given).__name__}")
    if isinstance(given, np.ma.MaskedArray):
        return _from_masked(given, what, nan_is_null)
    if isinstance(getattr(given, "dtype", None), np.dtype):
        # Such as a Series of NumPy's types, whose NaNs Arrow would take for nulls.
        return _from_numpy(np.asarray(given), what, nan_is_null)
    if is_pandas(given):
        return _from_pandas(getattr(given, "array", given), what, nan_is_null)
    if _is_arrow(given):
        return _from_arrow(given, what, nan_is_null)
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


def read_columns(named: Mapping[str, Any], nan_is_null: bool, ctx: Context) -> list[Column]:
    """Columns whose rows belong together."""
    columns = [read_column(given, what, nan_is_null, ctx) for what, given in named.items()]
    first = columns[0].row_shape
    for each in columns:
        shape = each.row_shape
        if len(shape) != 1:
            raise ValueError(f"{each.what} must have one axis, not shape {shape}")
        if shape != first:
            raise ValueError(
                f"{each.what} has {shape[0]} rows, but {columns[0].what} has {first[0]}"
            )
    if len(columns) > 1:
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
    return replace(column, mask=Mask.of(np.asarray(~nulls)))


def _from_pandas(array: Any, what: str, nan_is_null: bool) -> Column:
    """For an extension array."""
    if is_instance(array, "pandas", "Categorical"):
        return _from_categorical(array, what, nan_is_null)
    if is_instance(array.dtype, "pandas", "DatetimeTZDtype"):
        data = array.tz_convert(None).to_numpy()
        zone = arrow.pyarrow().array(array[:0]).type.tz
        return Column(what, data, times.with_zone(data.dtype.name, zone), data.shape)
    if hasattr(array, "__arrow_array__"):
        return _from_arrow(arrow.pyarrow().array(array), what, nan_is_null)
    # A sparse array of integers would become floats, if it is filled with NaN.
    data = array.to_numpy(getattr(array.dtype, "numpy_dtype", object))
    return _from_numpy(data, what, nan_is_null)


def _from_categorical(array: Any, what: str, nan_is_null: bool) -> Column:
    categories = array.categories
    if categories.empty:
        has_nan = categories.dtype.kind in "fMm"
        gaps = array.astype(categories.dtype) if has_nan else [None] * len(array)
        return read_column(gaps, what, nan_is_null)

    codes = array.codes
    try:
        column = read_column(categories, what, nan_is_null)
    except (TypeError, ValueError):
        # Categories that no row has need not be of the others' kind.
        used = array.remove_unused_categories()
        if len(used.categories) == len(categories):
            raise
        return _from_categorical(used, what, nan_is_null)

    # Among objects, such as dates, pandas' mark for a gap is not NaT.
    kinds = "f" if categories.dtype == object else "fMm"
    gap_is_nan = not nan_is_null and column.arrow is None and column.data.dtype.kind in kinds
    if gap_is_nan and codes.min(initial=0) < 0:
        nan = with_nans(column.data[:1], np.zeros(1, bool))
        codes = np.where(codes < 0, np.int32(len(categories)), codes)
        column = replace(column, data=np.append(column.data, nan), shape=(len(categories) + 1,))
    return replace(
        column,
        codes=Column(what, codes, name_of(codes.dtype), codes.shape),
        gives_arrow=True,
        has_own_order=bool(array.ordered) and not categories.is_monotonic_increasing,
    )


def _from_arrow(given: Any, what: str, nan_is_null: bool) -> Column:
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
    column = from_arrow_array(dictionary, what)
    column.codes = from_arrow_array(codes, what)
    column.has_own_order = source.type.ordered and not dictionary.equals(dictionary.sort())
    return with_distinct_categories(column, nan_is_null)
