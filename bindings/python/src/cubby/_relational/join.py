"""`join` and `isin`."""

from __future__ import annotations

import math
from collections.abc import Set
from typing import Literal, TypeAlias, overload

import numpy as np

from .. import _arrays as arrays
from .. import _core
from .._arrays.protocols import ArrayLike, ArrayT, Device, HostColumn, Scalar
from .._core import Aggregate, AnyColumn, Context, Join, NullMarker
from .._interrupts import interruptible
from .casts import to_common_type
from .columns import MAX_KEY_COLUMNS, Column, choose_device
from .dictionaries import decoded, in_codes_of
from .readers import context_of_columns, is_column_tuple, name_columns, read_column, read_columns

# One column, or a tuple of them. The first gives the type of the result.
Keys: TypeAlias = ArrayT | tuple[ArrayT, ...] | HostColumn | tuple[HostColumn | Scalar, ...] | range

_KINDS = dict(Join.__members__)


def _read_sides(**sides: object) -> tuple[list[Column], list[Column], Context]:
    left, right = [name_columns(given, what) for what, given in sides.items()]
    if len(left) != len(right):
        first, second = sides
        raise ValueError(f"{first} has {len(left)} columns, but {second} has {len(right)}")
    ctx = context_of_columns([*left.values(), *right.values()])
    return read_columns(left, False, ctx), read_columns(right, False, ctx), ctx


def _in_one_form(left: Column, right: Column, ctx: Context) -> tuple[AnyColumn, AnyColumn]:
    """Two columns of one type, both as values or both as the codes of one dictionary."""
    if left.codes is None and right.codes is None:
        return left.argument(ctx), right.argument(ctx)
    # The longer side goes in as it is.
    if math.prod(left.row_shape) < math.prod(right.row_shape):
        return _in_one_form(right, left, ctx)[::-1]
    if left.codes is None:
        return left.argument(ctx), decoded(right, ctx)
    return left.argument(ctx), in_codes_of(left, right, ctx)


def _arguments(
    lefts: list[Column], rights: list[Column], ctx: Context
) -> tuple[list[AnyColumn], list[AnyColumn]]:
    left, right = [], []
    for pair in list(map(to_common_type, lefts, rights)):
        first, second = _in_one_form(*pair, ctx)
        left.append(first)
        right.append(second)
    # In a key that has too many columns, the number of a distinct right key replaces the first.
    while len(left) > MAX_KEY_COLUMNS:
        head = slice(MAX_KEY_COLUMNS)
        distinct, (ids,) = _core.group_by(right[head], [(Aggregate.group_of_row, None)], True, ctx)
        matches = _core.join(left[head], distinct, Join.left, ctx)[1]
        left[head] = [AnyColumn("keys", matches, NullMarker.negative)]
        right[head] = [AnyColumn("keys", ids.data, NullMarker.negative)]
    return left, right


@overload
def join(
    left: Keys[ArrayT],
    right: ArrayLike,
    how: Literal["inner", "left", "right", "outer"] = ...,
    *,
    device: Device = ...,
) -> tuple[ArrayT, ArrayT]: ...
@overload
def join(
    left: Keys[ArrayT], right: ArrayLike, how: Literal["semi", "anti"], *, device: Device = ...
) -> ArrayT: ...
@interruptible
def join(
    left: object,
    right: ArrayLike,
    how: Literal["inner", "left", "right", "outer", "semi", "anti"] = "inner",
    *,
    device: Device = None,
) -> object:
    """Finds the rows whose keys are equal. Each side is a column, or a tuple of columns.

    Rows are int32, and a side with no match has the row -1.

    ===============  ===========================================================
    `how`            Returns
    ===============  ===========================================================
    "inner", "left"  Left and right rows, by left row and then by right row
    "right"          The same, by right row and then by left row
    "outer"          The left join, and then the unmatched right rows, ascending
    "semi", "anti"   Only the left rows that have a match, or that have none
    ===============  ===========================================================

    The sides compare by value, whatever their units, zones, scales or categories. If both are on a
    device, some type must hold them both. Times with a zone beside naive ones are a TypeError.

    NaN matches NaN and NaT matches NaT, as in pandas. A null, a None or a masked element matches
    nothing, as in SQL.
    """
    if not isinstance(how, str) or how not in _KINDS:
        raise ValueError(f"how must be one of {tuple(_KINDS)}, not {how!r}")
    lefts, rights, of_columns = _read_sides(left=left, right=right)
    ctx, like = choose_device(device, lefts + rights, of_columns), lefts[0].like
    rows = _core.join(*_arguments(lefts, rights, ctx), _KINDS[how], ctx)
    if len(rows) == 1:
        return arrays.export(like, rows[0], ctx)
    return arrays.export_async(like, rows[0], ctx), arrays.export(like, rows[1], ctx)


@interruptible
def isin(keys: Keys[ArrayT], wanted: ArrayLike | Set[object], *, device: Device = None) -> ArrayT:
    """Whether each key is among `wanted`. They match as in `join`.

    Both are a column of any shape, or both a tuple of columns. `wanted` may also be a set.
    """
    if isinstance(wanted, Set):  # As objects, since a list's tuples would be taken for rows.
        wanted = np.fromiter(wanted, object) if wanted else []
    found: ArrayT = arrays.in_memory_order(lambda each: _isin(each, wanted, device), keys)
    return found


def _isin(keys: Keys[ArrayT], wanted: object, device: Device) -> ArrayT:
    if is_column_tuple(keys) or is_column_tuple(wanted):
        lefts, rights, of_columns = _read_sides(keys=keys, wanted=wanted)
    else:
        of_columns = context_of_columns((keys, wanted))
        lefts = [read_column(keys, "keys", False, of_columns)]
        rights = [read_column(wanted, "wanted", False, of_columns)]
    ctx, like = choose_device(device, lefts + rights, of_columns), lefts[0].like
    left, right = _arguments(lefts, rights, ctx)
    flags = arrays.empty_result(like, lefts[0].row_shape, "bool", ctx)
    _core.isin(left, right, flags, ctx)
    found: ArrayT = arrays.export(like, flags, ctx)
    return found
