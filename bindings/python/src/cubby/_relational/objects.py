"""Reads a column of Python objects, such as a list's."""

import datetime
import reprlib
import sys
from dataclasses import replace
from decimal import Decimal
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._arrays import times
from .._arrays.dtypes import as_array, is_time
from . import arrow
from .columns import Column, Mask, from_arrow_array, real_type

# The kinds of objects that a column can hold. The first that fits counts.
_KINDS: dict[str, Any] = {
    "null": (type(None), type(np.ma.masked)),
    "string": str,
    "bytes": (bytes, bytearray),
    "time": (datetime.date, datetime.timedelta, np.datetime64, np.timedelta64),
    "bool": (bool, np.bool_),
    "integer": (int, np.integer),
    "float": (float, complex, np.inexact),
    "decimal": Decimal,
}
_NUMBERS = {"integer", "float"}
_HAVE_NAN = {"float", "time", "decimal"}
_BYTES = {"string", "bytes", "decimal", "interval"}


def _kind_of(cls: type) -> str | None:
    kinds = dict(_KINDS)
    if (pandas := sys.modules.get("pandas")) is not None:
        kinds |= {"null": (*kinds["null"], type(pandas.NA)), "interval": pandas.Interval}
    return next((kind for kind, classes in kinds.items() if issubclass(cls, classes)), None)


def _kinds_in(items: list[Any], what: str) -> dict[type, str]:
    """The kind of each class that occurs."""
    kinds = {}
    for cls in set(map(type, items)):
        if (kind := _kind_of(cls)) is None:
            other = reprlib.repr(next(item for item in items if type(item) is cls))
            raise TypeError(f"{what} must be numbers, dates or strings, but one is {other}")
        kinds[cls] = kind
    return kinds


def from_objects(
    data: NDArray[Any], what: str, nan_is_null: bool, from_list: bool = False
) -> Column:
    """Objects of different kinds are refused, since one type for them could merge two keys."""
    objects = data.astype(object, copy=False).ravel()
    items = objects.tolist()
    classes = _kinds_in(items, what)
    kinds = set(classes.values())
    if from_list and (kinds <= _NUMBERS or kinds == {"bool"}):
        return Column(what, *_numbers_in(data, what), data.shape)

    valid = _valid_objects(objects, classes, nan_is_null)
    if not valid.all():
        items = objects[valid].tolist()
        kinds = {classes[cls] for cls in set(map(type, items))}
    if len(kinds) > 1 and kinds not in (_NUMBERS, {"decimal", "integer"}):
        examples = {classes[type(item)]: reprlib.repr(item) for item in items}
        raise TypeError(
            f"{what} is not a column of one type: it has {' and '.join(examples.values())}"
        )
    if not kinds or kinds & _BYTES:
        array = _as_arrow(np.where(valid, objects, np.array(None)), kinds, what)
        column = from_arrow_array(array, what)
    else:
        values, dtype = (_times_in if kinds == {"time"} else _numbers_in)(items, what)
        column = Column(what, np.zeros(data.shape, values.dtype), dtype, data.shape)
        column.data[valid.reshape(data.shape)] = values
        column.gives_arrow = not (from_list and all(issubclass(cls, np.generic) for cls in classes))
    return replace(column, shape=data.shape, mask=Mask.of(valid))


def _valid_objects(
    objects: NDArray[Any], classes: dict[type, str], nan_is_null: bool
) -> NDArray[np.bool_]:
    """Among values of another kind, such as strings, NaN and NaT are pandas' marks for a null."""

    def are_of(kinds: set[str]) -> NDArray[np.bool_]:
        wanted = {cls for cls, kind in classes.items() if kind in kinds}
        if not wanted:
            return np.zeros(objects.size, bool)
        return np.fromiter(map(wanted.__contains__, map(type, objects)), bool, objects.size)

    valid = ~are_of({"null"})
    if _HAVE_NAN.isdisjoint(classes.values()):
        return valid
    np.equal(objects, objects, out=valid, where=valid.copy())
    if nan_is_null:
        return valid
    own = {classes[cls] for cls in set(map(type, objects[valid]))} or _HAVE_NAN
    return valid | are_of(_NUMBERS if own <= _NUMBERS else own)


def _numbers_in(items: Any, what: str) -> tuple[NDArray[Any], str]:
    values = as_array(items, what)
    return values, real_type(values.dtype.name, what)


def _times_in(items: list[Any], what: str) -> tuple[NDArray[Any], str]:
    """Times in several zones are given in UTC."""
    values, zones = times.from_objects(items, np.dtype("datetime64[s]"), what)
    if not is_time(values.dtype.name):
        raise TypeError(f"{what} needs a unit, as in {values.dtype}[ns]")
    names = {arrow.pyarrow().timestamp("s", zone).tz for zone in zones}
    zone = "UTC" if len(names) > 1 else next(iter(names), None)
    return values, times.with_zone(values.dtype.name, zone)


def _as_arrow(objects: NDArray[Any], kinds: set[str], what: str) -> Any:
    """A column that has only None gets the type string."""
    pa = arrow.pyarrow()
    if kinds == {"interval"}:
        return pa.array(sys.modules["pandas"].arrays.IntervalArray(objects))
    if "decimal" not in kinds:
        return pa.array(objects, pa.large_binary() if kinds == {"bytes"} else pa.large_string())
    decimals = [Decimal(int(e)) if isinstance(e, int | np.integer) else e for e in objects]
    try:
        return pa.array(decimals)
    except (pa.ArrowInvalid, TypeError) as failure:
        raise ValueError(f"{what} has a decimal that Arrow cannot hold: {failure}") from None
