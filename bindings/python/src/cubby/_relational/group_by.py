"""`group_by`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from .. import _core
from .._arrays.protocols import ArrayLike, Device
from .._core import Aggregate, AnyColumn, Context, NullMarker
from .._interrupts import interruptible
from .aggregates import (
    OF_ROWS,
    OF_VALUES,
    Request,
    as_arguments,
    as_values,
    export_result,
)
from .columns import MAX_KEY_COLUMNS, choose_device
from .readers import context_of_columns, name_columns, read_columns
from .results import export_keys


class Groups(NamedTuple):
    """The result of `group_by`.

    `keys` has each group's key, or for several columns is a tuple of arrays. `results` has an array
    for each name, in the order of the keys.
    """

    keys: Any
    results: dict[str, Any]


def _parse(aggregates: object, named: dict[str, Any]) -> dict[str, tuple[str, int | None]]:
    """Each aggregate, and the position of its column in `named`. That gains each column once."""
    if not isinstance(aggregates, Mapping):
        raise TypeError(f"aggregates must be a dict, not {type(aggregates).__name__}")
    parsed: dict[str, tuple[str, int | None]] = {}
    positions: dict[int, int] = {}
    for name, each in aggregates.items():
        if isinstance(each, str) and each in OF_ROWS:
            parsed[name] = each, None
            continue
        is_pair = isinstance(each, tuple) and len(each) == 2 and isinstance(each[1], str)
        if not is_pair or each[1] not in OF_VALUES:
            raise ValueError(
                f"aggregates[{name!r}] must be one of {tuple(OF_ROWS)}, "
                f"or a pair of a column and one of {tuple(OF_VALUES)}"
            )
        position = positions.setdefault(id(each[0]), len(named))
        if position == len(named):
            named[f"the column of {name!r}"] = each[0]
        parsed[name] = each[1], position
    return parsed


def _within_limit(keys: list[AnyColumn], dropna: bool, ctx: Context) -> list[AnyColumn]:
    """Replaces the first columns of a key that has too many by the number of their group."""
    while len(keys) > MAX_KEY_COLUMNS:
        wanted = [(Aggregate.group_of_row, None)]
        _, (ids,) = _core.group_by(keys[:MAX_KEY_COLUMNS], wanted, dropna, ctx)
        keys = [AnyColumn("keys", ids.data, NullMarker.negative), *keys[MAX_KEY_COLUMNS:]]
    return keys


@interruptible
def group_by(
    keys: ArrayLike,
    aggregates: Mapping[str, str | tuple[ArrayLike, str]],
    *,
    dropna: bool = True,
    device: Device = None,
) -> Groups:
    """Groups rows by a column or a tuple of columns, in the order of their first rows.

    `aggregates` gives each result a name, and "size", "first_row" or a pair of a column and an
    aggregate: `{"total": (prices, "sum"), "orders": "size"}`.

    ===================  ==================  =======================================================
    Aggregate            Takes               Gives
    ===================  ==================  =======================================================
    "size", "first_row"  No column           The number of rows, and the position of the first
    "count", "nunique"   Any column          The number of values, and of distinct ones
    "first", "last"      Any column          That value, or a null
    "min", "max"         Numbers, times      That value, or a null
    "argmin", "argmax"   Numbers, times      The position of the first row with that value, or -1
    "sum"                Numbers, durations  A 64-bit integer, a float or a duration; 0 for none
    "mean", "median"     Numbers, times      A float64, or a time
    "std"                Numbers, times      A float64, or a duration
    "var"                Numbers             A float64
    ===================  ==================  =======================================================

    Times are dates or durations. Their "mean", "median" and "std" are in the column's unit, but
    never in one coarser than seconds.

    As in pandas, values that are NaN, NaT or null are skipped, and "var" and "std" divide by the
    count less one. A result with a null is an Arrow array, unless its type has a NaN. A sum of
    integers that needs more than 64 bits is an OverflowError.

    Rows whose key is NaN, NaT or null are left out, or without `dropna` they form one group.
    """
    named = name_columns(keys, "keys")
    key_count, dropna = len(named), bool(dropna)
    parsed = _parse(aggregates, named)
    of_columns = context_of_columns(named.values())
    columns = read_columns(named, True, of_columns)
    requests: list[Request] = [
        (how, None if position is None else as_values(columns[position], how))
        for how, position in parsed.values()
    ]
    ctx, like = choose_device(device, columns, of_columns), columns[0].like

    wanted = as_arguments(requests, ctx)
    given = [column.argument(ctx, nan_is_null=True) for column in columns[:key_count]]
    if key_count > MAX_KEY_COLUMNS:
        wanted += [(Aggregate.first, each) for each in given]
        given = _within_limit(given, dropna, ctx)
    found_keys, found = _core.group_by(given, wanted, dropna, ctx)

    results = {
        name: export_result(found[i], requests[i], like, ctx) for i, name in enumerate(parsed)
    }
    found_keys = found[len(requests) :] or found_keys
    # The keys go last, since their export waits for the copies of the results too.
    distinct = [export_keys(each, columns[i], ctx) for i, each in enumerate(found_keys)]
    return Groups(tuple(distinct) if isinstance(keys, tuple) else distinct[0], results)
