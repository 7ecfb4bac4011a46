"""Turns the library's columns of results into arrays of NumPy, Arrow or the caller's library."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _arrays as arrays
from .. import _core
from .._arrays.dtypes import REAL_TYPES, is_time
from .._arrays.times import NAT_TICKS, split_zone
from .._core import AnyColumn, Context
from . import arrow
from .columns import Column, Mask, from_arrow_array, has_nan, upload


def with_nans(values: NDArray[Any], valid: NDArray[np.bool_]) -> NDArray[Any]:
    """Floats or times, with NaN or NaT wherever they are not valid."""
    if values.dtype.kind == "f":
        return np.where(valid, values, np.nan)
    return np.where(valid, values.view(np.int64), NAT_TICKS).view(values.dtype)


def host_result(
    values: NDArray[Any], valid: NDArray[np.bool_] | None, dtype: str, as_arrow: bool = False
) -> Any:
    """A NumPy array, or an Arrow array for a zone, or for a null in a type that has no NaN."""
    if values.dtype.kind in "Mm":
        as_arrow = (as_arrow and arrow.has_unit(values.dtype)) or split_zone(dtype)[1] is not None
    if not as_arrow and valid is None:
        return values
    if not as_arrow and valid is not None and values.dtype.kind in "fMm":
        return with_nans(values, valid)
    return arrow.from_numpy(values, valid, dtype)


def valid_rows(found: AnyColumn, ctx: Context) -> NDArray[np.bool_] | None:
    """False for each null, if there are any."""
    if found.validity is None:
        return None
    rows = found.data.size if found.offsets is None else found.offsets.size - 1
    bits = arrays.to_numpy(found.validity, ctx)
    valid = np.unpackbits(bits, count=rows, bitorder="little").view(bool)
    return None if valid.all() else valid


def download(found: AnyColumn, dtype: str, what: str, ctx: Context) -> Column:
    """A result of this type, as a column in host memory."""
    data, valid = arrays.to_numpy(found.data, ctx), valid_rows(found, ctx)
    if found.offsets is not None:
        offsets = arrays.to_numpy(found.offsets, ctx)
        return from_arrow_array(arrow.from_bytes(data, offsets, dtype, valid), what)
    data = data.view(split_zone(dtype)[0]) if is_time(dtype) else data
    return Column(what, data, dtype, data.shape, mask=None if valid is None else Mask.of(valid))


def as_rows(codes: Column) -> NDArray[Any]:
    """Codes in host memory as rows for `take`, with -1 for each null."""
    rows = codes.data.astype(np.promote_types(codes.dtype.replace("uint64", "int64"), np.int32))
    if codes.mask is not None:
        rows[~codes.mask.flags()] = -1
    return rows  # type: ignore[no-any-return]


def categories_at(column: Column, rows: NDArray[Any], missing_bits: int | None = None) -> Column:
    """Some of a categorical's categories."""
    ctx = arrays.HOST_CONTEXT
    found = _core.take(column.categories(ctx), upload(rows, ctx), missing_bits, ctx)
    return download(found, column.dtype, column.what, ctx)


def picked(
    found: AnyColumn, column: Column, ctx: Context, missing_bits: int | None = None
) -> Column:
    """In host memory, a result that was picked from the `argument` of `column`."""
    if column.codes is None:
        return download(found, column.dtype, column.what, ctx)
    codes = download(found, column.codes.dtype, column.what, ctx)
    return categories_at(column, as_rows(codes), missing_bits)


def export_host_column(column: Column) -> Any:
    if column.offsets is not None:
        return column.arrow
    return host_result(column.data, column.valid, column.dtype)


def export_values(found: AnyColumn, column: Column, like: Any, ctx: Context, wait: bool) -> Any:
    """Values of `column` as an array such as `like`, or else as `host_result` gives them."""
    is_numbers = column.codes is None and column.dtype in REAL_TYPES
    # A null among floats is a NaN already.
    if is_numbers and (has_nan(column.dtype) or valid_rows(found, ctx) is None):
        return (arrays.export if wait else arrays.export_async)(like, found.data, ctx)
    values = picked(found, column, ctx)
    result = export_host_column(values)
    if like is not None and isinstance(result, np.ndarray) and not is_time(values.dtype):
        return arrays.export(like, upload(result, ctx), ctx)
    return result


def export_keys(found: AnyColumn, column: Column, ctx: Context) -> Any:
    """Distinct keys, in a container such as the one that `column` came in."""
    if not column.gives_arrow or column.offsets is not None:
        return export_values(found, column, column.like, ctx, wait=True)
    keys = picked(found, column, ctx)
    # Where there was no null, the key of the rows that have a NaN is a NaN.
    has_no_nulls = column.mask is None and column.codes is None
    array = host_result(keys.data, None if has_no_nulls else keys.valid, keys.dtype, as_arrow=True)
    return array if column.arrow is None else array.cast(column.arrow.type)
