"""`take`."""

from __future__ import annotations

from typing import Any

import numpy as np

from .. import _arrays as arrays
from .. import _core
from .._arrays.dtypes import INTEGER_TYPES, REAL_TYPES, as_ticks, bits_of, is_scalar
from .._arrays.protocols import ArrayLike, Device
from .._arrays.times import split_zone
from .._core import Array, Context
from .._interrupts import interruptible
from . import arrow
from .casts import cast
from .columns import Column, is_bytes
from .readers import context_of_columns, read_column, read_columns
from .results import export_host_column, picked, valid_rows


def _read_rows(given: object, ctx: Context) -> Column:
    (rows,) = read_columns({"rows": given}, True, ctx)
    if rows.row_shape == (0,):
        return Column("rows", np.empty(0, np.int32), "int32", (0,))
    if rows.dtype not in INTEGER_TYPES or rows.codes is not None:
        kind = rows.dtype if rows.codes is None else "categories"
        raise TypeError(f"rows must be integers, not {kind}")
    if rows.mask is not None:
        raise ValueError(f"rows has {rows.mask.nulls} nulls; the row -1 gives a missing value")
    return rows


def _as_element(missing: object, dtype: str) -> Column:
    """One time, string, decimal or interval, as a column of `dtype`."""
    if not isinstance(missing, bytearray) and not is_scalar(missing):
        raise TypeError("missing must be one value")
    element = cast(read_column([missing], "missing", nan_is_null=False), dtype)
    if element.mask is not None:
        raise TypeError(f"missing must be {dtype}, not {missing!r}")
    return element


def _missing_bits(missing: object, dtype: str) -> int | None:
    if missing is None or is_bytes(dtype):
        return None
    if dtype in REAL_TYPES:
        return bits_of(missing, dtype, "missing")
    ticks = as_ticks(_as_element(missing, dtype).data, split_zone(dtype)[0], "missing")
    return int(ticks[0]) % 2**64


@interruptible
def take(
    column: ArrayLike, rows: ArrayLike, missing: object = None, *, device: Device = None
) -> Any:
    """The column's value in each of the rows, such as a join's. The row -1 has none.

    That row, and a null in the column, give `missing`, or by default a null. Any other row outside
    the column, or a null among `rows`, is a ValueError. An array on a GPU cannot hold a null, so
    integers there need `missing` if any row is -1.

    A result with a null is an Arrow array, unless its type has a NaN. Strings come back as an Arrow
    array, and a categorical as its values. Without `device`, the call runs where its arrays are.
    """
    of_columns = context_of_columns((column, rows))
    (source,) = read_columns({"column": column}, True, of_columns)
    chosen, dtype = _read_rows(rows, of_columns), source.dtype
    bits = _missing_bits(missing, dtype)
    filler = _as_element(missing, dtype) if is_bytes(dtype) and missing is not None else None
    ctx = of_columns
    if device is not None:
        ctx = arrays.require_device(ctx, arrays.device_index(device))

    wide = "int32" if chosen.dtype == "int32" else "int64"
    positions = arrays.import_to_device(chosen.data, ctx, "rows", wide)
    given = source.with_large_offsets().argument(ctx, uploaded=True)
    found = _core.take(given, positions, bits if source.codes is None else None, ctx)
    if type(source.data) is Array:
        if valid_rows(found, ctx) is None:
            return arrays.export(source.like, found.data, ctx)
        if source.data.device != arrays.HOST:
            raise ValueError(
                f"rows has -1, but column is {dtype} on a GPU, which has no null; pass `missing`"
            )
    result = export_host_column(picked(found, source, ctx, bits))
    return result if filler is None else arrow.fill_nulls(result, filler.arrow)
