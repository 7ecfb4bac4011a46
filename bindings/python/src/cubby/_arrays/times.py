"""Dates and durations: their units, their time zones, and the objects that stand for them.

The name of a type with a zone is pandas', as in "datetime64[ns, Asia/Tokyo]". Its values are
NumPy's dates in UTC.
"""

import datetime
import re
import reprlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

NAT_TICKS = -(2**63)

_ZONED_TYPE = re.compile(r"(datetime64\[(?:s|ms|us|ns)), *(.+)\]")
_ZONED_TEXT = re.compile(r"\d[T ]\d.*[Z+-]")
_EPOCH = datetime.datetime(1970, 1, 1)
# The days that 64 bits of microseconds hold.
_MAX_DAYS = 106_751_990


def with_zone(dtype: str, zone: str | None) -> str:
    return dtype if zone is None else f"{dtype[:-1]}, {zone}]"


def split_zone(dtype: str) -> tuple[str, str | None]:
    """NumPy's name for a type, and its zone if it has one."""
    zoned = _ZONED_TYPE.fullmatch(dtype)
    return (f"{zoned[1]}]", zoned[2]) if zoned else (dtype, None)


def cast_times(
    times: NDArray[Any], dtype: str, what: str
) -> tuple[NDArray[Any], NDArray[np.bool_]]:
    """`times` in another unit, and which of them that leaves unchanged."""
    if times.dtype == dtype:
        return times, np.broadcast_to(True, times.shape)
    # This also refuses a cast between durations in months and in days.
    if times.dtype.kind != np.dtype(dtype).kind or not np.can_cast(times.dtype, dtype, "same_kind"):
        raise TypeError(f"{what} is {times.dtype}, but must be {dtype}")
    source = times.astype(times.dtype.name)
    if np.datetime_data(source.dtype)[0] == "generic":
        return source.astype(dtype), np.broadcast_to(True, times.shape)
    ticks = source.view(np.int64)
    if np.can_cast(source.dtype, dtype):
        # Depending on NumPy's version, an overflow wraps or raises. So zero those times first.
        last = np.array(2**63 - 1).view(dtype).astype(source.dtype).view(np.int64)
        overflows = (np.abs(ticks) > last) & (last > 0)
        source = np.where(overflows, 0, ticks).view(source.dtype)
    cast = source.astype(dtype)
    return cast, np.asarray(cast.astype(source.dtype).view(np.int64) == ticks)


def _parsed(texts: Sequence[str], what: str) -> NDArray[Any]:
    if zoned := next(filter(_ZONED_TEXT.search, texts), None):
        raise TypeError(f"{what} has {reprlib.repr(zoned)}, whose time zone would be lost")
    objects = np.array(texts, object)
    try:
        times, days = objects.astype("datetime64"), objects.astype("datetime64[D]")
    except (ValueError, OverflowError) as failure:
        raise ValueError(f"{what} has a string that is no date: {failure}") from None
    wrapped = times.astype(days.dtype).view(np.int64) != days.view(np.int64)
    if wrapped.any():
        raise ValueError(f"{what} has {objects[wrapped][0]}, which {times.dtype} cannot hold")
    return times


def _of_one_class(items: Sequence[Any], what: str) -> NDArray[Any] | None:
    """A fast path for items of one class: ten times as fast as through NumPy's scalars."""
    classes = set(map(type, items))
    if classes == {str}:
        return _parsed(items, what)
    if classes == {datetime.date}:
        days = np.fromiter(map(datetime.date.toordinal, items), np.int64) - _EPOCH.toordinal()
        return days.view("datetime64[D]")
    if classes == {datetime.datetime} and all(item.tzinfo is None for item in items):
        ticks = [(item - _EPOCH) // datetime.timedelta.resolution for item in items]
        return np.array(ticks).view("datetime64[us]")
    return None


def _scalar(item: Any, what: str) -> Any:
    """NumPy's own date or duration, in UTC."""
    if isinstance(item, np.datetime64 | np.timedelta64):
        return item
    if isinstance(item, str):
        return _parsed([item], what)[0]
    if not isinstance(item, datetime.date | datetime.timedelta):
        raise TypeError(f"{what} must be dates or durations, but one is {reprlib.repr(item)}")
    if hasattr(item, "to_numpy"):  # A pandas type: NumPy would drop its nanoseconds.
        return item.to_numpy()
    if isinstance(item, datetime.timedelta):
        if abs(item.days) > _MAX_DAYS:
            raise ValueError(f"{what} has {item}, which timedelta64[us] cannot hold")
        return np.timedelta64(item)
    if isinstance(item, datetime.datetime) and (offset := item.utcoffset()) is not None:
        return np.datetime64(item.replace(tzinfo=None)) - np.timedelta64(offset)
    return np.datetime64(item)


def _kind(item: Any) -> str:
    if isinstance(item, datetime.timedelta | np.timedelta64):
        return "a duration"
    if isinstance(item, datetime.date) and not isinstance(item, datetime.datetime):
        return "a date"
    return "a naive time" if getattr(item, "tzinfo", None) is None else "a time with a zone"


def from_objects(
    items: Sequence[Any], if_unknown: np.dtype[Any], what: str
) -> tuple[NDArray[Any], list[datetime.tzinfo]]:
    """The times in the finest of their units, and their zones. NaT says nothing of the type."""
    if (times := _of_one_class(items, what)) is not None:
        return times, []
    scalars = [_scalar(item, what) for item in items]
    rows_by_type: dict[np.dtype[Any], list[int]] = {}
    for row, scalar in enumerate(scalars):
        if scalar == scalar:
            rows_by_type.setdefault(scalar.dtype, []).append(row)
    known = [items[row] for rows in rows_by_type.values() for row in rows]
    examples = {_kind(item): item for item in known}
    if len(examples) > 1:
        mixed = " and ".join(f"{kind} ({item})" for kind, item in examples.items())
        raise TypeError(f"{what} is not a column of one type: it has {mixed}")

    dtype = np.result_type(*rows_by_type) if rows_by_type else if_unknown
    times = np.full(len(items), NAT_TICKS).view(dtype)
    for unit, rows in rows_by_type.items():
        some = np.array([scalars[row] for row in rows], unit)
        times[rows], unchanged = cast_times(some, dtype.name, what)
        if not unchanged.all():
            raise ValueError(f"{what} has {some[~unchanged][0]}, which {dtype} cannot hold")
    # Some libraries' zones cannot be hashed.
    zones = {repr(item.tzinfo): item.tzinfo for item in known if getattr(item, "tzinfo", None)}
    return times, list(zones.values())
