"""`group_by`."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from .. import _arrays as arrays
from .. import _core
from .._arrays.protocols import ArrayLike, Device
from .._core import Array, Context, KeyColumn
from .._interrupts import interruptible
from .aggregates import OF_VALUES, Aggregator, Grouping, as_values
from .columns import Column, context_for_columns
from .key_index import build_index, pack_ids
from .readers import name_columns, read_columns

_OF_ROWS = ("size", "first_row")


class Groups(NamedTuple):
    keys: Any
    """Each group's key, or for several columns a tuple of arrays."""
    results: dict[str, Any]
    """An array for each name, in the order of the keys."""


def _group_ids(columns: list[Column], dropna: bool, ctx: Context) -> Grouping:
    shape = columns[0].row_shape

    def number(column: Column) -> tuple[_core.KeyIndex, Array]:
        is_only = len(columns) == 1
        keys = column.as_keys(ctx, nan_is_null=True)
        index, ids = build_index(keys, column.shape, ctx, is_only and dropna)
        if not dropna:
            keys = KeyColumn(ids, None, arrays.empty([0], "uint8", ctx))
            index, ids = build_index(keys, column.shape, ctx, is_only)
        return index, column.for_rows(ids, ctx)

    index, ids = number(columns[0])
    for column in columns[1:]:
        index, ids = build_index(
            pack_ids(ids, number(column)[1], ctx), shape, ctx, column is columns[-1]
        )
    return Grouping(ids, index.size(), ctx)


@interruptible
def group_by(
    keys: ArrayLike,
    aggregates: Mapping[str, str | tuple[ArrayLike, str]],
    *,
    dropna: bool = True,
    device: Device = None,
) -> Groups:
    """Groups rows by a column or a tuple of columns, in the order of their first rows.

    `aggregates` gives each result a name, and "size", "first_row" or a pair of a column and "sum",
    "count", "min", "max", "mean" or "var": `{"total": (prices, "sum"), "orders": "size"}`.

    As in pandas, values that are NaN, NaT or null are skipped, the sum of none is 0, and "var"
    divides by the count less one. Dates and durations have a "count", a "min" and a "max". If a
    group has no integer to be the least or the greatest, it gets a null in an Arrow array. A sum of
    integers has 64 bits, and one that needs more is an OverflowError.

    Rows whose key is NaN, NaT or null are left out, or without `dropna` they form one group.
    """
    if not isinstance(aggregates, Mapping):
        raise TypeError(f"aggregates must be a dict, not {type(aggregates).__name__}")
    named = name_columns(keys, "keys")
    key_count = len(named)
    # For each column of values, by its identity, the aggregates by their names.
    wanted: dict[int, dict[str, str]] = {}
    for name, each in aggregates.items():
        if isinstance(each, str) and each in _OF_ROWS:
            continue
        if not isinstance(each, tuple) or len(each) != 2 or each[1] not in OF_VALUES:
            raise ValueError(
                f"aggregates[{name!r}] must be one of {_OF_ROWS}, "
                f"or a pair of a column and one of {OF_VALUES}"
            )
        if id(each[0]) not in wanted:
            named[f"the column of {name!r}"] = each[0]
        wanted.setdefault(id(each[0]), {})[name] = each[1]
    columns = read_columns(named, nan_is_null=True)
    values = list(map(as_values, columns[key_count:], (each.values() for each in wanted.values())))
    ctx, like = context_for_columns(device, columns), columns[0].data

    grouping = _group_ids(columns[:key_count], bool(dropna), ctx)
    of_rows = dict(zip(_OF_ROWS, grouping.sizes_and_first_rows, strict=True))
    results = {
        name: arrays.export(like, of_rows[each], ctx) if isinstance(each, str) else None
        for name, each in aggregates.items()
    }
    for column, hows in zip(values, wanted.values(), strict=True):
        aggregator = Aggregator(column, grouping)
        results |= {name: aggregator.result(how, like) for name, how in hows.items()}
    distinct = tuple(column.take(of_rows["first_row"], ctx) for column in columns[:key_count])
    return Groups(distinct if isinstance(keys, tuple) else distinct[0], results)
