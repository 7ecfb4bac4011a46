"""Reads the table of `remap`."""

from __future__ import annotations

import numbers
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._arrays import import_to_numpy
from .._arrays.dtypes import try_cast
from .._arrays.unpacking import check_aligned

_DECIMAL = re.compile("[+-]?[0-9]+")


@dataclass
class Table:
    """Distinct keys of the labels' type, and their values."""

    keys: NDArray[Any]
    values: NDArray[Any]
    # The type of the values, if they came as an array.
    dtype: str | None


def _integer(key: object) -> int:
    if isinstance(key, numbers.Integral):
        return int(key)
    if isinstance(key, str) and _DECIMAL.fullmatch(key):
        return int(key)
    raise ValueError(f"the table's key {key!r} is not an integer")


def _column(given: Any, what: str) -> NDArray[Any]:
    column = import_to_numpy(given, what)
    if column.ndim != 1:
        raise ValueError(f"{what} must have one axis, not shape {column.shape}")
    return column


def _keys(given: Any, dtype: str) -> tuple[NDArray[Any], NDArray[np.bool_]]:
    """The keys as labels, and which of them fit that type."""
    if not hasattr(given, "__dlpack__"):
        keys = list(given)
        if set(map(type, keys)) != {int}:
            keys = [_integer(key) for key in keys]
        try:
            given = np.array(keys, dtype=np.int64)
        except OverflowError:
            bounds = np.iinfo(dtype)
            usable = [bounds.min <= key <= bounds.max for key in keys]
            labels = [key if fits else 0 for key, fits in zip(keys, usable, strict=True)]
            return np.array(labels, dtype), np.array(usable)
    column = _column(given, "the table's keys")
    if column.dtype.kind not in "iu" and column.size:
        raise TypeError(f"the table's keys must be integers, not {column.dtype}")
    return try_cast(column, dtype)


def read_table(table: Any, label_dtype: str) -> Table:
    if isinstance(table, Mapping):
        table = list(table.keys()), list(table.values())
    if not isinstance(table, tuple) or len(table) != 2:
        raise TypeError("the table must be a dict, or a tuple of keys and values")
    check_aligned({"the table's keys": table[0], "its values": table[1]})
    keys, usable = _keys(table[0], label_dtype)
    values = _column(table[1], "the table's values")
    if len(keys) != len(values):
        raise ValueError(f"the table has {len(keys)} keys but {len(values)} values")
    keys, values = keys[usable], values[usable]

    if not np.diff(np.sort(keys)).all():
        keys, first, group = np.unique(keys, return_index=True, return_inverse=True)
        chosen = values[first][group]
        clashes = np.flatnonzero((chosen != values) & ((chosen == chosen) | (values == values)))
        if clashes.size:
            i = clashes[0]
            raise ValueError(
                f"the table gives label {keys[group[i]]} both {chosen[i]} and {values[i]}"
            )
        values = values[first]
    if not hasattr(table[1], "dtype"):
        return Table(keys, values, None)
    return Table(
        keys, values, "bfloat16" if "bfloat16" in str(table[1].dtype) else values.dtype.name
    )
