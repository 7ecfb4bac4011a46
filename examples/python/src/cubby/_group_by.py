"""`group_by`."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from . import _arrays as arrays
from . import _core
from ._columns import Column, check_lengths, place_for, read_column, read_keys
from ._core import Aggregates, Array, KeyColumn, Place
from ._interrupts import interruptible
from ._key_index import numbered, pairs_of
from ._numbers import REAL_TYPES

# The pass that computes each aggregate, and its place among that pass's results.
_OF_VALUES = {
    "sum": (Aggregates.sum_and_count, 0),
    "count": (Aggregates.sum_and_count, 1),
    "min": (Aggregates.min_and_max, 0),
    "max": (Aggregates.min_and_max, 1),
    "mean": (Aggregates.mean_and_variance, 0),
    "var": (Aggregates.mean_and_variance, 1),
}
_OF_ROWS = ("size", "first_row")


class Groups(NamedTuple):
    keys: Any
    """Each group's key, or for several columns a tuple of arrays."""
    results: dict[str, Any]
    """An array for each name, in the order of the keys."""


def _number_rows(columns: list[Column], dropna: bool, at: Place) -> tuple[Array, int]:
    """Each row's group, or -1, and the number of groups."""
    shape = columns[0].shape

    def number(column: Column) -> tuple[_core.KeyIndex, Array]:
        is_only = len(columns) == 1
        index, ids = numbered(
            column.as_keys(column.dtype, at, nan_is_null=True), shape, at, is_only and dropna
        )
        if dropna:
            return index, ids
        return numbered(KeyColumn(ids, None, arrays.empty([0], "uint8", at)), shape, at, is_only)

    index, ids = number(columns[0])
    for column in columns[1:]:
        index, ids = numbered(
            pairs_of(ids, number(column)[1], at), shape, at, column is columns[-1]
        )
    return ids, index.size()


class _Passes:
    """Runs each pass over a column once, however many of its results are wanted."""

    def __init__(self, ids: Array, groups: int, at: Place) -> None:
        self._ids, self._groups, self._at = ids, groups, at
        self._done: dict[tuple[int, Aggregates], tuple[Array, Array]] = {}
        self.sizes, self.first_rows = self._run(
            Aggregates.size_and_first_row, ids, ids, ("int64", "int32"), 0
        )

    def result(self, column: Column, how: str) -> Array:
        wanted, place = _OF_VALUES[how]
        if (id(column), wanted) not in self._done:
            self._done[id(column), wanted] = self._over(column, wanted)
        found = self._done[id(column), wanted][place]
        keeps_type = column.dtype != found.dtype and (
            (how in ("min", "max") and column.valid is None)
            or (how in ("sum", "min", "max") and column.dtype == "float32")
        )
        return arrays.converted(found, column.dtype, self._at) if keeps_type else found

    def _over(self, column: Column, wanted: Aggregates) -> tuple[Array, Array]:
        at, ids = self._at, self._ids
        values = arrays.moved(
            arrays.typed(column.data, column.dtype, at, column.what), at.device, at
        )
        has_gaps = "float" in column.dtype or column.valid is not None
        if has_gaps:
            ids = _core.masked_ids(
                ids, _core.validity_of(values, None, column.validity(at), at), at
            )
        is_sum = wanted == Aggregates.sum_and_count
        # A group with no values gives NaN, which needs floats.
        if (
            "float" in column.dtype
            or wanted == Aggregates.mean_and_variance
            or (has_gaps and not is_sum)
        ):
            dtype = "float64"
        else:
            dtype = "uint64" if column.dtype[0] == "u" else "int64"
        dtypes = dtype, "int64" if is_sum else dtype
        unset = np.nan if dtype == "float64" and not is_sum else 0
        return self._run(wanted, ids, arrays.converted(values, dtype, at), dtypes, unset)

    def _run(
        self, wanted: Aggregates, ids: Array, values: Array, dtypes: tuple[str, str], unset: float
    ) -> tuple[Array, Array]:
        at = self._at
        first, second = (
            arrays.filled([self._groups], arrays.typed(unset, dtype, at, "a result"), at)
            for dtype in dtypes
        )
        _core.aggregate(wanted, ids, values, first, second, at)
        return first, second


@interruptible
def group_by(
    keys: Any,
    aggregates: Mapping[str, str | tuple[Any, str]],
    *,
    dropna: bool = True,
    device: object = None,
) -> Groups:
    """Groups rows by a column or a tuple of columns, in the order of their first rows.

    `aggregates` gives each result a name, and "size", "first_row" or a pair of a column and "sum",
    "count", "min", "max", "mean" or "var": `{"total": (prices, "sum"), "orders": "size"}`.

    As in pandas, values that are NaN or null are skipped, and "var" divides by the count less one.
    Rows whose key is NaN, NaT or null are left out, or without `dropna` they form one group.
    """
    if not isinstance(aggregates, Mapping):
        raise TypeError(f"aggregates must be a dict, not {type(aggregates).__name__}")
    columns = read_keys(keys, "keys")
    values: dict[int, Column] = {}
    for name, wanted in aggregates.items():
        if isinstance(wanted, str) and wanted in _OF_ROWS:
            continue
        if not isinstance(wanted, tuple) or len(wanted) != 2 or wanted[1] not in _OF_VALUES:
            raise ValueError(
                f"aggregates[{name!r}] must be one of {_OF_ROWS}, "
                f"or a pair of a column and one of {tuple(_OF_VALUES)}"
            )
        if id(wanted[0]) not in values:
            column = values[id(wanted[0])] = read_column(wanted[0], f"the column of {name!r}")
            if column.dtype not in REAL_TYPES:
                raise TypeError(f"{column.what} must be real numbers, not {column.dtype}")
    check_lengths([*columns, *values.values()])
    at = place_for(device, [*columns, *values.values()])

    passes = _Passes(*_number_rows(columns, bool(dropna), at), at)
    results = {}
    for name, wanted in aggregates.items():
        if isinstance(wanted, str):
            found = passes.sizes if wanted == "size" else passes.first_rows
        else:
            found = passes.result(values[id(wanted[0])], wanted[1])
        results[name] = arrays.like(columns[0].data, found, at)
    distinct = tuple(column.take(passes.first_rows, at) for column in columns)
    return Groups(distinct if isinstance(keys, tuple) else distinct[0], results)
