"""Gives a column of keys another type, or two columns a common one, and changes no value."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _arrays as arrays
from .._arrays.dtypes import INTEGER_TYPES, REAL_TYPES, can_widen, is_time, try_cast
from .._arrays.times import NAT_TICKS, cast_times, split_zone, with_zone
from .._core import Array
from . import arrow
from .columns import Column, Mask, from_arrow_array, is_bytes

_INTEGER_DIGITS = 20
_MAX_DIGITS = {"decimal128": 38, "decimal256": 76}


def _kind(dtype: str) -> str:
    """Types of one kind can be compared."""
    if dtype in REAL_TYPES:
        return "number"
    if is_time(dtype):
        return "zoned" if split_zone(dtype)[1] else dtype.partition("[")[0]
    if dtype.startswith(("interval[int", "interval[uint", "interval[float")):
        return f"interval[float64,{dtype.rpartition(',')[2]}"
    return "decimal" if dtype.startswith("decimal") else dtype


def _is_on_host(column: Column) -> bool:
    return not isinstance(column.data, Array) or column.data.device == arrays.HOST


def _has_no_values(column: Column, dtype: str) -> bool:
    """Whether it has no values, so that it suits `dtype` whatever its own type."""
    if column.is_all_nulls:
        return True
    if _kind(column.dtype) == _kind(dtype) or is_bytes(column.dtype) or not _is_on_host(column):
        return False
    values = column.host_values()
    return not np.any((values == values) & (True if column.mask is None else column.valid))


def _all_null(column: Column, dtype: str) -> Column:
    """Nulls of another type. NaT stays NaT in any type of times."""
    blank = Column(column.what, None, dtype, column.shape, codes=column.codes)
    nulls = np.zeros(column.shape, bool)
    blank.mask = column.mask if is_time(dtype) and is_time(column.dtype) else Mask.of(nulls)
    if is_bytes(dtype):
        blank.data, blank.offsets = np.empty(0, np.uint8), np.zeros(nulls.size + 1, np.int64)
    elif is_time(dtype):
        blank.data = np.full(column.shape, NAT_TICKS).view(split_zone(dtype)[0])
    else:
        blank.data = np.zeros(column.shape, arrays.storage_dtype(dtype))
    return blank


def _with_valid(column: Column, data: NDArray[Any], dtype: str, kept: NDArray[np.bool_]) -> Column:
    valid = column.valid
    valid = kept if valid is None else kept & valid
    return replace(column, data=data, dtype=dtype, mask=Mask.of(valid))


def _can_be_decimals(column: Column) -> bool:
    is_integer = column.dtype in INTEGER_TYPES and _is_on_host(column)
    return is_integer or _kind(column.dtype) == "decimal"


def _mismatch(column: Column, other: str, dtype: str) -> TypeError:
    is_about_zones = {_kind(column.dtype), _kind(dtype)} == {"zoned", "datetime64"}
    cause = "; times with a zone cannot be compared with naive ones" if is_about_zones else ""
    return TypeError(f"{column.what} is {column.dtype}, but {other} {dtype}{cause}")


def cast(column: Column, dtype: str, or_null: bool = False) -> Column:
    """Casts keys to `dtype`. If that has no NaN, a NaN becomes a null.

    Any other value that does not fit is an error, here or on import, or with `or_null` a null.
    """
    if column.dtype == dtype:
        return column
    if _has_no_values(column, dtype):
        return _all_null(column, dtype)
    kind = _kind(dtype)
    if kind != _kind(column.dtype) and not (kind == "decimal" and _can_be_decimals(column)):
        raise _mismatch(column, "must be", dtype)

    if is_bytes(dtype):
        array = column.arrow
        if array is None:
            valid = None if column.mask is None else column.mask.flags()
            array = arrow.from_numpy(column.host_values().ravel(), valid, column.dtype)
        made = from_arrow_array(arrow.cast(array, dtype, column.what), column.what)
        return replace(made, shape=column.shape, mask=column.mask, codes=column.codes)
    if column.arrow is not None:  # What lies under a null need not fit.
        column = replace(column, data=arrow.to_numpy(column.arrow))
    if or_null and is_time(dtype):
        times, fits = cast_times(column.data, split_zone(dtype)[0], column.what)
        return _with_valid(column, times, dtype, fits)
    if is_time(dtype) or can_widen(column.dtype, dtype) or not _is_on_host(column):
        return replace(column, dtype=dtype)  # It is converted on import, on its device.
    values = column.host_values()
    if or_null:
        numbers, fits = try_cast(values, dtype)
        return _with_valid(column, numbers, dtype, fits)
    is_number = values == values
    return _with_valid(column, np.where(is_number, values, values.dtype.type(0)), dtype, is_number)


def _common_decimal(*dtypes: str) -> str | None:
    kinds = [arrow.type_named(dtype) for dtype in dtypes if dtype not in INTEGER_TYPES]
    whole, scale = (_INTEGER_DIGITS, 0) if len(kinds) < len(dtypes) else (1, 0)
    for kind in kinds:
        whole, scale = max(whole, kind.precision - kind.scale), max(scale, kind.scale)
    names = (name for name, digits in _MAX_DIGITS.items() if whole + scale <= digits)
    return next((f"{name}({whole + scale}, {scale})" for name in names), None)


def _common_number(left: Column, right: Column) -> str | None:
    """A type that holds both columns, or else one column's if the other is on the host."""
    for dtype in left.dtype, right.dtype, "int32", "int64", "float64":
        if can_widen(left.dtype, dtype) and can_widen(right.dtype, dtype):
            return dtype
    for kept, narrowed in (left, right), (right, left):
        if _is_on_host(narrowed):
            return "float32" if kept.dtype == "bfloat16" else kept.dtype
    return None


def _common_type(left: Column, right: Column) -> str | None:
    if _has_no_values(right, left.dtype):
        return left.dtype
    if _has_no_values(left, right.dtype):
        return right.dtype
    kinds = {_kind(left.dtype), _kind(right.dtype)}
    if kinds == {"number"}:
        return _common_number(left, right)
    if _can_be_decimals(left) and _can_be_decimals(right):
        return _common_decimal(left.dtype, right.dtype)
    if len(kinds) > 1:
        return None
    if is_time(left.dtype):
        (first, zone), (second, _) = split_zone(left.dtype), split_zone(right.dtype)
        if not np.can_cast(first, second, "same_kind"):
            return None
        return with_zone(np.result_type(first, second).name, zone)
    return kinds.pop()


def to_common_type(left: Column, right: Column) -> tuple[Column, Column]:
    """The columns in one type. A value that it cannot hold matches nothing, so becomes a null."""
    if left.dtype == right.dtype:
        return left, right
    dtype = _common_type(left, right)
    if dtype is None:
        raise _mismatch(left, f"{right.what} is", right.dtype)
    return cast(left, dtype, or_null=True), cast(right, dtype, or_null=True)
