"""The aggregates of `group_by`: the columns that each takes, and the type of its result."""

from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from .. import _arrays as arrays
from .._arrays.dtypes import REAL_TYPES, is_time
from .._arrays.times import split_zone, with_zone
from .._core import Aggregate, AnyColumn, Context
from .casts import cast
from .columns import Column, is_bytes
from .dictionaries import decoded
from .results import download, export_host_column, export_values

# An aggregate's name, and its column if it takes one.
Request: TypeAlias = tuple[str, Column | None]

OF_ROWS = {"size": Aggregate.row_count, "first_row": Aggregate.first_row}
OF_VALUES = {
    "sum": Aggregate.sum,
    "count": Aggregate.count,
    "min": Aggregate.min,
    "max": Aggregate.max,
    "mean": Aggregate.mean,
    "var": Aggregate.variance,
    "std": Aggregate.standard_deviation,
    "median": Aggregate.median,
    "nunique": Aggregate.distinct_count,
    "first": Aggregate.first,
    "last": Aggregate.last,
    "argmin": Aggregate.argmin,
    "argmax": Aggregate.argmax,
}
# These only tell values apart, so they take strings, and a categorical's codes.
_OF_ANY_TYPE = frozenset({"count", "nunique", "first", "last"})
_NEED_ORDER = frozenset({"min", "max", "argmin", "argmax", "median"})
_PICK_A_VALUE = frozenset({"min", "max", "first", "last"})
_AVERAGE = frozenset({"mean", "median", "std"})


def as_values(column: Column, how: str) -> Column:
    """The column in a type that the aggregate takes."""
    if how in _OF_ANY_TYPE:
        return column
    what, dtype = column.what, column.dtype
    if column.has_own_order and how in _NEED_ORDER:
        raise TypeError(f"{what} has its own order of categories, which {how!r} would ignore")
    if dtype in REAL_TYPES:
        return column
    if is_bytes(dtype) and column.is_all_nulls:
        return cast(column, "float64")
    if is_bytes(dtype) or how == "var" or (how == "sum" and dtype.startswith("datetime")):
        raise TypeError(f"{what} must be real numbers for {how!r}, not {dtype}")
    naive, zone = split_zone(dtype)
    seconds = f"{naive.partition('[')[0]}[s]"
    if how in _AVERAGE and not np.can_cast(naive, seconds, "same_kind"):
        raise TypeError(f"{what} is {dtype}, whose unit has no fixed length for {how!r}")
    if how in _AVERAGE and np.can_cast(naive, seconds):  # The mean of days is not a whole day.
        return cast(column, with_zone(seconds, zone))
    return column


def _is_decoded(column: Column, how: str) -> bool:
    return column.codes is not None and how not in _OF_ANY_TYPE


def as_arguments(requests: list[Request], ctx: Context) -> list[tuple[Aggregate, AnyColumn | None]]:
    """The aggregates of one column share its argument, so that the library reads it once."""
    arguments: dict[tuple[str, str, bool], AnyColumn] = {}
    wanted: list[tuple[Aggregate, AnyColumn | None]] = []
    for how, column in requests:
        if column is None:
            wanted.append((OF_ROWS[how], None))
            continue
        decodes = _is_decoded(column, how)
        key = column.what, column.dtype, decodes
        if key not in arguments:
            arguments[key] = decoded(column, ctx) if decodes else column.argument(ctx, True)
        wanted.append((OF_VALUES[how], arguments[key]))
    return wanted


def export_result(found: AnyColumn, request: Request, like: Any, ctx: Context) -> Any:
    """An array such as `like`, or one of NumPy or Arrow for times, strings and nulls.

    As with `export_async`, the caller must wait.
    """
    how, column = request
    if column is None:
        return arrays.export_async(like, found.data, ctx)
    if how in _PICK_A_VALUE:
        column = replace(column, codes=None) if _is_decoded(column, how) else column
        return export_values(found, column, like, ctx, wait=False)
    dtype = column.dtype
    if is_time(dtype) and (how == "sum" or how in _AVERAGE):
        if how == "std":
            dtype = split_zone(dtype)[0].replace("datetime", "timedelta")
        return export_host_column(download(found, dtype, column.what, ctx))
    return arrays.export_async(like, found.data, ctx)
